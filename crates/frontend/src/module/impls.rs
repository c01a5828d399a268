//! Finds the functions of a record, which in Rust may be in any file of its crate.

use gpulint_ir::{Copying, FileId, Function, FunctionId, FunctionKind, ItemId, Items, Language, Name, RecordId};
use rustc_hash::FxHashMap;

use super::Modules;
use crate::words;

/// The files with an `impl` whose header holds each word.
#[derive(Default)]
pub(super) struct Headers {
    any: FxHashMap<Name, Vec<FileId>>,
    /// Only of `Drop` and `Clone`.
    lifetime: FxHashMap<Name, Vec<FileId>>,
}

impl Modules {
    pub(crate) fn members(&self, record: RecordId) -> Vec<FunctionId> {
        self.members_where(record, |_| true)
    }

    pub(super) fn members_where(&self, id: RecordId, wanted: impl Fn(&Function) -> bool) -> Vec<FunctionId> {
        if self.language(id.file) == Language::Rust {
            return self.implemented(id, &self.headers().any, wanted);
        }
        let module = self.module(id.file);
        let record = &module.items.records[id.index as usize];
        let functions = &module.items.functions;
        let first = functions.partition_point(|function| function.span.start < record.span.start);
        let inside = (first..functions.len()).take_while(|&index| functions[index].span.start < record.span.end);
        let is_member = |function: &Function| function.scope.split_last() == Some((&record.name, &record.scope[..]));
        let members = inside.filter(|&index| is_member(&functions[index]) && wanted(&functions[index]));
        members.map(|index| FunctionId { file: id.file, index: index as u32 }).collect()
    }

    fn implemented(
        &self,
        id: RecordId,
        headers: &FxHashMap<Name, Vec<FileId>>,
        wanted: impl Fn(&Function) -> bool,
    ) -> Vec<FunctionId> {
        let name = self.module(id.file).items.records[id.index as usize].name;
        let mut members = Vec::new();
        let files = headers.get(&name).into_iter().flatten();
        for &file in files.filter(|&&file| self.layout.same_crate(file, id.file)) {
            let module = self.module(file);
            let mut last: Option<(&[Name], Name, bool)> = None;
            for &index in module.methods.get(&name).into_iter().flatten() {
                let (function, owner) = (&module.items.functions[index], module.owners[&index]);
                if !wanted(function) {
                    continue;
                }
                let scope = &function.scope[..function.scope.len() - 1];
                let known = last.filter(|last| (last.0, last.1) == (scope, owner)).map(|last| last.2);
                let is_member = known.unwrap_or_else(|| self.records(file, scope, owner).contains(&ItemId::Record(id)));
                last = Some((scope, owner, is_member));
                members.extend(is_member.then_some(FunctionId { file, index: index as u32 }));
            }
        }
        members
    }

    /// A Rust file's items with what `impl Drop` and `impl Clone` say of its records, if they say anything.
    pub(super) fn completed(&self, file: FileId) -> Option<Box<Items>> {
        let (items, mut completed) = (&self.module(file).items, None);
        let clones = |function: &Function| function.implements.is_some_and(|name| name == "Clone");
        let matters = |function: &Function| function.kind == FunctionKind::Destructor || clones(function);
        for index in 0..items.records.len() {
            for member in self.implemented(RecordId { file, index: index as u32 }, &self.headers().lifetime, matters) {
                let record = &mut completed.get_or_insert_with(|| Box::new(items.clone())).records[index];
                if clones(&self.module(member.file).items.functions[member.index as usize]) {
                    record.copying = Copying::Custom;
                } else {
                    record.has_destructor = true;
                }
            }
        }
        completed
    }

    fn headers(&self) -> &Headers {
        self.headers.get_or_init(|| {
            let mut headers = Headers::default();
            for file in self.sources.of_language(Language::Rust) {
                let text = self.sources.text(file);
                for at in words::occurrences(text, "impl") {
                    let mut names = Vec::new();
                    words::each_word(&header(&text.as_bytes()[at..]), |_, word| {
                        names.extend(std::str::from_utf8(word).ok().map(Name::from));
                    });
                    let is_lifetime = names.iter().any(|&name| name == "Drop" || name == "Clone");
                    for map in [&mut headers.any].into_iter().chain(is_lifetime.then_some(&mut headers.lifetime)) {
                        for &name in &names {
                            let files = map.entry(name).or_default();
                            files.extend((files.last() != Some(&file)).then_some(file));
                        }
                    }
                }
            }
            headers
        })
    }
}

/// The code before an `impl`'s body, without comments. Braces among its generic arguments hold a constant.
fn header(text: &[u8]) -> Vec<u8> {
    const MAX_CODE_BYTES: usize = 1024;
    const MAX_BYTES: usize = 8 * MAX_CODE_BYTES;
    let (mut rest, mut code, mut angles) = (&text[..text.len().min(MAX_BYTES)], Vec::new(), 0);
    while let Some(&byte) = rest.first().filter(|_| code.len() < MAX_CODE_BYTES) {
        match byte {
            b'{' if angles <= 0 => break,
            b'<' => angles += 1,
            b'>' if code.last() != Some(&b'-') => angles -= 1,
            _ => {}
        }
        let comment = words::comment_length(rest, Language::Rust);
        code.push(if comment == 0 { byte } else { b' ' });
        rest = &rest[comment.max(1)..];
    }
    code
}
