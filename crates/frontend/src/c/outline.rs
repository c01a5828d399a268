//! Lists what a file declares, from its tokens alone. Bodies are stepped over, and only their places are kept.

mod declaration;
mod function;
mod head;

use std::ops::Range;

use gpulint_ir::FunctionKind;
use gpulint_ir::{AliasId, Copying, FileId, FunctionId, GlobalId, ItemId, Items, Name, Record, RecordId, Span};

use super::Family;
use super::cursor::Cursor;
use super::declarator::undecorate;
use super::layout::Reader;
use super::lexer::{Class, Token};
use super::vocabulary::looks_like_macro;
use crate::words::occurrences;
pub(super) use head::Head;

/// How deeply namespaces and classes may lie in each other.
const MAX_DEPTH: usize = 100;
/// A longer run of tokens with no `;` or brace is a table of data, and its middle is left out.
const MAX_DECLARATION: usize = 20_000;

#[derive(Default)]
pub(super) struct Outline {
    pub(super) items: Items,
    /// One for each function.
    pub(super) code: Vec<Code>,
    /// The items that a name can refer to, sorted by the name's hash.
    by_name: Vec<(u64, ItemId)>,
}

/// Where a function's code is.
#[derive(Clone)]
pub(super) enum Code {
    /// A block, with any initialiser list before it and handlers after it.
    Body(Range<u32>),
    /// `= x`, `{x}` or `(x)` after the name of a global or field.
    Initializer(Range<u32>),
}

impl Outline {
    pub(super) fn new(family: &Family, file: FileId) -> Result<Outline, String> {
        let reader = family.reader(file, 0);
        let mut outliner = Outliner { family, file, reader, outline: Outline::default(), depth: 0 };
        // A stray `}` ends a scope that was never opened, so go round until the text ends.
        while outliner.scope(&mut Scope::default())?.is_some() {}
        let mut outline = outliner.outline;
        outline.index(file);
        Ok(outline)
    }

    fn index(&mut self, file: FileId) {
        let Items { functions, records, globals, aliases } = &mut self.items;
        functions.shrink_to_fit();
        let written = functions.iter().zip(&self.code).zip(0..);
        let functions = written
            .filter(|((function, code), _)| matches!(code, Code::Body(_)) && function.kind != FunctionKind::Initializer)
            .map(|((function, _), index)| (function.name, ItemId::Function(FunctionId { file, index })));
        let records =
            records.iter().zip(0..).map(|(item, index)| (item.name, ItemId::Record(RecordId { file, index })));
        let globals =
            globals.iter().zip(0..).map(|(item, index)| (item.name, ItemId::Global(GlobalId { file, index })));
        let aliases = aliases.iter().zip(0..).map(|(item, index)| (item.name, ItemId::Alias(AliasId { file, index })));
        let all = functions.chain(records).chain(globals).chain(aliases);
        self.by_name = all.map(|(name, item)| (name.precomputed_hash(), item)).collect();
        self.by_name.sort_unstable();
    }

    pub(super) fn named(&self, name: Name) -> impl Iterator<Item = ItemId> + use<'_> {
        let hash = name.precomputed_hash();
        let from = &self.by_name[self.by_name.partition_point(|entry| entry.0 < hash)..];
        from.iter().take_while(move |entry| entry.0 == hash).map(|entry| entry.1)
    }
}

struct Outliner<'a> {
    family: &'a Family,
    file: FileId,
    reader: Reader<'a>,
    outline: Outline,
    depth: usize,
}

#[derive(Clone, Default)]
struct Scope {
    path: Vec<Name>,
    /// The record whose members are being read.
    record: Option<usize>,
    is_private: bool,
    /// Inside an anonymous namespace or a function.
    is_internal: bool,
}

/// The tokens of the declaration being read. A pair of braces stands for all that it holds.
#[derive(Default)]
struct Pending<'a> {
    tokens: Vec<Token<'a>>,
    parentheses: usize,
    /// Braces from here on are part of a value.
    in_value: bool,
}

impl<'a> Pending<'a> {
    fn push(&mut self, token: Token<'a>) {
        match token.text {
            "(" => self.parentheses += 1,
            ")" => self.parentheses = self.parentheses.saturating_sub(1),
            _ => {}
        }
        if self.tokens.len() >= MAX_DECLARATION {
            self.tokens.pop();
        }
        self.tokens.push(token);
    }

