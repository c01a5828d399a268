//! Finds a Python file's items and imports from its tokens.

use std::cell::LazyCell;

use gpulint_ir::{
    Alias, Attribute, Copying, Dialect, Field, FileId, Function, FunctionKind, Global, Name, Param, Record,
};
use gpulint_ir::{RestParam, Span, Storage, Type, last_segment};
use rustc_hash::{FxHashMap, FxHashSet};

use super::dialects::{self, Extent};
use super::lex::{self, Class, Form, Statement, Token};
use super::types;
use crate::module::{Import, Module, Start};

/// The longest `a.b.c` that an assignment makes an alias of.
const MAX_PATH: usize = 16;

pub(crate) fn outline(file: FileId, path: &str, text: &str) -> Result<Module, String> {
    let dialect = Dialect::of_path(path);
    let mut outline = Outline { file, text, ..Outline::default() };
    outline.module.dialect = dialect;
    // A `.pyx` sees all that the `.pxd` of its name declares.
    if let Some(stem) = path.rsplit('/').next().and_then(|name| name.strip_suffix(".pyx")) {
        outline.bind(None, Start::Include(format!("./{stem}.pxd")), &[]);
    }
    let span = Span { file, start: 0, end: text.len() as u32 };
    let (name, kind, name_span) = ("<module>".into(), FunctionKind::Initializer, Span { end: 0, ..span });
    outline.module.add_function(Function { name, kind, span, name_span, ..Function::default() }, span);
    for range in dialects::top_levels(text, dialect) {
        dialects::statements(text, range, dialect, Extent::TopLevel, |statement| outline.statement(statement))?;
    }
    Ok(outline.finish())
}

#[derive(Default)]
struct Outline<'a> {
    file: FileId,
    text: &'a str,
    module: Module,
    open: Vec<Open<'a>>,
    decorators: Vec<Attribute>,
    /// Where each global (no record) and field is in its list.
    variables: FxHashMap<(Option<usize>, Name), usize>,
    /// The globals that are given something other than `None`.
    valued: FxHashSet<Name>,
    /// The records that are Cython's `cdef class`.
    extension_types: Vec<usize>,
    /// The end of the last statement.
    end: u32,
}

/// A definition that later statements may belong to.
struct Open<'a> {
    level: usize,
    kind: Opened<'a>,
}

enum Opened<'a> {
    Class(usize),
    Function {
        /// `None` for a nested function, which is a closure and not an item.
        index: Option<usize>,
        receiver: Option<Receiver<'a>>,
        globals: Vec<&'a str>,
    },
}

#[derive(Clone, Copy)]
struct Receiver<'a> {
    name: &'a str,
    record: usize,
    storage: Storage,
}

/// Whether the first parameter of a method is its class.
pub(super) fn takes_class(function: &Function) -> bool {
    function.name == "__new__" || decorated(function, "classmethod")
}

fn decorated(function: &Function, name: &str) -> bool {
    function.attributes.iter().any(|attribute| last_segment(attribute.name) == name)
}

fn names(segments: &[&str]) -> Vec<Name> {
    segments.iter().map(|&segment| segment.into()).collect()
}

impl<'a> Outline<'a> {
    fn span(&self, tokens: &[Token]) -> Span {
        let (start, end) = (tokens.first().map_or(0, |first| first.start), tokens.last().map_or(0, |last| last.end));
        Span { file: self.file, start, end }
    }

    fn statement(&mut self, statement: &Statement<'_, 'a>) {
        self.close(statement.level);
        let (level, whole) =
            (statement.level, Span { file: self.file, start: statement.range.start, end: statement.range.end });
        self.end = whole.end;
        let is_long =
            |token: &&Token| token.class == Class::String && token.text.ends_with("\"\"\"") && token.text.len() > 80;
        self.module.long_strings.extend(statement.tokens.iter().filter(is_long).map(|token| token.start..token.end));
        if statement.broken {
            self.module.damage.get_or_insert(whole.start);
        }
        let tokens = &statement.tokens[usize::from(statement.tokens[0].text == "async")..];
        let [first, rest @ ..] = tokens else { return };
        let is_named = rest.first().is_some_and(|name| name.class == Class::Word);
        match first.text {
            _ if statement.form != Form::Plain => self.cython(statement, whole),
            "@" => return self.decorator(rest, whole),
            "def" if is_named => self.function(level, rest, whole),
            "class" if is_named => self.class(level, rest, whole),
            "import" => self.import(rest),
            "from" => self.import_from(rest),
            "global" => {
                if let Some(Open { kind: Opened::Function { globals, .. }, .. }) = self.open.last_mut() {
                    globals.extend(rest.iter().map(|token| token.text));
                }
            }
            "for" => self.targets(&rest[..lex::find(rest, "in").unwrap_or(0)], &Type::default, 0),
            "with" => {
                for pair in rest.windows(3).filter(|run| run[0].text == "as" && run[2].text != ".") {
                    self.targets(&pair[1..2], &Type::default, 0);
                }
            }
            "if" | "elif" | "else" | "while" | "try" | "except" | "finally" | "return" | "lambda" | "assert" => {}
            _ => self.assignment(tokens),
        }
        self.decorators.clear();
    }

