//! Types and declarators, read without knowing which names are types or macros.

use gpulint_ir::{Name, Param, Storage, Type};

use super::cursor::{Cursor, Tokens, link, list};
use super::lexer::{Class, Token};
use super::vocabulary::{is_attribute, is_builtin_type, is_decoration, is_statement_keyword, looks_like_macro};

/// Template arguments below this depth are left out of a type.
const MAX_TYPE_DEPTH: usize = 16;

/// Drops attributes and qualifiers of no interest, joins a launch's `<<<`, and pairs the brackets of what is left.
pub(super) fn undecorate(tokens: &mut Vec<Token>) {
    link(tokens);
    let (mut read, mut kept, mut starts_line) = (0, 0, false);
    while let Some(&token) = tokens.get(read) {
        let next = tokens.get(read + 1).unwrap_or(&Token::END);
        if token.text == "__declspec" && next.width == 2 && tokens[read + 2].text == "thread" {
            tokens[kept] = Token { text: "thread_local", ..token };
            (read, kept) = (read + 4, kept + 1);
            continue;
        }
        if let Some(count) = spaced_chevrons(&tokens[..kept], &tokens[read..]) {
            tokens[kept] = Token { text: "<<<", end: tokens[read + count - 1].end.max(token.end), ..token };
            (read, kept) = (read + count, kept + 1);
            continue;
        }
        let dropped = match token.text {
            "[" if next.text == "[" && next.width + 2 == token.width => token.width as usize + 1,
            word if token.is_word() && next.text == "(" && is_attribute(word) => next.width as usize + 2,
            word => usize::from(token.is_word() && is_decoration(word)),
        };
        starts_line |= token.starts_line;
        if dropped == 0 {
            tokens[kept] = Token { starts_line: std::mem::take(&mut starts_line), ..token };
            kept += 1;
        }
        read += dropped.max(1);
    }
    if kept < tokens.len() {
        tokens.truncate(kept);
        link(tokens);
    }
}

/// How many tokens make a `<<<` that is written with gaps, as Visual Studio formats it.
fn spaced_chevrons(before: &[Token], rest: &[Token]) -> Option<usize> {
    let text = |at: usize| rest.get(at).map_or("", |token| token.text);
    let count = match text(0) {
        "<<" if text(1) == "<" => 2,
        "<" if text(1) == "<<" => 2,
        "<" if text(1) == "<" && text(2) == "<" => 3,
        _ => return None,
    };
    before.last().is_none_or(|last| last.text != "operator").then_some(count)
}

/// `a::b<T>::c<U>`.
#[derive(Clone, Copy)]
pub(super) struct Path<'t> {
    /// All before the last segment, with its `::`.
    qualifier: Tokens<'t>,
    /// The last segment: a word, `~` and a word, or `operator` and what follows.
    pub(super) last: Tokens<'t>,
    pub(super) arguments: Option<Tokens<'t>>,
}

