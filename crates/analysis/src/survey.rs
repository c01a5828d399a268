//! Which functions acquire a handle, through wrappers of any depth, and the lives of those handles.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use elsa::sync::FrozenMap;
use gpulint_ir::{FileId, FunctionId, Language, Name, Param};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use crate::engine::{Engine, LANGUAGES};
use crate::handles::{Life, Wrappers};
use crate::memo::Memo;
use crate::models::{Api, Kind, ResourceId};
use crate::naming;
use crate::search::Search;
use crate::tasks::Task;
use crate::types::Typed;

/// How many wrappers deep an acquisition is followed.
const DEPTH: u8 = 5;
/// With more files than this that define it and name no GPU API, a name is not followed into them.
const MAX_DEFINERS: usize = 8;
/// With more wrappers of one name in sight than this, a call of that name acquires nothing.
const MAX_NAMESAKES: usize = 64;
/// The bytes of source past which one function's walks can keep the other threads waiting.
const LONG: usize = 4096;

/// On whose behalf a function is walked.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Asker {
    /// The one task that was started for the function.
    OwnTask,
    /// One of what may be many, which wait for the first of them.
    Other,
}

/// Works down from a function to the wrappers that it calls, so that it reads nothing else.
pub(crate) struct Survey<'s, 'a> {
    engine: &'s Engine<'a>,
    /// For each language, where an acquiring call is named.
    direct: [OnceLock<Search>; LANGUAGES.len()],
    /// For each language, the files that name a release or a handle's type.
    releasing_or_typed: [OnceLock<FxHashSet<FileId>>; LANGUAGES.len()],
    /// Every function that may acquire, if they were looked for.
    all: OnceLock<BTreeSet<FunctionId>>,
    /// The names of the wrappers that were found on the way, which are all those of the depths passed so far.
    makers: [OnceLock<RwLock<FxHashSet<Name>>>; LANGUAGES.len()],
    direct_in: Memo<FileId, Arc<[FunctionId]>>,
    namers: Memo<(Language, Name), Arc<[FileId]>>,
    definers: Memo<(Language, Name), Arc<[FileId]>>,
    definitions: Memo<(FileId, Name), Arc<[FunctionId]>>,
    common: Memo<(Language, Name), bool>,
    shares: Memo<(FileId, FileId), bool>,
    givers: Memo<(FunctionId, u8), bool>,
    givers_named: Memo<(FileId, Name, u8), Arc<[FunctionId]>>,
    wrappers: Memo<(FunctionId, u8), Option<Arc<Wrappers<'a>>>>,
    lives: FrozenMap<(FunctionId, u8), Box<OnceLock<Vec<Life<'a>>>>>,
}

impl<'s, 'a> Survey<'s, 'a> {
    pub(crate) fn new(engine: &'s Engine<'a>) -> Survey<'s, 'a> {
        Survey {
            engine,
            direct: Default::default(),
            releasing_or_typed: Default::default(),
            all: OnceLock::new(),
            makers: Default::default(),
            direct_in: Memo::default(),
            namers: Memo::default(),
            definers: Memo::default(),
            definitions: Memo::default(),
            common: Memo::default(),
            shares: Memo::default(),
            givers: Memo::default(),
            givers_named: Memo::default(),
            wrappers: Memo::default(),
            lives: FrozenMap::new(),
        }
    }

    pub(crate) fn direct(&self, language: Language) -> &Search {
        self.direct[language as usize].get_or_init(|| {
            let (engine, models) = (self.engine, self.engine.models);
            let tracked =
                |&(id, _): &(ResourceId, _)| !matches!(models.resource(id).kind, Kind::HostMemory | Kind::Untracked);
            let calls = engine.search_models(language, |api: &Api| api.acquires.iter().any(tracked));
            calls.and(engine.search(language, &models.types_filled_by_libraries()))
        })
    }

