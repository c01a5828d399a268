//! The macros that a project's build files define. Which build defines which is not known, so an error must ask for one.

use super::diagnostics::Error;
use super::flags::words;
use crate::code::Project;
use crate::cxx::directives;

/// Names and values, from the files nearest the root first.
pub(super) fn of<'p>(project: &'p Project) -> &'p [(String, String)] {
    project.build_defines.get_or_init(|| {
        let is_build_file = |path: &&String| {
            ["CMakeLists.txt", ".cmake", "akefile", ".mk", ".am", "meson.build", "setup.py"]
                .iter()
                .any(|end| path.ends_with(end))
        };
        let mut files: Vec<_> = project.paths().iter().filter(is_build_file).collect();
        files.sort_by_key(|path| path.matches('/').count());
        let texts = files.into_iter().filter_map(|path| std::fs::read_to_string(project.root.join(path)).ok());
        texts.flat_map(|text| defined_in(&text)).collect()
    })
}

fn defined_in(text: &str) -> Vec<(String, String)> {
    let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    let code = code.join("\n");
    let is_gap = |c: char| c.is_whitespace() || "()\"',;".contains(c);
    let flags = code.split(is_gap).filter_map(|word| word.strip_prefix("-D"));
    let lists = code.split("compile_definitions").skip(1).filter_map(|rest| rest.split(')').next());
    let listed =
        lists.flat_map(|list| list.split(is_gap)).filter(|word| !["PUBLIC", "PRIVATE", "INTERFACE"].contains(word));
    let is_plain = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let define = |word: &str| {
        let (name, value) = word.split_once('=').unwrap_or((word, "1"));
        (is_plain(name) && !name.contains(char::is_lowercase) && is_plain(value)).then(|| (name.into(), value.into()))
    };
    flags.chain(listed).filter_map(define).collect()
}

/// `NAME=VALUE`, where the error misses that name or that namespace, or is an `#error` under a test of the name.
pub(super) fn explaining(defines: &[(String, String)], error: &Error, flags: &[String]) -> Option<String> {
    let (file, line) = error.places.first().filter(|_| !defines.is_empty())?;
    let text = String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned();
    let tested = if error.message.contains("#error") { tested_above(&text, *line) } else { Vec::new() };
    let code = text.lines().nth(line.checked_sub(1)?)?;
    let fits = |(name, value): &&(String, String)| {
        error.undeclared() == Some(name)
            || tested.contains(&name.as_str())
            || name.ends_with("NAMESPACE") && code.contains(&format!("{value}::"))
    };
    let given: Vec<_> = flags.iter().filter_map(|it| it.strip_prefix("-D")?.split('=').next()).collect();
    // With one of its names given, an `#error` is about something else.
    let is_new = |name: &str| !given.contains(&name) && !tested.iter().any(|it| given.contains(it));
    defines.iter().find(fits).filter(|(name, _)| is_new(name)).map(|(name, value)| format!("{name}={value}"))
}

/// The words of the conditions in the innermost `#if` that holds a line.
fn tested_above(text: &str, line: usize) -> Vec<&str> {
    let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let mut open: Vec<Vec<&str>> = Vec::new();
    for directive in directives(text).into_iter().take_while(|it| it.range.start < start) {
        match (directive.name, open.last_mut()) {
            ("if" | "ifdef" | "ifndef", _) => open.push(words(directive.rest).collect()),
            ("elif", Some(last)) => last.extend(words(directive.rest)),
            ("endif", _) => drop(open.pop()),
            _ => {}
        }
    }
    open.pop().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_literal_definitions() {
        let text = "# -DOLD\nadd_definitions(-DA=2 \"-DB=${B}\")\ntarget_compile_definitions(lib PRIVATE C D=x)\n";
        let found: Vec<_> = defined_in(text).iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(found, ["A=2", "C=1", "D=x"]);
    }
}
