//! Lists what a file declares, from its tokens alone. Bodies are stepped over, and only their places are kept.

mod damage;
mod declaration;
mod function;
mod head;
mod pending;
mod record;

use std::ops::Range;

use gpulint_ir::{AliasId, FileId, Function, FunctionId, GlobalId, ItemId, Items, Name, RecordId, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Family;
use super::declarator::undecorate;
use super::layout::Reader;
use super::lexer::{Class, Token};
use super::macros::{Expander, Taste};
use super::vocabulary::{heads_test, says_no_return};
use function::{Marks, heads_kernel, heads_load_hook};
pub(super) use head::Head;
use pending::Pending;

/// How deeply namespaces and classes may lie in each other.
const MAX_DEPTH: usize = 100;

#[derive(Default)]
pub(super) struct Outline {
    pub(super) items: Items,
    /// One for each function.
    pub(super) code: Vec<Code>,
    /// The items that a name can refer to, sorted by the name's hash.
    by_name: Vec<(u64, ItemId)>,
    /// The positions of the functions that have a record, sorted by the hash of its name.
    by_record: Vec<(u64, u32)>,
    /// The functions in the order of the text.
    by_place: Vec<Place>,
}

struct Place {
    range: Range<u32>,
    /// The furthest that it or an earlier function ends.
    reach: u32,
    index: u32,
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
        let expander = Expander::new(family, file, Taste::Declarations);
        let mut outliner = Outliner {
            family,
            file,
            reader,
            expander,
            splitting: Vec::new(),
            namespaces: FxHashMap::default(),
            outline: Outline::default(),
            depth: 0,
            head: 0,
            unclosed: None,
        };
        // A stray `}` ends a scope that was never opened, so go round until the text ends.
        while outliner.scope(&mut Scope::default())?.is_some() {}
        if let Some(reason) = outliner.damage() {
            family.sources.skip(file, reason);
        }
        let mut outline = outliner.outline;
        outline.index(file);
        outline.mark_virtual_definitions();
        Ok(outline)
    }

    fn index(&mut self, file: FileId) {
        let Items { functions, records, globals, aliases } = &mut self.items;
        functions.shrink_to_fit();
        let place = |(function, index): (&Function, u32)| Place {
            range: function.span.start..function.span.end,
            reach: 0,
            index,
        };
        self.by_place = functions.iter().zip(0..).map(place).collect();
        self.by_place.sort_by_key(|place| place.range.start);
        let mut reach = 0;
        for place in &mut self.by_place {
            reach = place.range.end.max(reach);
            place.reach = reach;
        }
        let members = functions
            .iter()
            .zip(0..)
            .filter_map(|(function, index)| Some((function.record?.precomputed_hash(), index)));
        self.by_record = members.collect();
        self.by_record.sort_unstable();
        let written = functions.iter().zip(&self.code).zip(0..);
        let functions = written
            .filter(|((_, code), _)| matches!(code, Code::Body(_)))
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

    /// A method that is defined outside its class does not repeat `virtual`.
    fn mark_virtual_definitions(&mut self) {
        let Items { functions, records, .. } = &mut self.items;
        for record in records.iter().filter(|record| !record.virtual_methods.is_empty()) {
            let names: FxHashSet<Name> = record.virtual_methods.iter().copied().collect();
            for index in entries(&self.by_record, record.name) {
                let function = &mut functions[index as usize];
                let outer = &function.scope[..function.scope.len().saturating_sub(1)];
                function.is_virtual |= !record.span.contains(function.span)
                    && record.scope.ends_with(outer)
                    && names.contains(&function.name);
            }
        }
    }

    pub(super) fn named(&self, name: Name) -> impl Iterator<Item = ItemId> + use<'_> {
        entries(&self.by_name, name)
    }

    /// The positions of the functions that lie round an offset which `counts`. The offsets are sorted.
    pub(super) fn functions_at(&self, offsets: &[usize], counts: impl Fn(usize) -> bool) -> Vec<u32> {
        let (Some(&first), Some(&last)) = (offsets.first(), offsets.last()) else { return Vec::new() };
        let from = &self.by_place[self.by_place.partition_point(|place| place.reach as usize <= first)..];
        let mut rest = offsets;
        let holds = |place: &&Place| {
            while rest.first().is_some_and(|&at| at < place.range.start as usize) {
                rest = &rest[1..];
            }
            rest.iter().take_while(|&&at| at < place.range.end as usize).any(|&at| counts(at))
        };
        from.iter().take_while(|place| place.range.start as usize <= last).filter(holds).map(|it| it.index).collect()
    }

    pub(super) fn members_of(&self, file: FileId, record: Name) -> impl Iterator<Item = FunctionId> + use<'_> {
        entries(&self.by_record, record).map(move |index| FunctionId { file, index })
    }
}

