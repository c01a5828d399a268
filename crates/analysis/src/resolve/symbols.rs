//! The names under which Rust code keeps the functions that it loads from a driver: `alloc: *lib.get(b"cuMemAlloc")?`.

use gpulint_ir::{FileId, Language, Name, Program};
use rustc_hash::FxHashMap;

use super::Resolver;
use crate::models::{Api, Trigger};

/// How far before its string a field or variable is named.
const MAX_LEAD: usize = 400;

/// For each name, the files that load a function into it.
pub(super) struct Symbols(FxHashMap<Name, Vec<(FileId, &'static Api)>>);

impl Symbols {
    pub(super) fn triggers(&self) -> impl Iterator<Item = Trigger<'static>> {
        self.0.iter().flat_map(|(&word, loads)| loads.iter().map(move |&(_, api)| Trigger { api, word, library: None }))
    }
}

pub(super) fn find(program: &dyn Program, triggers: &[Trigger<'static>]) -> Symbols {
    let mut symbols: FxHashMap<Name, Vec<_>> = FxHashMap::default();
    for trigger in triggers.iter().filter(|it| it.api.is_distinctive() && it.word.starts_with(&it.api.name)) {
        let quoted = format!("\"{}", trigger.word);
        for file in program.files_naming(Language::Rust, &trigger.word) {
            let text = program.text(file);
            for at in memchr::memmem::find_iter(text.as_bytes(), &quoted) {
                let is_whole = ["\"", "\\0\""].iter().any(|end| text[at + quoted.len()..].starts_with(end));
                if let Some(name) = is_whole.then(|| bound_name(&text[..at])).flatten() {
                    symbols.entry(name.into()).or_default().push((file, trigger.api));
                }
            }
        }
    }
    symbols.retain(|name, loads| loads.iter().all(|(_, api)| !name.starts_with(&api.name)));
    symbols.values_mut().for_each(|loads| loads.sort_unstable_by_key(|&(file, api)| (file, &api.name)));
    Symbols(symbols)
}

/// The field or variable whose value is being written where the text ends, if that is inside a call.
fn bound_name(before: &str) -> Option<&str> {
    let (bytes, mut depth, mut is_in_call) = (before.as_bytes(), 0, false);
    for at in (bytes.len().saturating_sub(MAX_LEAD)..bytes.len()).rev() {
        match bytes[at] {
            b')' | b']' => depth += 1,
            b'>' if !matches!(bytes[..at].last(), Some(b'-' | b'=')) => depth += 1,
            b'(' | b'[' | b'<' if depth > 0 => depth -= 1,
            b'(' => is_in_call = true,
            b';' | b'}' if depth == 0 => return declared(&before[at + 1..]).filter(|_| is_in_call),
            b'{' | b',' if depth == 0 && is_in_call && declared(&before[at + 1..]).is_some() => {
                return declared(&before[at + 1..]);
            }
            _ => {}
        }
    }
    None
}

/// The name in `name: …` or `let name = …`, after any comment lines.
fn declared(mut item: &str) -> Option<&str> {
    while let Some(comment) = item.trim_start().strip_prefix("//") {
        item = comment.split_once('\n')?.1;
    }
    let item = item.trim_start();
    let item = item.strip_prefix("let ").unwrap_or(item).trim_start();
    let (name, rest) = item.split_at(item.find(|it: char| !it.is_ascii_alphanumeric() && it != '_')?);
    let rest = rest.trim_start();
    (name.len() > 1 && rest.starts_with([':', '=']) && !rest[1..].starts_with([':', '=', '>'])).then_some(name)
}

impl<'a> Resolver<'a> {
    pub(crate) fn loaded(&self) -> Option<&FxHashMap<Name, Vec<(FileId, &'static Api)>>> {
        self.triggers(Language::Rust);
        self.symbols.get().map(|symbols| &symbols.0)
    }

    fn loads(&self, name: Name) -> &[(FileId, &'static Api)] {
        self.loaded().and_then(|all| all.get(&name)).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn is_loaded(&self, name: Name) -> bool {
        !self.loads(name).is_empty()
    }

    /// The function that a file loads under this name. Those of several vendors must put their handles in one place.
    pub(crate) fn loaded_as(&self, file: FileId, name: Name) -> Option<&'static Api> {
        let loads = (self.program.language(file) == Language::Rust).then(|| self.loads(name))?;
        let mut apis = loads.iter().filter(|it| it.0 == file).map(|it| it.1);
        let shape = |api: &Api| [&api.acquires, &api.releases].map(|pairs| pairs.first().map(|pair| pair.1));
        let first = apis.next()?;
        apis.all(|api| shape(api) == shape(first)).then_some(first)
    }
}
