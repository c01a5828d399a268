//! Slice mode: a function's own GPU calls and control flow, with its macros expanded and the rest stubbed.
//!
//! It is written out from the IR, so it needs none of the project's headers. A wrapper that the handle passes through
//! is sliced too. Any other code that receives the handle may own it, and then nothing is confirmed.

mod calls;
mod route;
mod write;

use std::collections::BTreeMap;

use gpulint_analysis::CallSite;
use gpulint_ir::{BlockId, FunctionId, FunctionKind, Projection};

pub(crate) use route::Route;
pub(crate) use write::literal;

use crate::backend::Backend;
use crate::build::{Job, Linker, Tools};
use crate::code::destinations;
use crate::driver::cpp::write::{SAY_LAST_ERROR, backend_switch, repeat};
use crate::faults::calls_to_fail;
use crate::harness::{Harness, Kind, Trial};
use crate::question::Experiment;

/// `kOtherWay` in gpulint_slice.h.
const OTHER_WAY: u32 = 100;
/// The variants from here on each head for one exit that could lose the handle.
const DETOURS: u32 = 200;
const MAX_DETOURS: usize = 3;

/// Why a function is in the slice.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    /// It holds the line under test.
    Subject,
    /// That line calls it, to make the handle.
    Maker,
    /// It is given the handle, or cleans up.
    User,
}

struct Slicer<'s, 'j, 'a> {
    job: &'s Job<'j, 'a>,
    target: CallSite<'a>,
    /// The calls that variants 1, 2, … make fail.
    failing: Vec<(CallSite<'a>, &'a str)>,
    detours: Vec<BlockId>,
    /// The one that is being written.
    detour: Option<BlockId>,
    names: BTreeMap<(FunctionId, Part, Option<BlockId>), String>,
    definitions: Vec<String>,
    stubs: Vec<String>,
}

pub(crate) fn build(job: &Job) -> Result<Harness, String> {
    let (project, question) = (job.project, job.question);
    job.tools.require(question.backend)?;
    let function = job.subject.function(project)?;
    let target = project.call_in(job.subject.span).ok_or("there is no call on that line to slice")?;
    let api = question.api.as_deref().ok_or("the GPU call behind that line is not in sight")?;
    if !job.tools.declared(question.backend).contains(api) {
        return Err(format!("a slice makes only the core calls of CUDA, OpenCL and UCX, and `{api}` is not one"));
    }
    let failing = calls_to_fail(job, function);
    let mut trials = if question.experiment == Experiment::StaleError { Vec::new() } else { vec![Trial::plain(0)] };
    trials.extend(
        failing
            .iter()
            .zip(1..)
            .map(|((_, api), variant)| Trial { fault: Some(format!("{api}:1")), ..Trial::plain(variant) }),
    );

    // A choice made on the way to the line may turn out to bar it.
    if question.experiment != Experiment::StaleError {
        trials.push(Trial::plain(OTHER_WAY));
    }

    let mut detours = Vec::new();
    if question.experiment == Experiment::EarlyExit && !question.flagged {
        detours.extend(Route::of_subject(job, &target, function).bare_exits().into_iter().take(MAX_DETOURS));
    }
    trials.extend((DETOURS..).take(detours.len()).map(Trial::plain));

    let mut slicer = Slicer {
        job,
        target,
        failing,
        detours,
        detour: None,
        names: BTreeMap::new(),
        definitions: Vec::new(),
        stubs: Vec::new(),
    };
    let mut assumptions =
        vec![format!("`{}` is called again and again, with unknown arguments", project.function(function).name)];
    let round = slicer.round(function, &mut assumptions);
    if !slicer.stubs.is_empty() {
        assumptions.push(format!("stubbed: {}", slicer.stubs.join(", ")));
    }
    let headers = Tools::api_headers(question.backend).iter().map(|name| format!("#include <{name}>\n"));
    let forget = match question.backend {
        Backend::Cuda => "\n  forget_failure = [] { cudaGetLastError(); };",
        _ => "",
    };
    let code = format!(
        "// {}\n{}{}#include \"gpulint_slice.h\"\n\nusing namespace slice;\n\n{}\n\
         static void once() {{\n  {round}\n}}\n\n\
         void gpulint_drive() {{\n  gpulint::start_device();\n  \
         gpulint::say(\"sliced\", \"yes\");{forget}\n  {}\n}}\n\n{}",
        job.title(),
        headers.collect::<String>(),
        backend_switch(question.backend),
        slicer
            .names
            .values()
            .map(|name| format!("static Value* {name}(Cell* const* arguments);\n"))
            .collect::<String>(),
        repeat(question.experiment, "once"),
        slicer.definitions.join("\n"),
    );
    Linker::slice(job, &code)?;
    Ok(Harness { takes_choices: false, ..Harness::new(Kind::Native, trials, assumptions) })
}

