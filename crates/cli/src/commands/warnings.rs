//! What the commands that read a project say about its files and its models.

use gpulint_ir::{Language, Program};

use crate::run::{Run, Skipped};
use crate::terminal::{self, escape};
use crate::workspace::Workspace;

/// `read` counts the files that were asked about and could be read.
pub(super) fn of_files(read: usize, skipped: &[Skipped]) {
    for file in skipped {
        let (path, reason) = (escape(&file.path), escape(&file.reason));
        if file.is_failure() {
            terminal::error(format_args!("{path}: {reason}\nThis is a bug in gpulint; `exclude` gets round it."));
        } else {
            terminal::warn(format_args!("skipped {path}: {reason}"));
        }
    }
    if read == 0 {
        terminal::warn(
            "no C, C++, CUDA, HIP, Python or Rust files to check, other than any excluded or ignored by git",
        );
    }
}

/// Only a run on the whole project has read every file that could spell a model's name.
pub(super) fn of_models(workspace: &Workspace, run: &Run) {
    if workspace.covers("") && run.project.file_count() > 0 {
        let languages = [Language::C, Language::Python, Language::Rust];
        let occurs = |word: &str| languages.iter().any(|&it| !run.project.files_naming(it, word).is_empty());
        workspace.config.unmatched_names(occurs).iter().for_each(|warning| terminal::warn(escape(warning)));
    }
}
