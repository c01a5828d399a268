//! What each function of the CUDA driver means for the order of work. Positions are those of generated_cuda_meta.h.

use super::cupti::CallbackData;
use crate::inside::races::device::{self, Extent, Memory, Mode, Operand};
use crate::inside::races::host;

/// Numbers are the positions of streams. A call with none uses the default stream.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    /// `(to, from, bytes, …)`
    Copy(Option<usize>),
    /// `(description*, …)`
    Copy2D(Option<usize>),
    /// `(to*, from*, bytes*, count, attributes*, _, attribute count, …)`
    CopyBatch(usize),
    /// `(to, value, count, …)`, with the bytes in each.
    Fill(Option<usize>, u64),
    Launch,
    LaunchEx,
    /// `(stream, function, argument)`
    HostFunction,
    GraphLaunch,
    WriteValue,
    /// It may wait for the host, or for any other work.
    WaitValue,
    /// Work with no operand that is followed.
    Opaque(Option<usize>),
    /// `(pointer, stream)`
    FreeAsync,
    Free,
    FreeHost,
    Allocate(Memory),
    Register,
    /// `(event, stream)`
    Record,
    /// `(context, event)`
    RecordContext,
    /// `(stream, event)`
    StreamWait,
    DestroyEvent,
    /// With whether it only asks.
    AwaitStream(Option<usize>, bool),
    AwaitEvent(usize, bool),
    AwaitDevice,
    CreateStream,
    DestroyStream,
    BeginCapture,
    EndCapture,
    Unload,
}

/// `name` is `callback` with no suffix.
pub(super) fn meaning(name: &str, callback: &str) -> Option<Meaning> {
    use Meaning::*;
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let stream = |at| name.ends_with("Async").then_some(at);
    let has_v2 = callback.contains("_v2");
    Some(match name.trim_end_matches("Async") {
        "cuMemcpy" => Copy(stream(3)),
        "cuMemcpyHtoD" | "cuMemcpyDtoH" | "cuMemcpyDtoD" if has_v2 => Copy(stream(3)),
        "cuMemcpy2D" | "cuMemcpy2DUnaligned" if has_v2 => Copy2D(stream(1)),
        "cuMemcpyBatch" => CopyBatch(if has_v2 { 7 } else { 8 }),
        "cuMemcpyPeer" => Opaque(stream(5)),
        // A copy that is not looked into may be to pageable memory, and then it waits.
        "cuMemcpy3D" | "cuMemcpy3DPeer" => AwaitStream(stream(1), false),
        "cuMemcpyHtoA" | "cuMemcpyAtoH" if has_v2 => AwaitStream(stream(4), false),
        _ if starts(&["cuMemcpy"]) => AwaitDevice,
        // Without a suffix these are the 32-bit functions from before CUDA 3.2.
        "cuMemAlloc" | "cuMemAllocHost" | "cuMemFree" | "cuMemsetD8" | "cuMemsetD16" | "cuMemsetD32"
            if !name.ends_with("Async") && name == callback =>
        {
            return None;
        }
        "cuMemsetD8" => Fill(stream(3), 1),
        "cuMemsetD16" => Fill(stream(3), 2),
        "cuMemsetD32" => Fill(stream(3), 4),
        _ if starts(&["cuMemsetD2D"]) => Opaque(stream(5)),
        "cuLaunchKernel" | "cuLaunchCooperativeKernel" => Launch,
        "cuLaunchKernelEx" => LaunchEx,
        "cuLaunchHostFunc" | "cuStreamAddCallback" => HostFunction,
        "cuGraphLaunch" => GraphLaunch,
        _ if starts(&["cuStreamWriteValue"]) => WriteValue,
        _ if starts(&["cuStreamWaitValue", "cuStreamBatchMemOp"]) => WaitValue,
        "cuMemFree" if name.ends_with("Async") => FreeAsync,
        "cuMemFree" => Free,
        "cuMemFreeHost" | "cuMemHostUnregister" => FreeHost,
        "cuMemAlloc" | "cuMemAllocFromPool" if name.ends_with("Async") => Allocate(Memory::Pooled),
        "cuMemAlloc" => Allocate(Memory::Device),
        "cuMemAllocManaged" => Allocate(Memory::Managed),
        "cuMemAllocHost" | "cuMemHostAlloc" => Allocate(Memory::Pinned),
        "cuMemHostRegister" => Register,
        "cuEventRecord" | "cuEventRecordWithFlags" => Record,
        "cuCtxRecordEvent" | "cuGreenCtxRecordEvent" => RecordContext,
        "cuStreamWaitEvent" => StreamWait,
        "cuEventDestroy" => DestroyEvent,
        "cuStreamSynchronize" => AwaitStream(Some(0), false),
        "cuStreamQuery" => AwaitStream(Some(0), true),
        "cuEventSynchronize" => AwaitEvent(0, false),
        "cuEventQuery" => AwaitEvent(0, true),
        "cuEventElapsedTime" => AwaitEvent(2, true),
        "cuCtxSynchronize" | "cuCtxDestroy" | "cuDevicePrimaryCtxReset" | "cuMemUnmap" | "cuArrayDestroy" => {
            AwaitDevice
        }
        // These order work in ways that are not followed.
        "cuCtxWaitEvent" | "cuGreenCtxWaitEvent" | "cuWaitExternalSemaphores" | "cuSignalExternalSemaphores" => {
            AwaitDevice
        }
        "cuStreamCreate" | "cuStreamCreateWithPriority" | "cuGreenCtxStreamCreate" => CreateStream,
        "cuStreamDestroy" => DestroyStream,
        "cuStreamBeginCapture" | "cuStreamBeginCaptureToGraph" => BeginCapture,
        "cuStreamEndCapture" => EndCapture,
        "cuModuleUnload" | "cuLibraryUnload" => Unload,
        _ => return None,
    })
}

