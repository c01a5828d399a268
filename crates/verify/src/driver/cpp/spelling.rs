//! Writing a call of a function whose parameters' types only the compiler can resolve.

use gpulint_ir::{FunctionId, FunctionKind, InstrKind, Language, Name, Operand, Param, Place, RecordId, Span};

use crate::code::Project;
use crate::slice::literal;

/// One way to write calls. Those that do not compile are followed by the next.
#[derive(Clone, Copy)]
pub(super) struct Spelling<'s, 'a> {
    pub(super) project: &'s Project<'a>,
    /// For a template's types, or `None` for those that the project itself gives it.
    pub(super) types: Option<&'static str>,
    /// Give each argument the type that its parameter is written with, rather than any that fits.
    pub(super) exact: bool,
    /// A method's object can be built. An abstract class's cannot.
    pub(super) constructs: bool,
}

impl Spelling<'_, '_> {
    pub(super) fn call(&self, id: FunctionId) -> String {
        self.call_with(id, &[])
    }

    /// `given` has the arguments that are not to be made up.
    pub(super) fn call_with(&self, id: FunctionId, given: &[Option<String>]) -> String {
        let (project, function) = (self.project, self.project.function(id));
        let owner = project.record_of(id);
        let name = match (function.kind, owner) {
            (FunctionKind::Free, Some(record)) => format!("{}::{}", self.class(record), function.name),
            // Qualified, so that the harness's own functions are not found through the arguments.
            (FunctionKind::Free, None) => format!("::{}", qualified(&function.scope, function.name)),
            // Not through the vtable, which an object with no constructor run lacks.
            (_, Some(record)) => format!("object->{}::{}", self.class(record), function.name),
            _ => format!("object->{}", function.name),
        };
        // The first `template` of a member defined outside its class template is the class's.
        let head = project.program.snippet(Span { end: function.name_span.start, ..function.span });
        let outside = function.record.is_some_and(|name| head.contains(&format!("{name}<")))
            && head.matches("template").count() < 2;
        let types = if outside { String::new() } else { self.template_arguments(function.name, function.name_span) };
        format!("{name}{types}({})", self.arguments(id, "", given))
    }

    /// `new T(…)`, by the given constructor or else the simplest.
    pub(super) fn construction(&self, id: RecordId, constructor: Option<FunctionId>) -> String {
        let (project, record, name) = (self.project, self.project.program.record(id), self.class(id));
        let members = project.program.members(id).into_iter();
        let constructors = members.filter(|&id| {
            let function = project.function(id);
            function.kind == FunctionKind::Constructor
                && function.name == record.name
                && function.params.iter().all(|param| param.ty.base_name() != record.name.as_str())
                // A default member initialiser is listed as a constructor too.
                && project.program.snippet(function.name_span).ends_with(record.name.as_str())
        });
        let simplest = constructors.min_by_key(|&id| project.function(id).params.len());
        let chosen = constructor.filter(|&id| !project.function(id).params.is_empty()).or(simplest);
        format!("new {name}({})", chosen.map(|id| self.arguments(id, &name, &[])).unwrap_or_default())
    }

    pub(super) fn class(&self, id: RecordId) -> String {
        let record = self.project.program.record(id);
        qualified(&record.scope, record.name) + &self.template_arguments(record.name, record.name_span)
    }

    /// Parameters with defaults get arguments too, or the paths that they choose could never run.
    fn arguments(&self, id: FunctionId, never: &str, given: &[Option<String>]) -> String {
        let (function, body) = (self.project.function(id), self.project.program.body(id));
        let receives = |param: &Param| {
            let is_it = |place: &Place| place.as_local().is_some_and(|local| body.locals[local].name == param.name);
            let assigns = |kind: &InstrKind| match kind {
                InstrKind::Assign(place, _) => is_it(place),
                InstrKind::Call(call) => {
                    call.dest.iter().any(is_it)
                        || call.args.iter().any(|it| matches!(&it.value, Operand::Address(place) if is_it(place)))
                }
                _ => false,
            };
            param.ty.reference && body.blocks.iter().flat_map(|block| &block.instrs).any(|instr| assigns(&instr.kind))
        };
        let text = &self.project.program.text(function.span.file)[function.name_span.end as usize..];
        let written = text.trim_start().strip_prefix('(').map(|list| split(list, ')')).unwrap_or_default();
        let argument = |(index, param): (usize, &Param)| {
            let hint = literal(&format!("{}{} {}", param.ty.name, if receives(param) { "&" } else { "" }, param.name));
            let text = written.get(index).filter(|_| written.len() == function.params.len());
            let text = text.and_then(|it| it.split('=').next()).unwrap_or_default();
            let is_moved = text.contains("&&")
                || param.ty.base_name() == "unique_ptr" && !param.ty.reference && param.ty.pointers == 0;
            if let Some(Some(constant)) = given.get(index) {
                constant.clone()
            } else if self.exact && !text.is_empty() && !text.contains(['#', '/']) {
                format!("gpulint::Exactly<void({})>::of({hint})", text.split_whitespace().collect::<Vec<_>>().join(" "))
            } else if is_moved {
                format!("gpulint::Moved{{{hint}}}")
            } else {
                format!("gpulint::Any<{never}>{{{hint}}}")
            }
        };
        let is_tested = |param: &Param| !param.has_default || param.ty.name == "bool";
        let count = function.params.iter().rposition(is_tested).map_or(0, |last| last + 1);
        function.params[..count].iter().enumerate().map(argument).collect::<Vec<_>>().join(", ")
    }