impl<'t> Path<'t> {
    /// `takes_angles` says whether `<…>`, given its inside and the cursor after it, holds template arguments.
    pub(super) fn read(cursor: &mut Cursor<'t>, takes_angles: impl Fn(Tokens, Cursor) -> bool) -> Option<Path<'t>> {
        let (start, mut scan) = (cursor.at, *cursor);
        scan.eat("::");
        loop {
            if scan.at > start && scan.text() == "template" && scan.ahead(1).is_word() {
                scan.skip();
            }
            let (qualifier, segment) = (scan.since(start), scan.at);
            scan.eat("~");
            let word = scan.skip();
            if !word.is_word() || is_statement_keyword(word.text) {
                return None;
            }
            if word.text == "operator" {
                skip_operator(&mut scan);
            }
            let (last, mut after) = (scan.since(segment), scan);
            let arguments = after.angles().filter(|inside| takes_angles(inside, after));
            if arguments.is_some() {
                scan = after;
            }
            if scan.text() != "::"
                || !(scan.ahead(1).is_word() || scan.ahead(1).text == "~")
                || is_builtin_type(word.text)
            {
                *cursor = scan;
                return Some(Path { qualifier, last, arguments });
            }
            scan.skip();
        }
    }

    pub(super) fn scope(&self) -> Vec<Name> {
        let (mut cursor, mut scope) = (Cursor::new(self.qualifier), Vec::new());
        while !cursor.is_done() {
            let token = cursor.skip();
            if token.is_word() && token.text != "template" {
                scope.push(token.text.into());
                cursor.angles();
            }
        }
        scope
    }

    pub(super) fn is_plain(&self) -> bool {
        self.qualifier.is_empty() && self.arguments.is_none() && self.last.len() == 1
    }

    /// The last segment.
    pub(super) fn name(&self) -> Name {
        match self.last {
            [word] => word.text.into(),
            [operator, next, ..]
                if operator.text == "operator"
                    && (next.is_word() || next.text == "::")
                    && !matches!(next.text, "new" | "delete") =>
            {
                "operator".into()
            }
            parts => parts.iter().map(|part| part.text).collect::<String>().as_str().into(),
        }
    }

    /// Every segment, without template arguments or a leading `::`.
    pub(super) fn joined(&self) -> Name {
        if self.qualifier.is_empty() {
            return self.name();
        }
        let segments: Vec<&str> = self.scope().into_iter().chain([self.name()]).map(|name| name.as_str()).collect();
        segments.join("::").as_str().into()
    }

    pub(super) fn type_arguments(&self) -> Vec<Type> {
        self.arguments_at(0)
    }

    fn arguments_at(&self, depth: usize) -> Vec<Type> {
        let inside = self.arguments.filter(|_| depth < MAX_TYPE_DEPTH).unwrap_or_default();
        list(inside).map(|argument| template_argument(argument, depth + 1)).collect()
    }
}

fn skip_operator(cursor: &mut Cursor) {
    // In C it is an ordinary name.
    if matches!(cursor.text(), ";" | "" | ".") {
        return;
    }
    let mut scan = cursor.skipped();
    while scan.text() != "(" && !scan.is_done() && scan.at < cursor.at + 64 {
        scan.skip();
    }
    if scan.text() == "(" {
        *cursor = scan;
    }
}

/// A function given as `&f` or `decltype(&f)` is a type of that name, and so is a number.
fn template_argument(tokens: Tokens, depth: usize) -> Type {
    let mut cursor = Cursor::new(tokens);
    if cursor.eat("decltype") {
        cursor = Cursor::new(cursor.group("(").unwrap_or_default());
    }
    cursor.eat("&");
    if let [number] = tokens
        && number.class == Class::Number
    {
        return Type::named(number.text);
    }
    let Some(mut ty) = Specifiers::read_at(&mut cursor, false, depth).map(|specifiers| specifiers.ty) else {
        return Type::default();
    };
    pointers(&mut cursor, &mut ty);
    ty.array = cursor.text() == "[";
    ty
}

/// What comes before the declarators: `static const T`.
#[derive(Default)]
pub(super) struct Specifiers {
    pub(super) ty: Type,
    /// False for a constructor, a destructor or a macro call.
    pub(super) has_type: bool,
    /// A keyword shows that this is no expression.
    pub(super) is_certain: bool,
    pub(super) is_static: bool,
    pub(super) is_thread_local: bool,
    pub(super) is_extern: bool,
    pub(super) is_inline: bool,
    pub(super) is_typedef: bool,
    pub(super) is_friend: bool,
    pub(super) is_virtual: bool,
}

impl Specifiers {
    /// Stops before the declarator's name, which a constructor has with no type before it.
    pub(super) fn read(cursor: &mut Cursor) -> Option<Specifiers> {
        Specifiers::read_at(cursor, true, 0)
    }

    /// For where no name follows, as in a cast.
    pub(super) fn read_type(cursor: &mut Cursor) -> Option<Specifiers> {
        Specifiers::read_at(cursor, false, 0).filter(|specifiers| specifiers.has_type)
    }

    pub(super) fn storage(&self) -> Storage {
        match (self.is_thread_local, self.is_static) {
            (true, _) => Storage::ThreadLocal,
            (_, true) => Storage::Static,
            _ => Storage::Automatic,
        }
    }