    fn releasing_or_typed(&self, language: Language) -> &FxHashSet<FileId> {
        self.releasing_or_typed[language as usize].get_or_init(|| {
            let engine = self.engine;
            let typed = engine.models.handle_types().flat_map(|name| engine.program.files_naming(language, name));
            typed.chain(engine.releasing(language).files()).collect()
        })
    }

    /// Works up from the modelled calls to every function that may acquire. That spares later questions some reading,
    /// and changes no answer.
    pub(crate) fn find_all(&self) -> Vec<FunctionId> {
        let all: BTreeSet<FunctionId> = LANGUAGES.par_iter().flat_map_iter(|&language| self.find(language)).collect();
        self.all.get_or_init(|| all).iter().copied().collect()
    }

    fn find(&self, language: Language) -> Vec<FunctionId> {
        let (engine, mut all) = (self.engine, Vec::new());
        let files: Vec<FileId> = self.direct(language).files().collect();
        let mut functions = engine.each(&files, |&file| self.direct_in(file).to_vec());
        let makers = self.makers[language as usize].get_or_init(Default::default);
        for depth in 0..DEPTH {
            let name = |&id: &FunctionId| {
                Vec::from_iter(self.gives(id, depth, Asker::OwnTask).then(|| engine.program.function(id).name))
            };
            let mut names = engine.each(&functions, name);
            makers.write().unwrap_or_else(PoisonError::into_inner).extend(&names);
            names.sort_unstable();
            names.dedup();
            all.append(&mut functions);
            functions = engine.functions_at_once(&engine.search(language, &names), |_| true);
        }
        all.extend(functions);
        all
    }

    /// Whether it names an acquisition, a release or a handle's type.
    pub(crate) fn is_gpu_file(&self, file: FileId) -> bool {
        let language = self.engine.program.language(file);
        self.releasing_or_typed(language).contains(&file) || self.direct(language).holds(file)
    }

    /// Whether any file of the language names an acquiring call.
    pub(crate) fn has_any(&self, language: Language) -> bool {
        self.direct(language).files().next().is_some()
    }

    /// False only if no function of the file acquires. Parses nothing.
    pub(crate) fn may_acquire_in(&self, file: FileId) -> bool {
        let within = FunctionId { file, index: 0 }..=FunctionId { file, index: u32::MAX };
        self.has_any(self.engine.program.language(file))
            && self.all.get().is_none_or(|all| all.range(within).next().is_some())
    }

    /// The functions of a file that may have lives, in order.
    pub(crate) fn acquirers_in(&self, file: FileId) -> impl Iterator<Item = FunctionId> {
        let count = if self.may_acquire_in(file) { self.engine.program.items(file).functions.len() } else { 0 };
        (0..count as u32).map(move |index| FunctionId { file, index }).filter(|&id| self.may_acquire(id))
    }

    pub(crate) fn may_acquire(&self, id: FunctionId) -> bool {
        self.all.get().map_or_else(|| self.is_direct(id) || self.wrappers(id, DEPTH).is_some(), |all| all.contains(&id))
    }

    pub(crate) fn lives(&self, id: FunctionId) -> &[Life<'a>] {
        self.lives_for(id, Asker::Other)
    }

    /// Walks these functions, and returns those that have lives.
    pub(crate) fn with_lives(&self, ids: &[FunctionId]) -> Vec<FunctionId> {
        self.engine.each(ids, |&id| Vec::from_iter((!self.lives_for(id, Asker::OwnTask).is_empty()).then_some(id)))
    }

    fn lives_for(&self, id: FunctionId, asker: Asker) -> &[Life<'a>] {
        if self.all.get().is_some_and(|all| !all.contains(&id)) { &[] } else { self.lives_within(id, DEPTH, asker) }
    }

