//! Reads model files into [`Models`].

use gpulint_ir::{Language, Name};

use super::schema::{Calls, File, ResourceEntry};
use super::{Api, Kind, ModelError, ModelFile, Models, Position, Resource, Role};

macro_rules! built_in {
    ($($name:literal),* $(,)?) => {
        &[$(include_str!(concat!("../../../../rules/models/", $name, ".toml"))),*]
    };
}

const BUILT_IN: &[&str] = built_in![
    "c-standard",
    "cublas",
    "cuda-bindings",
    "cuda",
    "cudarc-libraries",
    "cudnn",
    "cufft",
    "cufile",
    "curand",
    "cusolver",
    "cusparse",
    "cutensor",
    "cython",
    "dpctl",
    "gdrcopy",
    "hip-math",
    "hip",
    "ibverbs",
    "level-zero",
    "nccl",
    "nvjpeg",
    "nvml",
    "nvrtc",
    "nvshmem",
    "opencl",
    "optix",
    "python-objects",
    "python",
    "pytorch",
    "rust",
    "sycl",
    "tensorrt",
    "ucx",
    "video-codec",
    "vulkan",
    "work/c",
    "work/cuda",
    "work/python",
    "work/queues",
    "work/rust",
    "work/sycl",
];

impl Models {
    pub fn builtin() -> Models {
        let mut models = Models::default();
        for text in BUILT_IN {
            models.add(text).expect("the built-in models are valid");
        }
        models
    }

    /// Adds one model file. After an error nothing has changed.
    pub fn add(&mut self, text: &str) -> Result<(), ModelError> {
        let file = parse(text)?;
        let language = file.language.map(Language::from);
        let first = self.resources.len();
        for entry in &file.resource {
            let (id, acquires, releases) = (self.resources.len(), positions(&entry.acquire), positions(&entry.release));
            self.add_resource(entry, releases.iter().map(|(name, _)| name.to_string()).collect());
            for (name, position) in acquires {
                let api = self.entry(name, language);
                // A later model of the same output wins, so that a project can correct a built-in one.
                api.acquires.retain(|&(_, earlier)| earlier != position);
                api.acquires.push((id, position));
                api.error_argument |= file.error_argument;
                api.success |= i64::from(file.success);
                api.status_field = file.status_field.as_ref().map(Name::from);
            }
            for (name, position) in releases {
                let api = if entry.kind == Kind::Object { self.object_entry(name) } else { self.entry(name, language) };
                api.releases.push((id, position));
            }
            for name in &entry.retain {
                self.entry(name, language).roles |= 1 << Role::Retains as u32;
            }
        }
        for (role, names) in &file.roles {
            for name in names {
                self.entry(name, language).roles |= 1 << *role as u32;
                self.inner_handles
                    .extend(name.strip_prefix('.').filter(|_| *role == Role::InnerHandle).map(Name::from));
            }
        }
        for name in &file.freed_by {
            let end = self.resources.len();
            self.entry(name, language).frees = first..end;
        }
        for (name, call) in file.call {
            let api = self.entry(&name, language);
            (api.arguments, api.takes, api.alias, api.parent) = (call.arguments, call.takes, call.alias, call.parent);
            api.types = call.types;
            (api.outlives_context, api.null_if, api.lent_by) = (call.outlives_context, call.null_if, call.lent_by);
            api.even_on_failure = call.even_on_failure;
            (api.needs, api.field) = (call.needs, call.field.as_ref().map(Name::from));
            api.success = call.success.map_or(api.success, i64::from);
        }
        for prefix in file.prefixes {
            if prefix.ends_with(':') { &mut self.namespaces } else { &mut self.prefixes }.push(prefix);
        }
        file.work.into_iter().for_each(|entry| self.works.add(entry, language));
        self.works.add_constants(file.constants);
        self.error_prefixes.extend(file.last_error);
        self.bindings.extend(file.binding);
        let own = first..self.resources.len();
        let followed = self.resources[own.clone()].iter().filter(|resource| resource.is_tracked());
        let resources = followed.map(|resource| resource.name.clone()).collect();
        let libraries = file.libraries.into_iter().chain(file.ports.keys().cloned()).collect();
        self.files.push(ModelFile { libraries, language, resources });
        file.ports.values().for_each(|prefixes| self.port(own.clone(), prefixes));
        self.prefixes.sort_unstable();
        Ok(())
    }

    /// The model files, in the order in which they were added.
    pub fn files(&self) -> &[ModelFile] {
        &self.files
    }

