//! From a finding to what a run must show.

use std::collections::BTreeSet;
use std::path::Path;

use gpulint_analysis::CallSite;
use gpulint_ir::{FileId, FunctionId, FunctionKind, Language, Span};
use gpulint_trace::{CallPath, Failure, Place, Site};
use serde::{Deserialize, Serialize};

use crate::Subject;
use crate::code::{Project, acquires, place_of, releases, symbol_of};

/// Threads that a driver starts in each round of a per-thread experiment.
pub(crate) const THREADS: u64 = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub(crate) experiment: Experiment,
    pub(crate) backend: Backend,
    /// A handle, call or crash counts if its stack passes through one of these.
    pub(crate) lines: Vec<Lines>,
    /// The GPU call on the line, or inside the wrapper that it calls.
    pub(crate) api: Option<String>,
    pub(crate) flagged: bool,
    pub(crate) can_slice: bool,
    /// The code holds a library's handle, from which the driver's handles cannot be reached.
    pub(crate) opaque: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Experiment {
    Leak,
    Message,
    Overwrite,
    Field,
    EarlyExit,
    Threads,
    OutlivesThread,
    Cache,
    RetainedQueue,
    StaleError,
    Race,
    LazyInit,
    HostPool,
    AtExit,
    Misuse,
    Copy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Backend {
    Cuda,
    Opencl,
    Ucx,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Lines {
    /// Relative to the project root, so that it also matches a copy.
    pub(crate) path: String,
    pub(crate) first: u32,
    pub(crate) last: u32,
}

impl Experiment {
    fn of(rule: &str) -> Option<Experiment> {
        Some(match rule {
            "unreleased-handle" => Experiment::Leak,
            "unreceived-message" => Experiment::Message,
            "overwritten-handle" => Experiment::Overwrite,
            "unreleased-field" => Experiment::Field,
            "leak-on-early-exit" => Experiment::EarlyExit,
            "thread-local-handle" => Experiment::Threads,
            "handle-outlives-thread" => Experiment::OutlivesThread,
            "unbounded-cache" => Experiment::Cache,
            "retained-queue" => Experiment::RetainedQueue,
            "stale-last-error" => Experiment::StaleError,
            "unguarded-enumeration" => Experiment::Race,
            "unguarded-lazy-init" => Experiment::LazyInit,
            "device-sized-host-pool" => Experiment::HostPool,
            "release-at-exit" => Experiment::AtExit,
            "mismatched-release" | "double-release" | "use-after-release" => Experiment::Misuse,
            "copyable-owner" => Experiment::Copy,
            _ => return None,
        })
    }

    pub(crate) fn depends_on_path(self) -> bool {
        matches!(self, Experiment::EarlyExit | Experiment::Misuse | Experiment::StaleError)
    }

    /// Whether a handle that once had an owner may later be lost.
    pub(crate) fn outlasts_owners(self) -> bool {
        matches!(self, Experiment::Field | Experiment::Overwrite | Experiment::Threads)
    }

    /// N, where handles are counted after 1, 1 + N and 1 + 2N rounds.
    pub(crate) fn rounds(self) -> u64 {
        match self {
            // A cache that evicts may first fill up.
            Experiment::Cache => 256,
            Experiment::RetainedQueue => 16,
            Experiment::Misuse | Experiment::StaleError | Experiment::Copy | Experiment::OutlivesThread => 1,
            _ => 4,
        }
    }
}

impl Question {
    /// Fails with the reason that no run could answer it.
    pub fn new(project: &Project, subject: &Subject) -> Result<Question, String> {
        use Experiment::*;
        let experiment =
            Experiment::of(&subject.rule).ok_or_else(|| format!("`{}` has no experiment", subject.rule))?;
        let call = project.call_in(subject.span);
        let tests: [&dyn Fn(&CallSite) -> bool; 3] = [&acquires, &releases, &|call| call.vendor];
        let api = call.and_then(|call| tests.iter().find_map(|test| project.find_through(&call, test)));
        // Mapping also makes an event, whose growth would say nothing of the mapping.
        if let Some(map) = api.as_ref().filter(|call| call.name.starts_with("clEnqueueMap")) {
            let event = map.written.args.iter().rev().nth(1).and_then(|argument| place_of(&argument.value));
            let event = event.zip(project.function_at(map.span)).map(|(it, id)| symbol_of(project.program, id, it));
            if event.is_none_or(|event| event.as_str() != subject.symbol) {
                return Err("the tracer does not follow OpenCL mappings".into());
            }
        }
        let api = api.map(|call| call.name.to_owned());
        let whole = |functions: Vec<FunctionId>| functions.into_iter().map(|id| project.function(id).span).collect();
        let spans: Vec<Span> = match experiment {
            Threads if subject.flagged && !subject.related.is_empty() => subject.related.clone(),
            Threads | OutlivesThread | AtExit | LazyInit => whole(subject.functions(project)),
            Copy => {
                let record = project.record_at(subject.span).ok_or("no type is declared on that line")?;
                let mut members = project.program.members(record);
                members.retain(|&id| project.function(id).kind == FunctionKind::Destructor);
                whole(members)
            }
            _ => vec![subject.span],
        };
        let is_c = project.program.language(subject.span.file) == Language::C;
        Ok(Question {
            experiment,
            backend: backend(project, subject.span.file, api.as_deref())?,
            lines: spans.into_iter().map(|span| Lines::of(project, span)).collect(),
            opaque: api.as_deref().is_some_and(|api| is_opaque(api, is_c)),
            api: api.filter(|api| backend_of(api).is_some()),
            flagged: subject.flagged,
            can_slice: is_c && matches!(experiment, Leak | Overwrite | Field | EarlyExit | StaleError | Misuse),
        })
    }

    /// The ways to the site that pass through the lines in question.
    pub(crate) fn paths_to<'s>(&self, site: &'s Site) -> impl Iterator<Item = &'s CallPath> {
        site.paths.iter().filter(|path| self.covers(&site.place, &path.callers))
    }

    pub(crate) fn covers_call(&self, call: &Failure) -> bool {
        self.covers(&call.place, &call.callers)
    }

    pub(crate) fn covers(&self, place: &Place, callers: &[Place]) -> bool {
        let within = |place: &Place, lines: &Lines| {
            place.path.as_deref().is_some_and(|path| path.ends_with(Path::new(&lines.path)))
                && place.line.is_some_and(|line| (lines.first..=lines.last).contains(&line))
        };
        std::iter::once(place).chain(callers).any(|place| self.lines.iter().any(|lines| within(place, lines)))
    }
}