    fn clear(&mut self) {
        self.tokens.clear();
        (self.parentheses, self.in_value) = (0, false);
    }

    /// Leaves the keywords that came before a type's definition, and then a name for that type.
    fn restart(&mut self, before: &[Token], ty: [&'a str; 2], at: Token<'a>) {
        self.tokens.retain(|token| before.binary_search_by_key(&token.start, |kept| kept.start).is_ok());
        self.tokens.extend(ty.map(|text| Token { text, class: Class::Word, ..at }));
    }

    /// Whether it is just `NAME` or `NAME(…)`, which on a line of its own needs no `;`.
    fn is_macro_use(&self) -> bool {
        match &self.tokens[..] {
            [name] => looks_like_macro(name) && !super::vocabulary::is_decoration(name.text) && name.text != "__thread",
            [name, open, .., close] => {
                let mut depth = 0;
                let mut closes = |token: &Token| {
                    depth += i32::from(token.text == "(") - i32::from(token.text == ")");
                    depth == 0
                };
                (open.text, close.text, self.parentheses) == ("(", ")", 0)
                    && looks_like_macro(name)
                    && !super::vocabulary::is_attribute(name.text)
                    && self.tokens[1..].iter().position(&mut closes) == Some(self.tokens.len() - 2)
            }
            _ => false,
        }
    }
}

impl<'a> Outliner<'a> {
    fn span(&self, start: u32, end: u32) -> Span {
        Span { file: self.file, start, end: end.max(start) }
    }

    fn end_of_text(&self) -> Token<'a> {
        let end = self.family.sources.get(self.file).text.len() as u32;
        Token { text: "}", start: end, end, class: Class::Punctuation, ..Token::END }
    }

