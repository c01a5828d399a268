//! What each of libFuzzer's targets does with an input. It fails by a panic, even one that gpulint would catch.

// The command is no library, so its reader of notebooks is compiled again here.
#[allow(dead_code)]
#[path = "../crates/cli/src/decode.rs"]
mod decode;
#[allow(dead_code)]
#[path = "../crates/cli/src/notebook.rs"]
mod notebook;
#[path = "../tests/fuzz/records.rs"]
mod records;
#[path = "../tests/fuzz/source.rs"]
mod source;

/// What `decode` names a file by, in an error that no target reaches.
mod paths {
    pub(crate) fn shown(path: &std::path::Path) -> String {
        path.display().to_string()
    }
}

use gpulint_ir::cells;

/// Keeps all work on this thread, so that an input always has the same coverage.
pub fn start() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
}

pub fn parse(path: &str, bytes: &[u8]) {
    source::check_front_end(&source::project(path, &String::from_utf8_lossy(bytes))).unwrap();
}

/// Starting an analysis costs many times what parsing an input does, so it has a target of its own, for every language.
pub fn analysis(bytes: &[u8]) {
    source::check_analysis(&source::project("a.cu", &String::from_utf8_lossy(bytes))).unwrap();
}

/// Most changes to JSON spoil it, so an input that does not start as JSON is taken for the code of the cells.
pub fn notebook(bytes: &[u8]) {
    let Ok(json) = decode::text(bytes.into()) else { return };
    if !json.starts_with('{') {
        return parse("a.ipynb", bytes);
    }
    let Ok(notebook) = notebook::Notebook::parse(&json) else { return };
    let text = notebook.text();
    for (cell, range) in cells::ranges(&text).enumerate() {
        let length = text[range].chars().count();
        assert!(notebook.stored(&json, cell, length / 2..length).is_none_or(|range| json.get(range).is_some()));
    }
    parse("a.ipynb", text.as_bytes());
}

pub fn trace(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    records::write(&String::from_utf8_lossy(bytes), folder.path());
    gpulint_trace::read(folder.path()).unwrap();
}
