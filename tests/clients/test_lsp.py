"""The server, through pytest-lsp's client, which also checks its messages against the protocol."""

import asyncio
import json
import shutil
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import pytest
import pytest_lsp
from lsprotocol import types
from pytest_lsp import ClientServerConfig, LanguageClient
from support import BINARY, CASES, CURED, LEAK, MISMATCH, succeed

pytestmark = pytest.mark.asyncio


class Editor:
    def __init__(self, client: LanguageClient) -> None:
        self.client = client
        self.version = 0

    def open(self, path: Path, text: str | None = None) -> None:
        item = types.TextDocumentItem(path.as_uri(), "", self.version, path.read_text() if text is None else text)
        self.client.diagnostics.pop(path.as_uri(), None)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, path: Path, text: str) -> None:
        self.version += 1
        document = types.VersionedTextDocumentIdentifier(self.version, path.as_uri())
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.diagnostics.pop(path.as_uri(), None)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def saw_on_disk(self, path: Path) -> None:
        event = types.FileEvent(path.as_uri(), types.FileChangeType.Changed)
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    async def shows(self, path: Path, *expected: str) -> Sequence[types.Diagnostic]:
        return await self.shows_at(path.as_uri(), *expected)

    async def shows_at(self, uri: str, *expected: str) -> Sequence[types.Diagnostic]:
        """Waits for the document to have these findings, each `LINE RULE`. The limit only stops a failure hanging."""
        for _ in range(3000):
            shown = self.client.diagnostics.get(uri)
            if shown is not None and tuple(f"{each.range.start.line + 1} {each.code}" for each in shown) == expected:
                return shown
            await asyncio.sleep(0.01)
        raise AssertionError(f"expected {expected}, but the editor shows {shown}")

    async def edits(self, path: Path, at: types.Range) -> dict[str, Sequence[types.TextEdit]]:
        document = types.TextDocumentIdentifier(path.as_uri())
        params = types.CodeActionParams(document, at, types.CodeActionContext([]))
        edits = {}
        for action in await self.client.text_document_code_action_async(params) or []:
            assert isinstance(action, types.CodeAction) and action.edit and action.edit.changes
            edits["fix" if action.is_preferred else "suppress"] = action.edit.changes[path.as_uri()]
        return edits

    async def hover(self, path: Path, line: int, character: int) -> str | None:
        """Lines count from 1."""
        params = types.HoverParams(types.TextDocumentIdentifier(path.as_uri()), types.Position(line - 1, character))
        if not (hover := await self.client.text_document_hover_async(params)):
            return None
        assert isinstance(hover.contents, types.MarkupContent)
        return hover.contents.value

    async def references(self, path: Path, line: int, character: int, *, declaration: bool = False) -> list[str]:
        """Each as `NAME:LINE`."""
        document, at = types.TextDocumentIdentifier(path.as_uri()), types.Position(line - 1, character)
        params = types.ReferenceParams(types.ReferenceContext(declaration), document, at)
        found = await self.client.text_document_references_async(params) or []
        return [f"{Path(each.uri).name}:{each.range.start.line + 1}" for each in found]


def applied(text: str, edits: Sequence[types.TextEdit]) -> str:
    def offset(at: types.Position) -> int:
        return sum(map(len, text.splitlines(keepends=True)[: at.line])) + at.character

    (edit,) = edits
    return text[: offset(edit.range.start)] + edit.new_text + text[offset(edit.range.end) :]


@pytest_lsp.fixture(config=ClientServerConfig(server_command=[str(BINARY), "lsp"]))  # type: ignore[untyped-decorator]
async def client(lsp_client: LanguageClient) -> AsyncIterator[None]:
    @lsp_client.feature(types.CLIENT_REGISTER_CAPABILITY)
    def register(_: types.RegistrationParams) -> None:
        pass

    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    await lsp_client.initialize_session(types.InitializeParams(capabilities, initialization_options={"debounce": 10}))
    yield
    await lsp_client.shutdown_session()


@pytest.fixture
def editor(client: LanguageClient) -> Editor:
    return Editor(client)


