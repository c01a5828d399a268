//! Every allocation passes through the crate that names the allocator, and the command's own is not optimised.

/// A check makes millions of small allocations, and the system's allocator took a quarter of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
