//! From an address in a binary to functions and lines.

use std::path::{Path, PathBuf};

use addr2line::Loader;
use rustc_hash::FxHashMap;

use crate::Place;

#[derive(Default)]
pub(super) struct Symbols {
    /// `None` for a binary that cannot be read.
    binaries: FxHashMap<PathBuf, Option<Binary>>,
    sources: FxHashMap<PathBuf, PathBuf>,
}

struct Binary {
    loader: Loader,
    resolved: FxHashMap<u64, Vec<Place>>,
}

impl Symbols {
    /// The functions inlined at the address, innermost first, and last the one that holds them. Never empty.
    pub(super) fn resolve(&mut self, module: &Path, address: u64) -> Vec<Place> {
        let open = || Some(Binary { loader: Loader::new(module).ok()?, resolved: FxHashMap::default() });
        let mut places = match self.binaries.entry(module.to_owned()).or_insert_with(open) {
            Some(Binary { loader, resolved }) => {
                resolved.entry(address).or_insert_with(|| look_up(loader, address)).clone()
            }
            None => vec![Place::default()],
        };
        for place in &mut places {
            match place.path.take() {
                Some(path) => place.path = Some(self.source(&path)),
                None => place.address = Some((module.to_owned(), address)),
            }
        }
        places
    }

    /// The canonical path of a source file, if it exists on this machine.
    pub(super) fn source(&mut self, path: &Path) -> PathBuf {
        self.sources
            .entry(path.to_owned())
            .or_insert_with(|| path.canonicalize().unwrap_or_else(|_| path.into()))
            .clone()
    }
}

fn look_up(loader: &Loader, address: u64) -> Vec<Place> {
    let mut places = Vec::new();
    if let Ok(mut frames) = loader.find_frames(address) {
        while let Ok(Some(frame)) = frames.next() {
            let function = frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned()));
            let (path, line) = frame.location.and_then(|at| Some((at.file?.into(), at.line?))).unzip();
            places.push(Place { path, line, function, address: None });
        }
    }
    if places.is_empty() {
        places.push(Place::default());
    }
    if let Some(outermost) = places.last_mut().filter(|place| place.function.is_none()) {
        outermost.function = loader.find_symbol(address).map(|name| addr2line::demangle_auto(name.into(), None).into());
    }
    places
}
