//! Clears the last error where a failure is handled.

use gpulint_ir::last_segment;
use gpulint_ir::{
    Block, BlockId, Body, Callee, Condition, End, FunctionId, InstrKind, Operand, Place, Root, Span, Value,
};
use rustc_hash::FxHashSet;

use super::text::Text;
use super::{ApiCall, Fixer, prefix};
use crate::finding::{Edit, Fix};

/// A runtime call whose failure a branch notices.
pub(crate) struct HandledFailure<'s> {
    pub(crate) function: FunctionId,
    pub(crate) call: ApiCall<'s>,
    /// The API that clears the error, such as `cudaGetLastError`.
    pub(crate) clear: &'s str,
    /// The block that ends in the branch.
    pub(crate) branch: BlockId,
    /// The side that a failure takes.
    pub(crate) handler: BlockId,
}

impl Fixer<'_> {
    /// Adds the call as the first statement of the braced block that handles the failure.
    pub(crate) fn clear_last_error(&self, failure: &HandledFailure) -> Option<Fix> {
        let HandledFailure { function, call, clear, .. } = *failure;
        let clear = self.sibling(clear, call)?.written;
        let (body, text) = (self.program.body(function), self.text(function.file));
        let open = handler_brace(&text, body, failure)?;
        let inside = &text.tokens[open..text.closer(open)?];
        // A handler that reads the last error must still find it.
        let reads_it = inside.iter().any(|token| token.text.ends_with("LastError"));
        let at = text.tokens[open].end();
        if reads_it || !text.implies(at, &text, call.span.start as usize) || !follows_only_failures(body, failure) {
            return None;
        }

        let rest = &self.program.text(function.file)[at..];
        let next_line = rest.split_once('\n').filter(|(tail, _)| tail.trim().is_empty()).map(|(_, next)| next);
        let gap = match next_line.filter(|next| !next.trim_start().starts_with(['}', '#'])) {
            Some(next) => format!("\n{}", &next[..next.len() - next.trim_start_matches([' ', '\t']).len()]),
            None => " ".into(),
        };
        let span = Span { file: function.file, start: at as u32, end: at as u32 };
        Some(Fix {
            title: "Clear the last error".into(),
            edits: vec![Edit { span, text: format!("{gap}(void){clear}();") }],
        })
    }
}

/// The position of the `{` in `if (… TEST) {`, if a failure always goes in there.
fn handler_brace(text: &Text, body: &Body, failure: &HandledFailure) -> Option<usize> {
    let End::Branch { then, span, .. } = body.blocks[failure.branch].end else { return None };
    let test = text.within(span);
    let (close, open) = (test.end, test.end + 1);
    if then != failure.handler || text.at(close) != ")" || text.at(open) != "{" {
        return None;
    }
    let head = text.opener(close)?;
    let before = text.tokens.get(head..test.start)?;
    // `if (!status) {` has the same test as `if (status) {`, with the sides exchanged.
    let is_negated = before.iter().rfind(|token| token.text != "(").is_some_and(|it| matches!(it.text, "!" | "not"));
    // `if (verbose && status) {` lets some failures by.
    let is_partial = before.windows(2).any(|pair| {
        matches!([pair[0].text, pair[1].text], ["&", "&"] | [_, "and"])
            && pair[0].start > failure.call.span.start as usize
    });
    // A macro can hide a negation, but not where the handler's code lies.
    let inside = text.tokens[open].start..=text.tokens[text.closer(open)?].start;
    let holds_handler = match first_span(&body.blocks[then]) {
        Some(first) => inside.contains(&(first.start as usize)),
        None => body.blocks[failure.branch]
            .successors()
            .filter_map(|side| first_span(&body.blocks[side]))
            .all(|first| !inside.contains(&(first.start as usize))),
    };
    (matches!(text.before(head, 1), "if" | "while") && !is_negated && !is_partial && holds_handler).then_some(open)
}