impl Slicer<'_, '_, '_> {
    /// The body of `once`.
    fn round(&mut self, function: FunctionId, assumptions: &mut Vec<String>) -> String {
        let Job { project, subject, question, .. } = self.job;
        let mut lines = vec!["gpulint::start_round();".to_owned(), "start();".to_owned()];
        let mut calls = vec![(function, Part::Subject)];
        if question.experiment == Experiment::Field {
            let cleanups = project.cleanups(function, &subject.symbol, &subject.related);
            assumptions.extend(cleanups.iter().map(|&id| format!("`{}` is the clean-up", project.function(id).name)));
            calls.extend(cleanups.into_iter().map(|id| (id, Part::User)));
        }
        // A field can be overwritten only if its owner comes again.
        let mut steps = destinations(&self.target).into_iter().flat_map(|place| &place.projections);
        let same_objects =
            question.experiment == Experiment::Overwrite && steps.any(|step| matches!(step, Projection::Field(_)));
        // A clean-up gets the object that the function filled: the argument of the same type.
        let mut by_type: BTreeMap<&str, String> = BTreeMap::new();
        for (number, (id, part)) in calls.into_iter().enumerate() {
            let mut cells = Vec::new();
            for (index, param) in project.function(id).params.iter().enumerate() {
                let shared = by_type.get(param.ty.base_name()).filter(|_| part == Part::User).cloned();
                cells.push(shared.unwrap_or_else(|| {
                    let name = format!("{}_{number}_{index}", write::identifier(&param.name));
                    lines.push(if same_objects {
                        format!("Cell* {name} = named(\"argument {name}\");")
                    } else {
                        format!("Cell* {name} = cell();\n  kept(address({name}));")
                    });
                    by_type.entry(param.ty.base_name()).or_insert_with(|| name.clone());
                    name
                }));
            }
            cells.push("nullptr".into());
            let mut name = self.function(id, part, 0).unwrap_or_default();
            for (detour, variant) in self.detours.clone().into_iter().zip(DETOURS..) {
                self.detour = Some(detour);
                name = format!(
                    "(gpulint::variant == {variant} ? {} : {name})",
                    self.function(id, part, 0).unwrap_or_default()
                );
            }
            lines.push(format!(
                "Cell* arguments{number}[] = {{{}}};\n  kept({name}(arguments{number}));",
                cells.join(", ")
            ));
        }
        let record = project.record_of(function).filter(|_| project.function(function).kind != FunctionKind::Free);
        if question.experiment == Experiment::Field {
            let fields = record.iter().flat_map(|&record| &project.program.record(record).fields);
            let own = fields.filter(|field| field.storage == gpulint_ir::Storage::Automatic);
            let names: Vec<_> = own.map(|field| write::literal(&field.name)).collect();
            lines.push(format!("destroy({{{}}});", names.join(", ")));
        }
        if question.experiment == Experiment::StaleError {
            lines.push(format!("if (thrown) gpulint::say(\"threw\", \"an exception\");\n  {SAY_LAST_ERROR}"));
        }
        lines.join("\n  ")
    }

    /// The name of the function's slice, unless the slice is large enough already.
    fn function(&mut self, id: FunctionId, part: Part, depth: u32) -> Option<String> {
        const MAX_DEPTH: u32 = 4;
        const MAX_FUNCTIONS: usize = 32;
        let key = (id, part, self.detour.filter(|_| part == Part::Subject));
        if let Some(name) = self.names.get(&key) {
            return Some(name.clone());
        } else if depth > 0 && (depth > MAX_DEPTH || self.names.len() >= MAX_FUNCTIONS) {
            return None;
        }
        let name = format!("{}_{}", write::identifier(&self.job.project.function(id).name), self.names.len());
        self.names.insert(key, name.clone());
        let definition = write::function(self, id, part, &name, depth);
        self.definitions.push(definition);
        Some(name)
    }
}