    /// The lives of each function that was walked and has any.
    pub(crate) fn walked(&self) -> impl Iterator<Item = &[Life<'a>]> {
        let ids: BTreeSet<FunctionId> = self.lives.keys_cloned().into_iter().map(|(id, _)| id).collect();
        let deepest = |id| (0..=DEPTH).rev().find_map(|depth| self.lives.get(&(id, depth))?.get());
        ids.into_iter().filter_map(deepest).map(Vec::as_slice).filter(|lives| !lives.is_empty())
    }

    /// The functions of other files that a call of this name could get a handle from.
    pub(crate) fn definitions(&self, caller: FileId, name: Name) -> Arc<[FunctionId]> {
        self.definitions.get((caller, name), || {
            let (program, language) = (self.engine.program, self.engine.program.language(caller));
            let mut files = self.namers(language, name);
            // Many callers share one sifting of all the files. A few do better to sift only those that they can see.
            if self.works_upwards(language) {
                let sift = || files.iter().copied().filter(|&file| program.may_export(file, name)).collect();
                files = self.definers.get((language, name), sift);
            }
            let is_visible = |&&file: &&FileId| {
                file != caller && self.shares.get((file, caller), || program.may_share(file, caller))
            };
            let is_followed = |&&file: &&FileId| {
                self.is_gpu_file(file) || program.may_export(file, name) && !self.is_common(language, name)
            };
            files.iter().filter(is_visible).filter(is_followed).flat_map(|&file| program.exported(file, name)).collect()
        })
    }

    fn works_upwards(&self, language: Language) -> bool {
        self.makers[language as usize].get().is_some()
    }

    /// The GPU files that hold a function's name, and the other files too if it is named for making something.
    fn namers(&self, language: Language, name: Name) -> Arc<[FileId]> {
        self.namers.get((language, name), || {
            let api = self.engine.models.find(language, &name);
            if api.is_some_and(|api| !(api.acquires.is_empty() && api.releases.is_empty())) {
                return Arc::default();
            }
            let (files, makes) = (self.engine.program.files_naming(language, &name), naming::suggests_making(&name));
            files.into_iter().filter(|&file| makes || self.is_gpu_file(file)).collect()
        })
    }

    fn is_common(&self, language: Language, name: Name) -> bool {
        self.common.get((language, name), || {
            let defines = |&&file: &&FileId| !self.is_gpu_file(file) && self.engine.program.may_export(file, name);
            self.namers(language, name).iter().filter(defines).nth(MAX_DEFINERS).is_some()
        })
    }

    /// The functions of a file that name an acquiring call, in order.
    pub(crate) fn direct_in(&self, file: FileId) -> Arc<[FunctionId]> {
        let search = self.direct(self.engine.program.language(file));
        self.direct_in.get(file, || self.engine.functions_in(search, file).into())
    }

    fn is_direct(&self, id: FunctionId) -> bool {
        self.direct_in(id.file).binary_search(&id).is_ok()
    }

    fn lives_within(&self, id: FunctionId, depth: u8, asker: Asker) -> &[Life<'a>] {
        let (engine, wrappers) = (self.engine, self.wrappers(id, depth));
        if wrappers.is_none() && !self.is_direct(id) {
            return &[];
        }
        let key = (id, if wrappers.is_some() { depth } else { 0 });
        let cell = self.lives.get(&key).unwrap_or_else(|| self.lives.insert(key, Box::default()));
        let walk = || engine.lives(&engine.view(id), &wrappers.unwrap_or_default());
        if asker == Asker::OwnTask && cell.get().is_none() && id.length(engine.program) > LONG {
            // Outside the cell's lock, the walks can be shared out.
            let lives = engine.attempt(id.file, walk);
            return cell.get_or_init(|| lives);
        }
        cell.get_or_init(|| engine.fill(id.file, walk))
    }