    fn read_at(cursor: &mut Cursor, expects_name: bool, depth: usize) -> Option<Specifiers> {
        let mut found = Specifiers::default();
        let mut type_may_be_macro = false;
        loop {
            let token = cursor.peek();
            if token.is_word() && found.keyword(cursor) {
                found.is_certain = true;
                type_may_be_macro &= !is_builtin_type(token.text);
                continue;
            }
            let mut after = *cursor;
            let Some(path) = Path::read(&mut after, |_, _| true) else { break };
            let is_macro = path.is_plain() && looks_like_macro(token);
            let after_call = after.skipped();
            let is_method = found.has_type && after_call.text() == "const";
            if expects_name && is_macro && after.text() == "(" && begins_declaration(after_call.peek()) && !is_method {
                // `DEPRECATED("why") void f()`, or else `VECTOR(int) x`.
                (type_may_be_macro, found.has_type) = (type_may_be_macro || !found.has_type, true);
                *cursor = after_call;
                continue;
            }
            let is_name = if path.last.len() > 1 {
                true
            } else if found.has_type {
                let more_follows = begins_declaration(after.peek()) || matches!(after.text(), "*" | "&" | "&&" | "~");
                // In `T x GUARDED_BY(m);` the macro comes last.
                !more_follows || (!is_macro && !type_may_be_macro && looks_like_macro(after.peek()))
            } else {
                expects_name && after.text() == "(" && !is_nested_declarator(after)
            };
            if is_name {
                break;
            }
            if !found.has_type || (type_may_be_macro && (!is_macro || !found.ty.name.ends_with("_T"))) {
                (found.ty.name, found.ty.args) = (path.joined(), path.arguments_at(depth));
                (found.has_type, type_may_be_macro) = (true, is_macro);
            }
            *cursor = after;
        }
        (found.has_type || expects_name).then_some(found)
    }

    /// Takes a keyword, if the cursor is at one.
    fn keyword(&mut self, cursor: &mut Cursor) -> bool {
        let word = cursor.text();
        match word {
            "static" => self.is_static = true,
            "thread_local" | "__thread" | "_Thread_local" => self.is_thread_local = true,
            "typedef" => self.is_typedef = true,
            "friend" => self.is_friend = true,
            "const" | "constexpr" => self.ty.constant = true,
            "virtual" => self.is_virtual = true,
            "inline" => self.is_inline = true,
            "mutable" | "typename" | "consteval" | "constinit" | "explicit" => {}
            "extern" => {
                self.is_extern = true;
                cursor.at += usize::from(cursor.ahead(1).class == Class::String);
            }
            "struct" | "class" | "union" | "enum" if cursor.ahead(1).is_word() => self.has_type = false,
            "decltype" | "typeof" | "__typeof__" | "__typeof" if cursor.ahead(1).text == "(" => {
                (self.has_type, self.ty.name) = (true, Name::default());
                cursor.skip();
                cursor.skip();
                if cursor.text() == "::" {
                    Path::read(cursor, |_, _| true);
                }
                return true;
            }
            _ if is_builtin_type(word) => {
                let name = if word.contains("auto") { "" } else { word };
                (self.has_type, self.ty.name, self.ty.args) = (true, name.into(), Vec::new());
            }
            _ => return false,
        }
        cursor.skip();
        true
    }
}

/// Whether it is a word that cannot merely trail a function's parameters.
fn begins_declaration(token: &Token) -> bool {
    token.is_word()
        && !matches!(token.text, "noexcept" | "override" | "final" | "try" | "throw" | "requires" | "asm" | "__asm__")
        && !is_statement_keyword(token.text)
}

/// `(*name)(…)`, `(&name)[…]`, `(Class::*name)(…)` or `(*name) = …`.
fn is_nested_declarator(mut cursor: Cursor) -> bool {
    let Some(inside) = cursor.group("(") else { return false };
    let mut rest = inside.iter().skip_while(|token| token.is_word() || token.text == "::");
    let before = inside.len() - rest.clone().count();
    let may_precede = before == 0 || inside[before - 1].text == "::" || looks_like_macro(&inside[before - 1]);
    let points = may_precede && rest.next().is_some_and(|token| matches!(token.text, "*" | "&"));
    points && (matches!(cursor.text(), "(" | "[") || (cursor.text() == "=" && inside.len() == 2))
}

pub(super) fn pointers(cursor: &mut Cursor, ty: &mut Type) {
    loop {
        match cursor.text() {
            "*" => ty.pointers = ty.pointers.saturating_add(1),
            "&" | "&&" => ty.reference = true,
            "const" | "..." => {}
            // `T* RESTRICT p`.
            _ if cursor.peek().is_word() && cursor.text() != "operator" && begins_declaration(cursor.ahead(1)) => {
                if !looks_like_macro(cursor.peek()) && (ty.pointers == 0 || looks_like_macro(cursor.ahead(1))) {
                    return;
                }
            }
            _ => return,
        }
        cursor.skip();
    }
}

/// A whole type with no name, as in a cast, and whether it cannot be an expression.
pub(super) fn type_of(tokens: Tokens) -> Option<(Type, bool)> {
    let mut cursor = Cursor::new(tokens);
    let specifiers = Specifiers::read_type(&mut cursor)?;
    let is_bare = cursor.is_done() || cursor.text() == "[";
    let declarator = Declarator::read(&mut cursor, &specifiers.ty);
    let is_type = cursor.is_done() && declarator.path.is_none() && declarator.params.is_none();
    is_type.then_some((declarator.ty, specifiers.is_certain || !is_bare))
}

pub(super) struct Declarator<'t> {
    pub(super) path: Option<Path<'t>>,
    pub(super) ty: Type,
    /// What is in the parentheses after the name: parameters, or a constructor's arguments.
    pub(super) params: Option<Tokens<'t>>,
}

