//! Function definitions, and what special members say about their class.

use gpulint_ir::{Copying, Function, FunctionKind, Name, Span};

use super::{Code, Outliner, Scope};
use crate::c::cursor::{Cursor, Tokens, list};
use crate::c::declarator::{Declarator, Specifiers, parameters, type_of};
use crate::c::lexer::Token;
use crate::c::vocabulary::{heads_test, looks_like_macro};

/// What a function's head says in the decorations that are dropped before it is parsed.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    pub(super) never_returns: bool,
    pub(super) is_kernel: bool,
    pub(super) runs_on_load: bool,
}

/// `__attribute__((constructor))` or `[[gnu::constructor]]`, with or without a priority.
pub(super) fn heads_load_hook(head: Tokens) -> bool {
    head.windows(3).any(|it| {
        matches!((it[0].text, it[1].text), ("(", "(") | ("gnu", "::"))
            && matches!(it[2].text, "constructor" | "__constructor__")
    })
}

/// `kernel` and `__kernel` also name parameters, so they count only outside parentheses and before another word.
pub(super) fn heads_kernel(head: Tokens) -> bool {
    let mut depth = 0;
    head.windows(2).any(|pair| {
        depth += i32::from(pair[0].text == "(") - i32::from(pair[0].text == ")");
        match pair[0].text {
            "__global__" => depth == 0,
            "__kernel" => depth == 0 && pair[1].is_word(),
            "kernel" => depth == 0 && matches!(pair[1].text, "void" | "__attribute__"),
            _ => false,
        }
    })
}