fn entries<T: Copy>(sorted: &[(u64, T)], name: Name) -> impl Iterator<Item = T> {
    let hash = name.precomputed_hash();
    let from = &sorted[sorted.partition_point(|entry| entry.0 < hash)..];
    from.iter().take_while(move |entry| entry.0 == hash).map(|entry| entry.1)
}

struct Outliner<'a> {
    family: &'a Family,
    file: FileId,
    reader: Reader<'a>,
    expander: Expander<'a>,
    /// For each open `#if` group, whether it began inside a declaration.
    splitting: Vec<bool>,
    /// For the qualifiers met so far, whether each names a namespace.
    namespaces: FxHashMap<Name, bool>,
    outline: Outline,
    depth: usize,
    /// Where the declaration starts that has the latest `{`.
    head: u32,
    /// If the text ends inside braces, what those hide. A namespace or class hides nothing.
    unclosed: Option<Range<u32>>,
}

#[derive(Clone, Default)]
struct Scope {
    path: Vec<Name>,
    /// The record whose members are being read.
    record: Option<usize>,
    is_private: bool,
    in_union: bool,
    /// Inside an anonymous namespace or a function.
    is_internal: bool,
}

impl<'a> Outliner<'a> {
    fn span(&self, start: u32, end: u32) -> Span {
        Span { file: self.file, start, end: end.max(start) }
    }

    /// The class that `a::b::name` is a member of, unless `b` is a namespace.
    fn qualifying_record(&mut self, qualifier: &[Name]) -> Option<Name> {
        let name = *qualifier.last()?;
        let is_namespace = *self.namespaces.entry(name).or_insert_with(|| self.family.is_namespace(self.file, name));
        (!is_namespace).then_some(name)
    }