/// One side of a copy.
pub(super) struct Side {
    pub(super) rows: Vec<std::ops::Range<usize>>,
    pub(super) mode: Mode,
    /// Even pageable memory is read only in the copy's turn.
    pub(super) is_late: bool,
}

/// # Safety
/// `data` is of a call with that meaning.
pub(super) unsafe fn sides(meaning: Meaning, data: &CallbackData) -> Vec<Side> {
    const MAX_BATCH: u64 = 16;
    const IN_STREAM_ORDER: u32 = 1;
    let side = |start: u64, bytes: u64, mode| Side {
        rows: host::rows(start as usize, bytes as usize, bytes as usize, 1),
        mode,
        is_late: false,
    };
    unsafe {
        let word = |array: usize, index: u64| *(data.argument(array) as *const u64).add(index as usize);
        match meaning {
            Meaning::Copy(_) => {
                vec![
                    side(data.argument(0), data.argument(2), Mode::Write),
                    side(data.argument(1), data.argument(2), Mode::Read),
                ]
            }
            Meaning::Fill(_, each) => vec![side(data.argument(0), data.argument(2).saturating_mul(each), Mode::Write)],
            Meaning::Copy2D(_) if data.argument(0) != 0 => {
                let plane = |first, mode| {
                    let [x, y, kind, on_host, on_device, _, pitch] = std::array::from_fn(|i| word(0, first + i as u64));
                    let base = match kind as u32 {
                        1 => on_host,
                        2 | 4 => on_device,
                        _ => return None,
                    };
                    let start = base.wrapping_add(y.wrapping_mul(pitch)).wrapping_add(x);
                    let rows = host::rows(start as usize, word(0, 14) as usize, pitch as usize, word(0, 15) as usize);
                    Some(Side { rows, mode, is_late: false })
                };
                [plane(7, Mode::Write), plane(0, Mode::Read)].into_iter().flatten().collect()
            }
            Meaning::CopyBatch(_) if [0, 1, 2, 4].iter().all(|&at| data.argument(at) != 0) => {
                let is_late = data.argument(6) == 1 && *(data.argument(4) as *const u32) == IN_STREAM_ORDER;
                let pair = |index| {
                    let source = Side { is_late, ..side(word(1, index), word(2, index), Mode::Read) };
                    [Some(side(word(0, index), word(2, index), Mode::Write)), is_late.then_some(source)]
                };
                (0..data.argument(3).min(MAX_BATCH)).flat_map(pair).flatten().collect()
            }
            _ => Vec::new(),
        }
    }
}

/// A launch's stream, kernel, list of arguments and `extra`.
///
/// # Safety
/// As for [`sides`]. The seven numbers after a launch's kernel take four words.
pub(super) unsafe fn launch(meaning: Meaning, name: &str, data: &CallbackData) -> Option<[u64; 4]> {
    unsafe {
        let at = |index| data.argument(index);
        match meaning {
            Meaning::LaunchEx => (at(0) != 0).then(|| [*(at(0) as *const u64).add(4), at(1), at(2), at(3)]),
            _ => Some([at(5), at(0), at(6), if name == "cuLaunchKernel" { at(7) } else { 0 }]),
        }
    }
}

/// The words of a kernel's arguments that may be pointers, each with whether to trust it as one.
///
/// A large structure is often filled only in part, and the rest is what the stack held, stale pointers included.
///
/// # Safety
/// These are the arguments of a launch of a kernel with these parameters.
pub(super) unsafe fn words(parameters: &[(usize, usize)], arguments: u64, extra: u64) -> Vec<(u64, bool)> {
    const SMALL: usize = 32;
    const BUFFER: u64 = 1;
    const LOWEST: u64 = 1 << 20;
    let mut words = Vec::new();
    unsafe {
        let options = (0..).map(|index| (extra as *const u64).wrapping_add(2 * index));
        let buffer =
            options.take_while(|&key| extra != 0 && *key != 0).find(|&key| *key == BUFFER).map(|key| *key.add(1));
        for (index, &(offset, size)) in parameters.iter().enumerate() {
            let start = match buffer {
                _ if arguments != 0 => *(arguments as *const u64).add(index),
                Some(buffer) => buffer + offset as u64,
                None => break,
            };
            let all = (0..if start == 0 { 0 } else { size / 8 })
                .map(|at| (at, (start as *const u64).add(at).read_unaligned()));
            let addresses = all.filter(|(_, word)| (LOWEST..1 << 57).contains(word));
            words.extend(addresses.map(|(at, word)| (word, at == 0 || size <= SMALL)));
        }
    }
    words
}

/// What a kernel works on: what its framework named, if it is among the words, and any other word that is trusted.
pub(super) fn operands(words: &[(u64, bool)], position: u64) -> Vec<Operand> {
    let mut operands = device::take_notes(position);
    operands.retain(|operand| words.iter().any(|&(word, _)| word == operand.span.0));
    // A temporary that the call allocated and did not write is no result.
    let is_read = |at| operands.iter().any(|it| it.span.0 == at && it.mode == Mode::Read);
    let is_result = |at| operands.iter().any(|it| it.span.0 == at && it.extent == Extent::Result) && !is_read(at);
    let stays = |it: &&Operand| (it.extent == Extent::Result) == is_result(it.span.0);
    let mut operands: Vec<_> = operands.iter().filter(stays).copied().collect();
    for &(word, _) in words.iter().filter(|(_, is_trusted)| *is_trusted) {
        if operands.iter().all(|operand| operand.span.0 != word) {
            operands.push(Operand::pointer(word, Mode::Unknown));
        }
    }
    operands
}
