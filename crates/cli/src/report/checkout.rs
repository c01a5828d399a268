//! Paths as hosting services know them.

use std::path::Path;
use std::sync::LazyLock;

use crate::diagnostic::Location;
use crate::paths;

/// The folder that a hosting service knows paths from: the top of the work tree, if gpulint runs in one.
pub(super) static CHECKOUT: LazyLock<&Path> =
    LazyLock::new(|| paths::repository(&paths::WORKING_FOLDER).unwrap_or(&paths::WORKING_FOLDER));

pub(super) fn checkout_path(location: &Location) -> String {
    paths::relative(&location.source.disk, &CHECKOUT)
}
