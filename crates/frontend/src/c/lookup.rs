//! What a name means where it is written.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use gpulint_ir::{FileId, FunctionId, ItemId, Language, Name, RecordId, last_segment};
use rustc_hash::FxHashMap;

use super::Family;
use super::sieve::{Offer, may_define_member, offer};
use super::unnamed::is_unnamed;
use super::vocabulary::is_standard_name;

/// A name that nothing in sight defines is looked for in this many of the nearest files that hold it, and read from
/// the first few of those that may declare it. One that is commoner than that is nobody's in particular.
const MAX_SIFTED: usize = 400;
const MAX_FAR_FILES: usize = 8;
/// A longer header is a whole library, whose names mean nothing to a file that does not include it.
const MAX_FAR_HEADER: usize = 256 << 10;
/// With more files than this that may define a method, its name says nothing.
const MAX_IMPLEMENTERS: usize = 24;

/// For each name asked for so far, where it could be declared.
#[derive(Default)]
pub(super) struct Definitions(RwLock<FxHashMap<Name, Arc<Namesakes>>>);

impl Definitions {
    /// Follows an edit of one file, after which it `holds` other words.
    pub(super) fn forget(&mut self, file: FileId, holds: impl Fn(&str) -> bool) {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).retain(|_, namesakes| {
            let Some(Namesakes { spellings, files, members, members_anywhere, .. }) = Arc::get_mut(namesakes) else {
                return false;
            };
            let at = files.partition_point(|entry| entry.0 < file);
            let end = at + usize::from(files.get(at).is_some_and(|entry| entry.0 == file));
            let is_held = spellings.iter().any(|word| holds(word));
            files.splice(at..end, is_held.then(|| (file, OnceLock::new())));
            if is_held || at < end {
                (*members, *members_anywhere) = Default::default();
            }
            !spellings.is_empty()
        });
    }
}

struct Namesakes {
    name: Name,
    /// How it may be written. Empty if that is no plain word.
    spellings: Vec<Name>,
    /// The files that hold it, in order, each with what the sieve makes of it.
    files: Vec<(FileId, OnceLock<Offer>)>,
    /// Those of the records by this name, in each file asked about.
    members: Mutex<FxHashMap<FileId, Members>>,
    members_anywhere: OnceLock<Members>,
}

/// Sorted.
type Members = Arc<[(RecordId, FunctionId)]>;

fn of_record(members: &Members, record: RecordId) -> impl Iterator<Item = FunctionId> {
    let from = &members[members.partition_point(|entry| entry.0 < record)..];
    from.iter().take_while(move |entry| entry.0 == record).map(|entry| entry.1)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sought {
    Anything,
    Type,
}

/// How well an item's scope fits a use. A greater one hides a lesser.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// Only a `using`, a namespace macro or a namespace alias could bring it into sight.
    Loose,
    /// It is in the scope that has this many of the use's enclosing scopes.
    Enclosing(usize),
}

