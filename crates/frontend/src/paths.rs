//! The `/`-separated paths by which a project knows its files.

/// Where a relative path leads from a folder. It cannot climb above the empty path.
pub fn follow(folder: &str, written: &str) -> String {
    let mut steps = Vec::new();
    for step in folder.split('/').chain(written.split('/')) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()),
            _ => steps.push(step),
        }
    }
    steps.join("/")
}