impl Outliner<'_> {
    /// `open` is where its `{` is.
    pub(super) fn function(&mut self, head: Tokens, span: Span, open: u32, marks: Marks, scope: &Scope) {
        let mut function = self.signature(head, scope).unwrap_or_else(|| {
            let name_span = self.span(open, open + 1);
            Function {
                name: "$unnamed".into(),
                scope: scope.path.clone(),
                name_span,
                internal: true,
                ..Function::default()
            }
        });
        (function.span, function.never_returns, function.is_kernel) = (span, marks.never_returns, marks.is_kernel);
        function.runs_on_load =
            marks.runs_on_load || function.name == "JNI_OnLoad" || function.name.starts_with("PyInit_");
        let starts_code = |token: &Token| matches!(token.text, ":" | "try") && token.is_written();
        let start = Cursor::new(head).find(starts_code).map_or(open, |at| head[at].start);
        self.outline.items.functions.push(function);
        self.outline.code.push(Code::Body(start..span.end));
    }

    fn signature(&mut self, head: Tokens, scope: &Scope) -> Option<Function> {
        let mut cursor = Cursor::new(head);
        let specifiers = Specifiers::read(&mut cursor)?;
        let declarator = Declarator::read(&mut cursor, &specifiers.ty);
        let (path, written_params) = (declarator.path?, declarator.params?);
        let (name, qualifier) = (path.name(), path.scope());
        let (params, variadic) = parameters(written_params);
        let enclosing = scope.record.filter(|_| !specifiers.is_friend).and(scope.path.last().copied());
        // `namespace pool { class pool; }` is common, and only a class has `pool::pool` or `~pool`.
        let special = qualifier.last().copied().filter(|last| name.trim_start_matches('~') == last.as_str());
        let is_repeated = matches!(&[&scope.path[..], &qualifier].concat()[..], [.., outer, last] if outer == last);
        let written = special
            .or(qualifier.last().copied().filter(|_| is_repeated))
            .or_else(|| self.qualifying_record(&qualifier));
        let record = written.or(enclosing);
        let mut function = Function {
            name,
            scope: scope.path.clone(),
            record,
            params,
            variadic,
            name_span: self.span(path.last[0].start, path.last[path.last.len() - 1].end),
            internal: scope.is_internal || (specifiers.is_static && record.is_none()),
            ..Function::default()
        };
        if specifiers.is_friend && scope.record.is_some() {
            function.scope.pop();
        }
        // `namespace a { void a::B::f() {} }` names `a` once.
        let outer = &qualifier[..qualifier.len() - usize::from(written.is_some())];
        let repeated = (1..=outer.len()).rfind(|&count| function.scope.ends_with(&outer[..count])).unwrap_or(0);
        function.scope.extend(&qualifier[repeated..]);
        function.kind = match record {
            _ if name.starts_with('~') => FunctionKind::Destructor,
            Some(record) if record == name => FunctionKind::Constructor,
            Some(_) if !specifiers.is_static => FunctionKind::Method,
            _ => FunctionKind::Free,
        };
        if !specifiers.has_type && record != Some(name) && path.is_plain() && looks_like_macro(&path.last[0]) {
            if let Some(params) = cursor.group("(") {
                // `EXPORTED(name)(int x)`.
                (function.params, function.variadic) = parameters(params);
            }
            return Some(headed_by_macro(function, written_params));
        }
        self.note_special_member(&declarator, cursor.rest(), scope);
        function.is_virtual = self.note_virtual(name, &specifiers, cursor.rest(), scope);
        function.is_const = cursor.rest().first().is_some_and(|token| token.text == "const");
        function.never_throws = match cursor.find(|token| token.text == "noexcept") {
            Some(at) => cursor.tokens.get(at + 1).is_none_or(|next| next.text != "("),
            None => function.kind == FunctionKind::Destructor && cursor.rest().is_empty(),
        };
        if function.kind != FunctionKind::Constructor {
            function.returns = declarator.ty;
        }
        cursor.until(|token| matches!(token.text, "->" | ":"));
        if cursor.eat("->") {
            let written = cursor.until(|token| matches!(token.text, "override" | "final" | "requires" | "try"));
            function.returns = type_of(written).map(|(ty, _)| ty).unwrap_or_default();
        }
        Some(function)
    }

    /// Whether a member is declared virtual, which its class then lists. `rest` is what follows the parameters.
    pub(super) fn note_virtual(&mut self, name: Name, specifiers: &Specifiers, rest: Tokens, scope: &Scope) -> bool {
        let Some(record) = scope.record else { return false };
        let trailing = Cursor::new(rest).until(|token| token.text == ":");
        let is_virtual = specifiers.is_virtual
            || Cursor::new(trailing).find(|token| matches!(token.text, "override" | "final")).is_some();
        self.outline.items.records[record].virtual_methods.extend(is_virtual.then_some(name));
        is_virtual
    }

    /// `rest` is what follows the parameters.
    pub(super) fn note_special_member(&mut self, declarator: &Declarator, rest: Tokens, scope: &Scope) {
        let (Some(index), Some(path), Some(params)) = (scope.record, declarator.path, declarator.params) else {
            return;
        };
        let record = &mut self.outline.items.records[index];
        let ending = match rest {
            [.., equals, word] if equals.text == "=" => word.text,
            _ => "",
        };
        let is_constructor = path.last[0].text == record.name.as_str();
        if path.last[0].text == "~" {
            record.has_destructor |= ending != "default";
        }
        if !is_constructor && !matches!(path.last, [_, sign] if sign.text == "=") {
            return;
        }
        let (parsed, _) = parameters(params);
        let [first, others @ ..] = &parsed[..] else { return };
        if first.ty.base_name() != record.name.as_str()
            || first.ty.pointers > 0
            || others.iter().any(|other| !other.has_default)
        {
            return;
        }
        let moves = list(params).next().is_some_and(|first| first.iter().any(|token| token.text == "&&"));
        record.copying = match (is_constructor && !moves, ending) {
            (true, "delete") => Copying::Forbidden,
            (true, _) if scope.is_private => Copying::Forbidden,
            (true, "default") => Copying::Defaulted,
            (true, _) => Copying::Custom,
            _ if moves && record.copying == Copying::Implicit => Copying::Forbidden,
            _ => record.copying,
        };
    }
}

/// `TEST(Suite, Case) {…}` and its kin.
fn headed_by_macro(mut function: Function, arguments: Tokens) -> Function {
    let words: Vec<&str> =
        list(arguments).take(2).filter_map(|tokens| Some(tokens.last()?.text.trim_matches('"'))).collect();
    let heading = function.name;
    function.is_test = heads_test(&heading);
    if function.is_test {
        function.params.clear();
    }
    // The body of a Python extension's module runs when that is imported.
    if heading.ends_with("_MODULE") && words.len() == 2 {
        function.kind = FunctionKind::Initializer;
    }
    if !words.is_empty() {
        function.name = words.join(".").as_str().into();
    }
    let has_fixture = ["_F", "_P", "TYPED_TEST", "_METHOD"].iter().any(|end| heading.ends_with(end));
    if let (true, true, Some(&fixture)) = (function.is_test, has_fixture, words.first()) {
        let fixture = Name::from(fixture);
        (function.record, function.kind) = (Some(fixture), FunctionKind::Method);
        function.scope.push(fixture);
    }
    function
}