    /// Stands in for a `}` that is missing.
    fn end_of_text(&mut self) -> Token<'a> {
        let end = self.family.sources.text(self.file).len() as u32;
        self.unclosed.get_or_insert(end..end);
        Token { text: "}", start: end, end, class: Class::Punctuation, ..Token::END }
    }

    fn skip_braces(&mut self) -> Token<'a> {
        self.reader.skip_braces().unwrap_or_else(|| {
            let close = self.end_of_text();
            self.unclosed = Some(self.head..close.end);
            close
        })
    }

    /// Reads declarations, and returns the `}` that ends them.
    fn scope(&mut self, scope: &mut Scope) -> Result<Option<Token<'a>>, String> {
        let mut pending = Pending::default();
        while let Some(token) = self.reader.next() {
            match (token.class, token.text) {
                (Class::Directive, _) => {}
                (Class::If, _) => self.splitting.push(!pending.tokens.is_empty() && !pending.is_macro_use()),
                (Class::Endif, _) => drop(self.splitting.pop()),
                (Class::Elif | Class::Else, _) => {
                    if self.splitting.last() == Some(&false) && (pending.tokens.is_empty() || pending.is_macro_use()) {
                        pending.clear();
                    } else {
                        // Arms that split a declaration are alternatives for a part of it.
                        self.reader.skip_arms();
                        self.splitting.pop();
                    }
                }
                (_, "}") => return Ok(Some(token)),
                (_, ";") => {
                    self.declarations(&pending.tokens, scope);
                    pending.clear();
                }
                (_, "{") => self.braces(token, &mut pending, scope)?,
                (_, ":")
                    if pending.tokens.last().is_some_and(|last| {
                        matches!(last.text, "public" | "protected" | "private")
                            || pending.is_macro_use() && pending.tokens.len() == 1
                    }) =>
                {
                    scope.is_private = pending.tokens.pop().is_some_and(|last| last.text == "private");
                    pending.clear();
                }
                _ => {
                    let starts_anew = token.starts_line && (token.is_word() || token.text == "~");
                    if starts_anew
                        && !matches!(token.text, "noexcept" | "try")
                        && pending.is_macro_use()
                        && !self.is_specifier(&pending.tokens)
                    {
                        if scope.record.is_some() {
                            self.declarations(&pending.tokens, scope);
                        }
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
        self.head = pending.tokens.first().unwrap_or(&open).start;
        if pending.may_be_head() {
            let mut tokens = self.head_tokens(&pending.tokens);
            let marks = Marks {
                never_returns: tokens.iter().any(|token| says_no_return(token.text)),
                // A header for host builds may define the keyword away.
                is_kernel: heads_kernel(&tokens) || heads_kernel(&pending.tokens),
                runs_on_load: heads_load_hook(&tokens),
            };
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
                    let span = self.span(pending.tokens.first().unwrap_or(&open).start, end);
                    self.function(head, span, open.start, marks, scope);
                    self.local_records(open.start..end, scope)?;
                    pending.clear();
                    return Ok(());
                }
                Head::Value => pending.in_value = true,
                Head::Inner => {}
            }
        }
        pending.push(open);
        pending.push(self.skip_braces());
        Ok(())
    }

    /// `None` if the macros cannot be expanded within their bounds.
    fn expanded(&mut self, written: &[Token<'a>]) -> Option<Vec<Token<'a>>> {
        // A value is expanded with its body, if that is ever wanted.
        let value = written.iter().position(|token| matches!(token.text, "=" | "{" | ":")).unwrap_or(written.len());
        let mut tokens = self.expander.run(written[..value].to_vec()).ok()?;
        tokens.extend(&written[value..]);
        Some(tokens)
    }

    /// Whether a macro on a line of its own belongs to the declaration below, as `static inline` would.
    fn is_specifier(&mut self, written: &[Token<'a>]) -> bool {
        let is_keyword = |token: &Token| {
            matches!(token.text, "static" | "thread_local" | "__thread" | "virtual" | "__global__" | "__kernel")
                || says_no_return(token.text)
        };
        let tokens = self.expanded(written).unwrap_or_default();
        tokens.iter().chain(written.first()).any(is_keyword)
            && !tokens.iter().any(|token| matches!(token.text, ";" | "{"))
    }

    /// What a `{` follows. A macro may declare other things first, and those are left out.
    fn head_tokens(&mut self, written: &[Token<'a>]) -> Vec<Token<'a>> {
        let is_test = written.first().is_some_and(|first| heads_test(first.text));
        let Some(mut tokens) = (!is_test).then(|| self.expanded(written)).flatten() else { return written.to_vec() };
        let last_break = tokens.iter().rposition(|token| matches!(token.text, ";" | "{" | "}") && !token.is_written());
        tokens.drain(..last_break.map_or(0, |at| at + 1));
        if tokens.is_empty() { written.to_vec() } else { tokens }
    }

    /// What a `;` ends, which macros may make several declarations.
    fn declarations(&mut self, written: &[Token<'a>], scope: &Scope) {
        let has_body = |tokens: &Vec<Token>| tokens.iter().any(|token| token.text == "{" && !token.is_written());
        let mut tokens = self.expanded(written).filter(|tokens| !has_body(tokens)).unwrap_or_else(|| written.to_vec());
        undecorate(&mut tokens);
        for declaration in tokens.split(|token| token.text == ";") {
            self.declaration(declaration, scope);
        }
    }

    fn function_end(&mut self, has_handlers: bool) -> u32 {
        let mut end = self.skip_braces().end;
        while has_handlers && self.reader.clone().next().is_some_and(|token| token.text == "catch") {
            self.reader.find(|token| token.text == "{");
            end = self.skip_braces().end;
        }
        end
    }
}