async def test_projects_in_one_tree_see_each_other_only_once_linked(editor: Editor, root: Path) -> None:
    for name in ("lib", "app"):
        (root / name).mkdir()
        (root / name / "CMakeLists.txt").write_text(f"project({name})")
    library, user = root / "lib/pool.cuh", root / "app/use.cu"
    library.write_text(LEAK + "void *grab() { void *p; cudaMalloc(&p, 4); return p; }\n")
    user.write_text("\nvoid use() { void *p = grab(); }\n")
    editor.open(library)
    editor.open(user)
    await editor.shows(library, "3 unreleased-handle")
    await editor.shows(user)
    user.write_text('#include "../lib/pool.cuh"' + user.read_text())
    editor.type(user, user.read_text())
    editor.saw_on_disk(user)
    await editor.shows(user, "2 unreleased-handle")


async def test_findings_follow_an_unsaved_buffer(editor: Editor, root: Path) -> None:
    path = root / "new/a.cu"
    editor.open(path, LEAK)
    await editor.shows(path, "3 unreleased-handle")
    editor.type(path, CURED)
    await editor.shows(path)
    editor.type(path, "\n" + LEAK)
    await editor.shows(path, "4 unreleased-handle")
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(path.as_uri())))
    await editor.shows(path)


async def test_columns_count_utf16_units(editor: Editor, root: Path) -> None:
    editor.open(root / "a.cu", LEAK.replace("  cudaStreamCreate", "/*é😀*/cudaStreamCreate").replace("\n", "\r\n"))
    (found,) = await editor.shows(root / "a.cu", "3 unreleased-handle")
    assert (found.range.start.character, found.range.end.character) == (7, 32)


async def test_editing_a_destructor_updates_the_other_file(editor: Editor, root: Path) -> None:
    shutil.copytree(CASES / "split-class.good", root, dirs_exist_ok=True)
    constructor, destructor = root / "src/histogram.cu", root / "src/teardown.cpp"
    editor.open(constructor)
    editor.open(destructor)
    await editor.shows(constructor)
    editor.type(destructor, (CASES / "split-class.bad/src/teardown.cpp").read_text())
    (found,) = await editor.shows(constructor, "5 unreleased-field")
    assert destructor.as_uri() in [related.location.uri for related in found.related_information or []]
    editor.type(destructor, destructor.read_text())
    await editor.shows(constructor)


async def test_editing_a_header_updates_its_includer(editor: Editor, root: Path) -> None:
    header, source = root / "finish.h", root / "a.cu"
    editor.open(header, "#define FINISH(s) cudaStreamDestroy(s)\n")
    editor.open(source, '#include "finish.h"\n' + LEAK.replace("cudaStreamSynchronize", "FINISH"))
    await editor.shows(source)
    editor.type(header, "#define FINISH(s) cudaStreamQuery(s)\n")
    await editor.shows(source, "4 unreleased-handle")


async def test_a_finding_is_explained_fixed_and_suppressed(editor: Editor, root: Path) -> None:
    path = root / "a.cu"
    editor.open(path, MISMATCH)
    (found,) = await editor.shows(path, "4 mismatched-release")
    assert succeed("gpulint", "explain", "mismatched-release", cwd=root) in (await editor.hover(path, 4, 2) or "")
    edits = await editor.edits(path, found.range)
    assert applied(MISMATCH, edits["fix"]) == MISMATCH.replace("cudaFree", "cudaFreeHost")
    editor.type(path, applied(MISMATCH, edits["suppress"]))
    await editor.shows(path)


@pytest.mark.parametrize(
    ("name", "head", "opening", "rest"),
    [
        ("a.cu", "void f(int n) {\n", '  auto s = R"(\n', ')"; void* p; cudaMalloc(&p, n);\n}\n'),
        ("a.cu", "void f(int n) {\n", "  /* one\n", "  two */ void* p; cudaMalloc(&p, n);\n}\n"),
        ("a.py", "from cuda import cudart\ndef f(n):\n", '    s = """\n', '    """; e, p = cudart.cudaMalloc(n)\n'),
        ("a.py", "from cuda import cudart\ndef f(n):\n", "    e, p = \\\n", "        cudart.cudaMalloc(n)\n"),
    ],
)
async def test_a_suppression_goes_above_what_its_line_starts_in(
    editor: Editor, root: Path, name: str, head: str, opening: str, rest: str
) -> None:
    path, text = root / name, head + opening + rest
    editor.open(path, text)
    (found,) = await editor.shows(path, f"{len(head.splitlines()) + 2} unreleased-handle")
    edited = applied(text, (await editor.edits(path, found.range))["suppress"])
    assert edited.startswith(head) and edited.endswith(opening + rest)
    editor.type(path, edited)
    await editor.shows(path)


