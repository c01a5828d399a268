//! Checks the front end against the lexer: every written call of a name should become a call in the IR.

use std::collections::BTreeSet;

use gpulint_ir::{Callee, FileId, FunctionId, InstrKind, Language, Name, Program, Span, last_segment};
use rustc_hash::FxHashSet;

use super::Family;
use super::lexer::{Class, Token};
use super::vocabulary::is_statement_keyword;
use crate::Coverage;

impl Family {
    pub(crate) fn coverage(&self, program: &dyn Program, names: &[Name]) -> Coverage {
        let names: FxHashSet<&str> = names.iter().map(|&name| last_segment(name)).collect();
        let files: BTreeSet<FileId> = names.iter().flat_map(|name| self.sources.words.files(name)).collect();
        let mut coverage = Coverage::default();
        for file in files.into_iter().filter(|&file| program.language(file) == Language::C) {
            let written = self.written_calls(file, &names);
            let holds_one = |span: Span| {
                written
                    .get(written.partition_point(|call| call.start < span.start))
                    .is_some_and(|call| call.start < span.end)
            };
            let functions = self.items(file).functions.iter().zip(0..).filter(|(function, _)| holds_one(function.span));
            let bodies = functions.map(|(_, index)| program.body(FunctionId { file, index }));
            let mut lowered: Vec<(&str, Span)> = Vec::new();
            for instr in bodies.flat_map(|body| &body.blocks).flat_map(|block| &block.instrs) {
                if let InstrKind::Call(call) = &instr.kind
                    && let Callee::Named(name) | Callee::Method(_, name) = call.callee
                {
                    lowered.push((last_segment(name), instr.span));
                }
            }
            lowered.sort_unstable();
            for call in &written {
                let span = Span { file, start: call.start, end: call.end };
                // The call's span starts earlier if the name is qualified.
                let before =
                    &lowered[..lowered.partition_point(|&(name, at)| (name, at.start) <= (call.text, call.start))];
                if before.last().is_some_and(|&(name, at)| name == call.text && at.contains(span)) {
                    coverage.lowered += 1;
                } else {
                    coverage.missed.push(span);
                }
            }
            coverage.lexed += written.len();
        }
        coverage
    }

    pub(crate) fn drops(&self, span: Span) -> bool {
        self.layout(span.file).drops(span.start)
    }

    /// Each of the names that `(` follows and no type precedes, in every `#if` arm that could be compiled.
    fn written_calls<'a>(&'a self, file: FileId, names: &FxHashSet<&str>) -> Vec<Token<'a>> {
        let (mut calls, mut recent) = (Vec::new(), [Token::END; 3]);
        let text = self.sources.text(file);
        for token in self.layout(file).possible_tokens(text).filter(|token| token.class != Class::Directive) {
            let [earlier, before, name] = recent;
            let is_type = |token: Token| token.is_word() && !is_statement_keyword(token.text);
            let is_declared = is_type(before) || (before.text == "*" && (is_type(earlier) || earlier.text == "*"));
            if token.text == "(" && !is_declared && names.contains(name.text) {
                calls.push(name);
            }
            recent = [before, name, token];
        }
        calls
    }
}
