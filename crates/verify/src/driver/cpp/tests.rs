//! Running one of the project's own tests, with no framework.

use gpulint_ir::FunctionId;

use crate::code::Project;
use crate::cxx::directives;
use crate::slice::literal;

/// The statement that runs a test.
pub(super) fn statement(project: &Project, id: FunctionId) -> Option<String> {
    if is_google(project, id) {
        return Some("gpulint::test();".into());
    }
    function_behind(project, id).map(|name| format!("gpulint::call({name});"))
}

/// The line that names a test to the stand-in for GoogleTest.
pub(super) fn selection(project: &Project, id: FunctionId) -> Option<String> {
    is_google(project, id).then(|| format!("#define GPULINT_TEST {}\n", literal(&project.function(id).name)))
}

fn is_google(project: &Project, id: FunctionId) -> bool {
    let function = project.function(id);
    function.is_test && project.program.snippet(function.span).starts_with("T") && function.name.contains('.')
}

/// `test_copy` for `REGISTER_TEST(copy)`, where the project's own macro ends with `int test_##name(…)`.
fn function_behind(project: &Project, id: FunctionId) -> Option<String> {
    const MAX_DEPTH: usize = 4;
    let program = project.program;
    let (mut head, rest) = program.snippet(project.function(id).span).split_once('(')?;
    let argument = rest.split([',', ')']).next()?.trim();
    for _ in 0..MAX_DEPTH {
        let start = format!("{}(", head.trim());
        let texts = project.files().filter(|&file| program.includes(id.file, file)).map(|file| program.text(file));
        let mut defines =
            texts.filter(|text| text.contains(&start)).flat_map(directives).filter(|it| it.name == "define");
        let (parameters, body) = defines.find_map(|it| it.rest.strip_prefix(&start))?.split_once(')')?;
        head = last_called(body)?;
        if head.contains(char::is_lowercase) {
            let parameter = parameters.split(',').next()?.trim();
            return Some(head.split("##").map(|part| if part == parameter { argument } else { part }).collect());
        }
    }
    None
}

/// The word before the brackets that end a text.
fn last_called(text: &str) -> Option<&str> {
    let mut depth = 0;
    let (open, _) = text.char_indices().rev().find(|&(_, next)| {
        depth += i32::from(next == ')') - i32::from(next == '(');
        depth == 0
    })?;
    let before = text[..open].trim_end().rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_#".contains(c)).next();
    before.filter(|word| !word.is_empty() && text.ends_with(')'))
}