async def test_a_suppression_that_would_not_work_is_not_offered(editor: Editor, root: Path) -> None:
    path = root / "a.cu"
    editor.open(path, 'void f(int n) {\n  auto s = R"(' + "\n" * 300 + ')"; void* p; cudaMalloc(&p, n);\n}\n')
    (found,) = await editor.shows(path, "302 unreleased-handle")
    assert "suppress" not in await editor.edits(path, found.range)


async def test_a_hover_tells_an_acquisitions_story(editor: Editor, root: Path) -> None:
    path = root / "a.cu"
    editor.open(path, CURED)
    story = await editor.hover(path, 3, 5) or ""
    assert story.startswith("**released** (stream `stream`)")
    assert "`a.cu:4`: released here" in story and "`cudaStreamDestroy(stream);`" in story
    assert await editor.hover(path, 2, 5) is None
    assert await editor.hover(path, 99, 0) is None
    for text, outcome, part in [
        (LEAK, "reported", "**Help:**"),
        (LEAK.replace("void work", "int main"), "pedantic", "**With --pedantic:**"),
        (LEAK.replace("cudaStreamSynchronize", "registry_add"), "unknown", "say what `registry_add` does in a model"),
    ]:
        editor.type(path, text)
        story = await editor.hover(path, 3, 5) or ""
        assert story.startswith(f"**{outcome}**") and part in story


async def test_a_hover_quotes_source_as_code(editor: Editor, root: Path) -> None:
    editor.open(root / "a.cu", CURED.replace("Destroy(stream);", "Destroy(stream); // `[x](y)`"))
    assert "`` cudaStreamDestroy(stream); // `[x](y)` ``" in (await editor.hover(root / "a.cu", 3, 5) or "")


async def test_an_acquisitions_references_are_its_releases(editor: Editor, root: Path) -> None:
    (root / "pool.h").write_text("struct Pool {\n  Pool();\n  ~Pool();\n  void *base;\n};\n")
    make, drop = root / "make.cu", root / "drop.cu"
    make.write_text('#include "pool.h"\nPool::Pool() {\n  cudaMalloc(&base, 8);\n}\n')
    drop.write_text('#include "pool.h"\nPool::~Pool() {\n  cudaFree(base);\n}\n')
    editor.open(make)
    assert await editor.references(make, 3, 5) == ["drop.cu:3"]
    assert await editor.references(make, 3, 5, declaration=True) == ["make.cu:3", "drop.cu:3"]
    assert await editor.references(make, 2, 2) == []
    editor.open(drop, "\n" + drop.read_text())
    assert await editor.references(make, 3, 5) == ["drop.cu:4"]
    assert await editor.references(drop, 4, 5, declaration=True) == ["make.cu:3", "drop.cu:4"]


async def test_each_folder_follows_its_own_settings(editor: Editor, tmp_path: Path) -> None:
    folders = [tmp_path.resolve() / name for name in ("first", "second")]
    added = [types.WorkspaceFolder(folder.as_uri(), folder.name) for folder in folders]
    event = types.WorkspaceFoldersChangeEvent(added, [])
    editor.client.workspace_did_change_workspace_folders(types.DidChangeWorkspaceFoldersParams(event))
    for folder in folders:
        shutil.copytree(CASES / "split-class.bad", folder)
        editor.open(folder / "src/histogram.cu")
        await editor.shows(folder / "src/histogram.cu", "5 unreleased-field")
    first, second = (folder / "src/histogram.cu" for folder in folders)
    settings = folders[0] / "gpulint.toml"
    for text, expected in [
        ("ignore = ['unreleased-field']", []),
        ("", ["5 unreleased-field"]),
        ("ignor = []", []),
        ("", ["5 unreleased-field"]),
    ]:
        settings.write_text(text)
        editor.saw_on_disk(settings)
        await editor.shows(first, *expected)
        await editor.shows(second, "5 unreleased-field")
    (complaint,) = editor.client.messages
    assert "did you mean `ignore`?" in complaint.message


