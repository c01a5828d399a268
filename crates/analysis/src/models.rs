//! What gpulint knows about libraries, read from TOML.

mod load;
mod ports;
mod schema;
mod work;

use std::ops::Range;

use gpulint_ir::{Language, Name};
use rustc_hash::FxHashMap;

use schema::{Alias, Binding};
pub(crate) use schema::{Kind, Position, Returns, Role};
pub(crate) use work::{Gives, Lane, Slot, Waits, Work};

/// The built-in API models, and any that a project adds.
#[derive(Clone, Debug, Default)]
pub struct Models {
    resources: Vec<Resource>,
    /// By the last segment of the name.
    apis: FxHashMap<String, Vec<Api>>,
    handle_types: FxHashMap<String, ResourceId>,
    /// Other calls that start like this only borrow their arguments. Sorted.
    prefixes: Vec<String>,
    /// The same, for the prefixes that end with `::`.
    namespaces: Vec<String>,
    /// Calls that start like this leave their failure in a last-error slot.
    error_prefixes: Vec<String>,
    bindings: Vec<Binding>,
    /// The fields that are the handle itself, as `ptr` is of a pitched pointer.
    inner_handles: Vec<Name>,
    pub(crate) works: work::Works,
    /// `delete`, and the methods that do the same to a library's object.
    object_releases: Vec<Api>,
    files: Vec<ModelFile>,
}

/// What one model file covers.
#[derive(Clone, Debug)]
pub struct ModelFile {
    /// Empty if it names none.
    pub libraries: Vec<String>,
    /// `None` for a C API, which every language can call.
    pub language: Option<Language>,
    /// The nouns of the resources that are followed, in the order written.
    pub resources: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct ModelError {
    pub message: String,
    /// The bytes of the model's text that are wrong.
    pub range: Option<Range<usize>>,
}

pub(crate) type ResourceId = usize;

#[derive(Clone, Debug)]
pub(crate) struct Resource {
    /// A noun. Resources of one name are one kind of thing, whichever library made them.
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) cost: Option<String>,
    /// The argument that must not be zero for a call to acquire.
    pub(crate) only_if: Option<usize>,
    /// Libraries with no model hand these out through their last argument.
    pub(crate) filled_by_libraries: bool,
    /// It is needed for as long as its context, so an owner of the context leaves it to that.
    pub(crate) lasts_with_context: bool,
    /// Its object stays valid, so what follows a release is no misuse.
    pub(crate) outlasts_release: bool,
    /// Programs make a few at the start and never end them.
    pub(crate) kept_for_life: bool,
    /// The field in which the library gives the program its handle again.
    pub(crate) comes_back_in: Option<String>,
    pub(crate) counted: bool,
    pub(crate) releases: Vec<String>,
}

/// A modelled call, type or field.
#[derive(Clone, Debug, Default)]
pub(crate) struct Api {
    pub(crate) name: String,
    /// The segments before the name. For a method, the library that the file must mention.
    qualifier: String,
    method: bool,
    language: Option<Language>,
    roles: u128,
    pub(crate) acquires: Vec<(ResourceId, Position)>,
    pub(crate) releases: Vec<(ResourceId, Position)>,
    /// When it returns a handle, its status goes through its last argument.
    pub(crate) error_argument: bool,
    /// The status that means success.
    pub(crate) success: i64,
    /// It acquires here whatever its status.
    pub(crate) even_on_failure: Option<Position>,
    /// With this many arguments the call is the library's even when it is written without its namespace.
    arguments: Option<usize>,
    /// It hands this argument and the later ones on, as to a callback.
    pub(crate) takes: Option<Position>,
    pub(crate) alias: Option<Alias>,
    /// The handle whose release takes the acquired one with it.
    pub(crate) parent: Option<Position>,
    /// The handle that must be released after the acquired one.
    pub(crate) needs: Option<Position>,
    /// The field of the struct at its position that receives the handle.
    pub(crate) field: Option<Name>,
    /// The field of its result that is the status.
    pub(crate) status_field: Option<Name>,
    /// The resources that it ends with their context.
    frees: Range<ResourceId>,
    outlives_context: bool,
    /// It acquires nothing when it is given one of these constants, or follows a test that found one.
    pub(crate) null_if: Vec<String>,
    /// After one of these calls it gives back a handle that the program already has.
    pub(crate) lent_by: Vec<String>,
    pub(crate) types: Vec<String>,
}

