//! The C-family front end: source in, items and printed IR out.

mod bodies;
mod differential;
mod items;
mod limits;
mod lookup;
mod preprocessor;

use gpulint_frontend::{Options, Project, SourceFile};
use gpulint_ir::{Body, Callee, Condition, End, FileId, FunctionId, InstrKind, Language, Name, Program};

const API: [&str; 5] = ["cudaMalloc", "cudaFree", "hipMalloc", "hipFree", "clCreateProgramWithILKHR"];

fn project_with(files: &[(&str, &str)], options: Options) -> Project {
    let file =
        |&(path, text): &(&str, &str)| SourceFile { path: path.into(), language: Language::C, text: text.into() };
    Project::new(files.iter().map(file).collect(), &Options { reserved: API.map(Name::from).into(), ..options })
}

fn project(files: &[(&str, &str)]) -> Project {
    project_with(files, Options::default())
}

fn functions(project: &Project) -> impl Iterator<Item = FunctionId> {
    let files = (0..project.file_count() as u32).map(FileId);
    files.flat_map(|file| (0..project.items(file).functions.len() as u32).map(move |index| FunctionId { file, index }))
}

fn body<'a>(project: &'a Project, name: &str) -> &'a Body {
    project.body(functions(project).find(|&id| project.function(id).name == name).expect("the function is listed"))
}

/// The printed IR of `f` on one line, without blocks, drops, plain jumps or the numbers of named locals.
fn code_in(project: &Project) -> String {
    let printed = body(project, "f").to_string();
    let lines = printed.lines().filter_map(|line| line.strip_prefix("    "));
    let telling =
        lines.filter(|line| !["goto", "drop", "halt"].iter().any(|word| line.starts_with(word)) && *line != "return");
    let text = telling.map(|line| line.split(" then b").next().unwrap_or(line)).collect::<Vec<_>>().join("; ");
    let mut parts = text.split('%');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let is_temporary = !text.ends_with(|last: char| last.is_alphanumeric() || last == '_');
        text + if is_temporary { "%" } else { "" } + part.trim_start_matches(|digit: char| digit.is_ascii_digit())
    })
}

#[track_caller]
fn check(source: &str, expected: &str) {
    assert_eq!(code_in(&project(&[("a.cpp", source)])), expected, "for {source}");
}

#[track_caller]
fn check_body(statements: &str, expected: &str) {
    check(&format!("void f() {{\n{statements}\n}}"), expected);
}

/// Checks the calls along each path through `f` that goes round no loop twice, with the `#if` conditions it takes.
#[track_caller]
fn check_paths(source: &str, expected: &[&str]) {
    let project = project(&[("a.cpp", source)]);
    let body = body(&project, "f");
    let (mut pending, mut paths) = (vec![(vec![body.units[0].entry], Vec::<String>::new())], Vec::new());
    while let Some((visited, mut steps)) = pending.pop() {
        let block = &body.blocks[visited[visited.len() - 1]];
        for instr in &block.instrs {
            if let InstrKind::Call(call) = &instr.kind
                && let Callee::Named(name) = call.callee
            {
                steps.push(name.to_string());
            }
        }
        match block.end {
            End::Return { .. } => paths.push(steps.join(" ")),
            End::Throw(_) if block.handler.is_none() => paths.push(steps.join(" ") + " throw"),
            _ => {}
        }
        for (position, next) in block.successors().enumerate() {
            let mut steps = steps.clone();
            if let End::Branch { condition, .. } = &block.end
                && let Condition::Configured(text) = **condition
            {
                steps.push(format!("[{}{text}]", ["", "!"][position]));
            }
            let is_header = body.loops.iter().any(|repeat| repeat.header == next);
            if visited.iter().filter(|&&block| block == next).count() <= usize::from(is_header) {
                pending.push(([&visited[..], &[next]].concat(), steps));
            }
        }
    }
    paths.sort();
    paths.dedup();
    assert_eq!(paths, expected, "for {source}");
}
