//! Follows a path through imports and re-exports.

use gpulint_ir::{FileId, FunctionKind, ItemId, Language, Name};
use rustc_hash::FxHashMap;

use super::layout::Space;
use super::{Binding, Import, Modules, Start};

/// Modules entered one from another, and in all.
const MAX_DEPTH: usize = 48;
const MAX_STEPS: usize = 20_000;
const MAX_GUESSES: usize = 256;

/// The modules that a glob imports from.
pub(super) struct GlobSource {
    spaces: Vec<Space>,
    /// The names of one that is not in the project.
    outside: Vec<Name>,
}

impl Modules {
    pub(crate) fn lookup(&self, file: FileId, scope: &[Name], path: Name) -> Vec<ItemId> {
        let (mut search, mut path) = (Search::new(self), segments(path));
        if let (Some(first), Some(&record)) = (path.first_mut().filter(|first| **first == "Self"), scope.last()) {
            *first = record;
        }
        search.written(file, scope, &path);
        sorted(search.items)
    }

    /// What the type of an `impl` is. Finding a method needs this, so it finds none itself.
    pub(super) fn records(&self, file: FileId, scope: &[Name], path: Name) -> Vec<ItemId> {
        let mut search = Search { finds_methods: false, ..Search::new(self) };
        search.written(file, scope, &segments(path));
        search.items
    }

    /// Every name that the path goes by on the way to its definition, in any inline module of the file.
    pub(crate) fn imported(&self, file: FileId, path: Name) -> Vec<Name> {
        let (mut search, path) = (Search { finds_methods: false, ..Search::new(self) }, segments(path));
        let (module, Some(&head)) = (self.module(file), path.first()) else { return Vec::new() };
        let imports = module.imports_of(head).chain(module.imports_of(Name::default()));
        let scopes = imports.map(|(_, import)| &import.scope[..]).chain([&[][..]]);
        for scope in sorted(scopes.collect()) {
            search.written(file, scope, &path);
        }
        sorted(search.names)
    }

    /// Whether the file could bind this name, told without parsing it.
    fn may_bind(&self, file: FileId, name: Name) -> bool {
        let has_glob = || {
            let text = self.sources.text(file).as_bytes();
            let leads: &[&[u8]] =
                if self.language(file) == Language::Rust { &[b"::", b"{", b","] } else { &[b"import"] };
            let is_glob = |at: usize| leads.iter().any(|lead| text[..at].trim_ascii_end().ends_with(lead));
            memchr::memchr_iter(b'*', text).any(is_glob)
        };
        let cells = &self.files[file.0 as usize];
        self.sources.words.contains(file, name.split('#').next().unwrap_or(&name))
            || self.is_cython(file)
            || *cells.has_glob.get_or_init(has_glob)
    }
}

fn segments(path: Name) -> Vec<Name> {
    path.split("::").filter(|segment| !segment.is_empty()).map(Name::from).collect()
}

fn joined(path: &[Name]) -> Name {
    path.iter().map(Name::as_str).collect::<Vec<_>>().join("::").into()
}

fn sorted<T: Ord>(mut list: Vec<T>) -> Vec<T> {
    list.sort_unstable();
    list.dedup();
    list
}

/// A method that gives a `bool` says whether the project binds the path's first segment.
struct Search<'m> {
    modules: &'m Modules,
    finds_methods: bool,
    follows_globs: bool,
    items: Vec<ItemId>,
    /// The modules that the whole path names.
    spaces: Vec<Space>,
    names: Vec<Name>,
    /// The answer for each step that has been taken, which is `false` while it is being taken.
    seen: FxHashMap<(Space, Vec<Name>), bool>,
    /// The imports being followed. `use log::log` does not import from itself.
    active: Vec<(FileId, usize)>,
    depth: usize,
}

