//! The affected set: which subjects can give a finding a location in a file.
//!
//! A check of some files judges only the subjects that those files affect. A check of all files gives a finding no
//! location in a file that does not affect its subject. So the two always agree, and no checker has to know of this.

use std::collections::BTreeSet;

use gpulint_ir::{FileId, FunctionId, FunctionKind, Language, Name, Program, RecordId, Span};

use crate::checkers::Layers;
use crate::db::{Memo, Table};
use crate::finding::Finding;
use crate::index::Stage;
use crate::mir::{AccessPath, Mir, OpKind, Operand, Owner, Scope, Target};
use crate::models::{Api, Role};
use crate::ownership::Group;

/// What the checkers judge at a time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Subject {
    Function(FunctionId),
    Group(Group),
    /// A record that has a destructor or a clean-up that may release.
    Record(RecordId),
    /// All the places that list OpenCL devices.
    Listings(Language),
}

impl Subject {
    pub(super) fn file(&self) -> FileId {
        match *self {
            Subject::Function(id) => id.file,
            Subject::Group(group) => group.file(),
            Subject::Record(id) => id.file,
            Subject::Listings(_) => FileId::default(),
        }
    }

    pub(super) fn language(&self, program: &dyn Program) -> Language {
        if let Subject::Listings(language) = *self { language } else { program.language(self.file()) }
    }
}

/// For each function, the records that it keeps in static variables and the owners that it may clean up.
pub(super) type Touched = Memo<(Stage, FunctionId), (Vec<RecordId>, Vec<Owner>)>;

pub(super) struct Affected<'k, 'a> {
    layers: Layers<'a>,
    languages: Vec<Language>,
    kept: &'k Touched,
    groups: Table<FileId, BTreeSet<Group>>,
    names: Table<RecordId, Vec<Name>>,
}

impl<'k, 'a> Affected<'k, 'a> {
    pub(super) fn new(layers: Layers<'a>, languages: &[Language], kept: &'k Touched) -> Self {
        Affected { layers, languages: languages.to_vec(), kept, groups: Table::default(), names: Table::default() }
    }

    /// The subjects other than functions that the files affect, or that any file does.
    pub(super) fn others(&self, focus: Option<&BTreeSet<FileId>>) -> BTreeSet<Subject> {
        let (layers, tasks) = (self.layers, self.layers.index.tasks);
        let is_wanted =
            |affects: &dyn Fn(FileId) -> bool| focus.is_none_or(|files| files.iter().any(|&file| affects(file)));
        let mut subjects = BTreeSet::new();
        for &language in &self.languages {
            let files = Vec::from_iter(layers.lives.files(language));
            let groups = match focus.map(|focus| {
                Vec::from_iter(focus.iter().copied().filter(|&it| layers.program.language(it) == language))
            }) {
                _ if files.is_empty() => Vec::new(),
                Some(focus) => tasks.each(&focus, |&file| file, |&file| self.groups(file).iter().copied().collect()),
                None => tasks.each(&files, |&file| file, |&file| layers.owners.filled_by(file)),
            };
            subjects.extend(groups.into_iter().map(Subject::Group));
            let records = |&file: &FileId| {
                let cleaned = |&id: &FunctionId| {
                    let record = Subject::Record(layers.deallocators.cleaned_record(id)?);
                    (is_wanted(&|file| self.affects(file, record)) && layers.deallocators.releases(id))
                        .then_some(record)
                };
                layers.deallocators.releasers_in(file).iter().filter_map(cleaned).collect()
            };
            subjects.extend(tasks.each(&files, |&file| file, records));
            let listings = Subject::Listings(language);
            subjects.extend(is_wanted(&|file| self.affects(file, listings)).then_some(listings));
        }
        subjects
    }

    fn affects(&self, file: FileId, subject: Subject) -> bool {
        let layers = self.layers;
        match subject {
            Subject::Function(id) => id.file == file,
            Subject::Group(group) => {
                layers.owners.filled_by(file).contains(&group) || self.groups(file).contains(&group)
            }
            Subject::Record(id) => self.names(id).iter().any(|name| layers.program.file_names(file, name)),
            Subject::Listings(language) => {
                let has_tests = || language == Language::Rust && layers.program.file_names(file, "test");
                layers.program.language(file) == language
                    && (layers.index.may_use(file, |api| Api::lists(api) || api.is(Role::Spawns))
                        || layers.program.file_names(file, "omp")
                        || has_tests())
            }
        }
    }

    /// A record's own name, and those that its file and that file's headers give it.
    fn names(&self, id: RecordId) -> &[Name] {
        self.names.get(id, || {
            let (program, name) = (self.layers.program, self.layers.program.record(id).name);
            let is_plain = program.language(id.file) == Language::C && self.layers.resolver.members(id).is_empty();
            let files = if is_plain { program.files_naming(Language::C, &name) } else { Vec::new() };
            let seen = files.into_iter().filter(|&file| program.includes(id.file, file));
            let aliases = seen.flat_map(|file| &program.items(file).aliases);
            aliases.filter(|it| it.ty.base_name() == name.as_str()).map(|it| it.name).chain([name]).collect()
        })
    }

