//! Follows a path through imports and re-exports.

use gpulint_ir::{FileId, FunctionKind, ItemId, Language, Name};
use rustc_hash::FxHashMap;

use super::layout::Space;
use super::{Binding, Import, Modules, Start};

/// Imports followed from one to the next. `a = a.b` would otherwise grow for ever.
const MAX_DEPTH: usize = 48;
const MAX_STEPS: usize = 20_000;

impl Modules {
    pub(crate) fn lookup(&self, file: FileId, scope: &[Name], path: Name) -> Vec<ItemId> {
        let mut search = Search::new(self);
        search.written(file, scope, &segments(path));
        sorted(search.items)
    }

    /// Every name that the path goes by on the way to its definition.
    pub(crate) fn imported(&self, file: FileId, path: Name) -> Vec<Name> {
        let (mut search, path) = (Search::new(self), segments(path));
        search.written(file, &[], &path);
        sorted(search.names)
    }

    /// Whether the file could bind this name, told without parsing it.
    fn may_bind(&self, file: FileId, name: Name) -> bool {
        let has_glob = || {
            let text = self.sources.get(file).text.as_bytes();
            memchr::memchr_iter(b'*', text).any(|at| text[..at].trim_ascii_end().ends_with(b"import"))
        };
        self.sources.words.contains(file, &name) || *self.files[file.0 as usize].has_glob.get_or_init(has_glob)
    }
}

fn segments(path: Name) -> Vec<Name> {
    path.split("::").filter(|segment| !segment.is_empty()).map(Name::from).collect()
}

fn sorted<T: Ord>(mut list: Vec<T>) -> Vec<T> {
    list.sort_unstable();
    list.dedup();
    list
}

/// Each method says whether the path's first segment was bound to anything, within the project or not.
struct Search<'m> {
    modules: &'m Modules,
    items: Vec<ItemId>,
    names: Vec<Name>,
    /// The answer for each step that has been taken, which is `false` while it is being taken.
    seen: FxHashMap<(Space, Vec<Name>), bool>,
    depth: usize,
}

impl<'m> Search<'m> {
    fn new(modules: &'m Modules) -> Search<'m> {
        Search { modules, items: Vec::new(), names: Vec::new(), seen: FxHashMap::default(), depth: 0 }
    }

    fn note(&mut self, path: &[Name]) {
        self.names.push(path.iter().map(Name::as_str).collect::<Vec<_>>().join("::").into());
    }

    /// A path as code in `scope` writes it.
    fn written(&mut self, file: FileId, scope: &[Name], path: &[Name]) -> bool {
        (0..=scope.len()).rev().any(|length| self.inside(&Space::File(file, scope[..length].to_vec()), path, false))
    }

    /// A path from `space`. Only a `qualified` one, as in `a.b`, reaches methods and submodules.
    fn inside(&mut self, space: &Space, path: &[Name], qualified: bool) -> bool {
        let Some((&head, rest)) = path.split_first() else { return true };
        let key = (space.clone(), path.to_vec());
        let bound = match (self.seen.get(&key), space) {
            (Some(&known), _) => known,
            (_, Space::File(file, scope)) if self.depth < MAX_DEPTH && self.seen.len() < MAX_STEPS => {
                self.seen.insert(key.clone(), false);
                self.depth += 1;
                let bound = self.modules.may_bind(*file, head)
                    && (self.explicit(*file, scope, path, qualified)
                        || !(qualified && self.modules.layout.submodule(space, head).is_some())
                            && self.globs(*file, scope, path));
                self.depth -= 1;
                self.seen.insert(key, bound);
                bound
            }
            _ => false,
        };
        // After `from .free import free`, `import package.free` still finds the module.
        let submodule = self.modules.layout.submodule(space, head).filter(|_| qualified);
        submodule.map(|submodule| self.inside(&submodule, rest, true)).is_some() || bound
    }

    fn explicit(&mut self, file: FileId, scope: &[Name], path: &[Name], qualified: bool) -> bool {
        let (module, rest) = (self.modules.module(file), &path[1..]);
        let (mut bound, mut renames) = (false, false);
        for binding in module.bound(path[0]) {
            let Binding::Import(import) = *binding else { continue };
            let (import, known) = (&module.imports[import], self.items.len());
            if import.scope == scope {
                self.follow(file, import, rest);
                bound = true;
            }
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
                    let is_callable = function.kind != FunctionKind::Initializer;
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
            _ => {}
        }
    }

    fn globs(&mut self, file: FileId, scope: &[Name], path: &[Name]) -> bool {
        let module = self.modules.module(file);
        let mut bound = false;
        for binding in module.bound(Name::default()) {
            let Binding::Import(import) = *binding else { continue };
            if module.imports[import].scope == scope {
                let (names, items) = (self.names.len(), self.items.len());
                self.follow(file, &module.imports[import], path);
                bound |= self.items.len() > items || self.names.len() > names + 1;
            }
        }
        bound
    }

    fn follow(&mut self, file: FileId, import: &Import, rest: &[Name]) {
        let (layout, path) = (&self.modules.layout, [&import.path[..], rest].concat());
        match import.start {
            Start::Root => {
                self.note(&path);
                let Some((&head, rest)) = path.split_first() else { return };
                for root in layout.python_roots(file, head) {
                    self.inside(&root, rest, true);
                }
            }
            Start::Package(above) => {
                if let Some((package, name)) = layout.package(file, above) {
                    self.note(&[&name[..], &path].concat());
                    self.inside(&package, &path, true);
                }
            }
            Start::Value => {
                // `cudaFree = library.cudaFree`, where the library was loaded by ctypes.
                if import.path.len() > 1 && !self.modules.module(file).imports(path[0]) {
                    self.note(&path);
                }
                if import.name != path.first().copied() {
                    self.written(file, &import.scope, &path);
                }
            }
        }
    }
}