    fn cython(&mut self, statement: &Statement<'_, 'a>, whole: Span) {
        let unquoted = |string: &Token<'a>| string.text.trim_matches(['"', '\'']);
        let record = self.module.items.records.len();
        match (statement.form, statement.tokens) {
            (Form::ExtensionType, [_, rest @ ..]) => {
                self.extension_types.push(record);
                self.class(statement.level, rest, whole);
            }
            (Form::Struct, [_, rest @ ..]) => {
                self.class(statement.level, rest, whole);
                self.module.items.records[record].copying = Copying::Implicit;
            }
            (Form::Typedef, [name, _, ty @ ..]) => {
                self.module.items.aliases.push(Alias {
                    name: name.text.into(),
                    scope: Vec::new(),
                    ty: types::annotation(ty),
                });
            }
            (Form::Include, [file]) => self.bind(None, Start::Include(unquoted(file).into()), &[]),
            (Form::Renaming, [name, c_name]) if unquoted(c_name) != name.text => {
                self.bind(Some(name.text), Start::Foreign, &Vec::from_iter(unquoted(c_name).split("::")));
            }
            _ => {}
        }
    }

    fn close(&mut self, level: usize) {
        while let Some(open) = self.open.pop_if(|open| open.level >= level) {
            match open.kind {
                Opened::Class(record) => self.module.items.records[record].span.end = self.end,
                Opened::Function { index: Some(index), .. } => {
                    self.module.items.functions[index].span.end = self.end;
                    self.module.code[index].end = self.end;
                }
                Opened::Function { .. } => {}
            }
        }
    }

    fn finish(mut self) -> Module {
        self.close(0);
        // `except ImportError: cupy = None` makes no variable.
        let imports = self.module.imports.iter().filter(|import| import.start != Start::Value);
        let imported: FxHashSet<Name> = imports.filter_map(|import| import.name).collect();
        self.module
            .items
            .globals
            .retain(|global| self.valued.contains(&global.name) || !imported.contains(&global.name));
        self.module
    }

    fn class_here(&self) -> Option<usize> {
        match self.open.last()?.kind {
            Opened::Class(record) => Some(record),
            Opened::Function { .. } => None,
        }
    }

    fn scope(&self) -> Vec<Name> {
        let record = self.class_here().map(|record| &self.module.items.records[record]);
        record.map(|record| [&record.scope[..], &[record.name]].concat()).unwrap_or_default()
    }

    fn decorator(&mut self, tokens: &[Token], span: Span) {
        let (path, rest) = lex::dotted(tokens);
        let arguments = lex::bracketed(rest, "(").map(|(inside, _)| {
            let inside = self.span(inside);
            self.text[inside.start as usize..inside.end as usize].to_owned()
        });
        self.decorators.push(Attribute { name: path.join("::").into(), arguments, span });
    }

    fn with_decorators(&self, span: Span) -> Span {
        Span { start: self.decorators.first().map_or(span.start, |first| first.span.start), ..span }
    }

    fn class(&mut self, level: usize, tokens: &[Token], header: Span) {
        let written = parenthesised(tokens).0;
        let bases = lex::split(written, ",").into_iter().filter(|base| lex::find(base, "=").is_none());
        let record = Record {
            name: tokens[0].text.into(),
            scope: self.scope(),
            bases: bases.map(types::annotation).collect(),
            copying: Copying::Forbidden,
            span: self.with_decorators(header),
            name_span: self.span(&tokens[..1]),
            ..Record::default()
        };
        self.open.push(Open { level, kind: Opened::Class(self.module.items.records.len()) });
        self.module.items.records.push(record);
    }

