//! Classes, structs and unions.

use std::ops::Range;

use gpulint_ir::{Name, Record};

use super::head::RecordHead;
use super::{Head, Outliner, Scope};
use crate::c::declarator::undecorate;
use crate::c::lexer::{Class, Token};
use crate::c::vocabulary::looks_like_macro;
use crate::words::occurrences;

impl<'a> Outliner<'a> {
    /// Reads a record's members, and returns its name.
    pub(super) fn record(&mut self, head: &RecordHead, scope: &Scope) -> Result<Name, String> {
        let declared = if head.path.is_none() { self.first_declarator() } else { None };
        let in_union = head.keyword.text == "union";
        if let Some(record) = scope.record.filter(|_| declared.is_some_and(|next| next.text == ";")) {
            // The members of an anonymous struct or union are those of the record around it.
            self.inner_scope(Scope { in_union: in_union || scope.in_union, ..scope.clone() })?;
            return Ok(self.outline.items.records[record].name);
        }
        let is_typedef = head.before.iter().any(|token| token.text == "typedef");
        let (name, written) = match (head.path, declared) {
            (Some(path), _) => (path.name(), path.last[0]),
            (None, Some(next)) if is_typedef && next.is_word() => (next.text.into(), next),
            _ => (self.family.unnamed_record(self.file, head.keyword), *head.keyword),
        };
        let mut path = scope.path.clone();
        path.extend(head.path.iter().flat_map(|path| path.scope()));
        let (index, name_span) = (self.outline.items.records.len(), self.span(written.start, written.end));
        let rest = &self.family.sources.text(self.file).as_bytes()[name_span.start as usize..];
        self.outline.items.records.push(Record {
            is_specialisation: rest.iter().take((name_span.end - name_span.start) as usize + 1).any(|&it| it == b'<'),
            name,
            scope: path.clone(),
            bases: head.bases(),
            name_span,
            ..Record::default()
        });
        path.push(name);
        let is_private = head.keyword.text == "class";
        let close = self.inner_scope(Scope {
            path,
            record: Some(index),
            is_private,
            in_union,
            is_internal: scope.is_internal,
        })?;
        self.outline.items.records[index].span = self.span(head.keyword.start, close.end);
        Ok(name)
    }

    /// The name that follows the braces about to be read, as in `} PACKED name;`, or else what comes in its place.
    fn first_declarator(&self) -> Option<Token<'a>> {
        const MAX_TOKENS: usize = 64;
        let mut after = self.reader.clone();
        after.skip_braces()?;
        let mut tokens: Vec<Token> = Vec::new();
        for token in after.filter(|token| token.class != Class::Directive && !token.is_conditional()).take(MAX_TOKENS) {
            tokens.push(token);
            if token.text == ";" {
                break;
            }
        }
        undecorate(&mut tokens);
        let words = &tokens[..tokens.iter().take_while(|token| token.is_word()).count()];
        words.iter().find(|word| !looks_like_macro(word)).or(words.last()).or(tokens.first()).copied()
    }

    /// Scope guards are often classes written inside a function.
    pub(super) fn local_records(&mut self, body: Range<u32>, scope: &Scope) -> Result<(), String> {
        let text = &self.family.sources.text(self.file)[body.start as usize..body.end as usize];
        let may_define = |at: usize| text[at..].bytes().take(200).find(|byte| b"{;()=*&,".contains(byte)) == Some(b'{');
        if !["struct", "class"].iter().any(|keyword| occurrences(text, keyword).any(may_define)) {
            return Ok(());
        }
        let outer = std::mem::replace(&mut self.reader, self.family.reader(self.file, body.start));
        let scope = Scope { path: scope.path.clone(), is_internal: true, ..Scope::default() };
        let mut statement: Vec<Token> = Vec::new();
        while let Some(token) = self.reader.next().filter(|token| token.start < body.end) {
            if token.text == "{" && statement.iter().any(|token| matches!(token.text, "struct" | "class")) {
                undecorate(&mut statement);
                if let Head::Record(head) = Head::of(&statement) {
                    self.record(&head, &scope)?;
                }
            }
            match token.text {
                "{" | "}" | ";" => statement.clear(),
                _ if token.is_conditional() || token.class == Class::Directive => {}
                _ => statement.push(token),
            }
        }
        self.reader = outer;
        Ok(())
    }
}
