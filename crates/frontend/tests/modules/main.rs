//! The Python, Cython and Rust front ends: source in, items and printed IR out.

mod cython;
mod limits;
mod names;
mod python;
mod rust;

use gpulint_frontend::{Options, Project, SourceFile};
use gpulint_ir::{Body, End, FileId, FunctionId, Language, Program};

fn project(files: &[(&str, &str)]) -> Project {
    let file = |&(path, text): &(&str, &str)| {
        let language = if path.ends_with(".rs") { Language::Rust } else { Language::Python };
        SourceFile { path: path.into(), language, text: text.into() }
    };
    Project::new(files.iter().map(file).collect(), &Options::default())
}

fn functions(project: &Project) -> impl Iterator<Item = FunctionId> {
    let files = (0..project.file_count() as u32).map(FileId);
    files.flat_map(|file| (0..project.items(file).functions.len() as u32).map(move |index| FunctionId { file, index }))
}

fn function(project: &Project, name: &str) -> FunctionId {
    functions(project).find(|&id| project.function(id).name == name).expect("the function is listed")
}

/// Why files were skipped, once every body has been asked for.
fn reasons(project: &Project) -> Vec<String> {
    functions(project).for_each(|id| assert!(!project.body(id).blocks.is_empty()));
    project.skipped().into_iter().map(|(_, reason)| reason).collect()
}

/// The printed IR along each path that enters no block twice, closures last. Drops, the numbers of locals and returns
/// of nothing are left out, and a branch shows as `[condition]` or `[!condition]`.
fn paths(body: &Body) -> Vec<String> {
    let mut lines: Vec<Vec<String>> = vec![Vec::new(); body.blocks.len()];
    let mut block = 0;
    for line in body.to_string().lines() {
        if let Some(code) = line.strip_prefix("    ") {
            lines[block].push(without_numbers(code));
        } else if let Some((number, _)) = line.strip_prefix("  b").and_then(|line| line.split_once(':')) {
            block = number.parse().expect("a block has a number");
        }
    }
    let mut pending: Vec<_> = body.units.iter().rev().map(|unit| (vec![unit.entry], Vec::new())).collect();
    let mut paths = Vec::new();
    while let Some((visited, mut steps)) = pending.pop() {
        let at = visited[visited.len() - 1];
        let telling = |line: &&String| !["goto ", "drop ", "if "].iter().any(|word| line.starts_with(word));
        let lines_here = lines[at].iter().filter(telling).filter(|line| *line != "return");
        steps.extend(
            lines_here.map(|line| line.split(" b").next().filter(|&word| word == "jump").unwrap_or(line).to_owned()),
        );
        let next: Vec<usize> = body.blocks[at].successors().collect();
        if next.iter().all(|block| visited.contains(block)) {
            paths.push(steps.join("; ") + if next.is_empty() { "" } else { "; again" });
        }
        for (position, &block) in next.iter().enumerate().rev().filter(|(_, block)| !visited.contains(block)) {
            let mut steps = steps.clone();
            if let (End::Branch { .. }, Some(line)) = (&body.blocks[at].end, lines[at].last()) {
                steps.push(format!("[{}{}]", ["", "!"][position], line[3..].split(" then b").next().unwrap_or(line)));
            }
            pending.push(([&visited[..], &[block]].concat(), steps));
        }
    }
    paths
}

/// `x%3` is `x`, `$1%4` is `$1`, and `%5` is `%`.
fn without_numbers(line: &str) -> String {
    let mut parts = line.split('%');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let is_temporary = !text.ends_with(|last: char| last.is_alphanumeric() || last == '_');
        text + if is_temporary { "%" } else { "" } + part.trim_start_matches(|digit: char| digit.is_ascii_digit())
    })
}

#[track_caller]
fn check_function(path: &str, source: &str, name: &str, expected: &[&str]) {
    let project = project(&[(path, source)]);
    assert_eq!(paths(project.body(function(&project, name))), expected, "for {source}");
    assert_eq!(reasons(&project), [""; 0], "for {source}");
}

/// Each item of a file on one line.
fn items(path: &str, source: &str) -> Vec<String> {
    let project = project(&[(path, source)]);
    let items = project.items(FileId(0));
    let scope = |scope: &[gpulint_ir::Name]| scope.iter().map(|name| format!("{name}::")).collect::<String>();
    let flag = |set: bool, name: &str| if set { format!(" {name}") } else { String::new() };
    let records = items.records.iter().map(|record| {
        let fields = record.fields.iter().map(|field| format!(", {:?} {}: {}", field.storage, field.name, field.ty));
        let bases: String = record.bases.iter().map(|base| format!(" < {base}")).collect();
        let (fields, drops) = (fields.collect::<String>(), flag(record.has_destructor, "drops"));
        format!("{}{}{bases} {:?}{drops}{fields}", scope(&record.scope), record.name, record.copying)
    });
    let globals = items.globals.iter().map(|g| format!("{:?} {}{}: {}", g.storage, scope(&g.scope), g.name, g.ty));
    let functions = items.functions.iter().map(|f| {
        let params: Vec<String> = f.params.iter().map(|param| format!("{}: {}", param.name, param.ty)).collect();
        let flags =
            [(f.is_test, "test"), (f.variadic, "variadic"), (f.never_returns, "never"), (f.consumes_self, "consumes")];
        let flags: String = flags.iter().map(|&(set, name)| flag(set, name)).collect();
        let attributes = f.attributes.iter().map(|a| format!(" @{}({})", a.name, a.arguments.as_deref().unwrap_or("")));
        let attributes: String = attributes.collect();
        format!("{:?} {}{}({}) {}{flags}{attributes}", f.kind, scope(&f.scope), f.name, params.join(", "), f.returns)
    });
    records.chain(globals).chain(functions).collect()
}
