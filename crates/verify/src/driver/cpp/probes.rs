//! Edits to the harness's view of the user's file: a probe before each statement, and a class opened to the driver.

use gpulint_ir::{FileId, Function, FunctionId, RecordId};

use crate::build::{Compiler, Edited, Job};
use crate::cxx::Role;
use crate::map::{END, Map, Point};

/// `Frame::kPoints` in gpulint_probes.h.
const MAX_POINTS: usize = 2048;

pub(super) fn insert(job: &Job, compiler: &mut Compiler, id: FunctionId) -> Option<Map> {
    let (project, program, target) = (job.project, job.project.program, job.subject.span);
    // In a lambda, the lambda's own paths are those in question.
    let closures = program.body(id).units.iter().skip(1).map(|unit| unit.span).filter(|span| span.contains(target));
    let end = closures.map(|span| span.end).min().unwrap_or(project.function(id).span.end);
    let file: &mut Edited = compiler.overlay.open(program.path(id.file), program.text(id.file));
    let block = file.outline.block_ending(end as usize)?;
    let (outline, body) = (&file.outline, file.outline.nodes[block].range.clone());
    let is_probed = |&node: &usize| {
        let it = &outline.nodes[node];
        matches!(it.role, Role::Listed | Role::Sole) && !it.glued && outline.outwards(node).any(|outer| outer == block)
    };
    let statements: Vec<_> =
        (block..outline.nodes.len()).filter(is_probed).map(|it| outline.nodes[it].clone()).collect();
    let statements = &statements[..statements.len().min(MAX_POINTS - 1)];
    let point = |(node, id): (&crate::cxx::Node, u32)| {
        let text = outline.text()[node.range.clone()].split('{').next().unwrap_or_default();
        Point { id, line: project.line(target.file, node.range.start as u32), text: text.chars().take(300).collect() }
    };
    let locate = |offset: u32| {
        let inside = statements.iter().rposition(|node| node.range.contains(&(offset as usize)));
        inside.map(|index| index as u32 + 1).or((offset as usize + 1 == body.end).then_some(END))
    };
    let mut map = Map::new(job, id, statements.iter().zip(1..).map(point).collect(), &locate)?;
    let around: Vec<_> = outline.outwards(outline.around(target.start as usize)?).collect();
    map.approach.retain(|&id| {
        let node = &statements[id as usize - 1];
        let is_beside = node.role == Role::Listed && node.parent.is_some_and(|parent| around.contains(&parent));
        is_beside || node.range.contains(&(target.start as usize))
    });
    file.insert(body.start + 1, "GPULINT_FRAME ");
    for (node, id) in statements.iter().zip(1..) {
        let probe = format!("GPULINT_AT({id})");
        file.insert(
            node.range.start,
            &if node.role == Role::Sole { format!("if ({probe}); else ") } else { probe + "; " },
        );
    }
    file.insert(body.end - 1, &format!("GPULINT_AT({END}); "));
    Some(map)
}

/// Empties the file's other tests. None is run, and they are most of what it takes to compile.
pub(super) fn drop_other_tests(job: &Job, compiler: &mut Compiler, id: FileId, kept: Option<FunctionId>) {
    let program = job.project.program;
    let is_other = |it: &&Function| it.is_test && kept.is_none_or(|kept| program.function(kept).span != it.span);
    for test in program.items(id).functions.iter().filter(is_other) {
        let file = compiler.overlay.open(program.path(id), program.text(id));
        let Some(block) = file.outline.block_ending(test.span.end as usize) else { continue };
        let body = file.outline.nodes[block].range.clone();
        if file.outline.words(body.clone()).count() > 2 {
            file.replace(body.start + 1..body.end - 1, "GPULINT_ABSENT(\"another test\");");
        }
    }
}

/// nvcc has no flag to let the driver call a private method.
pub(super) fn open_class(job: &Job, compiler: &mut Compiler, id: RecordId) {
    let (program, record) = (job.project.program, job.project.program.record(id));
    let file = compiler.overlay.open(program.path(id.file), program.text(id.file));
    let words: Vec<_> = file.outline.words(record.name_span.end as usize..record.span.end as usize).collect();
    let labels = words.windows(2).filter(|it| ["private", "protected"].contains(&it[0].1) && it[1].1 == ":");
    let starts = labels.map(|it| it[1].0.end).chain(words.iter().find(|(_, word)| *word == "{").map(|(it, _)| it.end));
    for start in starts.collect::<Vec<_>>() {
        file.insert(start, " public: ");
    }
}
