//! Finds the functions whose text names given words.

use std::collections::BTreeMap;

use gpulint_ir::{FileId, FunctionId, Language, Program, Span};
use rayon::prelude::*;

use super::Project;
use crate::words;

/// A word such as `a::b` is named by a function that holds all of its segments.
pub(super) fn functions_naming(
    project: &Project,
    language: Language,
    paths: &[&str],
    within: &(dyn Fn(FileId) -> bool + Sync),
) -> Vec<FunctionId> {
    let index = &project.sources.words;
    let mut by_file: BTreeMap<FileId, Vec<&str>> = BTreeMap::new();
    for &path in paths {
        let Some(last) = segments(path).last() else { continue };
        for file in index.files(last).filter(|&file| project.language(file) == language) {
            if last == path || segments(path).all(|segment| index.contains(file, segment)) {
                by_file.entry(file).or_default().push(path);
            }
        }
    }
    by_file.retain(|&file, _| within(file));
    let search = |(&file, paths): (&FileId, &Vec<&str>)| search_file(project, file, paths);
    // A worker that waits for rayon runs other jobs meanwhile, and deadlocks if its caller holds a lock they need.
    if rayon::current_thread_index().is_some() {
        by_file.iter().flat_map(search).collect()
    } else {
        by_file.par_iter().flat_map_iter(search).collect()
    }
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split(':').filter(|segment| !segment.is_empty())
}

fn search_file(project: &Project, file: FileId, paths: &[&str]) -> Vec<FunctionId> {
    let mut wanted: Vec<&str> = paths.iter().flat_map(|path| segments(path)).collect();
    wanted.sort_unstable();
    wanted.dedup();
    let positions = words::positions(project.text(file), &wanted);
    let offsets = |word: &str| positions.get(word).map_or(&[][..], Vec::as_slice);
    let holds = |span: Span, offsets: &[u32]| {
        offsets.get(offsets.partition_point(|&at| at < span.start)).is_some_and(|&at| at < span.end)
    };
    let (qualified, plain): (Vec<&str>, Vec<&str>) = paths.iter().partition(|path| path.contains(':'));
    let mut plain: Vec<u32> = plain.iter().flat_map(|word| offsets(word)).copied().collect();
    plain.sort_unstable();
    let names_one = |span: Span| {
        holds(span, &plain) || qualified.iter().any(|path| segments(path).all(|word| holds(span, offsets(word))))
    };
    let functions = project.items(file).functions.iter().zip(0..);
    functions.filter(|(function, _)| names_one(function.span)).map(|(_, index)| FunctionId { file, index }).collect()
}