    fn skip_braces(&mut self) -> Token<'a> {
        self.reader.skip_braces().unwrap_or_else(|| self.end_of_text())
    }

    /// Reads declarations, and returns the `}` that ends them.
    fn scope(&mut self, scope: &mut Scope) -> Result<Option<Token<'a>>, String> {
        let mut pending = Pending::default();
        while let Some(token) = self.reader.next() {
            match (token.class, token.text) {
                (Class::Directive | Class::If | Class::Endif, _) => {}
                // Arms that split a declaration are alternatives for a part of it.
                (Class::Elif | Class::Else, _) if pending.tokens.is_empty() || pending.is_macro_use() => {
                    pending.clear()
                }
                (Class::Elif | Class::Else, _) => self.reader.skip_arms(),
                (_, "}") => return Ok(Some(token)),
                (_, ";") => {
                    self.declaration(&mut pending.tokens, scope);
                    pending.clear();
                }
                (_, "{") => self.braces(token, &mut pending, scope)?,
                (_, ":")
                    if pending
                        .tokens
                        .last()
                        .is_some_and(|last| matches!(last.text, "public" | "protected" | "private")) =>
                {
                    scope.is_private = pending.tokens.pop().is_some_and(|last| last.text == "private");
                    pending.clear();
                }
                _ => {
                    let starts_anew = token.starts_line && (token.is_word() || token.text == "~");
                    if starts_anew && !matches!(token.text, "noexcept" | "try") && pending.is_macro_use() {
                        pending.clear();
                    }
                    pending.push(token);
                }
            }
        }
        Ok(None)
    }

    fn inner_scope(&mut self, mut scope: Scope) -> Result<Token<'a>, String> {
        if self.depth >= MAX_DEPTH {
            return Err(format!("its namespaces and classes are nested more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let close = self.scope(&mut scope)?;
        self.depth -= 1;
        Ok(close.unwrap_or_else(|| self.end_of_text()))
    }

    fn braces(&mut self, open: Token<'a>, pending: &mut Pending<'a>, scope: &Scope) -> Result<(), String> {
        if pending.parentheses == 0 && !pending.in_value {
            let mut tokens = pending.tokens.clone();
            undecorate(&mut tokens);
            match Head::of(&tokens) {
                Head::Namespace(names) => {
                    let is_internal = scope.is_internal || names.is_empty();
                    self.inner_scope(Scope {
                        path: [&scope.path[..], &names].concat(),
                        is_internal,
                        ..Scope::default()
                    })?;
                    pending.clear();
                    return Ok(());
                }
                Head::Linkage => {
                    self.inner_scope(scope.clone())?;
                    pending.clear();
                    return Ok(());
                }
                Head::Record(head) => {
                    // What follows the braces reads as if the record had been named.
                    let name = self.record(&head, scope)?;
                    pending.restart(head.before, ["struct", name.as_str()], open);
                    return Ok(());
                }
                Head::Enum(before) => {
                    pending.restart(before, ["unsigned", "int"], self.skip_braces());
                    return Ok(());
                }
                Head::Function(head) => {
                    let end = self.function_end(head.iter().any(|token| token.text == "try"));
                    self.function(&pending.tokens, head, open.start..end, scope);
                    self.local_records(open.start..end, scope)?;
                    pending.clear();
                    return Ok(());
                }
                Head::Value => pending.in_value = true,
                Head::MemberInitializer => {}
            }
        }
        pending.push(open);
        pending.push(self.skip_braces());
        Ok(())
    }

    fn function_end(&mut self, has_handlers: bool) -> u32 {
        let mut end = self.skip_braces().end;
        while has_handlers && self.reader.clone().next().is_some_and(|token| token.text == "catch") {
            self.reader.find(|token| token.text == "{");
            end = self.skip_braces().end;
        }
        end
    }

    /// Reads a record's members, and returns its name.
    fn record(&mut self, head: &head::RecordHead, scope: &Scope) -> Result<Name, String> {
        let mut after = self.reader.clone();
        let declared = head
            .path
            .is_none()
            .then(|| after.skip_braces().and_then(|_| after.find(|token| token.class != Class::Directive)))
            .flatten();
        if let Some(record) = scope.record.filter(|_| declared.is_some_and(|next| next.text == ";")) {
            // The members of an anonymous struct or union are those of the record around it.
            self.inner_scope(scope.clone())?;
            return Ok(self.outline.items.records[record].name);
        }
        let is_typedef = head.before.iter().any(|token| token.text == "typedef");
        let (name, written) = match (head.path, declared) {
            (Some(path), _) => (path.name(), path.last[0]),
            (None, Some(next)) if is_typedef && next.is_word() && !next.text.starts_with("__") => {
                (next.text.into(), next)
            }
            _ => (super::declarator::unnamed_record(head.keyword), *head.keyword),
        };
        let mut path = scope.path.clone();
        path.extend(head.path.iter().flat_map(|path| path.scope()));
        let index = self.outline.items.records.len();
        self.outline.items.records.push(Record {
            name,
            scope: path.clone(),
            bases: head.bases(),
            copying: Copying::Implicit,
            name_span: self.span(written.start, written.end),
            ..Record::default()
        });
        path.push(name);
        let is_private = head.keyword.text == "class";
        let close =
            self.inner_scope(Scope { path, record: Some(index), is_private, is_internal: scope.is_internal })?;
        self.outline.items.records[index].span = self.span(head.keyword.start, close.end);
        Ok(name)
    }

    /// Scope guards are often classes written inside a function.
    fn local_records(&mut self, body: Range<u32>, scope: &Scope) -> Result<(), String> {
        let text = &self.family.sources.get(self.file).text[body.start as usize..body.end as usize];
        let may_define = |at: usize| {
            let mut rest = text[at..].bytes().take(200).skip_while(|byte| !b"{;()=*&>,".contains(byte));
            rest.next() == Some(b'{')
        };
        if !["struct", "class"].iter().any(|keyword| occurrences(text, keyword).any(may_define)) {
            return Ok(());
        }
        let outer = std::mem::replace(&mut self.reader, self.family.reader(self.file, body.start));
        let scope = Scope { path: scope.path.clone(), is_internal: true, ..Scope::default() };
        let mut statement: Vec<Token> = Vec::new();
        while let Some(token) = self.reader.next().filter(|token| token.start < body.end) {
            if token.text == "{"
                && Cursor::new(&statement).find(|token| matches!(token.text, "struct" | "class")).is_some()
            {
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
