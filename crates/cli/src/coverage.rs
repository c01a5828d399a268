//! How much was understood, so that "no findings" is never taken for that.

use std::collections::BTreeSet;

use gpulint_ir::{Language, Program};
use serde::Serialize;

use crate::diagnostic::Diagnostic;
use crate::run::Run;
use crate::story::Outcome;
use crate::terminal::counted;
use crate::workspace::Workspace;

/// Python libraries whose GPU objects free themselves, by module and by name.
const FRAMEWORKS: [(&str, &str); 7] = [
    ("torch", "PyTorch"),
    ("tensorflow", "TensorFlow"),
    ("jax", "JAX"),
    ("cupy", "CuPy"),
    ("numba", "Numba"),
    ("pycuda", "PyCUDA"),
    ("pyopencl", "PyOpenCL"),
];

#[derive(Default, Serialize)]
pub(crate) struct Coverage {
    /// As many as `gpulint handles` lists.
    pub(crate) handles: usize,
    unknown: usize,
    /// The findings that need `--pedantic`, whether or not it was given.
    pedantic: usize,
    /// The handles that are not counted for lying in silenced folders.
    #[serde(skip)]
    pub(crate) silenced: usize,
    /// Those that the files name. They are looked for only where there is no handle.
    #[serde(skip)]
    frameworks: BTreeSet<&'static str>,
}

impl Coverage {
    /// `new` are the findings that no baseline holds, shown or not.
    pub(crate) fn add<'a>(&mut self, workspace: &Workspace, run: &Run, new: impl IntoIterator<Item = &'a Diagnostic>) {
        let project = &run.project;
        let files = run.handles.chunk_by(|a, b| a.span.file == b.span.file);
        for handle in files.filter(|alike| workspace.counts(project.path(alike[0].span.file))).flatten() {
            self.handles += 1;
            self.unknown += usize::from(Outcome::of(handle, &run.found) == Outcome::Unknown);
        }
        let is_silenced = |path: &&str| workspace.covers(path) && !workspace.counts(path) && !workspace.cedes(path);
        let paths = run.handles.iter().map(|it| project.path(it.span.file));
        self.silenced +=
            paths.chain(run.unread_calls.iter().map(|(path, _)| path.as_str())).filter(is_silenced).count();
        let unread = run.unread_calls.iter().filter(|(path, _)| workspace.counts(path)).count();
        self.handles += unread;
        self.unknown += unread;
        self.pedantic += new.into_iter().filter(|it| it.pedantic && !workspace.cedes(&it.location.source.path)).count();
        let is_used = |module: &str| {
            project.files_naming(Language::Python, module).into_iter().any(|file| workspace.counts(project.path(file)))
        };
        self.frameworks.extend(FRAMEWORKS.iter().filter(|it| self.handles == 0 && is_used(it.0)).map(|it| it.1));
    }

    /// `is_shown` says that the pedantic findings are in the report.
    pub(crate) fn summary(&self, is_shown: bool) -> String {
        let Coverage { handles, unknown, pedantic, .. } = *self;
        let waiting = match pedantic {
            _ if is_shown => format!("{} shown only by --pedantic", counted(pedantic, "finding")),
            1 => "1 finding waits for --pedantic".into(),
            _ => format!("{pedantic} findings wait for --pedantic"),
        };
        match (handles, unknown) {
            (0, _) => format!("{}\nFollowed 0 handles: 0 unknown, {waiting}.", self.why_none()),
            (_, 0) => format!("Followed {}: 0 unknown, {waiting}.", counted(handles, "handle")),
            _ => format!(
                "Followed {} of {}: {unknown} unknown (see `gpulint handles --outcome unknown`), {waiting}.",
                handles - unknown,
                counted(handles, "handle"),
            ),
        }
    }

    /// What to tell a user in whose files no handle was found.
    pub(crate) fn why_none(&self) -> String {
        let none = "No GPU handle was followed, so this says nothing about leaks";
        match Vec::from_iter(self.frameworks.iter().copied()).join(", ") {
            _ if self.silenced > 0 => {
                format!("{none}. Silenced folders hold {}; name one to count them.", counted(self.silenced, "handle"))
            }
            names if names.is_empty() => {
                format!("{none}: no call in these files has a model that says it acquires one.")
            }
            names => format!(
                "{none}. The tensors, arrays and streams of {names} free themselves, and are checked for \
                 races and unbounded caches; `gpulint trace` shows what a run keeps."
            ),
        }
    }
}
