//! Symbolic links that would take a fix to another project's files.

use std::path::{Component, Path, PathBuf};

use crate::{paths, workspace};

/// Whether the file really lies under the root, which is canonical.
pub(super) fn stays_in(root: &Path, file: &Path) -> bool {
    dunce::canonicalize(file).map_or(true, |real| real.starts_with(root))
}

/// Where those of the named paths lead that seem to lie in the working folder's project and do not, as one of `*.cu`
/// may. Outside any project, a link to a folder is just a way to name a project.
pub(super) fn leading_out(named: &[PathBuf]) -> Vec<PathBuf> {
    let root = workspace::marked_root(&paths::WORKING_FOLDER);
    let home = root.unwrap_or(&paths::WORKING_FOLDER);
    let seems_inside = |path: &&PathBuf| {
        let mut written = paths::WORKING_FOLDER.clone();
        for step in path.components() {
            if step == Component::ParentDir {
                written.pop();
            } else {
                written.push(step);
            }
        }
        written.starts_with(home) && (root.is_some() || path.is_symlink() && path.is_file())
    };
    let real = named.iter().filter(seems_inside).filter_map(|path| dunce::canonicalize(path).ok());
    real.filter(|real| !real.starts_with(home)).collect()
}
