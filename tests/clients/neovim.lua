-- Opens a.cu with the set-up in the folder given, types a line, and takes the quick fix.
vim.opt.runtimepath:append(arg[1])
vim.cmd('filetype on')
vim.lsp.enable('gpulint')
vim.cmd.edit('a.cu')

local function await(expected)
  local shown
  local arrived = vim.wait(30000, function()
    shown = vim.tbl_map(function(found) return (found.lnum + 1) .. ' ' .. found.code end, vim.diagnostic.get(0))
    return vim.deep_equal(shown, expected)
  end)
  assert(arrived, 'expected ' .. vim.inspect(expected) .. ', but Neovim shows ' .. vim.inspect(shown))
end

await({ '4 mismatched-release' })
vim.api.nvim_buf_set_lines(0, 0, 0, true, { '' })
await({ '5 mismatched-release' })
vim.api.nvim_win_set_cursor(0, { 5, 0 })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.isPreferred end })
await({})
vim.cmd.write()
