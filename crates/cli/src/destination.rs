//! Where a report may be written. It never replaces what gpulint reads.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::{atomic, baseline, config, files, paths, workspace};

/// Call this before the work, so that a long run cannot end in a report that has nowhere to go.
///
/// `inputs` are the files and folders that the command was given. They are spared, and so are the settings, models and
/// baselines of their projects and of the working folder's.
pub(crate) fn check_reports<'a>(outputs: impl IntoIterator<Item = &'a PathBuf>, inputs: &[PathBuf]) -> Result<()> {
    let mut taken = Vec::new();
    for output in outputs.into_iter().filter(|output| !atomic::names_descriptor(output)) {
        let (shown, real) = (paths::shown(output), resolved(output)?);
        if real.is_file() {
            let kind = handwritten(output, &real).or_else(|| baseline::is_one(&real).then_some("baseline"));
            if let Some(kind) = kind.or_else(|| in_use(&real, inputs)) {
                bail!("refusing to write the report over the {kind} {shown}");
            }
        }
        let is_device = real.exists() && !real.is_file();
        ensure!(is_device || !taken.contains(&real), "two reports cannot both go to {shown}");
        taken.push(real);
    }
    Ok(())
}

/// The same for `--write-baseline`, which takes any empty file for a baseline with no entries.
pub(crate) fn check_baseline(output: &Path) -> Result<()> {
    let real = resolved(output)?;
    match handwritten(output, &real).filter(|_| real.is_file()) {
        Some(kind) => bail!("refusing to write the baseline over the {kind} {}", paths::shown(output)),
        None => Ok(()),
    }
}

/// The file that writing would make or replace, with no link on the way to it.
fn resolved(output: &Path) -> Result<PathBuf> {
    let shown = paths::shown(output);
    ensure!(!output.is_dir(), "cannot write {shown}: it is a folder");
    ensure!(output.exists() || !output.is_symlink(), "cannot write {shown}: it is a link that leads nowhere");
    let absolute = std::path::absolute(output)?;
    let folder = absolute.parent().and_then(|folder| dunce::canonicalize(folder).ok()).filter(|it| it.is_dir());
    let Some((folder, name)) = folder.zip(absolute.file_name()) else {
        bail!("cannot write {shown}: its folder does not exist");
    };
    Ok(dunce::canonicalize(output).unwrap_or_else(|_| folder.join(name)))
}

fn handwritten(output: &Path, real: &Path) -> Option<&'static str> {
    [output, real].into_iter().find_map(|path| {
        let is_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        if files::is_source(path) { Some("source file") } else { is_toml.then_some("settings or model") }
    })
}

fn in_use(real: &Path, inputs: &[PathBuf]) -> Option<&'static str> {
    let inputs: Vec<PathBuf> = inputs.iter().filter_map(|input| dunce::canonicalize(input).ok()).collect();
    let places = inputs.iter().map(PathBuf::as_path).chain([real, &paths::WORKING_FOLDER]);
    let folders: BTreeSet<_> =
        places.filter_map(|place| if place.is_dir() { Some(place) } else { place.parent() }).collect();
    let mut named = folders.into_iter().filter_map(workspace::marked_root).flat_map(config::files_in_use);
    let found = named.find(|(path, _)| dunce::canonicalize(path).is_ok_and(|path| path == real));
    found.map(|(_, kind)| kind).or_else(|| inputs.iter().any(|input| input == real).then_some("input"))
}
