//! From a finding to what a run must show.

use std::path::Path;

use gpulint_analysis::{CallSite, Purpose};
use gpulint_ir::{Callee, Dialect, End, FunctionId, FunctionKind, InstrKind, Language, Span};
use gpulint_trace::{CallPath, Failure, Place, Races, Site};
use serde::{Deserialize, Serialize};

use crate::Subject;
use crate::backend::{Backend, backend, backend_of, is_opaque};
use crate::code::{Project, acquires, place_of, releases, symbol_of};

/// Threads that a driver starts in each round of a per-thread experiment.
pub(crate) const THREADS: u64 = 4;

pub(crate) const UNTRACED_MAPPING: &str = "the tracer does not follow OpenCL mappings";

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
    /// The function has more than one path.
    #[serde(default = "is_unknown")]
    pub(crate) branches: bool,
    /// A failure on one of these takes the reported exit.
    #[serde(default)]
    pub(crate) exit_lines: Vec<Lines>,
    /// The cache's code can drop an entry.
    #[serde(default)]
    pub(crate) evicts: bool,
    /// A caller of the function reads the last error.
    #[serde(default)]
    pub(crate) caller_clears: bool,
    /// The handle is an OpenCL mapping, which only a C-family driver counts.
    #[serde(default)]
    pub(crate) is_mapping: bool,
    #[serde(default)]
    pub(crate) rule: String,
    /// For queued work, the finding's other places.
    #[serde(default)]
    pub(crate) story: Vec<Lines>,
}