/// Each is one entry of the models.
impl PartialEq for Api {
    fn eq(&self, other: &Api) -> bool {
        std::ptr::eq(self, other)
    }
}

/// One pointer can stand for memory and for a registration of it, each with a release of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Family {
    Handle,
    Memory,
    Registration,
    Object,
}

impl Resource {
    pub(crate) fn family(&self) -> Family {
        match self.kind {
            Kind::Registration => Family::Registration,
            Kind::Object => Family::Object,
            kind if kind.is_memory() => Family::Memory,
            _ => Family::Handle,
        }
    }

    /// Whether losing one is a finding.
    pub(crate) fn is_tracked(&self) -> bool {
        !matches!(self.kind, Kind::HostMemory | Kind::Untracked)
    }

    pub(crate) fn is_context(&self) -> bool {
        self.name.ends_with("context") && self.kind != Kind::Object
    }

    pub(crate) fn is_queue(&self) -> bool {
        self.name.ends_with("stream") || self.name.ends_with("command queue")
    }

    pub(crate) fn is_mapping(&self) -> bool {
        self.name.ends_with("mapping")
    }
}

/// One spelling of a modelled name.
pub(crate) struct Trigger<'a> {
    pub(crate) api: &'a Api,
    pub(crate) word: Name,
    /// A library that the file must mention.
    pub(crate) library: Option<Name>,
}

impl Api {
    pub(crate) fn is(&self, role: Role) -> bool {
        self.roles & (1 << role as u32) != 0
    }

    /// Whether it ends a context, or resets a device.
    pub(crate) fn ends_context(&self) -> bool {
        self.is(Role::ReleasesAll) || !self.frees.is_empty()
    }

    /// Whether it takes with it a handle that `maker` acquired.
    pub(crate) fn frees(&self, resource: ResourceId, maker: Option<&Api>) -> bool {
        self.is(Role::ReleasesAll) || self.frees.contains(&resource) && maker.is_none_or(|api| !api.outlives_context)
    }

    /// Whether a method call has enough arguments to be this one.
    pub(crate) fn accepts(&self, count: usize) -> bool {
        self.arguments.is_none_or(|least| count >= least)
    }

    pub(crate) fn has_lifetime_effect(&self) -> bool {
        !(self.acquires.is_empty() && self.releases.is_empty())
    }

    pub(crate) fn lists(&self) -> bool {
        self.is(Role::ListsDevices) || self.is(Role::ListsPlatforms) || self.is(Role::ListingBuilder)
    }

    /// A vendor's C function, whose name means the same wherever it is written.
    pub(crate) fn is_distinctive(&self) -> bool {
        self.language.is_none() && self.qualifier.is_empty() && !self.method
    }

    fn applies_to(&self, language: Language) -> bool {
        self.language.is_none_or(|own| own == language)
    }

    pub(crate) fn library(&self) -> Option<&str> {
        self.qualifier.split("::").next().filter(|library| !library.is_empty())
    }
}

impl Models {
    /// The names that must reach the analyses as written, even where a project defines them as macros.
    pub fn reserved_names(&self) -> Vec<Name> {
        self.c_names(|api| api.is_distinctive())
    }

    /// The ways in which a program may spell the `[[work]]` calls that `wanted` picks, each with a second word that its
    /// file must hold.
    pub(crate) fn work_words(&self, language: Language, wanted: impl Fn(&Work) -> bool) -> Vec<(Name, Option<Name>)> {
        let mut words = Vec::new();
        for spelling in self.works.spellings(language, wanted) {
            let (name, library) = (spelling.name, spelling.library().map(Name::from));
            words.push((name, library));
            if library.is_none() && self.is_vendor_call(&name) {
                words.extend(VERSIONS.map(|suffix| (Name::from(&format!("{name}{suffix}")), None)));
                let renames = |binding: &&Binding| !binding.prefix.is_empty() && has_prefix(&name, &binding.prefix);
                for binding in self.bindings.iter().filter(|_| language == Language::Python).filter(renames) {
                    let (first, rest) = name[binding.prefix.len()..].split_at(1);
                    words.push((Name::from(&(first.to_lowercase() + rest)), None));
                }
            }
        }
        words
    }

    /// The C-family calls that acquire or release a GPU resource.
    pub fn lifetime_calls(&self) -> Vec<Name> {
        self.c_names(|api| api.is_distinctive() && api.has_lifetime_effect())
    }