    /// Whether a template looks inside a type that is given to it, so that a guess at that type is of no use.
    pub(super) fn needs_callers_types(&self, id: FunctionId) -> bool {
        let function = self.project.function(id);
        let (code, parameters) =
            (self.project.program.snippet(function.span), self.template_parameters(function.name_span));
        parameters.iter().any(|it| code.contains(&format!("{}::", parameter_name(it))))
            && function.record.is_none()
            && self.instance(function.name, function.name_span).is_none()
    }

    fn template_parameters(&self, at: Span) -> Vec<String> {
        let before = &self.project.program.text(at.file)[..at.start as usize];
        let head = before.rsplit([';', '{', '}']).next().unwrap_or_default();
        let code: Vec<_> = head.lines().filter(|line| !line.trim_start().starts_with(['/', '*', '#'])).collect();
        let code = code.join(" ");
        let list = code.rsplit_once("template").and_then(|(_, rest)| rest.trim_start().strip_prefix('<'));
        list.into_iter().flat_map(|list| split(list, '>')).map(String::from).collect()
    }

    /// `<float, 1>` for what is declared `template <class T, int N>`.
    fn template_arguments(&self, name: Name, at: Span) -> String {
        let parameters = self.template_parameters(at);
        if parameters.is_empty() {
            return String::new();
        } else if let Some(used) = self.instance(name, at).filter(|_| self.types.is_none()) {
            return used;
        }
        let value = |parameter: &String| match parameter.split_whitespace().collect::<Vec<_>>()[..] {
            ["class" | "typename", ..] => self.types.unwrap_or("float").to_owned(),
            [ty, _] => format!("({ty})1"),
            _ => "1".into(),
        };
        let values: Vec<_> =
            parameters.iter().take_while(|it| !it.contains('=') && !it.contains("...")).map(value).collect();
        format!("<{}>", values.join(", "))
    }

    /// The arguments of a use of the template in which all are concrete.
    fn instance(&self, name: Name, at: Span) -> Option<String> {
        const BUILT_IN: &[&str] =
            &["float", "double", "int", "unsigned", "long", "char", "bool", "true", "false", "size_t", "half"];
        let program = self.project.program;
        let is_concrete = |argument: &str, text: &str| {
            let word = argument.split_whitespace().next().unwrap_or_default();
            let heads = text.split("template").skip(1).filter_map(|rest| rest.trim_start().strip_prefix('<'));
            let is_parameter = || heads.flat_map(|list| split(list, '>')).any(|it| parameter_name(it) == word);
            BUILT_IN.contains(&word)
                || word.ends_with("_t") && word.contains("int")
                || word.starts_with("cl_")
                || word.starts_with(|c: char| c.is_ascii_digit())
                || word.len() > 2 && !program.lookup_type(at.file, &[], word.into()).is_empty() && !is_parameter()
        };
        let opening = format!("{name}<");
        let mut files = [at.file].into_iter().chain(program.files_naming(Language::C, &name)).take(20);
        let list = files.find_map(|file| {
            let mut lists = program.text(file).split(&opening).skip(1).map(|rest| split(rest, '>'));
            lists.find(|list| !list.is_empty() && list.iter().all(|it| is_concrete(it, program.text(file))))
        })?;
        Some(format!("<{}>", list.join(", ").replace('\n', " ")))
    }
}

pub(super) fn qualified(scope: &[Name], name: Name) -> String {
    let parts: Vec<_> = scope.iter().chain([&name]).map(Name::as_str).filter(|part| !part.is_empty()).collect();
    parts.join("::")
}

/// `N` for `int N = 4`.
fn parameter_name(parameter: &str) -> &str {
    parameter.split('=').next().and_then(|it| it.split_whitespace().next_back()).unwrap_or_default()
}

/// The items of a list that ends with `close`.
fn split(text: &str, close: char) -> Vec<&str> {
    let (mut items, mut depth, mut start) = (Vec::new(), 0, 0);
    for (at, next) in text.char_indices() {
        match next {
            _ if depth == 0 && (next == ',' || next == close) => {
                items.extend(Some(text[start..at].trim()).filter(|item| !item.is_empty()));
                start = at + 1;
                if next == close {
                    return items;
                }
            }
            '(' | '<' | '[' | '{' => depth += 1,
            ')' | '>' | ']' | '}' => depth -= 1,
            ';' => break,
            _ => {}
        }
    }
    Vec::new()
}
