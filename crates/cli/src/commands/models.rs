//! `gpulint models`.

use anyhow::Result;
use gpulint_analysis::ModelFile;
use gpulint_ir::Language;

use crate::args::ModelsArgs;
use crate::paths;
use crate::selection::{Reading, Selection};
use crate::status::Status;
use crate::terminal::{self, escape};
use crate::workspace::Workspace;

pub(crate) fn run(args: ModelsArgs) -> Result<Status> {
    let selection = Selection::from(&Reading { config: args.config, ..Reading::default() });
    let mut text = String::new();
    for workspace in Workspace::holding(&[args.path], &selection)? {
        let (files, own) = (workspace.config.models().files(), workspace.config.model_paths());
        let (built_in, added) = files.split_at(files.len() - own.len());
        // The others describe the languages themselves.
        text.extend(built_in.iter().filter(|file| !file.libraries.is_empty()).map(|file| entry(file, None)));
        text.extend(added.iter().zip(own).map(|(file, path)| entry(file, Some(paths::shown(path)))));
    }
    terminal::print(&text)?;
    Ok(Status::Clean)
}

fn entry(file: &ModelFile, path: Option<String>) -> String {
    let language = match file.language {
        None => "any language",
        Some(Language::C) => "C and C++",
        Some(Language::Python) => "Python",
        Some(Language::Rust) => "Rust",
    };
    let libraries = Some(file.libraries.join(", ")).filter(|names| !names.is_empty());
    let heading = Vec::from_iter([path, libraries].into_iter().flatten()).join(": ");
    let resources =
        if file.resources.is_empty() { String::new() } else { format!("  {}\n", escape(&file.resources.join(", "))) };
    format!("{} ({language})\n{resources}", escape(&heading))
}
