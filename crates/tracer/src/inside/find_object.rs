//! `_dl_find_object` for the unwinder that is linked in.
//!
//! A recent libgcc calls that function, which came with glibc 2.35. The build sends its calls here, so that the tracer
//! loads wherever gpulint itself runs.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use super::sys;

const PT_GNU_EH_FRAME: u32 = 0x6474_e550;

/// The start of `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    start: u64,
    end: u64,
    link_map: u64,
    eh_frame: u64,
}

#[cfg_attr(preload, unsafe(export_name = "__wrap__dl_find_object"))]
unsafe extern "C" fn find_object(address: u64, found: *mut Found) -> c_int {
    static REAL: OnceLock<Option<unsafe extern "C" fn(u64, *mut Found) -> c_int>> = OnceLock::new();
    // SAFETY: that is the function's type, and the unwinder passes room for the whole struct.
    unsafe {
        match REAL.get_or_init(|| sys::symbol(sys::RTLD_DEFAULT, c"_dl_find_object")) {
            Some(real) => real(address, found),
            None => search(address).map_or(-1, |object| {
                found.write(object);
                0
            }),
        }
    }
}

fn search(address: u64) -> Option<Found> {
    unsafe extern "C" fn visit(object: &sys::LoadedObject, _: usize, data: *mut c_void) -> c_int {
        // SAFETY: the loader passes valid headers, and `data` is the pair below.
        let ((address, found), headers) = unsafe {
            (
                &mut *data.cast::<(u64, Option<Found>)>(),
                std::slice::from_raw_parts(object.headers, object.header_count.into()),
            )
        };
        let ranges = |kind: u32| {
            let of_kind = headers.iter().filter(move |header| header.kind == kind);
            of_kind.map(|header| {
                object.bias.wrapping_add(header.address)..object.bias.wrapping_add(header.address + header.size)
            })
        };
        *found = ranges(sys::PT_LOAD).find(|range| range.contains(address)).map(|range| {
            let eh_frame = ranges(PT_GNU_EH_FRAME).next().map_or(0, |table| table.start);
            Found { flags: 0, start: range.start, end: range.end, link_map: 0, eh_frame }
        });
        found.is_some().into()
    }
    let mut asked = (address, None);
    // SAFETY: `visit` takes `data` as this pair.
    unsafe { sys::dl_iterate_phdr(visit, (&raw mut asked).cast()) };
    asked.1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_found_with_its_unwind_table() {
        let code = search as *const () as u64;
        let found = search(code).expect("this function is loaded");
        assert!((found.start..found.end).contains(&code));
        // SAFETY: the table is mapped, and starts with its version.
        assert_eq!(unsafe { *(found.eh_frame as *const u8) }, 1);
        assert!(search(1).is_none());
    }
}
