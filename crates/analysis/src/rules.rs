//! The rules. Each words what the analyses found, and decides what is worth showing unasked.

mod ahead;
mod assigned;
mod cache;
mod copyable;
mod dropped;
mod enumeration;
mod fields;
mod host_pool;
mod lazy_init;
mod leaks;
mod mismatch;
mod moves;
mod outlives;
mod refill;
mod release_at_exit;
mod retained_queue;
mod reuse;
mod stale_error;

use gpulint_ir::{FunctionId, Span};
use rayon::prelude::*;

use crate::engine::Engine;
use crate::finding::{Confidence, Finding, Related, Rule, Severity};
use crate::found::Found;
use crate::handles::Life;
use crate::models::Resource;
pub(crate) use ahead::reading_ahead;

macro_rules! rules {
    ($($id:ident $name:literal $severity:ident $summary:literal)*) => {
        $(static $id: Rule = Rule {
            name: $name,
            severity: Severity::$severity,
            summary: $summary,
            page: include_str!(concat!("../../../rules/pages/", $name, ".md")),
        };)*
        pub static RULES: &[&Rule] = &[$(&$id),*];
    };
}

rules! {
    UNRELEASED_HANDLE "unreleased-handle" Warning "A handle that no path releases or hands on"
    LEAK_ON_EARLY_EXIT "leak-on-early-exit" Warning "A return, throw or jump that skips a handle's release"
    OVERWRITTEN_HANDLE "overwritten-handle" Warning "A handle acquired over one that is still live"
    UNRELEASED_FIELD "unreleased-field" Warning "A field that its owner's clean-up misses"
    THREAD_LOCAL_HANDLE "thread-local-handle" Warning "Raw handles in per-thread storage, lost at each thread's exit"
    HANDLE_OUTLIVES_THREAD "handle-outlives-thread" Error "A handle that dies with its thread is kept where it can outlast it"
    UNBOUNDED_CACHE "unbounded-cache" Warning "A long-lived container of GPU resources that only grows"
    RETAINED_QUEUE "retained-queue" Warning "A short-lived queue given to a library that keeps it"
    STALE_LAST_ERROR "stale-last-error" Warning "A recovered failure that stays set as the last error"
    UNGUARDED_ENUMERATION "unguarded-enumeration" Warning "Threads or tests that race to list OpenCL devices"
    DEVICE_SIZED_HOST_POOL "device-sized-host-pool" Warning "Pinned host memory sized by the device's memory, with no ceiling"
    UNRECEIVED_MESSAGE "unreceived-message" Warning "A probed UCX message that is never received"
    RELEASE_AT_EXIT "release-at-exit" Warning "A static object that calls the GPU runtime after main"
    MISMATCHED_RELEASE "mismatched-release" Error "Memory released by the wrong family of call"
    DOUBLE_RELEASE "double-release" Error "A handle released twice"
    USE_AFTER_RELEASE "use-after-release" Error "A handle used after its release"
    COPYABLE_OWNER "copyable-owner" Error "A type that releases in its destructor and can be copied"
    UNGUARDED_LAZY_INIT "unguarded-lazy-init" Warning "Shared GPU state filled on first use with no lock"
}

type Check = fn(&Found) -> Vec<Finding>;

/// What a rule waits for. It affects only the time taken.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Needs {
    /// Long chains of lookups in other files, which do not split and so must not come last.
    Searches,
    Lives,
    Upkeep,
}

pub(crate) fn run(found: &Found) -> Vec<Finding> {
    // Where two rules speak of one handle at one place, the earlier here is the more specific.
    let rules: [(Check, Needs); _] = [
        (mismatch::check, Needs::Upkeep),
        (reuse::check, Needs::Lives),
        (moves::check, Needs::Lives),
        (cache::check, Needs::Lives),
        (fields::check, Needs::Upkeep),
        (leaks::check, Needs::Lives),
        (dropped::check, Needs::Upkeep),
        (refill::check, Needs::Upkeep),
        (assigned::check, Needs::Lives),
        (outlives::check, Needs::Searches),
        (release_at_exit::check, Needs::Lives),
        (copyable::check, Needs::Searches),
        (lazy_init::check, Needs::Lives),
        (stale_error::check, Needs::Lives),
        (enumeration::check, Needs::Searches),
        (host_pool::check, Needs::Lives),
        (retained_queue::check, Needs::Lives),
    ];
    let run = |wanted: Needs| -> Vec<Vec<Finding>> {
        let check = |&(check, needs): &(Check, Needs)| if needs == wanted { check(found) } else { Vec::new() };
        rules.par_iter().with_max_len(1).map(check).collect()
    };
    let with_upkeep = || {
        found.prepare_upkeeps();
        run(Needs::Upkeep)
    };
    let (first, (second, third)) =
        rayon::join(|| run(Needs::Searches), || rayon::join(with_upkeep, || run(Needs::Lives)));
    first
        .into_iter()
        .zip(second)
        .zip(third)
        .flat_map(|((first, second), third)| [first, second, third])
        .flatten()
        .collect()
}