impl<'t> Declarator<'t> {
    pub(super) fn read(cursor: &mut Cursor<'t>, base: &Type) -> Declarator<'t> {
        let mut ty = base.clone();
        pointers(cursor, &mut ty);
        if is_nested_declarator(*cursor) || (cursor.text() == "(" && cursor.ahead(1).text == "*") {
            let mut inside = Cursor::new(cursor.group("(").unwrap_or_default());
            inside.until(|token| matches!(token.text, "*" | "&"));
            if cursor.text() == "(" {
                ty = Type::default();
            }
            pointers(&mut inside, &mut ty);
            while cursor.group("(").or_else(|| cursor.group("[")).is_some() {}
            return Declarator { path: Path::read(&mut inside, |_, _| true), ty, params: inside.group("(") };
        }
        let mut after = *cursor;
        if let Some(inside) =
            after.group("(").filter(|inside| ty.pointers > 0 && inside.last().is_some_and(|last| last.text == "]"))
        {
            // `T *(a[4])`.
            *cursor = after;
            return Declarator {
                path: Path::read(&mut Cursor::new(inside), |_, _| false),
                ty: Type { array: true, ..ty },
                params: None,
            };
        }
        if matches!(cursor.rest(), [open, name, _, next, ..] if open.text == "(" && open.width == 2 && name.is_word() && next.text == "(")
        {
            // `(max)(a, b)`, which keeps a macro of that name away.
            let path = Path::read(&mut Cursor::new(cursor.group("(").unwrap_or_default()), |_, _| false);
            return Declarator { path, ty, params: cursor.group("(") };
        }
        let path = Path::read(cursor, |_, _| true);
        while cursor.group("[").is_some() {
            ty.array = true;
        }
        Declarator { path, ty, params: cursor.group("(") }
    }
}

/// The parameters, and whether any number more may follow.
pub(super) fn parameters(tokens: Tokens) -> (Vec<Param>, bool) {
    let written = list(tokens).filter(|param| !matches!(param, [only] if matches!(only.text, "void" | "...")));
    let params = written.map(|param| {
        let mut cursor = Cursor::new(param);
        let base = Specifiers::read(&mut cursor).unwrap_or_default().ty;
        let Declarator { path, ty, .. } = Declarator::read(&mut cursor, &base);
        let has_default =
            cursor.find(|token| token.text == "=").is_some() || param.iter().any(|token| token.text == "...");
        let default_flag = match param {
            [.., equals, value] if equals.text == "=" => value.text.parse().ok(),
            _ => None,
        };
        Param { name: path.map(|path| path.name()).unwrap_or_default(), ty, has_default, default_flag }
    });
    (params.collect(), Cursor::new(tokens).find(|token| token.text == "...").is_some())
}