fn as_record(item: ItemId) -> Option<RecordId> {
    if let ItemId::Record(id) = item { Some(id) } else { None }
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
    pub(crate) fn lookup(&self, file: FileId, scope: &[Name], path: Name, sought: Sought) -> Vec<ItemId> {
        let name = Name::from(last_segment(path));
        let qualifier: Vec<Name> =
            path.rsplit_once("::").iter().flat_map(|(outer, _)| outer.split("::")).map(Name::from).collect();
        if qualifier.first().is_some_and(|first| first == "std") || is_standard_name(&name) {
            return Vec::new();
        }
        let fitting = |item: ItemId| Some((self.fit(item, scope, &qualifier)?, item));
        let (own_fit, own) = best(self.outline(file).named(name).filter_map(fitting));
        // Only functions are overloaded across files, and nothing hides what is in the innermost scope.
        let is_final = |&item: &ItemId| !matches!(item, ItemId::Function(_)) && !self.is_declaration(item);
        if own_fit == Some(Fit::Enclosing(scope.len())) && own.iter().any(is_final) {
            return self.without_declarations(own);
        }
        let namesakes = self.namesakes(name);
        let naming = self.includes.in_sight(file, &namesakes.files, |entry| entry.0).into_iter();
        let in_sight = naming.filter(|other| other[0].0 != file).flat_map(|other| self.declared(&namesakes, &other[0]));
        let in_sight = in_sight.chain(self.outline(file).named(name)).filter_map(fitting);
        let (fit, mut near) = best(in_sight);
        near.sort_unstable();
        let is_settled = fit > Some(Fit::Loose) && !near.iter().all(|&item| self.is_declaration(item));
        if is_settled {
            return self.without_declarations(near);
        }
        // So short a name is a template's parameter.
        if sought == Sought::Type && path.len() == 1 {
            return self.without_declarations(near);
        }
        let visible = self
            .nearest(file, &namesakes, sought)
            .filter(|&item| self.is_visible_from(file, item) && !self.is_declaration(item));
        let (far_fit, far) = best(visible.filter_map(fitting));
        if far.is_empty() || (far_fit <= fit && !near.iter().all(|&item| self.is_declaration(item))) {
            return self.without_declarations(near);
        }
        // Several programs in one tree often define the same name, and the nearest is likeliest to be linked in.
        // So is the one beside a header that this file has.
        let is_beside_header = |&item: &ItemId| {
            let stem = |file: FileId| self.sources.get(file).path.rsplit_once('.').map(|(stem, _)| stem);
            let mut headers = self.includes.direct(item.file()).iter();
            headers.any(|&header| stem(header) == stem(item.file()) && self.includes.reaches(file, header))
        };
        let beside: Vec<ItemId> = far.iter().copied().filter(is_beside_header).collect();
        let mut nearest = best(far.into_iter().map(|item| (self.includes.nearness(file, item.file()), item))).1;
        nearest.extend(beside);
        nearest.sort_unstable();
        nearest.dedup();
        nearest
    }

    pub(crate) fn is_in_sight(&self, file: FileId, path: Name) -> bool {
        let name = Name::from(last_segment(path));
        if path.starts_with("std::") || is_standard_name(&name) {
            return false;
        }
        self.outline(file).named(name).next().is_some() || {
            let namesakes = self.namesakes(name);
            let included = self.includes.in_sight(file, &namesakes.files, |entry| entry.0);
            included.into_iter().any(|other| self.declared(&namesakes, &other[0]).next().is_some())
        }
    }

    pub(crate) fn members(&self, id: RecordId) -> Vec<FunctionId> {
        let name = self.items(id.file).records[id.index as usize].name;
        let namesakes = self.namesakes(name);
        let files = || namesakes.files.iter().map(|entry| entry.0);
        let defines =
            |&file: &FileId| may_define_member(self.sources.text(file), &name, self.sources.offsets(file, &name));
        let is_linked = |file| self.includes.reaches(file, id.file) || self.includes.reaches(id.file, file);
        let is_header = self.is_header(id.file);
        let linked =
            files().filter(|&file| file != id.file && (!is_header || self.is_library(file)) && is_linked(file));
        let mut members = Vec::new();
        for file in linked.filter(defines).chain([id.file]) {
            members.extend(of_record(&self.members_in(file, &namesakes), id));
        }
        // Any file may define a member of a header's record, so one search serves all the records of that name.
        if is_header {
            let everywhere = namesakes.members_anywhere.get_or_init(|| {
                let definers = files().filter(|&file| !self.is_library(file)).filter(defines);
                let mut all: Vec<_> = definers.flat_map(|file| self.members_in(file, &namesakes).to_vec()).collect();
                all.sort_unstable();
                all.into()
            });
            members.extend(of_record(everywhere, id).filter(|member| member.file != id.file));
        }
        members.sort_unstable();
        members
    }

    /// The functions of one file that belong to records of this name.
    fn members_in(&self, file: FileId, namesakes: &Namesakes) -> Members {
        let known = || namesakes.members.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(members) = known().get(&file) {
            return Arc::clone(members);
        }
        let (outline, name) = (self.outline(file), namesakes.name);
        let span = |id: &RecordId| outline.items.records[id.index as usize].span;
        let mut records: Vec<RecordId> = outline.named(name).filter_map(as_record).collect();
        records.sort_by_key(span);
        let (mut members, mut owners) = (Vec::new(), FxHashMap::default());
        for member in outline.members_of(file, name) {
            let function = &outline.items.functions[member.index as usize];
            let earlier = &records[..records.partition_point(|id| span(id).start <= function.span.start)];
            match earlier.iter().rfind(|id| span(id).contains(function.span)) {
                Some(&around) => members.push((around, member)),
                None => {
                    let owners =
                        owners.entry(&function.scope).or_insert_with(|| self.owners(file, &function.scope, name));
                    members.extend(owners.iter().map(|&owner| (owner, member)));
                }
            }
        }
        members.sort_unstable();
        Arc::clone(known().entry(file).or_insert(members.into()))
    }

    pub(crate) fn methods_named(&self, name: Name) -> Vec<FunctionId> {
        let is_method = |id: &FunctionId| self.items(id.file).functions[id.index as usize].record.is_some();
        let namesakes = self.namesakes(name);
        let declaring = namesakes
            .files
            .iter()
            .filter(|entry| !self.is_library(entry.0) && self.offer(&namesakes, entry) != Offer::Nothing);
        let declaring: Vec<_> = declaring.take(MAX_IMPLEMENTERS + 1).collect();
        if declaring.len() > MAX_IMPLEMENTERS {
            return Vec::new();
        }
        declaring
            .into_iter()
            .flat_map(|entry| self.declared(&namesakes, entry))
            .filter_map(|item| if let ItemId::Function(id) = item { Some(id) } else { None })
            .filter(is_method)
            .collect()
    }

    /// The records that an out-of-line method with this scope may belong to.
    fn owners(&self, file: FileId, scope: &[Name], name: Name) -> Vec<RecordId> {
        let (namesakes, outer) = (self.namesakes(name), &scope[..scope.len().saturating_sub(1)]);
        let declared = |id: &RecordId| &self.items(id.file).records[id.index as usize].scope;
        let is_related = |id: &RecordId| declared(id).ends_with(outer) || outer.ends_with(declared(id));
        let key = |id: RecordId| ((is_related(&id), declared(&id) == outer, self.includes.nearness(file, id.file)), id);
        let in_sight = self.includes.in_sight(file, &namesakes.files, |entry| entry.0).into_iter();
        let included =
            best(in_sight.flat_map(|other| self.declared(&namesakes, &other[0])).filter_map(as_record).map(key)).1;
        if !included.is_empty() {
            return included;
        }
        let may_see = |id: &RecordId| self.is_header(id.file) || self.includes.reaches(id.file, file);
        let all = self.nearest(file, &namesakes, Sought::Anything).filter_map(as_record);
        best(all.filter(may_see).filter(is_related).map(key)).1
    }

    /// Whether a namespace of this name is opened in sight of the file. It reads no outline, so an outline may ask.
    pub(super) fn is_namespace(&self, file: FileId, name: Name) -> bool {
        let namesakes = self.namesakes(name);
        self.includes.in_sight(file, &namesakes.files, |entry| entry.0).into_iter().any(|other| {
            let text = self.sources.text(other[0].0);
            self.sources.offsets(other[0].0, &name).any(|at| {
                let (before, after) = (text[..at].trim_ascii_end(), text[at + name.len()..].trim_ascii_start());
                let line = before.rsplit(['\n', ';', '{', '}']).next().unwrap_or_default().trim_ascii_start();
                after.starts_with('{') && (before.ends_with("namespace") || line.starts_with("namespace "))
            })
        })
    }

    fn namesakes(&self, name: Name) -> Arc<Namesakes> {
        if let Some(known) = self.definitions.0.read().unwrap_or_else(PoisonError::into_inner).get(&name) {
            return Arc::clone(known);
        }
        let word = if name.starts_with("operator") && !name.bytes().all(crate::words::is_word_byte) {
            "operator"
        } else {
            name.as_str().trim_start_matches('~')
        };
        // The word index ends a word at `$`.
        let word = word.split('$').next().unwrap_or(word);
        let mut spellings: Vec<Name> = self.macros_renaming(word).chain([word]).map(Name::from).collect();
        spellings.retain(|_| !is_unnamed(&name));
        spellings.sort_unstable();
        spellings.dedup();
        let mut files: Vec<FileId> =
            spellings.iter().flat_map(|word| self.sources.holding(Language::C, word)).collect();
        files.sort_unstable();
        files.dedup();
        let files = files.into_iter().map(|file| (file, OnceLock::new())).collect();
        spellings.retain(|_| word != "operator" && !name.contains('$'));
        let mut known = self.definitions.0.write().unwrap_or_else(PoisonError::into_inner);
        let (members, members_anywhere) = Default::default();
        Arc::clone(
            known
                .entry(name)
                .or_insert_with(|| Arc::new(Namesakes { name, spellings, files, members, members_anywhere })),
        )
    }

    fn offer(&self, namesakes: &Namesakes, (file, known): &(FileId, OnceLock<Offer>)) -> Offer {
        let sift = |word: &Name| {
            offer(self.sources.text(*file), word, self.sources.offsets(*file, word), self.is_header(*file))
        };
        *known.get_or_init(|| namesakes.spellings.iter().map(sift).max().unwrap_or(Offer::External))
    }

    /// What one of its files declares by a name. The answer is the same whether or not the file has been outlined.
    fn declared(
        &self,
        namesakes: &Namesakes,
        entry: &(FileId, OnceLock<Offer>),
    ) -> impl Iterator<Item = ItemId> + use<'_> {
        let (name, file) = (namesakes.name, entry.0);
        (!self.is_known_to_lack(file, name) && self.offer(namesakes, entry) != Offer::Nothing)
            .then(|| self.outline(file).named(name))
            .into_iter()
            .flatten()
    }

    /// What the nearest files that may declare the name do declare by it.
    fn nearest<'n>(
        &'n self,
        file: FileId,
        namesakes: &'n Namesakes,
        sought: Sought,
    ) -> impl Iterator<Item = ItemId> + 'n {
        // Files are sorted by path, so nearness falls on each side.
        let (before, after) = namesakes.files.split_at(namesakes.files.partition_point(|entry| entry.0 < file));
        let ranked = move |entry: &'n (FileId, OnceLock<Offer>)| (self.includes.nearness(file, entry.0), entry);
        let (mut before, mut after) = (before.iter().rev().map(ranked).peekable(), after.iter().map(ranked).peekable());
        let outwards = std::iter::from_fn(move || {
            let is_before = before.peek().map(|next| next.0) > after.peek().map(|next| next.0);
            if is_before { before.next() } else { after.next() }
        });
        let declaring = outwards.map(|(_, entry)| entry).take(MAX_SIFTED).filter(move |entry| {
            let is_apart = self.is_library(entry.0) || sought == Sought::Type && !self.is_header(entry.0);
            (!is_apart || self.includes.reaches(file, entry.0))
                && match self.offer(namesakes, entry) {
                    Offer::Nothing => false,
                    Offer::Internal => self.is_header(file) && self.includes.reaches(entry.0, file),
                    Offer::External => true,
                }
        });
        declaring.take(MAX_FAR_FILES).flat_map(|entry| self.declared(namesakes, entry))
    }

    fn is_library(&self, file: FileId) -> bool {
        self.sources.text(file).len() > MAX_FAR_HEADER && self.is_header(file)
    }

    fn fit(&self, item: ItemId, scope: &[Name], qualifier: &[Name]) -> Option<Fit> {
        let items = self.items(item.file());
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
            |name: &Name| self.outline(item.file()).named(*name).any(|item| matches!(item, ItemId::Record(_)));
        if is_member && qualifier.is_empty() {
            return None;
        }
        match declared.strip_suffix(qualifier) {
            Some(outer) if scope.starts_with(outer) => Some(Fit::Enclosing(outer.len())),
            // No `using namespace` reaches into a class.
            Some(outer) if outer.last().is_some_and(|last| is_class(last) && !scope.contains(last)) => None,
            Some(_) => Some(Fit::Loose),
            // A namespace that a macro opens is missing from the item's scope.
            None => (qualifier.ends_with(declared)
                && self.macros_mentioning(&qualifier[0]).next().is_some()
                && (!declared.is_empty() || !self.is_record(item.file(), qualifier[qualifier.len() - 1])))
            .then_some(Fit::Loose),
        }
    }

    fn is_record(&self, file: FileId, name: Name) -> bool {
        let is_record = |item: ItemId| matches!(item, ItemId::Record(_));
        self.outline(file).named(name).any(is_record)
            || self.nearest(file, &self.namesakes(name), Sought::Type).any(is_record)
    }

    fn is_visible_from(&self, file: FileId, item: ItemId) -> bool {
        let (home, items) = (item.file(), self.items(item.file()));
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