    fn c_names(&self, wanted: impl Fn(&Api) -> bool) -> Vec<Name> {
        self.all().filter(|api| wanted(api)).map(|api| Name::from(&api.name)).collect()
    }

    fn all(&self) -> impl Iterator<Item = &Api> {
        self.apis.values().flatten()
    }

    pub(crate) fn resource(&self, id: ResourceId) -> &Resource {
        &self.resources[id]
    }

    pub(crate) fn acquires_tracked(&self, api: &Api) -> bool {
        api.acquires.iter().any(|&(id, _)| self.resource(id).is_tracked())
    }

    pub(crate) fn releases_tracked(&self, api: &Api) -> bool {
        api.releases.iter().any(|&(id, _)| self.resource(id).is_tracked())
    }

    /// Where the call takes a handle of the family that it releases.
    pub(crate) fn released_at<'m>(&'m self, api: &'m Api, family: Family) -> impl Iterator<Item = Position> + 'm {
        let suits = move |&&(id, _): &&(ResourceId, Position)| match (family, self.resource(id).kind) {
            (_, Kind::Untracked) | (Family::Handle, Kind::HostMemory) | (Family::Object, _) => false,
            (family, kind) => (family == Family::Registration) == (kind == Kind::Registration),
        };
        api.releases.iter().filter(suits).map(|&(_, position)| position)
    }

    /// The release that `delete`, or a method of this name, is for a library's object.
    pub(crate) fn object_release(&self, name: &str) -> Option<&Api> {
        self.object_releases.iter().find(|api| api.name == name)
    }

    pub(crate) fn is_inner_handle(&self, field: Name) -> bool {
        self.inner_handles.contains(&field)
    }

    /// The library's function that argument-dependent lookup finds for a bare name, such as `free(pointer, queue)`.
    pub(crate) fn by_arguments(&self, name: &str, count: usize) -> Option<&Api> {
        self.apis.get(name)?.iter().find(|api| !api.method && api.arguments.is_some_and(|least| count >= least))
    }

    /// Whether a constant or field of this name has the role.
    pub(crate) fn name_is(&self, name: &str, role: Role) -> bool {
        self.apis.get(name).is_some_and(|apis| apis.iter().any(|api| api.is(role)))
    }

    /// The resource whose handles have this type.
    pub(crate) fn handle_type(&self, name: &str) -> Option<ResourceId> {
        self.handle_types.get(name).copied()
    }

    pub(crate) fn types_filled_by_libraries(&self) -> Vec<Name> {
        self.handle_types
            .iter()
            .filter(|&(_, &id)| self.resource(id).filled_by_libraries)
            .map(|(name, _)| Name::from(name))
            .collect()
    }

    /// A version with a model of its own has that one.
    fn namesakes(&self, name: &str) -> Option<&Vec<Api>> {
        let plain = without_version(name);
        (plain.len() < name.len()).then(|| self.apis.get(name)).flatten().or_else(|| self.apis.get(plain))
    }

    /// The model of a function or type, by its `::`-joined path.
    pub(crate) fn find(&self, language: Language, path: &str) -> Option<&Api> {
        let (written, name) = split_path(path);
        let fits = |api: &&Api| {
            let standard = matches!(written, "" | "std" | "ctypes" | "collections" | "typing" | "boost")
                || written.starts_with("std::");
            let qualified = match api.qualifier.as_str() {
                "" => api.is_distinctive() || standard || api.is(Role::GpuObject) || api.is(Role::Spawns),
                qualifier => written.strip_suffix(qualifier).is_some_and(|rest| rest.is_empty() || rest.ends_with(':')),
            };
            !api.method && api.applies_to(language) && qualified
        };
        self.namesakes(name)?.iter().filter(fits).max_by_key(|api| api.qualifier.len())
    }

    /// The model of a method or field. A vendor's function counts too, since programs call them through tables.
    pub(crate) fn method(&self, language: Language, name: &str, mentions: impl Fn(&str) -> bool) -> Option<&Api> {
        let fits = |api: &&Api| {
            let is_near = || api.qualifier.is_empty() || mentions(&api.qualifier);
            api.is_distinctive() || api.method && api.applies_to(language) && is_near()
        };
        self.namesakes(name)?.iter().filter(fits).max_by_key(|api| api.qualifier.len())
    }