/// Takes what [`run`] gave, in its order.
pub(crate) fn one_at_each_place(mut findings: Vec<Finding>) -> Vec<Finding> {
    let topic = |finding: &Finding| {
        [&STALE_LAST_ERROR, &DEVICE_SIZED_HOST_POOL].iter().position(|rule| rule.name == finding.rule.name)
    };
    let place = |finding: &Finding| (finding.span.file, finding.span.start, topic(finding), finding.symbol.clone());
    findings.sort_by_cached_key(|finding| (place(finding), finding.pedantic));
    findings.dedup_by_key(|finding| place(finding));
    findings
}

impl Finding {
    fn new(rule: &'static Rule, span: Span, symbol: &str, message: String) -> Finding {
        let (label, help, container) = Default::default();
        let (confidence, symbol) = (Confidence::High, symbol.to_owned());
        Finding {
            rule,
            confidence,
            pedantic: false,
            span,
            message,
            label,
            help,
            cost: None,
            symbol,
            container,
            related: Vec::new(),
            fix: None,
        }
    }

    fn label(self, label: impl Into<String>) -> Finding {
        Finding { label: label.into(), ..self }
    }

    fn help(self, help: impl Into<String>) -> Finding {
        Finding { help: help.into(), ..self }
    }

    fn within(self, engine: &Engine, function: FunctionId) -> Finding {
        Finding { container: engine.qualified_name(function), ..self }
    }

    fn costing(self, resource: &Resource) -> Finding {
        Finding {
            cost: resource.cost.as_ref().map(|cost| format!("one leaked {} holds {cost}", resource.name)),
            ..self
        }
    }

    fn pedantic_if(self, harmless: bool) -> Finding {
        Finding { pedantic: self.pedantic || harmless, ..self }
    }

    fn doubtful_if(self, doubtful: bool) -> Finding {
        Finding { confidence: if doubtful { Confidence::Medium } else { self.confidence }, ..self }
    }

    fn with(mut self, span: impl Into<Option<Span>>, message: impl Into<String>) -> Finding {
        if let Some(span) =
            span.into().filter(|&span| span != self.span && self.related.iter().all(|known| known.span != span))
        {
            self.related.push(Related { span, message: message.into() });
        }
        self
    }
}

impl<'a> Found<'_, 'a> {
    fn resource(&self, life: &Life<'a>) -> &'a Resource {
        self.engine.models.resource(life.site.resource)
    }

    fn release_for(&self, life: &Life<'a>) -> &'a str {
        self.engine.models.advised_release(life.site.resource, life.site.origin)
    }

    fn is_short_lived(&self, function: FunctionId) -> bool {
        self.engine.program.function(function).is_test
            || crate::naming::is_short_lived_code(self.engine.program.path(function.file))
    }

    fn name_span(&self, function: FunctionId) -> Span {
        self.engine.program.function(function).name_span
    }
}

/// "stream `s`", or "this stream" when no variable holds it.
fn described(resource: &Resource, symbol: &str) -> String {
    if symbol.is_empty() { format!("this {}", resource.name) } else { format!("{} `{symbol}`", resource.name) }
}

/// Makes one finding of a group that is larger than `limit`.
fn folded(mut group: Vec<Finding>, limit: usize) -> Vec<Finding> {
    const NAMED: usize = 12;
    if group.len() <= limit {
        return group;
    }
    let first = group.remove(0);
    let first = Finding { message: format!("{}, and the same goes for {} more", first.message, group.len()), ..first };
    vec![
        group
            .iter()
            .take(NAMED)
            .fold(first, |finding, other| finding.with(other.span, format!("likewise `{}`", other.symbol))),
    ]
}
