//! What a name means where it is written.

use std::sync::{Arc, Mutex, PoisonError};

use gpulint_ir::{FileId, FunctionId, ItemId, Language, Name, RecordId, last_segment};
use rustc_hash::FxHashMap;

use super::Family;

/// Every item of the project that has a name, for the names asked for so far.
#[derive(Default)]
pub(super) struct Definitions(Mutex<FxHashMap<Name, Arc<[ItemId]>>>);

/// How well an item's scope fits a use. A greater one hides a lesser.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// Only a `using`, a namespace macro or a namespace alias could bring it into sight.
    Loose,
    /// It is in the scope that has this many of the use's enclosing scopes.
    Enclosing(usize),
}

fn file_of(item: ItemId) -> FileId {
    match item {
        ItemId::Function(id) => id.file,
        ItemId::Record(id) => id.file,
        ItemId::Global(id) => id.file,
        ItemId::Alias(id) => id.file,
    }
}

/// Keeps the items with the greatest key.
fn best<T, K: Ord + Copy>(keyed: impl Iterator<Item = (K, T)>) -> (Option<K>, Vec<T>) {
    let (mut greatest, mut items) = (None, Vec::new());
    for (key, item) in keyed {
        if Some(key) > greatest {
            greatest = Some(key);
            items.clear();
        }
        if Some(key) == greatest {
            items.push(item);
        }
    }
    (greatest, items)
}

impl Family {
    pub(crate) fn lookup(&self, file: FileId, scope: &[Name], path: Name) -> Vec<ItemId> {
        let name = Name::from(last_segment(path));
        let qualifier: Vec<Name> =
            path.rsplit("::").skip(1).map(Name::from).collect::<Vec<_>>().into_iter().rev().collect();
        if qualifier.first().is_some_and(|first| first == "std") {
            return Vec::new();
        }
        let fitting = |item: ItemId| Some((self.fit(item, scope, &qualifier)?, item));
        let (own_fit, own) = best(self.outline(file).named(name).filter_map(fitting));
        // Only functions are overloaded across files, and nothing hides what is in the innermost scope.
        let is_final = |&item: &ItemId| !matches!(item, ItemId::Function(_)) && !self.is_declaration(item);
        if own_fit == Some(Fit::Enclosing(scope.len())) && own.iter().any(is_final) {
            return self.without_declarations(own);
        }
        let naming = self.files_naming(name).filter(|&other| self.includes.reaches(file, other));
        let in_sight = naming.flat_map(|other| self.outline(other).named(name)).filter_map(fitting);
        let (fit, mut near) = best(in_sight);
        near.sort_unstable();
        let is_settled = fit > Some(Fit::Loose) && !near.iter().all(|&item| self.is_declaration(item));
        if is_settled {
            return self.without_declarations(near);
        }
        let all = self.definitions(name);
        let visible =
            all.iter().copied().filter(|&item| self.is_visible_from(file, item) && !self.is_declaration(item));
        let (far_fit, far) = best(visible.filter_map(fitting));
        if far.is_empty() || (far_fit <= fit && !near.iter().all(|&item| self.is_declaration(item))) {
            return self.without_declarations(near);
        }
        // Several programs in one tree often define the same name, and the nearest is likeliest to be linked in.
        best(far.into_iter().map(|item| (self.includes.nearness(file, file_of(item)), item))).1
    }

    pub(crate) fn members(&self, id: RecordId) -> Vec<FunctionId> {
        let record = &self.items(id.file).records[id.index as usize];
        let files =
            self.files_naming(record.name).filter(|&file| file != id.file && self.may_define_member(file, record.name));
        let mut members = Vec::new();
        for file in files.chain([id.file]) {
            let items = self.items(file);
            for (function, index) in
                items.functions.iter().zip(0..).filter(|(function, _)| function.record == Some(record.name))
            {
                let around = items
                    .records
                    .iter()
                    .zip(0..)
                    .find(|(other, _)| other.name == record.name && other.span.contains(function.span));
                let belongs = match around {
                    Some((_, index)) => RecordId { file, index } == id,
                    None => self.owners(file, &function.scope, record.name).contains(&id),
                };
                members.extend(belongs.then_some(FunctionId { file, index }));
            }
        }
        members.sort_unstable();
        members
    }

    pub(crate) fn methods_named(&self, name: Name) -> Vec<FunctionId> {
        let is_method = |id: &FunctionId| self.items(id.file).functions[id.index as usize].record.is_some();
        let all = self.definitions(name);
        all.iter()
            .filter_map(|&item| if let ItemId::Function(id) = item { Some(id) } else { None })
            .filter(is_method)
            .collect()
    }