    /// The groups of owners that a file declares, fills, cleans up or keeps in a static variable.
    fn groups(&self, file: FileId) -> &BTreeSet<Group> {
        self.groups.get(file, || {
            let (layers, program) = (self.layers, self.layers.program);
            let declared = (0..program.items(file).records.len() as u32).map(|index| RecordId { file, index });
            let destructors =
                layers.resolver.functions_of(file).filter(|&id| program.function(id).kind == FunctionKind::Destructor);
            let records = declared
                .chain(destructors.filter_map(|id| layers.resolver.record_of_function(id)))
                .chain(layers.statics.kept_in(file));
            let scopes = records.map(Scope::Record).chain([Scope::File(file)]);
            let mut groups: BTreeSet<Group> = scopes.map(Group::Scope).chain(layers.owners.filled_by(file)).collect();
            let mut owners = BTreeSet::new();
            for (statics, cleaned) in layers.resolver.functions_of(file).map(|id| self.touched(id)) {
                groups.extend(statics.into_iter().map(Scope::Record).map(Group::Scope));
                owners.extend(cleaned);
            }
            groups.extend(owners.into_iter().flat_map(|owner| layers.owners.groups_holding(owner, file)));
            groups
        })
    }

    fn touched(&self, id: FunctionId) -> (Vec<RecordId>, Vec<Owner>) {
        let layers = self.layers;
        self.kept.keep((layers.index.stages.current(layers.program.language(id.file)), id), || {
            let owners = |mir| Vec::from_iter(self.cleaned(mir).iter().filter_map(|it| Some(mir.owners(it).pop()?.0)));
            let owners = if self.may_clean_up(id) { owners(layers.index.mirs.of(id)) } else { Vec::new() };
            (layers.statics.kept_by(id), owners)
        })
    }

    fn may_clean_up(&self, id: FunctionId) -> bool {
        const SIGNS: [&str; 7] = ["free", "delete", "clear", "NULL", "nullptr", "None", "null_mut"];
        SIGNS.iter().any(|sign| self.layers.index.names(id, sign)) || self.layers.deallocators.may_release(id)
    }

    /// The places that a function may release or empty.
    fn cleaned(&self, mir: &'a Mir<'a>) -> Vec<AccessPath> {
        let mut places: Vec<_> =
            self.layers.deallocators.sites(mir).iter().map(|site| (site.op, site.holder)).collect();
        for (id, op) in mir.ops.iter().enumerate() {
            let cleaned = match &op.kind {
                OpKind::Call(call) if call.api.is_some_and(|api| !api.releases.is_empty()) => {
                    call.args.first().and_then(Operand::path)
                }
                OpKind::Call(call) if call.name == "delete" && matches!(mir.target(call), Target::Delete) => {
                    call.args.first().and_then(Operand::path)
                }
                OpKind::Copy { to, from: Operand::Int(0) } | OpKind::Insert { to, value: Operand::Int(0), .. }
                    if mir.function.kind != FunctionKind::Constructor =>
                {
                    Some(to).filter(|to| mir.type_of(to).is_none_or(|typed| !crate::resolve::is_scalar(typed.ty)))
                }
                OpKind::Evict { container, all: true } => Some(container),
                _ => None,
            };
            places.extend(cleaned.map(|place| (id, *place)));
        }
        places
            .into_iter()
            .map(|(op, place)| mir.copied_from(&place, op).unwrap_or(place))
            .filter(AccessPath::is_lasting)
            .collect()
    }

    /// Puts into words each related location in a file that does not affect the subject. `None` if the finding's own is.
    pub(super) fn confine(&self, subject: Subject, mut finding: Finding) -> Option<Finding> {
        if !self.affects(finding.span.file, subject) {
            return None;
        }
        for far in finding.related.extract_if(.., |related| !self.affects(related.span.file, subject)) {
            finding.help += &format!(" ({}: {})", self.place(far.span), far.message);
        }
        Some(finding)
    }

    fn place(&self, span: Span) -> String {
        let program = self.layers.program;
        let (path, before) = (program.path(span.file), program.snippet(Span { start: 0, end: span.start, ..span }));
        let line = |from: usize| 1 + before[from..].matches('\n').count();
        let cells =
            (program.dialect(span.file) == gpulint_ir::Dialect::Notebook).then(|| gpulint_ir::cells::ranges(before));
        match cells.and_then(|cells| cells.zip(1..).last()) {
            Some((cell, number)) => format!("{path}:cell {number}:{}", line(cell.start)),
            None => format!("{path}:{}", line(0)),
        }
    }
}
