//! The C library's input and output. The kernel touches their buffers, so a guarded page would fail the call unseen.

use super::{during, host};
use crate::inside::interpose::{Real, before};
use crate::inside::sys::Span;
use crate::tables::Hazard::{self, Read, Write};

fn on_buffer(api: &'static str, start: u64, len: u64, hazard: Hazard) {
    if super::enabled() {
        during(api, || host::io(start as usize..start.saturating_add(len) as usize, hazard));
    }
}

fn on_buffers(api: &'static str, list: u64, count: u64, hazard: Hazard) {
    const IOV_MAX: usize = 1024;
    let len = (count as u32 as usize).min(IOV_MAX) * size_of::<Span>();
    let list = list as usize..(list as usize).saturating_add(len);
    let Some(bytes) = (super::enabled() && host::is_watching()).then(|| host::read(list)).flatten() else { return };
    for [start, len] in bytes.as_chunks().0.as_chunks::<2>().0 {
        on_buffer(api, u64::from_ne_bytes(*start), u64::from_ne_bytes(*len), hazard);
    }
}

macro_rules! functions {
    ($($name:ident = $symbol:literal, $before:expr;)*) => {
        $(before!($name = $symbol, $before);)*

        /// Finds the real functions now, since the first call may come from a signal handler.
        pub(super) fn load() {
            [$(&$name::REAL),*].into_iter().for_each(Real::look_up);
        }
    };
}

type Words = [u64; 5];

functions! {
    read = "read", |[_, at, len, ..]: Words| on_buffer("read", at, len, Write);
    read_chk = "__read_chk", |[_, at, len, ..]: Words| on_buffer("read", at, len, Write);
    pread = "pread", |[_, at, len, ..]: Words| on_buffer("pread", at, len, Write);
    pread64 = "pread64", |[_, at, len, ..]: Words| on_buffer("pread", at, len, Write);
    recv = "recv", |[_, at, len, ..]: Words| on_buffer("recv", at, len, Write);
    recvfrom = "recvfrom", |[_, at, len, ..]: Words| on_buffer("recvfrom", at, len, Write);
    readv = "readv", |[_, list, count, ..]: Words| on_buffers("readv", list, count, Write);
    fread = "fread", |[at, each, count, ..]: Words| on_buffer("fread", at, each.saturating_mul(count), Write);
    fread_chk = "__fread_chk", |[at, _, each, n, _]: Words| on_buffer("fread", at, each.saturating_mul(n), Write);
    write = "write", |[_, at, len, ..]: Words| on_buffer("write", at, len, Read);
    pwrite = "pwrite", |[_, at, len, ..]: Words| on_buffer("pwrite", at, len, Read);
    pwrite64 = "pwrite64", |[_, at, len, ..]: Words| on_buffer("pwrite", at, len, Read);
    send = "send", |[_, at, len, ..]: Words| on_buffer("send", at, len, Read);
    sendto = "sendto", |[_, at, len, ..]: Words| on_buffer("sendto", at, len, Read);
    writev = "writev", |[_, list, count, ..]: Words| on_buffers("writev", list, count, Read);
    fwrite = "fwrite", |[at, each, count, ..]: Words| on_buffer("fwrite", at, each.saturating_mul(count), Read);
}