    /// Whether a type is a vendor's own, such as `cl_device_id` or `CUdevice`.
    pub(crate) fn is_vendor_type(&self, name: &str) -> bool {
        let starts = |prefix: &String| {
            name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
                && (name.starts_with(&prefix.to_ascii_uppercase()) || name[prefix.len()..].starts_with('_'))
        };
        self.handle_type(name).is_some() || self.is_vendor_call(name) || self.prefixes.iter().any(starts)
    }

    /// The vendor's function behind a pointer in Rust's spelling, such as `cu_mem_alloc`.
    pub(crate) fn behind_snake_case(&self, name: &str) -> Option<&Api> {
        let (first, rest) = without_version(name).split_once('_')?;
        let name: String = [first.to_owned()].into_iter().chain(rest.split('_').map(capitalised)).collect();
        self.apis.get(&name)?.iter().find(|api| api.is_distinctive())
    }

    /// The vendor's function behind a pointer named after it, such as `pfn_cuMemAlloc`.
    pub(crate) fn behind_pointer(&self, name: &str) -> Option<&Api> {
        let mut parts = name.split('_').filter(|part| part.len() > 7);
        parts.find_map(|part| self.apis.get(part)?.iter().find(|api| api.is_distinctive()))
    }

    /// The driver's function that a table offers without its prefix, such as `api.StreamCreate`.
    pub(crate) fn in_table(&self, name: &str) -> Option<&Api> {
        let api = self.apis.get(&format!("{TABLE_PREFIX}{name}"))?.iter().find(|api| api.is_distinctive());
        api.filter(|_| name.starts_with(char::is_uppercase))
    }

    /// The C name of a function in a Python binding, and how the binding returns.
    pub(crate) fn bound(&self, path: &str) -> Option<(String, Returns)> {
        let (module, name) = path.rsplit_once("::")?;
        let binding = self.bindings.iter().find(|binding| binding.modules.iter().any(|known| known == module))?;
        let name =
            if binding.prefix.is_empty() { name.to_owned() } else { binding.prefix.clone() + &capitalised(name) };
        Some((name, binding.returns))
    }

    /// Whether a whole module has the role, as `dpnp::*` gives it.
    pub(crate) fn module_is(&self, path: &str, role: Role) -> bool {
        let within = |api: &Api| path.strip_prefix(&api.qualifier).is_some_and(|rest| rest.starts_with("::"));
        self.apis.get("*").is_some_and(|modules| modules.iter().any(|api| api.is(role) && within(api)))
    }

    pub(crate) fn is_vendor_call(&self, path: &str) -> bool {
        let (_, name) = split_path(path);
        let first = name.as_bytes().first();
        let alike = self.prefixes[self.prefixes.partition_point(|prefix| prefix.as_bytes().first() < first)..].iter();
        alike.take_while(|prefix| prefix.as_bytes().first() == first).any(|prefix| has_prefix(name, prefix))
            || name.len() < path.len() && self.namespaces.iter().any(|namespace| is_inside(path, namespace))
    }

    pub(crate) fn error_slots(&self) -> impl Iterator<Item = &str> {
        self.error_prefixes.iter().map(String::as_str)
    }

    /// The runtime whose last error this call sets when it fails.
    pub(crate) fn error_slot(&self, name: &str) -> Option<&str> {
        let capital = |prefix: &str| name[prefix.len()..].starts_with(|next: char| next.is_ascii_uppercase());
        self.error_prefixes.iter().map(String::as_str).find(|prefix| name.starts_with(prefix) && capital(prefix))
    }

    /// Whether the call is a right way to release the resource.
    pub(crate) fn suits(&self, release: &Api, resource: ResourceId) -> bool {
        let wanted = self.resource(resource);
        let memory = release.releases.iter().all(|&(id, _)| self.resource(id).kind.is_memory());
        !memory || release.releases.iter().any(|&(id, _)| self.resource(id).name == wanted.name)
    }

    /// The release to advise for a resource that `acquire` made: the one whose name starts most like it.
    pub(crate) fn advised_release(&self, resource: ResourceId, acquire: &str) -> &str {
        let shared = |release: &&String| {
            let same = release.bytes().zip(acquire.bytes()).take_while(|(left, right)| left == right).count();
            std::cmp::Reverse(same.min(3))
        };
        self.resource(resource).releases.iter().min_by_key(shared).map_or("its release", String::as_str)
    }

