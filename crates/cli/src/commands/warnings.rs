//! What the commands that read a project say about its files and its models.

use std::collections::BTreeSet;

use gpulint_ir::{FileId, Program};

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

/// The names in a project's models that none of its parts so far has spelt.
#[derive(Default)]
pub(super) struct Unmatched(Option<BTreeSet<String>>);

impl Unmatched {
    /// Only a run on the whole project reads every file that could spell a model's name.
    pub(super) fn add(&mut self, workspace: &Workspace, run: &Run) {
        if workspace.covers("") && run.project.file_count() > 0 {
            let language = run.project.language(FileId(0));
            let names = workspace.config.unmatched_names(|word| !run.project.files_naming(language, word).is_empty());
            self.0 = Some(self.0.as_ref().map(|earlier| earlier & &names).unwrap_or(names));
        }
    }

    pub(super) fn warn(self, workspace: &Workspace) {
        let warnings = self.0.iter().flat_map(|names| workspace.config.warnings_of(names));
        warnings.for_each(|warning| terminal::warn(escape(&warning)));
    }
}
