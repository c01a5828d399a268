//! The macros that a project's build files define. Which build defines which is not known, so an error must ask for one.

use std::collections::{BTreeMap, BTreeSet};

use gpulint_ir::FileId;

use super::diagnostics::Error;
use super::flags;
use crate::code::{Project, words};
use crate::cxx::{Directive, Outline, Role, directives};

/// Names and values, from the files nearest the root first.
fn of<'p>(project: &'p Project) -> &'p [(String, String)] {
    project.build_defines.get_or_init(|| {
        let is_build_file = |path: &&String| {
            ["CMakeLists.txt", ".cmake", "akefile", ".mk", ".am", "meson.build", "setup.py"]
                .iter()
                .any(|end| path.ends_with(end))
        };
        let mut files: Vec<_> = project.paths().iter().filter(is_build_file).collect();
        files.sort_by_key(|path| path.matches('/').count());
        let texts = files.into_iter().filter_map(|path| std::fs::read_to_string(project.root.join(path)).ok());
        defined_in(&texts.collect::<Vec<_>>().join("\n"))
    })
}

fn defined_in(text: &str) -> Vec<(String, String)> {
    let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    let code = code.join("\n").replace("-D ", "-D");
    let is_gap = |c: char| c.is_whitespace() || "()',;".contains(c);
    let flags = code.split(is_gap).filter_map(|word| word.trim_start_matches('"').strip_prefix("-D"));
    let lists = code.split("compile_definitions").skip(1).filter_map(|rest| rest.split(')').next());
    let listed =
        lists.flat_map(|list| list.split(is_gap)).filter(|word| !["PUBLIC", "PRIVATE", "INTERFACE"].contains(word));
    // The first value that CMake's `set` gives each variable.
    let mut variables = BTreeMap::new();
    for mut words in code.split("set(").skip(1).filter_map(|rest| Some(rest.split(')').next()?.split_whitespace())) {
        if let Some((name, value)) = words.next().zip(words.next()) {
            variables.entry(format!("${{{name}}}")).or_insert(value.trim_matches('"'));
        }
    }
    let is_plain = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
    let define = |word: &str| {
        let (name, written) = word.split_once('=').unwrap_or((word, "1"));
        let (name, value) = (name.trim_matches('"'), written.trim_matches(['"', '\\']));
        let value = variables.get(value).copied().unwrap_or(value);
        let quote = if written.starts_with(['"', '\\']) { "\"" } else { "" };
        let is_macro = is_plain(name) && !name.contains(char::is_lowercase);
        (is_macro && is_plain(value)).then(|| (name.into(), format!("{quote}{value}{quote}")))
    };
    flags.chain(listed).filter_map(define).collect()
}

/// Each `NAME=VALUE` that is not among `flags` and explains an error. It may switch on a part of one of `headers`.
pub(super) fn explaining(project: &Project, errors: &[Error], flags: &[String], headers: &[FileId]) -> Vec<String> {
    const MOST_ERRORS: usize = 40;
    let defines = of(project);
    let mut given: Vec<_> = flags.iter().filter_map(|it| it.strip_prefix("-D")?.split('=').next()).collect();
    let (mut found, mut messages) = (Vec::new(), BTreeSet::new());
    for error in errors.iter().filter(|it| !defines.is_empty() && messages.insert(&it.message)).take(MOST_ERRORS) {
        let switched = || {
            let switches = switches_for(project, error.undeclared()?, headers);
            defines.iter().find(|(name, _)| switches.contains(name) && !given.contains(&name.as_str()))
        };
        if let Some((name, value)) = named_by(error, defines, &given).or_else(switched) {
            given.push(name);
            found.push(format!("{name}={value}"));
        }
    }
    found
}

/// The error misses that name or that namespace, or is an `#error` under a test of the name.
fn named_by<'d>(error: &Error, defines: &'d [(String, String)], given: &[&str]) -> Option<&'d (String, String)> {
    let (file, line) = error.places.first()?;
    let text = String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned();
    let tested = if error.message.contains("#error") { tested_above(&text, *line) } else { Vec::new() };
    let code = text.lines().nth(line.checked_sub(1)?)?;
    let fits = |(name, value): &&(String, String)| {
        error.undeclared() == Some(name)
            || value.starts_with('"') && error.message.ends_with(&format!("before '{name}'"))
            || tested.contains(&name.as_str())
            || name.ends_with("NAMESPACE") && code.contains(&format!("{value}::"))
    };
    // With one of its names given, an `#error` is about something else.
    let is_new = |name: &str| !given.contains(&name) && !tested.iter().any(|it| given.contains(it));
    defines.iter().find(fits).filter(|(name, _)| is_new(name))
}