    /// The records that an out-of-line method with this scope may belong to.
    fn owners(&self, file: FileId, scope: &[Name], name: Name) -> Vec<RecordId> {
        let all = self.definitions(name);
        let outer = &scope[..scope.len().saturating_sub(1)];
        let keyed = all.iter().filter_map(|&item| {
            let ItemId::Record(id) = item else { return None };
            let (declared, is_included) =
                (&self.items(id.file).records[id.index as usize].scope, self.includes.reaches(file, id.file));
            let is_related = declared.ends_with(outer) || outer.ends_with(declared);
            let may_see = is_included || self.is_header(id.file) || self.includes.reaches(id.file, file);
            let key = (is_included, is_related, declared == outer, self.includes.nearness(file, id.file));
            (may_see && (is_related || is_included)).then_some((key, id))
        });
        best(keyed).1
    }

    /// Whether the file has `Name::`, `Name<` or `(Name,`, as out-of-line methods and tests with fixtures do.
    fn may_define_member(&self, file: FileId, name: Name) -> bool {
        let text = &self.sources.get(file).text;
        crate::words::occurrences(text, &name).any(|at| {
            let after = text[at + name.len()..].trim_ascii_start();
            after.starts_with([':', '<']) || (after.starts_with(',') && text[..at].trim_ascii_end().ends_with('('))
        })
    }

    fn files_naming(&self, name: Name) -> impl Iterator<Item = FileId> {
        let word = if name.starts_with("operator") && !name.bytes().all(crate::words::is_word_byte) {
            "operator"
        } else {
            name.as_str().trim_start_matches('~')
        };
        // An unnamed record has its keyword before the `$`.
        let word = word.split('$').next().unwrap_or(word);
        let spellings = self.macros_renaming(word).chain([word]);
        let mut files: Vec<FileId> = spellings.flat_map(|word| self.sources.words.files(word)).collect();
        files.sort_unstable();
        files.dedup();
        files.into_iter().filter(|&file| self.sources.get(file).language == Language::C)
    }

    fn definitions(&self, name: Name) -> Arc<[ItemId]> {
        let known = || self.definitions.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(items) = known().get(&name) {
            return Arc::clone(items);
        }
        let mut items: Vec<ItemId> = self.files_naming(name).flat_map(|file| self.outline(file).named(name)).collect();
        items.sort_unstable();
        Arc::clone(known().entry(name).or_insert_with(|| items.into()))
    }

    fn fit(&self, item: ItemId, scope: &[Name], qualifier: &[Name]) -> Option<Fit> {
        let items = self.items(file_of(item));
        let (declared, is_member) = match item {
            ItemId::Function(id) => {
                let function = &items.functions[id.index as usize];
                (&function.scope, function.record.is_some())
            }
            ItemId::Record(id) => (&items.records[id.index as usize].scope, false),
            ItemId::Global(id) => (&items.globals[id.index as usize].scope, false),
            ItemId::Alias(id) => (&items.aliases[id.index as usize].scope, false),
        };
        let is_class =
            |name: &Name| self.outline(file_of(item)).named(*name).any(|item| matches!(item, ItemId::Record(_)));
        if is_member && qualifier.is_empty() && declared.last().is_some_and(|last| self.is_record(file_of(item), *last))
        {
            return None;
        }
        match declared.strip_suffix(qualifier) {
            Some(outer) if scope.starts_with(outer) => Some(Fit::Enclosing(outer.len())),
            // No `using namespace` reaches into a class.
            Some(outer) if outer.last().is_some_and(|last| is_class(last) && !scope.contains(last)) => None,
            Some(_) => Some(Fit::Loose),
            // A namespace that a macro opens is missing from the item's scope.
            None => (qualifier.ends_with(declared)
                && (!declared.is_empty() || !self.is_record(file_of(item), qualifier[qualifier.len() - 1])))
            .then_some(Fit::Loose),
        }
    }

    /// Tells the method `void a::f() {}` from a function of the namespace `a`.
    fn is_record(&self, file: FileId, name: Name) -> bool {
        let is_record = |item: ItemId| matches!(item, ItemId::Record(_));
        self.outline(file).named(name).any(is_record) || self.definitions(name).iter().copied().any(is_record)
    }

    fn is_visible_from(&self, file: FileId, item: ItemId) -> bool {
        let (home, items) = (file_of(item), self.items(file_of(item)));
        let is_internal = match item {
            ItemId::Function(id) => items.functions[id.index as usize].internal,
            ItemId::Global(id) => items.globals[id.index as usize].internal,
            // A type in a source file is that file's own.
            ItemId::Record(_) | ItemId::Alias(_) => !self.is_header(home),
        };
        !is_internal || self.includes.reaches(file, home)
    }

    fn is_declaration(&self, item: ItemId) -> bool {
        matches!(item, ItemId::Global(id) if self.items(id.file).globals[id.index as usize].is_declaration)
    }

    fn without_declarations(&self, mut items: Vec<ItemId>) -> Vec<ItemId> {
        if !items.iter().all(|&item| self.is_declaration(item)) {
            items.retain(|&item| !self.is_declaration(item));
        }
        items
    }
}
