-- Copy to ~/.config/nvim/lsp/, and put `vim.lsp.enable('gpulint')` in init.lua. Needs Neovim 0.11.
return {
  cmd = { 'gpulint', 'lsp' },
  filetypes = { 'c', 'cpp', 'cuda', 'hip', 'python', 'pyrex', 'rust' },
  root_markers = { 'gpulint.toml', '.git' },
  settings = { gpulint = { pedantic = false } },
}
