//! Writing one function of a slice as C++.

use std::collections::BTreeSet;

use gpulint_ir::{Arithmetic, BlockId, Comparison, Condition, End, FunctionId, Instr, InstrKind, LocalId};
use gpulint_ir::{Operand, Place, Projection, Region, Root, Span, Storage, Value};

use super::route::Route;
use super::{Part, Slicer};

/// The starts of the API's integer constants, which keep their values. Any other name is an unknown.
#[rustfmt::skip]
const CONSTANTS: &[&str] = &[
    "cudaSuccess", "cudaError", "cudaMemcpyHost", "cudaMemcpyDe", "cudaStreamNonBlocking", "cudaStreamDefault",
    "cudaStreamCaptureMode", "cudaEventDisableTiming", "cudaEventDefault", "cudaEventBlockingSync", "CUDA_SUCCESS",
    "CUDA_ERROR", "CL_", "UCS_OK", "UCS_ERR_", "UCS_INPROGRESS",
];

pub(super) struct Writer<'w, 's, 'j, 'a> {
    pub(super) slicer: &'w mut Slicer<'s, 'j, 'a>,
    pub(super) part: Part,
    pub(super) depth: u32,
    pub(super) route: Route<'a>,
    /// Which blocks are written.
    written: Vec<bool>,
    locals: BTreeSet<LocalId>,
    /// Locals with fields, whose destructors may release what is put there.
    objects: BTreeSet<LocalId>,
    /// Temporaries with the result of a call that is kept. What checks one is kept too.
    pub(super) results: BTreeSet<LocalId>,
    lines: Vec<String>,
}

pub(super) fn function(slicer: &mut Slicer, id: FunctionId, part: Part, name: &str, depth: u32) -> String {
    let route = Route::new(slicer.job, &slicer.target, id, part, slicer.detour.filter(|_| part == Part::Subject));
    let (body, written) = (route.body, route.blocks(part));
    let unit = &body.units[route.unit];
    let mut writer = Writer {
        slicer,
        part,
        depth,
        route,
        written,
        locals: BTreeSet::new(),
        objects: BTreeSet::new(),
        results: BTreeSet::new(),
        lines: Vec::new(),
    };
    let entry = writer.jump(unit.entry);
    writer.lines.push(entry);
    for block in 0..body.blocks.len() {
        if writer.written[block] && !writer.is_empty(block) {
            writer.block(block);
        }
    }
    let declaration = |&local: &LocalId| {
        let argument = unit.params.iter().position(|&param| param == local).filter(|_| writer.route.unit == 0);
        let value = match (argument, body.locals[local].storage) {
            (Some(index), _) => format!("arguments[{index}]"),
            (None, Storage::Automatic) if writer.objects.contains(&local) => {
                format!("object({})", literal(&format!("the destructor of `{}`", body.locals[local].name)))
            }
            (None, Storage::Automatic) => "cell()".into(),
            (None, _) => format!("named(\"{name} {local}\")"),
        };
        format!("  Cell* {} = {value};\n", writer.local_name(local))
    };
    let declarations: String = writer.locals.iter().map(declaration).collect();
    format!(
        "static Value* {name}(Cell* const* arguments) {{\n  Way way;\n{declarations}  {}\n}}\n",
        writer.lines.join("\n  ")
    )
}

pub(super) fn identifier(name: &str) -> String {
    let kept: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').collect();
    if kept.starts_with(|c: char| c.is_ascii_alphabetic()) { kept } else { format!("t{kept}") }
}

pub(crate) fn literal(text: &str) -> String {
    let byte = |byte: u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(byte).collect::<String>())
}