    /// The spellings of the models of one language, leaving out those that cannot be in the program.
    pub(crate) fn triggers(&self, language: Language, occurs: impl Fn(&str) -> bool) -> Vec<Trigger<'_>> {
        let (mut triggers, mut word) = (Vec::new(), String::new());
        for api in self.all().filter(|api| api.applies_to(language)) {
            // A macro may paste a vendor's name together.
            if language == Language::C || occurs(api.name.trim_end_matches('!')) {
                let is_qualified = language == Language::Rust && !api.method && !api.qualifier.is_empty();
                // A crate may be re-exported under any name, so a function that is rarely anyone else's goes by its own.
                let is_rare = is_qualified && api.name.matches('_').count() > 1;
                let word = if is_qualified && !is_rare {
                    format!("{}::{}", api.qualifier, api.name).into()
                } else {
                    Name::from(&api.name)
                };
                let library = api.library().map(|first| if api.method { api.qualifier.as_str() } else { first });
                triggers.push(Trigger { api, word, library: library.filter(|_| !is_rare).map(Name::from) });
            }
            if !api.is_distinctive() {
                continue;
            }
            let mut add = |parts: [&str; 2], library: Option<&str>| {
                word.clear();
                word.extend(parts);
                if occurs(&word) {
                    triggers.push(Trigger { api, word: Name::from(&word), library: library.map(Name::from) });
                }
            };
            VERSIONS.iter().for_each(|suffix| add([&api.name, suffix], None));
            add(["pfn_", &api.name], None);
            if language == Language::Rust && api.has_lifetime_effect() {
                let snake = snake_case(&api.name);
                ["", "_v2"].into_iter().for_each(|suffix| add([&snake, suffix], None));
            }
            if language == Language::C && has_prefix(&api.name, TABLE_PREFIX) {
                add([&api.name[TABLE_PREFIX.len()..], ""], None);
            }
            let renames = |binding: &&Binding| !binding.prefix.is_empty() && has_prefix(&api.name, &binding.prefix);
            for binding in self.bindings.iter().filter(|_| language == Language::Python).filter(renames) {
                let (first, rest) = api.name[binding.prefix.len()..].split_at(1);
                for module in &binding.modules {
                    add([&first.to_lowercase(), rest], module.split("::").next());
                }
            }
        }
        triggers
    }
}

/// Programs that load the CUDA driver at run time keep its functions in a table.
const TABLE_PREFIX: &str = "cu";

/// Vendors' headers rename calls with these.
const VERSIONS: [&str; 5] = ["_ptsz", "_spt", "_v2", "_v3", "_v4"];

fn without_version(name: &str) -> &str {
    if !name.ends_with(['z', 't', '2', '3', '4']) {
        return name;
    }
    VERSIONS.iter().fold(name, |name, suffix| name.strip_suffix(suffix).unwrap_or(name))
}

/// `("a::b", "c")` for `a::b::c`.
fn split_path(path: &str) -> (&str, &str) {
    path.bytes()
        .rposition(|byte| byte == b':')
        .map_or(("", path), |colon| (&path[..colon.saturating_sub(1)], &path[colon + 1..]))
}

/// `cu` starts `cuInit`, but not `cut`. Projects name their own helpers `cuda_…` and `cl_…`, so those do not count.
fn has_prefix(name: &str, prefix: &str) -> bool {
    let snake = || prefix.len() > 2 && prefix != "cuda" && prefix != "hip";
    name.strip_prefix(prefix)
        .is_some_and(|rest| rest.starts_with(|next: char| next.is_ascii_uppercase() || next == '_' && snake()))
}

/// `cl::sycl::free` is inside `sycl::`.
fn is_inside(path: &str, namespace: &str) -> bool {
    let starts =
        std::iter::once(0).chain(path.bytes().enumerate().filter(|&(_, byte)| byte == b':').map(|(at, _)| at + 1));
    starts.into_iter().any(|start| path[start..].starts_with(namespace))
}

fn snake_case(name: &str) -> String {
    let spelled =
        |letter: char| letter.is_ascii_uppercase().then_some('_').into_iter().chain([letter.to_ascii_lowercase()]);
    name.chars().flat_map(spelled).collect()
}

fn capitalised(name: &str) -> String {
    let mut letters = name.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}