impl Lines {
    /// Compilers charge a statement that runs over several lines to any of them, and a macro's to its first.
    fn of(project: &Project, span: Span) -> Lines {
        let (first, last) = (project.line(span.file, span.start), project.line(span.file, span.end));
        let above: Vec<_> = project.program.text(span.file).lines().take(first as usize - 1).collect();
        let continued = above.iter().rev().take_while(|line| line.trim_end().ends_with(['(', '='])).count();
        Lines { path: project.program.path(span.file).into(), first: first - continued as u32, last }
    }
}

/// A C-family harness sees into the libraries that gpulint_harness.cpp lists.
fn is_opaque(api: &str, is_c: bool) -> bool {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| api.starts_with(prefix));
    let is_core = starts(&["cuda", "ucp_"]) || api.chars().nth(2).is_some_and(char::is_uppercase);
    let is_seen = is_c && starts(&["cublas", "cudnn", "curand", "cusolver", "cusparse", "nccl"]);
    backend_of(api).is_some() && !is_core && !is_seen
}

pub(crate) fn backend_of(api: &str) -> Option<Backend> {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| api.starts_with(prefix));
    if starts(&["cu", "nv", "nccl"]) {
        Some(Backend::Cuda)
    } else if api.strip_prefix("cl").is_some_and(|rest| rest.starts_with(char::is_uppercase)) {
        Some(Backend::Opencl)
    } else {
        starts(&["ucp_"]).then_some(Backend::Ucx)
    }
}

fn backend(project: &Project, file: FileId, api: Option<&str>) -> Result<Backend, String> {
    const UNTRACED: &str = "the tracer follows CUDA, OpenCL and UCX, and this code uses another API";
    if let Some(api) = api {
        if api.starts_with("hip") || api.starts_with("roc") || api.starts_with("ze") {
            return Err(UNTRACED.into());
        } else if let Some(backend) = backend_of(api) {
            return Ok(backend);
        }
    }
    let text = project.program.text(file);
    let words: BTreeSet<_> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let has = |prefixes: &[&str]| words.iter().any(|word| prefixes.iter().any(|prefix| word.starts_with(prefix)));
    if has(&["cuda", "cupy", "cublas", "CUstream", "torch"]) {
        Ok(Backend::Cuda)
    } else if has(&["dpctl", "dpnp", "pyopencl", "ocl", "opencl", "cl_"]) {
        Ok(Backend::Opencl)
    } else if has(&["ucp_"]) {
        Ok(Backend::Ucx)
    } else if has(&["hip", "sycl", "ze_"]) {
        Err(UNTRACED.into())
    } else {
        Ok(Backend::Cuda)
    }
}
