//! Running git, which must change nothing in a repository and run nothing that its settings name.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::paths;

/// It still runs filters, for the commands that read the work tree's files.
pub(crate) fn command(folder: &Path) -> Command {
    let mut git = Command::new("git");
    // A hook inherits variables that are relative to the top of the work tree.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    // A partial clone would fetch what it lacks, by a command that its settings name.
    git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
    git.args(["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"]).current_dir(folder);
    git
}

/// What the index holds below a folder.
pub(crate) struct Tracked(String);

impl Tracked {
    /// It is empty if git is absent, or cannot read the repository.
    pub(crate) fn below(folder: &Path) -> Tracked {
        let list = |_| command(folder).args(["ls-files", "--stage", "-z"]).stdin(Stdio::null()).output().ok();
        Tracked(paths::repository(folder).and_then(list).map(|done| paths::spelled(&done.stdout)).unwrap_or_default())
    }

    /// Each path from the folder, and whether it is a submodule.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.split('\0').filter_map(|entry| Some((entry.split_once('\t')?.1, entry.starts_with("160000"))))
    }
}
