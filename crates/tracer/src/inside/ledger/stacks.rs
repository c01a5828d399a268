//! Gives each distinct call stack an index, and describes it in the log the first time.

use std::fmt::Write;
use std::rc::Rc;
use std::sync::MutexGuard;

use super::{Ledger, Process, StackState};
use crate::inside::store::{self, field};
use crate::inside::unwind::Stack;
use crate::inside::{heap, lock, mix, modules, python, thread, torch};
use crate::tables::{Kind, MAX_STACKS};

/// Room kept for one frameless stack for each API, which stands for all that no longer fit.
const SPARE_STACKS: usize = 2048;

/// The calling thread's frames. They are valid until it returns from the tracer.
pub(in crate::inside) struct Frames {
    native: Option<Rc<Stack>>,
    pub(in crate::inside) hash: u64,
}

#[derive(Default)]
pub(in crate::inside) struct Description {
    /// The frames, as fields of the log.
    pub(in crate::inside) text: String,
    path: Vec<u64>,
    through_torch: bool,
}

impl Frames {
    fn all() -> Self {
        let native = thread::with(|thread| thread.stack());
        Self { hash: python::hash(native.hash), native: Some(native) }
    }

    /// Python's alone, if there are any. A framework reaches its allocator by thousands of native paths.
    pub(in crate::inside) fn brief() -> Self {
        if python::frames().next().is_some() { Self::python() } else { Self::all() }
    }

    fn python() -> Self {
        Self { native: None, hash: python::hash(0) }
    }

    pub(in crate::inside) fn describe(&self) -> Description {
        let mut description = Description::default();
        if let Some(native) = &self.native {
            description.add_native(native);
        }
        for frame in python::frames() {
            let mut file = frame.file();
            if !file.starts_with('<')
                && let Ok(path) = std::path::absolute(&file)
            {
                file = path.to_string_lossy().into_owned();
            }
            let (line, function) = (frame.line().max(0), field(&frame.function()));
            let _ = write!(description.text, "\tp\t{line}\t{}\t{function}", field(&file));
        }
        if python::frames().next().is_some() {
            description.path = python::frames().map(python::Frame::position).collect();
        }
        description.path.reverse();
        description
    }
}

impl Description {
    fn add_native(&mut self, native: &Stack) {
        let modules = modules::loaded();
        // Drivers load parts of themselves as they need them.
        heap::note_drivers(&modules);
        for frame in &native.frames {
            // One byte back is inside the call, and so on its line.
            let address = frame.return_address as u64 - 1;
            let Some(module) = modules.iter().find(|module| module.range.contains(&address)) else { continue };
            let (tag, path) = if module.path.as_os_str().is_empty() {
                ('e', std::env::current_exe())
            } else {
                ('l', std::path::absolute(&module.path))
            };
            let path = field(&path.unwrap_or_default().to_string_lossy());
            let _ = write!(self.text, "\t{tag}\t{}\t{path}", address.wrapping_sub(module.bias));
            self.path.push(address);
            self.through_torch |= module.is_named("libc10") || module.is_named("libtorch");
        }
    }
}

/// The index of the current stack, with the ledger locked. Stacks that differ in `salt` are kept apart.
pub(super) fn here(
    process: &'static Process,
    kind: Kind,
    api: &'static str,
    salt: u64,
) -> Option<(MutexGuard<'static, Ledger>, usize)> {
    let caller = torch::backward_caller().filter(|_| kind != Kind::Race);
    let frames = match kind {
        Kind::Race => Frames { native: None, hash: 0 },
        Kind::Tensor | Kind::Work if caller.is_some() => Frames::python(),
        Kind::Tensor | Kind::Work => Frames::brief(),
        _ => Frames::all(),
    };
    let frameless = mix(mix(0, api.as_ptr() as u64 ^ (api.len() as u64) << 48), kind as u64);
    let mut key = mix(mix(mix(frameless, salt), frames.hash), caller.as_ref().map_or(0, |caller| caller.hash));

    let ledger = lock(&process.ledger);
    if let Some(&stack) = ledger.stacks.get(&key) {
        return Some((ledger, stack));
    }
    let full = ledger.store.stacks() >= MAX_STACKS - SPARE_STACKS;
    // Describing asks the dynamic loader, which may be running a constructor that waits for the ledger.
    drop(ledger);
    let mut description = Description::default();
    if full {
        key = frameless;
    } else if kind != Kind::Race {
        description = frames.describe();
        description.text += caller.as_ref().map_or("", |caller| &caller.text);
    }

    let mut ledger = lock(&process.ledger);
    if let Some(&stack) = ledger.stacks.get(&key) {
        return Some((ledger, stack));
    }
    if full {
        ledger.note("warning", "the program has too many distinct call stacks, so later ones are listed with no place");
    }
    let line = format!("{}\t{api}{}", kind.name(), description.text);
    let added = (ledger.store.stacks() < MAX_STACKS).then(|| ledger.store.add_stack(&line));
    let Some(Ok(stack)) = added else {
        store::give_up();
        return None;
    };
    ledger.stacks.insert(key, stack);
    // Tensors, and all else of PyTorch's, go with their last reference. Textures and surfaces are small numbers, which
    // any memory is full of.
    let searchable = !description.through_torch && !matches!(kind, Kind::Tensor | Kind::Texture | Kind::Surface);
    ledger.states.push(StackState { path: description.path, searchable, ..StackState::default() });
    Some((ledger, stack))
}
