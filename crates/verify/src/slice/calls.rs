//! Writing a call: as the real GPU call, as the slice of a wrapper, or as a stub.

use gpulint_analysis::{CallSite, Purpose, Slot};
use gpulint_ir::{Call, Callee, Operand, Place, Root, Span};

use super::Part;
use super::write::{Writer, literal};
use crate::backend::backend_of;
use crate::code::{acquires, place_of};
use crate::question::Experiment;

/// Calls that would wreck the harness, or that need what it cannot make up. They run only when under test.
#[rustfmt::skip]
const HAZARDS: &[&str] = &[
    "Reset", "SetDevice", "Ctx", "Graphics", "Ipc", "External", "Callback", "HostFunc", "Launch", "Symbol", "GetError",
    "ThreadExit", "UserObject", "NativeKernel",
];

impl<'a> Writer<'_, '_, '_, 'a> {
    pub(super) fn call(&mut self, call: &'a Call, span: Span, on_throw: &str) -> String {
        let site = self.route.calls.iter().find(|site| std::ptr::eq(site.written, call)).cloned();
        if site.as_ref().is_some_and(|site| site.purpose == Purpose::Halts) {
            return format!("leave({});", literal(&format!("the program stops at {}", self.quote(span))));
        }
        let is = |other: &CallSite| self.part == Part::Subject && std::ptr::eq(other.written, call);
        let under_test = is(&self.slicer.target);
        let failing = self.slicer.failing.iter().zip(1..).find(|((other, _), _)| is(other));
        let failing = failing.map(|((_, api), variant)| format!("Failing failing({variant}, \"{api}\"); "));
        let (mut prelude, mut after) = (failing.clone().unwrap_or_default(), String::new());
        let value = if let Some(value) = site.as_ref().and_then(|site| self.api_call(site, under_test)) {
            value
        } else if let Some((name, cells)) =
            site.as_ref().and_then(|site| self.wrapper(site, under_test, failing.is_some()))
        {
            prelude += &format!("Cell* cells[] = {{{cells}nullptr}}; ");
            after = format!(" if (thrown) {on_throw}");
            format!("{name}(cells)")
        } else {
            let value = self.stub(call, site.as_ref(), span);
            return self.assign(call, value);
        };
        let path = self.slicer.job.project.program.path(span.file);
        let statement = self.assign(call, value);
        let result = call.dest.as_ref().and_then(Place::as_local);
        self.results.extend(result.filter(|&local| self.route.body.locals[local].name.is_empty()));
        format!(
            "#line {} {}\n  {{ {prelude}{statement}{after} }}\n  #line 1 \"slice.cpp\"",
            self.line(span),
            literal(path)
        )
    }

    fn assign(&mut self, call: &Call, value: String) -> String {
        match &call.dest {
            Some(place) => format!("set({}, {value});", self.place(place)),
            None => format!("{value};"),
        }
    }

    fn api_call(&mut self, site: &CallSite, under_test: bool) -> Option<String> {
        let (job, name) = (self.slicer.job, site.name);
        let under_test = under_test || self.part == Part::Maker && job.question.api.as_deref() == Some(name);
        let hazard = HAZARDS.iter().any(|part| name.contains(part)) && site.releases.is_empty();
        let known = site.vendor && backend_of(name) == Some(job.question.backend) && self.is_declared(name);
        if !known
            || hazard && !under_test
            || !matches!(site.written.callee, Callee::Named(_) | Callee::Value(_) | Callee::Method(..))
        {
            return None;
        }
        let always = under_test
            || site.purpose == Purpose::ReadsLastError
            || name.contains("BeginCapture")
            || name == "ucp_worker_progress";
        let roles = [
            (site.acquires.contains(&Slot::Result), "kReturnsHandle"),
            (always, "kAlways"),
            (under_test, "kUnderTest"),
        ];
        let roles: Vec<_> = roles.into_iter().filter(|(has, _)| *has).map(|(_, role)| role).collect();
        let roles = if roles.is_empty() { "0".into() } else { roles.join(" | ") };
        let outs =
            site.acquires.iter().filter_map(|slot| if let Slot::Out(at) = slot { Some(1u32 << at) } else { None });
        let outs = outs.fold(0, |all, bit| all | bit);
        let arguments = self.operands(site.written.args.iter().map(|argument| &argument.value));
        Some(format!("Call(\"{name}\", {roles}, {outs}, {arguments}).of({name})"))
    }

    /// The slice of a project's function that matters to the handle, and the cells to pass it.
    fn wrapper(&mut self, site: &CallSite<'a>, under_test: bool, fails: bool) -> Option<(String, String)> {
        let (job, args) = (self.slicer.job, &site.written.args);
        let project = job.project;
        let &callee = site.callees.iter().find(|&&id| project.function(id).params.len() >= args.len())?;
        let function = project.function(callee);
        let text = project.program.snippet(function.span);
        let is_kernel = text.split('(').next().is_some_and(|head| head.contains("__global__"));
        let api = job.question.api.as_deref();
        let makes = (under_test || self.part == Part::Maker)
            && project.find_through(site, &|it| Some(it.name) == api).is_some();
        let matters = match job.question.experiment {
            Experiment::StaleError => project.find_through(site, &|it| it.purpose == Purpose::ReadsLastError).is_some(),
            Experiment::Field => {
                !job.subject.symbol.is_empty()
                    && text.contains(&job.subject.symbol)
                    && project.find_through(site, &acquires).is_none()
            }
            _ => false,
        };
        let checks = args.iter().filter_map(|it| place_of(&it.value)?.as_local()).any(|it| self.results.contains(&it));
        // Another object's fields would be taken for this one's.
        let is_plain = match &site.written.callee {
            Callee::Named(_) => function.kind != gpulint_ir::FunctionKind::Constructor,
            Callee::Method(receiver, _) => {
                receiver.root == Root::This && receiver.projections.len() < 2 || makes && job.subject.flagged
            }
            _ => false,
        };
        if is_kernel || !is_plain || !(makes || fails || matters || checks || self.route.carries(site.written)) {
            return None;
        }
        let name = self.slicer.function(callee, if makes { Part::Maker } else { Part::User }, self.depth + 1)?;
        let mut cells = String::new();
        for (index, param) in function.params.iter().enumerate() {
            cells += &match args.get(index).map(|argument| &argument.value) {
                Some(Operand::Place(place)) if param.ty.reference => format!("{}, ", self.place(place)),
                Some(operand) => format!("cell({}), ", self.operand(operand)),
                None => "cell(), ".into(),
            };
        }
        Some((name, cells))
    }

    fn stub(&mut self, call: &Call, site: Option<&CallSite>, span: Span) -> String {
        const LISTED: usize = 40;
        let program = self.slicer.job.project.program;
        // UCX's macros tell a request from an error by its sign.
        if let (Callee::Named(name), [request]) = (&call.callee, &call.args[..])
            && name.starts_with("UCS_PTR_")
        {
            let request = self.operand(&request.value);
            return match name.as_str() {
                "UCS_PTR_IS_ERR" => format!("compare({request}, kLess, number(0))"),
                "UCS_PTR_IS_PTR" => format!("compare({request}, kGreater, number(0))"),
                _ => "unknown()".into(),
            };
        }
        // A standard container of raw handles releases none of them.
        if let Callee::Construct { ty, .. } = &call.callee
            && matches!(ty.name.as_str(), "std::vector" | "std::array")
            && ty.args.first().is_some_and(|element| element.pointers > 0 || self.is_declared(&element.name))
            && call.args.len() < 2
        {
            return format!("aggregate({})", self.operands(call.args.iter().map(|argument| &argument.value)));
        }
        let is_vendor = site.is_some_and(|site| site.vendor && site.releases.is_empty());
        let is_launch = program.snippet(span).contains("<<<");
        let borrows = is_vendor || is_launch || site.is_some_and(|site| site.purpose == Purpose::Borrows);
        if let Some(site) = site.filter(|site| !site.name.is_empty() && site.purpose != Purpose::Borrows) {
            let (stubs, name) = (&mut self.slicer.stubs, format!("`{}`", site.name));
            match stubs.len() {
                _ if stubs.contains(&name) => {}
                ..LISTED => stubs.push(name),
                LISTED => stubs.push("and the others that slice.cpp shows".into()),
                _ => {}
            }
        }
        let arguments = || call.args.iter().map(|argument| &argument.value);
        // A constructor may keep a reference to a variable that gets its handle later.
        let is_construction = matches!(call.callee, Callee::Construct { .. });
        let taken: Vec<_> = arguments()
            .filter(|_| !borrows)
            .map(|operand| match operand {
                Operand::Place(place) if is_construction => Operand::Address(place.clone()),
                other => other.clone(),
            })
            .collect();
        let taken = self
            .operands(taken.iter().filter(|it| !matches!(it, Operand::Int(_) | Operand::Text(_) | Operand::Unknown)));
        let written = self.operands(arguments().filter(|operand| matches!(operand, Operand::Address(_))));
        // The same code, wherever it is written, gives the same answer. A macro's calls share its text.
        let code: Vec<_> = program.snippet(span).split_whitespace().take(20).collect();
        let name = site.map_or("", |site| site.name);
        let text = if code.first().is_some_and(|first| first.contains(name)) {
            code.join(" ")
        } else {
            format!("{name} in {}", code.join(" "))
        };
        let stub = format!("stub({}, {taken}, {written})", literal(&text.chars().take(100).collect::<String>()));
        let succeeds = site
            .is_some_and(|site| is_vendor && backend_of(site.name).is_some() && !site.acquires.contains(&Slot::Result));
        if succeeds { format!("({stub}, number(0))") } else { stub }
    }
}