    /// The names in a model file that no source spells, in any way that the model would match. `occurs` says whether
    /// an identifier is written anywhere.
    pub fn unmatched(text: &str, occurs: impl Fn(&str) -> bool) -> Result<Vec<String>, ModelError> {
        let mut own = Models::default();
        own.add(text)?;
        let triggers = [Language::C, Language::Python, Language::Rust].map(|it| own.triggers(it, &occurs));
        let is_spelt =
            |word: &str| word.split("::").all(|it| matches!(it, "" | "*") || occurs(it.trim_end_matches('!')));
        let is_matched = |api: &&Api| {
            let mut spellings = triggers.iter().flatten().filter(|trigger| std::ptr::eq(trigger.api, *api));
            is_spelt(&api.qualifier) && (is_spelt(&api.name) || spellings.any(|trigger| is_spelt(&trigger.word)))
        };
        let written = |api: &Api| {
            let (colons, dot) = (if api.qualifier.is_empty() { "" } else { "::" }, if api.method { "." } else { "" });
            format!("{}{colons}{dot}{}", api.qualifier, api.name)
        };
        let mut names = Vec::from_iter(own.all().filter(|api| !is_matched(api)).map(written));
        names.extend(own.handle_types.keys().filter(|name| !is_spelt(name)).cloned());
        names.extend(own.works.names().filter(|name| !is_spelt(&name.replace('.', ""))).cloned());
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// The nouns of the resources that are followed, sorted.
    pub fn kinds(&self) -> Vec<&str> {
        let tracked = self.resources.iter().filter(|resource| resource.is_tracked());
        Vec::from_iter(std::collections::BTreeSet::from_iter(tracked.map(|resource| resource.name.as_str())))
    }

    /// The vendors' calls that acquire such a resource, each with its noun, sorted.
    pub fn acquiring_calls(&self) -> Vec<(&str, &str)> {
        let noun = |api: &Api| api.acquires.iter().map(|it| self.resource(it.0)).find(|it| it.is_tracked());
        let calls = self.all().filter(|api| api.is_distinctive() && !api.is(Role::Retains));
        let mut calls = Vec::from_iter(calls.filter_map(|api| Some((api.name.as_str(), noun(api)?.name.as_str()))));
        calls.sort_unstable();
        calls
    }

    fn add_resource(&mut self, entry: &ResourceEntry, releases: Vec<String>) {
        for name in &entry.types {
            self.handle_types.entry(name.clone()).or_insert(self.resources.len());
        }
        let namesake = self.resources.iter().find(|resource| resource.name == entry.name && entry.types.is_empty());
        self.resources.push(Resource {
            name: entry.name.clone(),
            kind: entry.kind,
            cost: entry.cost.clone().or_else(|| namesake?.cost.clone()),
            only_if: entry.only_if,
            filled_by_libraries: entry.filled_by_libraries,
            lasts_with_context: entry.lasts_with_context,
            outlasts_release: entry.outlasts_release,
            kept_for_life: entry.kept_for_life,
            comes_back_in: entry.comes_back_in.clone(),
            counted: !entry.retain.is_empty(),
            releases,
        });
    }

    fn object_entry(&mut self, path: &str) -> &mut Api {
        let (name, known) = (path.trim_start_matches('.'), &mut self.object_releases);
        let position = known.iter().position(|api| api.name == name).unwrap_or_else(|| {
            known.push(Api { name: name.into(), method: true, ..Api::default() });
            known.len() - 1
        });
        &mut known[position]
    }

    /// `path` is `name`, `qualifier::name`, `.method` or `library::.method`.
    fn entry(&mut self, path: &str, language: Option<Language>) -> &mut Api {
        let (qualifier, last) = path.rsplit_once("::").unwrap_or(("", path));
        let (name, method) = last.strip_prefix('.').map_or((last, false), |name| (name, true));
        let namesakes = self.apis.entry(name.to_owned()).or_default();
        let same = |api: &Api| api.qualifier == qualifier && api.method == method && api.language == language;
        let position = namesakes.iter().position(same).unwrap_or_else(|| {
            namesakes.push(Api { name: name.into(), qualifier: qualifier.into(), method, language, ..Api::default() });
            namesakes.len() - 1
        });
        &mut namesakes[position]
    }
}

fn parse(text: &str) -> Result<File, ModelError> {
    toml::from_str(text).map_err(|error| ModelError { message: error.message().to_owned(), range: error.span() })
}

/// The calls in the order written.
fn positions(calls: &Calls) -> Vec<(&str, Position)> {
    let mut calls: Vec<_> = calls.iter().collect();
    calls.sort_by_key(|(_, position)| position.span().start);
    calls.into_iter().map(|(name, position)| (name.as_str(), *position.get_ref())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versioned_and_qualified_names_find_their_model() {
        let models = Models::builtin();
        let name = |language, path| models.find(language, path).map(|api| api.name.as_str());
        assert_eq!(name(Language::Rust, "cudarc::driver::sys::cuStreamDestroy_v2"), Some("cuStreamDestroy"));
        assert_eq!(name(Language::C, "cl::sycl::free"), Some("free"));
        assert_eq!(name(Language::C, "pool::free"), None);
        assert_eq!(name(Language::Python, "malloc"), None);
    }

    #[test]
    fn a_bad_position_is_located_and_adds_nothing() {
        let text = "[[resource]]\nname = 'x'\nacquire.make = 'result'\nrelease.unmake = 'first'\n";
        let mut models = Models::default();
        let error = models.add(text).expect_err("the position is wrong");
        assert_eq!(error.range.map(|range| &text[range]), Some("'first'"));
        assert!(models.lifetime_calls().is_empty());
    }
}