    /// Those that the function may call, if there are any.
    fn wrappers(&self, id: FunctionId, depth: u8) -> Option<Arc<Wrappers<'a>>> {
        let program = self.engine.program;
        let below = depth.checked_sub(1).filter(|_| self.has_any(program.language(id.file)))?;
        self.wrappers.get((id, depth), || {
            let mut wrappers = Wrappers::default();
            let mut names = program.callees(id).to_vec();
            if let Some(makers) = self.makers[program.language(id.file) as usize].get() {
                let makers = makers.read().unwrap_or_else(PoisonError::into_inner);
                names.retain(|name| makers.contains(name));
            }
            for name in names {
                for &callee in self.givers_named(id.file, name, below).iter().filter(|&&callee| callee != id) {
                    wrappers.learn(callee, name, self.lives_within(callee, below, Asker::Other));
                }
            }
            (!wrappers.is_empty()).then(|| Arc::new(wrappers))
        })
    }

    /// The wrappers that a file could mean by a name.
    fn givers_named(&self, file: FileId, name: Name, depth: u8) -> Arc<[FunctionId]> {
        self.givers_named.get((file, name, depth), || {
            let (own, others) = (self.engine.program.functions_named(file, name), self.definitions(file, name));
            let gives = |&id: &FunctionId| self.givers.get((id, depth), || self.gives(id, depth, Asker::Other));
            let givers: Vec<_> =
                own.iter().chain(others.iter()).copied().filter(gives).take(MAX_NAMESAKES + 1).collect();
            if givers.is_empty() || givers.len() > MAX_NAMESAKES { Arc::default() } else { givers.into() }
        })
    }

    /// Whether a function acquires for its caller. The cheapest tests come first.
    fn gives(&self, id: FunctionId, depth: u8, asker: Asker) -> bool {
        let function = self.engine.program.function(id);
        let is_plain =
            |ty: &gpulint_ir::Type| ty.pointers == 0 && !ty.array && (is_number(ty.base_name()) || ty.name == "void");
        let is_input = |param: &Param| is_plain(&param.ty) || is_read_only(param);
        let language = self.engine.program.language(id.file);
        !(language == Language::C && is_plain(&function.returns) && function.params.iter().all(is_input))
            // Looking up its types costs less than working down through all that it calls.
            && (self.works_upwards(language) || may_give(self.engine, id))
            && (self.is_direct(id) || self.wrappers(id, depth).is_some())
            && may_give(self.engine, id)
            && Wrappers::is_made_by(self.lives_within(id, depth, asker))
    }
}

fn is_number(name: &str) -> bool {
    matches!(name, "bool" | "int" | "float" | "double" | "string") || name.ends_with("rror_t")
}

fn is_read_only(param: &Param) -> bool {
    param.ty.constant && param.ty.pointers < 2
}

/// Whether a function's result or parameters could carry a bare handle to its caller.
fn may_give<'a>(engine: &Engine<'a>, id: FunctionId) -> bool {
    let function = engine.program.function(id);
    let typed = |ty| Typed::new(ty, id.file, &function.scope);
    let may_be_handle =
        |typed: Typed<'a>| typed.indirect || !is_number(typed.ty.base_name()) && engine.record_of(typed).is_none();
    let is_filled = |param: &'a Param| {
        let Some(written) = typed(&param.ty) else { return true };
        let actual = engine.unalias(written);
        let levels = written.ty.pointers.saturating_add(u8::from(written.ty.array) + u8::from(written.ty.reference));
        let aliased = if std::ptr::eq(actual.ty, written.ty) { 0 } else { actual.ty.pointers };
        match levels.saturating_add(aliased) {
            0 => !actual.ty.args.is_empty(),
            1 => may_be_handle(actual.pointee()),
            _ => true,
        }
    };
    let returns = || {
        typed(&function.returns).is_none_or(|written| {
            let nothing = written.ty.name == "void" || naming::has_stem(written.ty.base_name(), &["status", "error"]);
            written.indirect || !nothing && may_be_handle(engine.unalias(written))
        })
    };
    engine.program.language(id.file) != Language::C
        || returns()
        || function.params.iter().filter(|param| !is_read_only(param)).any(is_filled)
}
