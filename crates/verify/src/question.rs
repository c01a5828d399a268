//! From a finding to what a run must show.

use std::collections::BTreeSet;
use std::path::Path;

use gpulint_analysis::{CallSite, Purpose};
use gpulint_ir::{FileId, FunctionId, FunctionKind, Language, Projection, Root, Span, Storage};
use gpulint_trace::Place;
use serde::{Deserialize, Serialize};

use crate::code::{Project, acquires, destinations, place_of, releases, symbol_of};

/// Threads that a driver starts in each round of a per-thread experiment.
pub(crate) const THREADS: u64 = 4;

/// A finding, or a line that the user asks about.
#[derive(Clone, Debug)]
pub struct Subject {
    pub rule: String,
    pub span: Span,
    pub symbol: String,
    pub related: Vec<Span>,
    pub flagged: bool,
}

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

impl Subject {
    /// The call or declaration on a line, under `rule` or else the rule that fits it.
    pub fn at(project: &Project, file: FileId, line: u32, rule: Option<&str>) -> Result<Subject, String> {
        let mut lines = project.program.text(file).split_inclusive('\n');
        let start = lines.by_ref().take(line.saturating_sub(1) as usize).map(str::len).sum::<usize>() as u32;
        let text = lines.next().filter(|_| line > 0).ok_or("the file has no such line")?;
        let indent = (text.len() - text.trim_start().len()) as u32;
        let whole =
            Span { file, start: start + indent, end: (start + text.trim_end().len() as u32).max(start + indent) };
        let (span, symbol, fitting) = match declaration_in(project, whole, rule) {
            Some(found) => found,
            None => call_on(project, whole, rule).ok_or("there is no GPU call, owner or storage on that line")?,
        };
        Ok(Subject { rule: rule.unwrap_or(fitting).into(), span, symbol, related: Vec::new(), flagged: false })
    }

    /// The functions that reach it: its own, or those that use the global that it declares.
    pub(crate) fn functions(&self, project: &Project) -> Vec<FunctionId> {
        match project.function_at(self.span) {
            Some(function) => vec![function],
            None if self.symbol.is_empty() => Vec::new(),
            None => project.naming(self.span.file, &self.symbol),
        }
    }

    pub(crate) fn function(&self, project: &Project) -> Result<FunctionId, String> {
        let first = self.functions(project).first().copied();
        first.ok_or_else(|| "it is in no function that a harness could call; try `gpulint verify -- COMMAND`".into())
    }
}

fn declaration_in(project: &Project, line: Span, rule: Option<&str>) -> Option<(Span, String, &'static str)> {
    if let Some(record) = project.record_at(line).filter(|_| rule.is_none_or(|rule| rule == "copyable-owner")) {
        let record = project.program.record(record);
        return Some((record.name_span, record.name.to_string(), "copyable-owner"));
    }
    let about_storage = |rule| matches!(rule, "thread-local-handle" | "handle-outlives-thread" | "release-at-exit");
    if !rule.map_or_else(|| project.call_in(line).is_none_or(|call| !call.vendor), about_storage) {
        return None;
    }
    let globals = project.program.items(line.file).globals.iter().map(|it| (it.span, it.name, it.storage));
    let function = project.function_at(line).or_else(|| project.function_at(line.last_byte()));
    let locals = function.iter().flat_map(|&id| &project.program.body(id).locals);
    let locals = locals.filter(|it| it.storage != Storage::Automatic).map(|it| (it.span, it.name, it.storage));
    let (span, name, storage) = globals.chain(locals).find(|(span, ..)| line.contains(*span))?;
    let fitting = if storage == Storage::ThreadLocal { "thread-local-handle" } else { "release-at-exit" };
    Some((span, name.to_string(), fitting))
}

fn call_on(project: &Project, line: Span, rule: Option<&str>) -> Option<(Span, String, &'static str)> {
    let function = project.function_at(line).or_else(|| project.function_at(line.last_byte()));
    let Some((function, call)) = function.zip(project.call_in(line)) else {
        // An insertion, an assignment or a global's initialiser.
        return rule.map(|_| (line, String::new(), "unbounded-cache"));
    };
    let place = destinations(&call).into_iter().next();
    let lasting = place.is_some_and(|place| {
        !matches!(place.root, Root::Local(_)) || place.projections.iter().any(|it| matches!(it, Projection::Field(_)))
    });
    let fitting = if call.purpose == Purpose::ListsDevices {
        "unguarded-enumeration"
    } else if call.name.starts_with("ucp_tag_probe") {
        "unreceived-message"
    } else if project.find_through(&call, &acquires).is_some() || !call.acquires.is_empty() {
        if lasting { "unreleased-field" } else { "unreleased-handle" }
    } else if project.find_through(&call, &releases).is_some() {
        "double-release"
    } else if call.vendor || rule.is_some() {
        "use-after-release"
    } else {
        return None;
    };
    let symbol = place.map(|place| symbol_of(project.program, function, place).to_string());
    Some((call.span, symbol.unwrap_or_else(|| call.name.into()), fitting))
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
