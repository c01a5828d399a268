//! From a path to a file's text, with few system calls and page faults.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use bytes::{Bytes, BytesMut};
use bytestring::ByteString;

use crate::decode;

/// Parsers need tens of bytes for each byte of a data table. Real source stays under half of this.
const MAX_BYTES: u64 = 10 << 20;

/// Small files share blocks of this size.
const BLOCK: usize = 512 << 10;

/// The text, or the reason to skip the file.
pub(super) fn text(path: &Path, is_regular: bool) -> Result<ByteString, String> {
    let unreadable = |error: io::Error| format!("it cannot be read: {error}");
    // Opening a named pipe would wait for a writer.
    if !is_regular && !fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err("it is not a regular file".into());
    }
    let mut file = File::open(path).map_err(unreadable)?;
    let length = file.metadata().map_err(unreadable)?.len();
    within_limit(length)?;
    // One read nearly always gives the length that was promised. `read_to_end` would make four calls to be sure.
    with_room(length as usize + 1, |room| {
        let read = file.read(room).map_err(unreadable)?;
        room.truncate(read);
        let is_whole = read as u64 == length;
        if is_whole && decode::is_as_read(room) {
            let bytes: Bytes = room.split().freeze();
            return ByteString::try_from(bytes.clone()).or_else(|_| source_text(bytes.to_vec()).map(Into::into));
        }
        let mut bytes = room.to_vec();
        if !is_whole {
            file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        }
        source_text(bytes).map(Into::into)
    })
}

/// Lends this many zeroes. What is not split off them is used again.
fn with_room<T>(length: usize, work: impl FnOnce(&mut BytesMut) -> T) -> T {
    thread_local!(static ROOM: RefCell<BytesMut> = RefCell::default());
    ROOM.with_borrow_mut(|shared| {
        shared.clear();
        let mut own;
        let room = if shared.capacity() >= length {
            shared
        } else if length > BLOCK / 16 {
            own = block(length);
            &mut own
        } else {
            *shared = block(BLOCK);
            shared
        };
        room.resize(length, 0);
        work(room)
    })
}

/// Linux is asked for the pages in one call, which costs half as much as a fault on each.
fn block(capacity: usize) -> BytesMut {
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
    let mut block = BytesMut::with_capacity(capacity);
    #[cfg(target_os = "linux")]
    {
        use rustix::mm::{Advice, madvise};

        let skipped = block.as_ptr().addr().wrapping_neg() % 4096;
        let pages = &mut block.spare_capacity_mut()[skipped..];
        // SAFETY: the range is this block's own, and the advice changes none of its bytes. It is harmless if it fails,
        // as it does before Linux 5.14 and with larger pages.
        #[expect(unsafe_code)]
        let _ = unsafe { madvise(pages.as_mut_ptr().cast(), pages.len(), Advice::LinuxPopulateWrite) };
    }
    block
}

/// A source file's text, or the reason to skip it.
pub(crate) fn source_text(bytes: Vec<u8>) -> Result<String, String> {
    within_limit(bytes.len() as u64)?;
    decode::text(bytes)
}

fn within_limit(length: u64) -> Result<(), String> {
    if length > MAX_BYTES { Err(format!("it is larger than {} MiB", MAX_BYTES >> 20)) } else { Ok(()) }
}
