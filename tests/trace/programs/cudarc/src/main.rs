//! Leaks streams through cudarc. Tests find lines by their `site:` comments.

use cudarc::driver::{CudaContext, DriverError};

fn main() -> Result<(), DriverError> {
    let context = CudaContext::new(0)?;
    for _ in 0..50 {
        drop(context.new_stream()?); // site: dropped
        std::mem::forget(context.new_stream()?); // site: forgotten
    }
    Ok(())
}