fn is_unknown() -> bool {
    true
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
    InFlight,
    Context,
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
            "released-in-flight" | "modified-in-flight" | "read-before-sync" | "unordered-stream-use" => {
                Experiment::InFlight
            }
            "unrestored-context" => Experiment::Context,
            _ => return None,
        })
    }

    pub(crate) fn depends_on_path(self) -> bool {
        use Experiment::*;
        matches!(self, EarlyExit | Misuse | StaleError | Overwrite | InFlight | Context)
    }

    /// Whether the verdict rests on which of one function's statements ran.
    pub(crate) fn follows_paths(self) -> bool {
        self.depends_on_path() || matches!(self, Experiment::Leak | Experiment::Field | Experiment::Message)
    }

    /// Whether the defect lies within one call, so that any object will do for a method.
    pub(crate) fn needs_no_constructor(self) -> bool {
        matches!(self, Experiment::Leak | Experiment::EarlyExit | Experiment::StaleError | Experiment::Context)
    }

    /// Whether a handle that once had an owner may later be lost.
    pub(crate) fn outlasts_owners(self) -> bool {
        matches!(self, Experiment::Field | Experiment::Overwrite | Experiment::Threads | Experiment::Cache)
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
        match project.program.dialect(subject.span.file) {
            Dialect::Cython => {
                return Err("Cython is not built here; run the built module under `gpulint trace`".into());
            }
            Dialect::Notebook => return Err("a notebook is not run here; move the code to a module".into()),
            Dialect::Plain => {}
        }
        use Experiment::*;
        let experiment =
            Experiment::of(&subject.rule).ok_or_else(|| format!("`{}` has no experiment", subject.rule))?;
        let call = project.call_in(subject.span);
        let tests: [&dyn Fn(&CallSite) -> bool; 3] = [&acquires, &releases, &|call| call.vendor];
        let api = call.and_then(|call| tests.iter().find_map(|test| project.find_through(&call, test)));
        let is_c = project.program.language(subject.span.file) == Language::C;
        // Mapping also makes an event, whose growth would say nothing of the mapping.
        let maps = |call: &&CallSite| call.name.starts_with("clEnqueueMap") || call.name == "clEnqueueSVMMap";
        let mapping = api.as_ref().filter(maps).filter(|map| {
            let from_end = usize::from(map.name != "clEnqueueSVMMap");
            let event = map.written.args.iter().rev().nth(from_end).and_then(|argument| place_of(&argument.value));
            let event = event.zip(project.function_at(map.span)).map(|(it, id)| symbol_of(project.program, id, it));
            event.is_none_or(|event| event.as_str() != subject.symbol)
        });
        let is_mapping = mapping.is_some();
        let is_counted = is_c && matches!(experiment, Leak | Overwrite | Field | EarlyExit);
        if mapping.is_some_and(|map| !is_counted || map.name == "clEnqueueSVMMap") {
            return Err(UNTRACED_MAPPING.into());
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
        let function = project.function_at(subject.span);
        let blocks = function.iter().flat_map(|&id| &project.program.body(id).blocks);
        let reads_error = |call: &CallSite| call.purpose == Purpose::ReadsLastError;
        let callers = function.filter(|_| experiment == StaleError).map(|id| project.callers(id)).unwrap_or_default();
        Ok(Question {
            branches: blocks.into_iter().any(|block| matches!(block.end, End::Branch { .. })),
            exit_lines: function
                .filter(|_| experiment == EarlyExit)
                .map(|id| exit_lines(project, subject, id))
                .unwrap_or_default(),
            evicts: experiment == Cache && function.is_some_and(|id| evicts(project, id)),
            caller_clears: callers.iter().any(|&id| project.calls(id).iter().any(reads_error)),
            experiment,
            backend: backend(project, subject.span.file, api.as_deref())?,
            lines: spans.into_iter().map(|span| Lines::of(project, span)).collect(),
            opaque: api.as_deref().is_some_and(|api| is_opaque(api, is_c)),
            api: api.filter(|api| backend_of(api).is_some()),
            flagged: subject.flagged,
            is_mapping,
            rule: subject.rule.clone(),
            story: subject
                .related
                .iter()
                .filter(|_| experiment == InFlight)
                .map(|&it| Lines::of(project, it))
                .collect(),
            can_slice: is_c
                && !is_mapping
                && matches!(experiment, Leak | Overwrite | Field | EarlyExit | StaleError | Misuse),
        })
    }

    pub(crate) fn races(&self) -> Races {
        if self.experiment == Experiment::InFlight { Races::WithSuspects } else { Races::Off }
    }

    /// The ways to the site that pass through the lines in question.
    pub(crate) fn paths_to<'s>(&self, site: &'s Site) -> impl Iterator<Item = &'s CallPath> {
        site.paths.iter().filter(|path| self.covers(&site.place, &path.callers))
    }

    pub(crate) fn covers_call(&self, call: &Failure) -> bool {
        self.covers(&call.place, &call.callers)
    }

    pub(crate) fn covers(&self, place: &Place, callers: &[Place]) -> bool {
        Question::lie_in(&self.lines, place, callers)
    }

    pub(crate) fn lie_in(lines: &[Lines], place: &Place, callers: &[Place]) -> bool {
        let within = |place: &Place, lines: &Lines| {
            place.path.as_deref().is_some_and(|path| path.ends_with(Path::new(&lines.path)))
                && place.line.is_some_and(|line| (lines.first..=lines.last).contains(&line))
        };
        std::iter::once(place).chain(callers).any(|place| lines.iter().any(|lines| within(place, lines)))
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

/// The last call at or before the reported branch.
fn exit_lines(project: &Project, subject: &Subject, id: FunctionId) -> Vec<Lines> {
    let Some(branch) = subject.related.iter().find(|span| span.file == id.file && span.start > subject.span.start)
    else {
        return Vec::new();
    };
    let calls = project
        .calls(id)
        .into_iter()
        .filter(|call| call.span.start > subject.span.start && call.span.start < branch.end);
    let last = calls.rev().find(|call| project.find_through(call, &|inner| inner.vendor).is_some());
    last.map(|call| Lines::of(project, call.span)).into_iter().collect()
}

/// Whether the function that fills a cache, or one that calls it, can take something out, or has a bound from a decorator.
fn evicts(project: &Project, id: FunctionId) -> bool {
    const REMOVALS: &[&str] = &["erase", "clear", "pop", "popitem", "popleft", "pop_back", "pop_front", "remove"];
    let arguments = project.function(id).attributes.iter().filter_map(|it| it.arguments.as_deref());
    let has_bound = arguments.into_iter().any(|text| text.contains(|c: char| c.is_ascii_digit()));
    let removes = |id: FunctionId| {
        let mut instrs = project.program.body(id).blocks.iter().flat_map(|block| &block.instrs);
        let is_removal =
            |callee: &Callee| matches!(callee, Callee::Method(_, name) if REMOVALS.contains(&name.as_str()));
        instrs.any(|it| matches!(&it.kind, InstrKind::Call(call) if is_removal(&call.callee)))
    };
    let functions =
        project.with_callers(id).into_iter().filter(|it| it.file == id.file && !project.function(*it).is_test);
    let callees = project.calls(id).into_iter().flat_map(|call| call.callees);
    has_bound || functions.chain(callees).any(removes)
}