async def test_the_editor_can_ask_for_pedantic_findings(editor: Editor, root: Path) -> None:
    editor.open(root / "a.cu", LEAK.replace("void work", "int main"))
    await editor.shows(root / "a.cu")
    editor.client.workspace_did_change_configuration(
        types.DidChangeConfigurationParams({"gpulint": {"pedantic": True}})
    )
    await editor.shows(root / "a.cu", "3 unreleased-handle")


async def test_half_typed_code_leaves_other_findings_standing(editor: Editor, root: Path) -> None:
    editor.open(root / "a.cu", LEAK + "void next() { if (cudaMalloc(&")
    await editor.shows(root / "a.cu", "3 unreleased-handle")
    rust = (CASES / "question-mark.bad.rs").read_text()
    editor.open(root / "a.rs", rust)
    await editor.shows(root / "a.rs", "5 leak-on-early-exit")
    editor.type(root / "a.rs", "fn next(\n" + rust)
    await editor.shows(root / "a.rs", "6 leak-on-early-exit")
    assert not editor.client.messages


async def test_an_edit_is_judged_with_the_other_files_and_updates_them(editor: Editor, root: Path) -> None:
    shutil.copytree(CASES / "split-class.good", root, dirs_exist_ok=True)
    constructor, destructor = root / "src/histogram.cu", root / "src/teardown.cpp"
    editor.open(constructor)
    editor.open(destructor)
    await editor.shows(constructor)
    await editor.shows(destructor)

    # No earlier answer is still on its way, and the first to come already knows of the destructor.
    editor.type(constructor, constructor.read_text() + LEAK)
    while constructor.as_uri() not in editor.client.diagnostics:
        await asyncio.sleep(0.01)
    assert [found.code for found in editor.client.diagnostics[constructor.as_uri()]] == ["unreleased-handle"]

    editor.type(constructor, constructor.read_text())
    await editor.shows(constructor)
    editor.type(destructor, (CASES / "split-class.bad/src/teardown.cpp").read_text())
    await editor.shows(constructor, "5 unreleased-field")
    editor.type(destructor, destructor.read_text())
    await editor.shows(constructor)


async def test_findings_equal_the_command_lines(editor: Editor, root: Path) -> None:
    shutil.copytree(CASES, root / "cases", ignore=shutil.ignore_patterns("*.good*"))
    findings = json.loads(succeed("gpulint", "check", "--format=json", "--exit-zero", cwd=root))["findings"]
    assert findings
    paths = [path for path in (root / "cases").rglob("*") if path.is_file()]
    for path in paths:
        editor.open(path)
    for path in paths:
        expected = [each for each in findings if root / each["path"] == path]
        shown = await editor.shows(path, *(f"{each['line']} {each['rule']}" for each in expected))
        assert [each.message for each in shown] == [each["message"] for each in expected]


async def test_cython_is_checked_with_its_pxd(editor: Editor, root: Path) -> None:
    (root / "a.pxd").write_text("cdef class Timer:\n    cdef void* tick\n")
    leak = "cdef class Timer:\n    def __cinit__(self):\n        cudaEventCreate(&self.tick)\n"
    editor.open(root / "a.pyx", leak)
    await editor.shows(root / "a.pyx", "3 unreleased-field")
    editor.type(root / "a.pyx", leak + "    def __dealloc__(self):\n        cudaEventDestroy(self.tick)\n")
    await editor.shows(root / "a.pyx")


IMPORT = "%load_ext autoreload\nfrom cuda.bindings import runtime as rt"