    fn function(&mut self, level: usize, tokens: &[Token<'a>], header: Span) {
        if let Some(Open { kind: Opened::Function { receiver, .. }, .. }) = self.open.last() {
            let kind = Opened::Function { index: None, receiver: *receiver, globals: Vec::new() };
            return self.open.push(Open { level, kind });
        }
        let (name, class) = (tokens[0].text, self.class_here());
        let (written, after) = parenthesised(tokens);
        let returns = match after {
            [Token { text: "->", .. }, ty @ .., _] => types::annotation(ty),
            _ => Type::default(),
        };
        let mut function = Function {
            name: name.into(),
            scope: self.scope(),
            record: class.map(|record| self.module.items.records[record].name),
            never_returns: matches!(returns.base_name(), "NoReturn" | "Never"),
            returns,
            span: self.with_decorators(header),
            name_span: self.span(&tokens[..1]),
            attributes: std::mem::take(&mut self.decorators),
            ..Function::default()
        };
        function.is_test = name.starts_with("test") && !decorated(&function, "fixture");
        let mut written = lex::split(written, ",").into_iter().peekable();
        let mut receiver = None;
        if let Some(record) = class.filter(|_| !decorated(&function, "staticmethod")) {
            let storage = if takes_class(&function) { Storage::Static } else { Storage::Automatic };
            let first = written.next_if(|param| param[0].class == Class::Word);
            receiver = first.map(|param| Receiver { name: param[0].text, record, storage });
            function.kind = match name {
                "__init__" | "__cinit__" => FunctionKind::Constructor,
                "__del__" | "__dealloc__" => FunctionKind::Destructor,
                _ => FunctionKind::Method,
            };
            self.module.items.records[record].has_destructor |= function.kind == FunctionKind::Destructor;
        }
        for tokens in written {
            if tokens[0].class == Class::Word {
                function.params.push(param(tokens));
            } else {
                function.variadic |= tokens.len() > 1;
                if let [Token { text: "*", .. }, name @ Token { class: Class::Word, .. }, ..] = tokens {
                    function.rest_param = Some(RestParam { name: name.text.into(), position: function.params.len() });
                }
            }
        }
        // An overload only describes the definition that follows it.
        let index = (!decorated(&function, "overload")).then(|| self.module.add_function(function, header));
        let extension_type = class.filter(|record| name == "__del__" && self.extension_types.contains(record));
        self.module.finalisers.extend(extension_type.zip(index));
        self.open.push(Open { level, kind: Opened::Function { index, receiver, globals: Vec::new() } });
    }

    fn bind(&mut self, name: Option<&str>, start: Start, path: &[&str]) {
        self.module.imports.push(Import { scope: Vec::new(), name: name.map(Name::from), start, path: names(path) });
    }

    fn import(&mut self, tokens: &[Token]) {
        for item in lex::split(tokens, ",") {
            match lex::dotted(item) {
                (path, _) if path.is_empty() => {}
                (path, [_, alias]) => self.bind(Some(alias.text), Start::Root, &path),
                (path, _) => self.bind(Some(path[0]), Start::Root, &path[..1]),
            }
        }
    }

    fn import_from(&mut self, tokens: &[Token]) {
        let Some(keyword) = lex::find(tokens, "import") else { return };
        let dots = tokens.iter().take_while(|token| token.text == ".").count();
        let start = if dots == 0 { Start::Root } else { Start::Package(dots - 1) };
        let (module, items) = (lex::dotted(&tokens[dots..keyword]).0, &tokens[keyword + 1..]);
        for item in lex::split(lex::bracketed(items, "(").map_or(items, |(inside, _)| inside), ",") {
            match item {
                [Token { text: "*", .. }] => self.bind(None, start.clone(), &module),
                [name @ alias] | [name, _, alias] => {
                    self.bind(Some(alias.text), start.clone(), &[&module[..], &[name.text]].concat());
                }
                _ => {}
            }
        }
    }

    fn assignment(&mut self, tokens: &[Token<'a>]) {
        let head = &tokens[..lex::find(tokens, "lambda").map_or(tokens.len(), |at| at + 1)];
        let mut runs = lex::split(head, "=");
        let value = if runs.len() > 1 { runs.pop().unwrap_or_default() } else { &[] };
        let (path, after) = lex::dotted(value);
        let is_path = self.open.is_empty() && after.is_empty() && path.len() <= MAX_PATH;
        let assigned = LazyCell::new(|| types::of_value(value));
        for run in runs {
            let colon = lex::find(run, ":");
            if colon.is_none() && value.is_empty() {
                return;
            }
            let (target, annotation) = colon.map_or((run, &[][..]), |at| (&run[..at], &run[at + 1..]));
            let ty = || Some(types::annotation(annotation)).filter(|ty| !ty.is_unknown());
            match target {
                [name] if is_path && path == ["None"] => {
                    self.variable(None, name, Storage::Static, &|| ty().unwrap_or_default());
                    continue;
                }
                [name] if is_path && !matches!(path[..], [] | ["True" | "False"]) => {
                    self.bind(Some(name.text), Start::Value, &path);
                }
                _ => {}
            }
            let fields = self.class_here().map(|record| (record, self.module.items.records[record].fields.len()));
            self.targets(target, &|| ty().unwrap_or_else(|| assigned.clone()), 0);
            // `stream: Stream` and a dataclass's `x: T = field(…)` describe instances.
            let is_shared = annotation.iter().any(|token| token.text == "ClassVar");
            let is_own = value.is_empty() || path.last() == Some(&"field");
            if let Some((record, known)) = fields.filter(|_| is_own && !is_shared) {
                let added = &mut self.module.items.records[record].fields[known..];
                added.iter_mut().for_each(|field| field.storage = Storage::Automatic);
            }
        }
    }

    fn targets(&mut self, tokens: &[Token<'a>], ty: &dyn Fn() -> Type, depth: usize) {
        const MAX_DEPTH: usize = 8;
        let enclosed = lex::bracketed(tokens, "(").or(lex::bracketed(tokens, "["));
        let parts = match enclosed {
            Some((inside, [])) => Some(inside),
            _ => lex::find(tokens, ",").map(|_| tokens),
        };
        if let Some(parts) = parts.filter(|_| depth < MAX_DEPTH) {
            return lex::split(parts, ",").into_iter().for_each(|part| self.targets(part, &Type::default, depth + 1));
        }
        match (tokens, self.open.last().map(|open| &open.kind)) {
            ([name], Some(&Opened::Class(record))) => self.variable(Some(record), name, Storage::Static, ty),
            ([name], Some(Opened::Function { globals, .. })) if !globals.contains(&name.text) => {}
            ([name], _) => {
                self.valued.insert(name.text.into());
                self.variable(None, name, Storage::Static, ty);
            }
            ([base, dot, name], Some(&Opened::Function { receiver: Some(receiver), .. }))
                if base.text == receiver.name && dot.text == "." =>
            {
                self.variable(Some(receiver.record), name, receiver.storage, ty);
            }
            _ => {}
        }
    }

    /// Notes an assignment to a field of `record`, or else to a global.
    fn variable(&mut self, record: Option<usize>, token: &Token, storage: Storage, ty: &dyn Fn() -> Type) {
        if token.class != Class::Word {
            return;
        }
        let (name, span) = (Name::from(token.text), self.span(&[*token]));
        let items = &mut self.module.items;
        let index = *self.variables.entry((record, name)).or_insert_with(|| match record {
            Some(record) => {
                items.records[record].fields.push(Field { name, storage, span, ..Field::default() });
                items.records[record].fields.len() - 1
            }
            None => {
                items.globals.push(Global { name, storage, span, ..Global::default() });
                items.globals.len() - 1
            }
        });
        let known = match record {
            Some(record) => {
                let field = &mut items.records[record].fields[index];
                // After `self.x = …`, a class attribute is only the default of each object's own.
                if storage == Storage::Automatic {
                    field.storage = storage;
                }
                &mut field.ty
            }
            None => &mut items.globals[index].ty,
        };
        if known.is_unknown() {
            *known = ty();
        }
    }
}

/// The parameters or bases after a definition's name, and what follows them.
fn parenthesised<'s, 'a>(tokens: &'s [Token<'a>]) -> (&'s [Token<'a>], &'s [Token<'a>]) {
    let rest = lex::bracketed(&tokens[1..], "[").map_or(&tokens[1..], |(_, rest)| rest);
    lex::bracketed(rest, "(").unwrap_or_default()
}

fn param(tokens: &[Token]) -> Param {
    let default = lex::find(tokens, "=");
    let annotation = tokens.get(2..default.unwrap_or(tokens.len())).unwrap_or_default();
    let default_flag = match default.map(|at| &tokens[at + 1..]) {
        Some([value]) if matches!(value.text, "True" | "False") => Some(value.text == "True"),
        _ => None,
    };
    Param {
        name: tokens[0].text.into(),
        ty: types::annotation(annotation),
        has_default: default.is_some(),
        default_flag,
    }
}