fn first_span(block: &Block) -> Option<Span> {
    let mut written = block.instrs.iter().filter(|instr| !matches!(instr.kind, InstrKind::Drop(_)));
    written.next().map(|instr| instr.span).or(match block.end {
        End::Jump(_, span) | End::Branch { span, .. } | End::Return { span, .. } | End::Throw(span) => Some(span),
        End::Goto(_) | End::Halt => None,
    })
}

/// Whether each way into the handler tests a status of this runtime and nothing else. On any other way, the fix would
/// swallow an earlier error that the program has yet to check.
fn follows_only_failures(body: &Body, failure: &HandledFailure) -> bool {
    let mut predecessors = vec![Vec::new(); body.blocks.len()];
    for (id, block) in body.blocks.iter().enumerate() {
        block.successors().for_each(|next| predecessors[next].push(id));
    }
    let mut instrs = body.blocks.iter().flat_map(|block| &block.instrs);
    let status = instrs.find_map(|instr| match &instr.kind {
        InstrKind::Call(call) if instr.span == failure.call.span => call.dest.as_ref(),
        _ => None,
    });
    // Any other name is taken for a constant, such as `cudaSuccess`.
    let is_variable = |place: &&Place| !matches!(place.root, Root::Named(_)) || Some(*place) == status;

    // Each place to explain, as it is after so many instructions of a block.
    let mut pending: Vec<(&Place, BlockId, usize)> = Vec::new();
    for &id in &predecessors[failure.handler] {
        let End::Branch { condition, .. } = &body.blocks[id].end else { return false };
        let count = pending.len();
        pending.extend(tested(condition).filter(is_variable).map(|place| (place, id, body.blocks[id].instrs.len())));
        if pending.len() == count {
            return false;
        }
    }
    let mut seen = FxHashSet::default();
    while let Some(state @ (place, id, count)) = pending.pop() {
        if !seen.insert(state) {
            continue;
        }
        let instrs = &body.blocks[id].instrs[..count];
        let Some(at) = instrs.iter().rposition(|instr| writes(&instr.kind, place)) else {
            if body.units.iter().any(|unit| unit.entry == id) {
                return false;
            }
            pending.extend(predecessors[id].iter().map(|&from| (place, from, body.blocks[from].instrs.len())));
            continue;
        };
        match &instrs[at].kind {
            InstrKind::Call(call) if call.dest.as_ref() == Some(place) => {
                if !matches!(call.callee, Callee::Named(name) if prefix(last_segment(name)) == prefix(failure.call.name))
                {
                    return false;
                }
            }
            InstrKind::Assign(_, Value::Test(condition)) => {
                pending.extend(tested(condition).filter(is_variable).map(|place| (place, id, at)));
            }
            InstrKind::Assign(_, Value::Use(Operand::Place(from))) if is_variable(&from) => {
                pending.push((from, id, at))
            }
            InstrKind::Assign(_, Value::Use(value)) if Some(place) == status && is_success(value) => {}
            _ => return false,
        }
    }
    true
}

fn tested(condition: &Condition) -> impl Iterator<Item = &Place> {
    let operands = if let Condition::Compare(_, left, right) = condition { Some([left, right]) } else { None };
    operands
        .into_iter()
        .flatten()
        .filter_map(|operand| if let Operand::Place(place) = operand { Some(place) } else { None })
}

fn writes(instr: &InstrKind, place: &Place) -> bool {
    match instr {
        InstrKind::Assign(dest, _) => dest == place,
        InstrKind::Call(call) => {
            call.dest.as_ref() == Some(place)
                || call.args.iter().any(|arg| matches!(&arg.value, Operand::Address(given) if given == place))
        }
        InstrKind::Unknown(places) => places.contains(place),
        InstrKind::Drop(_) => false,
    }
}

fn is_success(value: &Operand) -> bool {
    match value {
        Operand::Place(Place { root: Root::Named(name), .. }) => name.ends_with("Success"),
        _ => *value == Operand::Int(0),
    }
}