impl<'m> Search<'m> {
    fn new(modules: &'m Modules) -> Search<'m> {
        Search {
            modules,
            finds_methods: true,
            follows_globs: true,
            items: Vec::new(),
            spaces: Vec::new(),
            names: Vec::new(),
            seen: FxHashMap::default(),
            active: Vec::new(),
            depth: 0,
        }
    }

    /// A path as code in `scope` writes it.
    fn written(&mut self, file: FileId, scope: &[Name], path: &[Name]) -> bool {
        let (layout, is_rust) = (&self.modules.layout, self.modules.language(file) == Language::Rust);
        let Some((&head, rest)) = path.split_first() else { return false };
        if is_rust && matches!(head.as_str(), "crate" | "self" | "super") {
            let modules = (0..scope.len()).take_while(|&at| self.modules.module(file).is_inline(&scope[..=at]));
            return self.inside(&Space::File(file, scope[..modules.count()].to_vec()), path, true);
        }
        let known = self.names.len();
        // A part of a Cython module means what the whole does, and the whole takes in the part.
        let mut is_hosted = false;
        for &host in self.modules.hosts(file) {
            let is_new = self.depth < MAX_DEPTH
                && self.seen.insert((Space::File(host, vec![head]), path.to_vec()), false).is_none();
            self.depth += 1;
            is_hosted |= is_new && self.written(host, &[], path);
            self.depth -= 1;
        }
        if is_hosted
            || (0..=scope.len())
                .rev()
                .any(|length| self.inside(&Space::File(file, scope[..length].to_vec()), path, false))
        {
            return true;
        }
        let roots = if is_rust && (!rest.is_empty() || !self.active.is_empty()) {
            layout.roots(file, head)
        } else {
            Vec::new()
        };
        if !roots.is_empty() {
            self.names.truncate(known);
        }
        for root in &roots {
            self.inside(root, rest, true);
        }
        false
    }

    /// A path from `space`. Only a `qualified` one, as in `a.b`, reaches methods and Python's submodules.
    fn inside(&mut self, space: &Space, path: &[Name], qualified: bool) -> bool {
        let layout = &self.modules.layout;
        let Some((&head, rest)) = path.split_first() else {
            self.spaces.push(space.clone());
            return true;
        };
        if self.depth >= MAX_DEPTH || self.seen.len() >= MAX_STEPS {
            return false;
        }
        self.depth += 1;
        // After `from .free import free`, `import package.free` still finds the module.
        let next = qualified.then(|| layout.step(space, head)).flatten();
        let key = (space.clone(), path.to_vec());
        let bound = match (self.seen.get(&key), space) {
            (Some(&known), _) => known,
            (None, Space::File(file, scope)) if self.modules.may_bind(*file, head) => {
                self.seen.insert(key.clone(), false);
                let bound =
                    self.explicit(*file, scope, path, qualified) || next.is_none() && self.globs(*file, scope, path);
                self.seen.insert(key, bound);
                bound
            }
            (None, _) => false,
        };
        let bound = next.map(|next| self.inside(&next, rest, true)).is_some() || bound;
        self.depth -= 1;
        bound
    }

    fn explicit(&mut self, file: FileId, scope: &[Name], path: &[Name], qualified: bool) -> bool {
        let (module, rest) = (self.modules.module(file), &path[1..]);
        let (mut bound, mut renames) = (false, false);
        for (index, import) in module.imports_of(path[0]).filter(|(_, import)| import.scope == scope) {
            let known = self.items.len();
            bound |= self.follow(file, index, rest);
            if import.start == Start::Value {
                // `b = a` is a new variable, but `free = _free` is the same function.
                let mut found = self.items.split_off(known);
                found.retain(|item| !rest.is_empty() || !matches!(item, ItemId::Global(_)));
                renames |= !found.is_empty();
                self.items.extend(found);
            }
        }
        for binding in module.bound(path[0]) {
            let Binding::Item(item) = *binding else { continue };
            let is_here = match item {
                ItemId::Function(id) => {
                    let function = &module.items.functions[id.index as usize];
                    let is_callable = function.kind != FunctionKind::Initializer && rest.is_empty();
                    function.scope == scope && is_callable && (qualified || function.record.is_none())
                }
                ItemId::Record(id) => module.items.records[id.index as usize].scope == scope,
                ItemId::Global(id) => module.items.globals[id.index as usize].scope == scope && !renames,
                ItemId::Alias(id) => module.items.aliases[id.index as usize].scope == scope,
            };
            if is_here {
                self.item(file, scope, item, path);
                bound = true;
            }
        }
        bound
    }

    /// Carries on from the item that the first segment names.
    fn item(&mut self, file: FileId, scope: &[Name], item: ItemId, path: &[Name]) {
        match (item, &path[1..]) {
            (_, []) => self.items.push(item),
            (ItemId::Record(_), rest) if self.modules.language(file) == Language::Python => {
                self.inside(&Space::File(file, [scope, &path[..1]].concat()), rest, true);
            }
            (ItemId::Record(record), &[name]) if self.finds_methods => {
                let members = self.modules.members_where(record, |function| function.name == name);
                self.items.extend(members.into_iter().map(ItemId::Function));
            }
            (ItemId::Alias(alias), rest) => {
                let target = self.modules.module(file).items.aliases[alias.index as usize].ty.name;
                let path = [&segments(target), rest].concat();
                if !target.is_empty() && !self.written(file, scope, &path) {
                    self.names.push(joined(&path));
                }
            }
            _ => {}
        }
    }

    fn globs(&mut self, file: FileId, scope: &[Name], path: &[Name]) -> bool {
        if !self.follows_globs {
            return false;
        }
        let (module, mut bound) = (self.modules.module(file), false);
        for (index, _) in module.imports_of(Name::default()).filter(|(_, import)| import.scope == scope) {
            // This search follows no globs, so it never waits for another of these cells.
            let source = module.glob_sources[index].get_or_init(|| {
                let mut search = Search { follows_globs: false, finds_methods: false, ..Search::new(self.modules) };
                search.follow(file, index, &[]);
                let is_outside = search.spaces.is_empty() && search.items.is_empty();
                Box::new(GlobSource {
                    outside: if is_outside { search.names } else { Vec::new() },
                    spaces: search.spaces,
                })
            });
            for space in &source.spaces {
                bound |= self.inside(space, path, false);
            }
            // What a module outside the project offers is unknown, so it may offer this.
            let guesses = source.outside.iter().take(MAX_GUESSES.saturating_sub(self.names.len()));
            self.names.extend(guesses.map(|module| joined(&[&[*module], path].concat())));
        }
        bound
    }

    fn follow(&mut self, file: FileId, index: usize, rest: &[Name]) -> bool {
        let import = &self.modules.module(file).imports[index];
        let is_module = matches!(import.start, Start::InlineModule | Start::ModuleFile(_));
        if !is_module && self.active.contains(&(file, index)) {
            return false;
        }
        self.active.push((file, index));
        self.start(file, import, &[&import.path[..], rest].concat());
        self.active.pop();
        true
    }

    fn start(&mut self, file: FileId, import: &Import, path: &[Name]) {
        let layout = &self.modules.layout;
        let own = || [&import.scope[..], import.name.as_slice()].concat();
        let (spaces, path) = match &import.start {
            Start::Root => {
                self.names.push(joined(path));
                let Some((&head, rest)) = path.split_first() else { return };
                (layout.roots(file, head), rest)
            }
            Start::Package(above) => {
                let Some((package, name)) = layout.package(file, *above) else { return };
                self.names.push(joined(&[&name[..], path].concat()));
                (vec![package], path)
            }
            Start::Include(written) => {
                (Vec::from_iter(self.modules.included(file, written).map(|file| Space::File(file, Vec::new()))), path)
            }
            Start::Foreign => return self.names.push(joined(path)),
            Start::InlineModule => (vec![Space::File(file, own())], path),
            Start::ModuleFile(written) => (Vec::from_iter(layout.module_file(file, &own(), written.as_deref())), path),
            Start::Use => {
                // A name that nothing binds is a crate, whatever globs there are.
                let known = self.names.len();
                if !self.written(file, &import.scope, path) {
                    self.names.truncate(known);
                }
                return self.names.push(joined(path));
            }
            Start::Value => {
                // `cudaFree = library.cudaFree`, where the library was loaded by ctypes.
                if import.path.len() > 1 && !self.modules.module(file).imports(path[0]) {
                    self.names.push(joined(path));
                }
                self.written(file, &import.scope, path);
                return;
            }
        };
        for space in spaces {
            self.inside(&space, path, true);
        }
    }
}
