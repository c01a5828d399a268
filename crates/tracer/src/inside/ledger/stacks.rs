//! Gives each distinct call stack an index, and describes it in the log the first time.

use std::fmt::Write;
use std::sync::MutexGuard;

use super::{Ledger, Process};
use crate::inside::store::{self, field};
use crate::inside::unwind::Stack;
use crate::inside::{lock, mix, modules, python, thread};
use crate::tables::{Kind, MAX_STACKS};

/// Room kept for one frameless stack for each API, which stands for all that no longer fit.
const SPARE_STACKS: usize = 2048;

/// The index of the current stack, with the ledger locked. Stacks that differ in `salt` are kept apart.
pub(super) fn here(
    process: &'static Process,
    kind: Kind,
    api: &'static str,
    salt: u64,
) -> Option<(MutexGuard<'static, Ledger>, usize)> {
    let native = thread::with(|thread| {
        let mut unwinder = thread.unwinder.take();
        let stack = unwinder.capture();
        thread.unwinder.set(unwinder);
        stack
    });
    let frameless = mix(mix(0, api.as_ptr() as u64 ^ (api.len() as u64) << 48), kind as u64);
    let mut key = python::hash(mix(mix(frameless, salt), native.hash));

    let ledger = lock(&process.ledger);
    if let Some(&stack) = ledger.stacks.get(&key) {
        return Some((ledger, stack));
    }
    let full = ledger.store.stacks() >= MAX_STACKS - SPARE_STACKS;
    // Describing asks the dynamic loader, which may be running a constructor that waits for the ledger.
    drop(ledger);
    let mut description = format!("{}\t{api}", kind.name());
    if full {
        key = frameless;
    } else {
        describe(&native, &mut description);
    }

    let mut ledger = lock(&process.ledger);
    if let Some(&stack) = ledger.stacks.get(&key) {
        return Some((ledger, stack));
    }
    if full {
        ledger.note("warning", "the program has too many distinct call stacks, so later ones are listed with no place");
    }
    let added = (ledger.store.stacks() < MAX_STACKS).then(|| ledger.store.add_stack(&description));
    let Some(Ok(stack)) = added else {
        store::give_up();
        return None;
    };
    ledger.stacks.insert(key, stack);
    Some((ledger, stack))
}

fn describe(native: &Stack, line: &mut String) {
    let modules = modules::loaded();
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
        let _ = write!(line, "\t{tag}\t{}\t{path}", address.wrapping_sub(module.bias));
    }
    for frame in python::frames() {
        let mut file = frame.file();
        if !file.starts_with('<')
            && let Ok(path) = std::path::absolute(&file)
        {
            file = path.to_string_lossy().into_owned();
        }
        let _ = write!(line, "\tp\t{}\t{}\t{}", frame.line().max(0), field(&file), field(&frame.function()));
    }
}