class Notebook:
    """As VS Code sends one: a Markdown cell, and then these."""

    def __init__(self, editor: Editor, path: Path, *code: str) -> None:
        self.client, self.uri = editor.client, path.as_uri()
        cells, items = zip(*(self.new(number, text) for number, text in enumerate(["# Title", *code], 1)), strict=True)
        document = types.NotebookDocument(self.uri, "jupyter-notebook", 0, cells)
        self.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(document, items))

    def cell(self, number: int) -> str:
        return f"{self.uri.replace('file://', 'vscode-notebook-cell:')}#W{number}"

    def new(self, number: int, text: str) -> tuple[types.NotebookCell, types.TextDocumentItem]:
        kinds = types.NotebookCellKind
        kind, language = (kinds.Markup, "markdown") if number == 1 else (kinds.Code, "python")
        return types.NotebookCell(kind, self.cell(number)), types.TextDocumentItem(self.cell(number), language, 0, text)

    def change(self, cells: types.NotebookDocumentCellChanges) -> None:
        self.client.diagnostics.clear()
        document = types.VersionedNotebookDocumentIdentifier(1, self.uri)
        event = types.NotebookDocumentChangeEvent(cells=cells)
        self.client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(document, event))

    def splice(
        self, start: int, count: int, cells: list[types.NotebookCell], opened: list[types.TextDocumentItem]
    ) -> None:
        array = types.NotebookCellArrayChange(start, count, cells)
        self.change(types.NotebookDocumentCellChanges(types.NotebookDocumentCellChangeStructure(array, opened)))


async def test_a_notebook_is_followed_cell_by_cell(editor: Editor, root: Path) -> None:
    notebook = Notebook(editor, root / "a.ipynb", IMPORT, "!ls\nerr, stream = rt.cudaStreamCreate()")
    await editor.shows_at(notebook.cell(3), "2 unreleased-field")
    await editor.shows_at(notebook.cell(2))

    top = types.Range(types.Position(0, 0), types.Position(0, 0))
    typed = types.NotebookDocumentCellContentChanges(
        types.VersionedTextDocumentIdentifier(1, notebook.cell(3)), [types.TextDocumentContentChangePartial(top, "\n")]
    )
    notebook.change(types.NotebookDocumentCellChanges(text_content=[typed]))
    await editor.shows_at(notebook.cell(3), "3 unreleased-field")

    cell, item = notebook.new(4, "rt.cudaStreamDestroy(stream)")
    notebook.splice(3, 0, [cell], [item])
    await editor.shows_at(notebook.cell(3))
    made, at = types.TextDocumentIdentifier(notebook.cell(3)), types.Position(2, 20)
    hover = await editor.client.text_document_hover_async(types.HoverParams(made, at))
    assert hover and isinstance(hover.contents, types.MarkupContent)
    assert "a.ipynb:cell 4:1" in hover.contents.value
    params = types.ReferenceParams(types.ReferenceContext(include_declaration=False), made, at)
    (release,) = await editor.client.text_document_references_async(params) or []
    assert (release.uri, release.range.start.line) == (notebook.cell(4), 0)

    notebook.splice(1, 3, [notebook.new(2, "")[0], notebook.new(3, "")[0]], [])
    await editor.shows_at(notebook.cell(3), "3 unreleased-field")
    closed = types.DidCloseNotebookDocumentParams(types.NotebookDocumentIdentifier(notebook.uri), [])
    editor.client.notebook_document_did_close(closed)
    await editor.shows_at(notebook.cell(3))


async def test_actions_edit_the_cell(editor: Editor, root: Path) -> None:
    code = "err, host = rt.cudaMallocHost(16)\nrt.cudaFree(host)"
    notebook = Notebook(editor, root / "a.ipynb", IMPORT, code)
    (shown,) = await editor.shows_at(notebook.cell(3), "2 mismatched-release")
    document = types.TextDocumentIdentifier(notebook.cell(3))
    params = types.CodeActionParams(document, shown.range, types.CodeActionContext([]))
    results = []
    for action in await editor.client.text_document_code_action_async(params) or []:
        assert isinstance(action, types.CodeAction) and action.edit and action.edit.changes
        results.append(applied(code, action.edit.changes[notebook.cell(3)]))
    allow = "\n# gpulint: allow(mismatched-release) TODO: give the reason\n"
    assert results == [code.replace("cudaFree", "cudaFreeHost"), code.replace("\n", allow)]


async def test_a_notebook_that_is_shown_as_a_script(editor: Editor, root: Path) -> None:
    path = root / "a.ipynb"
    item = types.TextDocumentItem(path.as_uri(), "python", 0, f"{IMPORT}\n# %%\nerr, s = rt.cudaStreamCreate()\n")
    editor.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
    await editor.shows(path, "4 unreleased-field")