impl<'a> Writer<'_, '_, '_, 'a> {
    fn local_name(&self, local: LocalId) -> String {
        format!("{}_v{local}", identifier(&self.route.body.locals[local].name))
    }

    pub(super) fn line(&self, span: Span) -> u32 {
        self.slicer.job.project.line(span.file, span.start)
    }

    /// `line 12: some code`, for assumptions.
    pub(super) fn quote(&self, span: Span) -> String {
        let words: Vec<_> = self.slicer.job.project.program.snippet(span).split_whitespace().take(20).collect();
        format!("line {}: {}", self.line(span), words.join(" ").chars().take(70).collect::<String>())
    }

    /// A block that only passes control on is left out.
    fn is_empty(&self, id: BlockId) -> bool {
        let block = &self.route.body.blocks[id];
        // Every cycle has a written jump or a loop's header in it, so `jump` ends.
        let is_header = self.route.body.loops.iter().any(|it| it.header == id);
        let forward = matches!(block.end, End::Goto(_)) && !is_header;
        forward
            && !self.route.goals.contains(&id)
            && block.instrs.iter().all(|it| matches!(it.kind, InstrKind::Drop(_)))
    }

    fn jump(&self, mut to: BlockId) -> String {
        while self.written[to] && self.is_empty(to) {
            to = self.route.body.blocks[to].successors().next().unwrap_or(to);
        }
        // A path that misses the line under test makes nothing there, so the round may as well end.
        if self.written[to] { format!("goto b{to};") } else { "return unknown();".into() }
    }

    fn block(&mut self, id: BlockId) {
        let block = &self.route.body.blocks[id];
        self.lines.push(format!("b{id}:;"));
        let goals = self.route.goals.iter().enumerate().filter(|&(_, &goal)| goal == id);
        match goals.map(|(index, _)| 1 << index).sum::<u32>() {
            0 => {}
            goals => self.lines.push(format!("way.reached({goals});")),
        }
        if self.route.reported_exit == Some(id) {
            self.lines.push("gpulint::say(\"exited\", \"yes\");".into());
        }
        let on_throw = match block.handler {
            Some(handler) => format!("{{ thrown = false; {} }}", self.jump(handler)),
            None => "{ thrown = true; return unknown(); }".into(),
        };
        for instr in &block.instrs {
            if let Some(statement) = self.instr(instr, &on_throw) {
                let once = instr.region == Region::Once;
                self.lines.push(if once {
                    format!("{{ static bool done; if (!done) {{ done = true;\n  {statement} }} }}")
                } else {
                    statement
                });
            }
        }
        let end = match &block.end {
            End::Goto(next) | End::Jump(next, _) => self.jump(*next),
            End::Branch { condition, then, otherwise, span } => {
                let (test, turns) = (self.condition(condition), self.route.turns(*then, *otherwise));
                let text = literal(&self.quote(*span));
                format!("if (way.take({test}, \"{turns}\", {text})) {}\n  {}", self.jump(*then), self.jump(*otherwise))
            }
            End::Return { value, .. } => {
                format!("return {};", value.as_ref().map_or_else(|| "unknown()".into(), |value| self.operand(value)))
            }
            End::Throw(_) => on_throw,
            End::Halt => "leave(\"the program stops on this path\");".into(),
        };
        self.lines.push(end);
    }

    fn condition(&mut self, condition: &Condition) -> String {
        match condition {
            Condition::Compare(comparison, left, right) => {
                let name = match comparison {
                    Comparison::Equal => "kEqual",
                    Comparison::NotEqual => "kNotEqual",
                    Comparison::Less => "kLess",
                    Comparison::LessOrEqual => "kLessOrEqual",
                    Comparison::Greater => "kGreater",
                    Comparison::GreaterOrEqual => "kGreaterOrEqual",
                };
                format!("{}, {name}, {}", self.operand(left), self.operand(right))
            }
            Condition::Configured(text) => {
                format!("get(named({})), kNotEqual, number(0)", literal(&format!("#if {text}")))
            }
            Condition::Failed(_) | Condition::Unknown => "unknown(), kNotEqual, number(0)".into(),
        }
    }

    pub(super) fn place(&mut self, place: &Place) -> String {
        // A field of `this` may also be written bare, so both are found by name.
        let (mut text, rest) = match (place.root, &place.projections[..]) {
            (
                Root::This,
                [Projection::Deref, Projection::Field(name), rest @ ..] | [Projection::Field(name), rest @ ..],
            ) => (format!("named({})", literal(name)), rest),
            (Root::This, rest) => ("named(\"this\")".into(), rest),
            (Root::Named(name), rest) => (format!("named({})", literal(&name)), rest),
            (Root::Local(local), rest) => {
                self.locals.insert(local);
                let has_destructors =
                    !self.slicer.job.project.program.path(self.route.body.locals[local].span.file).ends_with(".c");
                if has_destructors
                    && rest
                        .iter()
                        .take_while(|step| **step != Projection::Deref)
                        .any(|step| matches!(step, Projection::Field(_)))
                {
                    self.objects.insert(local);
                }
                (self.local_name(local), rest)
            }
        };
        for step in rest {
            text = match step {
                Projection::Field(name) => format!("field({text}, {})", literal(name)),
                Projection::Deref => format!("target(get({text}))"),
                Projection::Index(index) => format!("element({text}, {})", self.operand(index)),
            };
        }
        text
    }

    pub(super) fn operand(&mut self, operand: &Operand) -> String {
        match operand {
            Operand::Place(Place { root: Root::Named(name), projections })
                if projections.is_empty() && self.is_constant(name) =>
            {
                format!("number({name})")
            }
            Operand::Place(place) => format!("get({})", self.place(place)),
            Operand::Address(place) => format!("address({})", self.place(place)),
            Operand::Int(number) => format!("number({number}LL)"),
            Operand::Closure(unit) => {
                let (body, text) = (self.route.body, self.route.body.units[*unit].span);
                let code = self.slicer.job.project.program.snippet(text);
                let words: BTreeSet<_> = crate::code::words(code).collect();
                let outer = (0..body.locals.len()).filter(|&local| {
                    body.locals[local].unit == self.route.unit
                        && !body.locals[local].name.is_empty()
                        && words.contains(body.locals[local].name.as_str())
                });
                let captured: Vec<_> = outer
                    .collect::<Vec<_>>()
                    .into_iter()
                    .map(|it| format!("address({})", self.place(&Place::local(it))))
                    .collect();
                format!("stub({}, {{{}}}, {{}})", literal(&self.quote(text)), captured.join(", "))
            }
            Operand::Text(_) | Operand::Unknown => "unknown()".into(),
        }
    }

    pub(super) fn is_declared(&self, name: &str) -> bool {
        let job = self.slicer.job;
        job.tools.declared(job.question.backend).contains(name)
    }

    fn is_constant(&self, name: &str) -> bool {
        CONSTANTS.iter().any(|start| name.starts_with(start)) && !name.ends_with("_t") && self.is_declared(name)
    }

    pub(super) fn operands<'o>(&mut self, operands: impl IntoIterator<Item = &'o Operand>) -> String {
        let texts: Vec<_> = operands.into_iter().map(|operand| self.operand(operand)).collect();
        format!("{{{}}}", texts.join(", "))
    }

    fn instr(&mut self, instr: &'a Instr, on_throw: &str) -> Option<String> {
        match &instr.kind {
            InstrKind::Assign(place, value) => {
                let value = match value {
                    Value::Use(operand) | Value::Failure(operand) => self.operand(operand),
                    Value::Test(condition) => format!("compare({})", self.condition(condition)),
                    Value::Arithmetic(operation, operands) => {
                        let sign = match operation {
                            Arithmetic::Add => '+',
                            Arithmetic::Subtract => '-',
                            Arithmetic::Multiply => '*',
                            Arithmetic::Divide => '/',
                            Arithmetic::BitOr => '|',
                            Arithmetic::BitXor | Arithmetic::Remainder | Arithmetic::Print | Arithmetic::Other => '?',
                        };
                        format!("compute('{sign}', {})", self.operands(operands))
                    }
                    Value::Aggregate(_, parts) => {
                        format!("aggregate({})", self.operands(parts.iter().map(|it| &it.value)))
                    }
                };
                Some(format!("set({}, {value});", self.place(place)))
            }
            InstrKind::Call(call) => Some(self.call(call, instr.span, on_throw)),
            InstrKind::Unknown(places) => {
                let addresses: Vec<_> = places.iter().cloned().map(Operand::Address).collect();
                let list = self.operands(&addresses);
                Some(format!("stub({}, {list}, {list});", literal(&self.quote(instr.span))))
            }
            InstrKind::Drop(_) => None,
        }
    }
}