/// The macros under which one of the files declares a name, or under which that file is included.
fn switches_for(project: &Project, name: &str, files: &[FileId]) -> Vec<String> {
    const FOREIGN: &[&str] = &["WIN", "APPLE", "MAC", "ANDROID", "HIP", "ROCM", "SYCL", "MUSA", "ASCEND"];
    let program = project.program;
    let mut switches = Vec::new();
    for &file in files.iter().filter(|&&file| program.text(file).contains(name)) {
        let Some(offset) = declaration(program.text(file), name) else { continue };
        let mut needed = required_at(program.text(file), offset);
        let own = program.path(file).rsplit('/').next().unwrap_or_default();
        let includers = files.iter().map(|&it| program.text(it)).filter(|text| text.contains(own));
        let ways = includers.filter_map(|text| {
            let is_it =
                |it: &&Directive| it.name == "include" && it.rest.split(['/', '"', '<', '>']).any(|it| it == own);
            Some(required_at(text, directives(text).iter().find(is_it)?.range.start))
        });
        needed.extend(ways.min_by_key(Vec::len).unwrap_or_default());
        if !needed.iter().any(|it| FOREIGN.iter().any(|word| it.contains(word))) {
            switches.extend(needed);
        }
    }
    switches
}

/// Where a macro, a type or a function gets this name.
fn declaration(text: &str, name: &str) -> Option<usize> {
    let defines = |it: &Directive| it.name == "define" && words(it.rest).next() == Some(name);
    directives(text).into_iter().find(defines).map(|it| it.range.start).or_else(|| {
        let outline = Outline::new(text.into());
        let words: Vec<_> = outline.words(0..text.len()).collect();
        let ends_type = |word: &str| word.ends_with(|c: char| c.is_alphanumeric() || "*&>}".contains(c));
        let named = words.windows(3).filter(|it| it[1].1 == name && ends_type(it[0].1) && "(;{=:".contains(it[2].1));
        let is_outside_code =
            |&at: &usize| outline.around(at).is_some_and(|it| outline.nodes[it].role == Role::Declaration);
        named.map(|it| it[1].0.start).find(is_outside_code)
    })
}

/// The macros that must be defined for the text at an offset to be read.
fn required_at(text: &str, offset: usize) -> Vec<String> {
    let conditions = open_at(text, offset).into_iter().filter_map(|mut branches| branches.pop());
    conditions.flat_map(|it| flags::conditions(&it)).filter(|(_, holds)| *holds).map(|(name, _)| name).collect()
}

/// Each `#if` round an offset, outermost first, with its `#elif` and `#else` lines up to there.
fn open_at(text: &str, offset: usize) -> Vec<Vec<Directive<'_>>> {
    let mut open: Vec<Vec<Directive>> = Vec::new();
    for directive in directives(text).into_iter().take_while(|it| it.range.start < offset) {
        match (directive.name, open.last_mut()) {
            ("if" | "ifdef" | "ifndef", _) => open.push(vec![directive]),
            ("elif" | "else", Some(last)) => last.push(directive),
            ("endif", _) => drop(open.pop()),
            _ => {}
        }
    }
    open
}

/// The words of the conditions in the innermost `#if` that holds a line.
fn tested_above(text: &str, line: usize) -> Vec<&str> {
    let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    open_at(text, start).pop().into_iter().flatten().flat_map(|it| words(it.rest)).collect()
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

    #[test]
    fn reads_variables_and_strings() {
        let text =
            "set( V \"1.2\" CACHE STRING)\nset(V 3)\nadd_compile_options(\"-D _GPU\" -DNAME=\"${V}\" -DNUMBER=${V})";
        let found: Vec<_> = defined_in(text).iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(found, ["_GPU=1", "NAME=\"1.2\"", "NUMBER=1.2"]);
    }
}
