//! The CUDA device: finding it, naming it, and measuring what a handle costs on it.

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use cudarc::driver::{CudaContext, DriverError};

use crate::Evidence;

pub(crate) struct Gpu {
    ordinal: usize,
    context: OnceLock<Result<Arc<CudaContext>, String>>,
    prices: Mutex<BTreeMap<String, Option<u64>>>,
}

impl Gpu {
    pub(crate) fn new(ordinal: usize) -> Gpu {
        Gpu { ordinal, context: OnceLock::new(), prices: Mutex::default() }
    }

    fn context(&self) -> Result<&Arc<CudaContext>, String> {
        let ordinal = self.ordinal;
        // cudarc panics when it cannot load the driver.
        let open = || match catch_unwind(|| CudaContext::new(ordinal)) {
            Ok(Ok(context)) => Ok(context),
            Ok(Err(error)) => {
                Err(format!("CUDA device {ordinal} cannot be used ({:?}); check `nvidia-smi` and --device", error.0))
            }
            Err(_) => Err("this machine has no NVIDIA driver; build harnesses here with --emit DIR, and run them on \
                           a machine with a GPU with --run DIR"
                .into()),
        };
        self.context.get_or_init(open).as_ref().map_err(String::clone)
    }

    pub(crate) fn total_memory(&self) -> Result<u64, String> {
        let bytes = self.context()?.total_mem().map_err(|error| format!("CUDA failed with {:?}", error.0))?;
        Ok(bytes as u64)
    }

    pub(crate) fn architecture(&self) -> Option<(i32, i32)> {
        self.context().ok()?.compute_capability().ok()
    }

    pub(crate) fn choose(&self, command: &mut Command) {
        command.env("GPULINT_DEVICE", self.ordinal.to_string());
        if self.ordinal > 0 {
            let visible = std::env::var("CUDA_VISIBLE_DEVICES").ok();
            let chosen = visible.map(|list| list.split(',').nth(self.ordinal).unwrap_or_default().to_owned());
            command.env("CUDA_VISIBLE_DEVICES", chosen.unwrap_or_else(|| self.ordinal.to_string()));
        }
    }

    pub(crate) fn price(&self, evidence: &mut Evidence) {
        let Some(context) = evidence.on_cuda.then(|| self.context().ok()).flatten() else { return };
        evidence.device = context.name().ok();
        // Memory has a price already: its size.
        let Some(growth) = evidence.growth.as_ref().filter(|_| evidence.bytes == Some(0)) else { return };
        let mut prices = self.prices.lock().unwrap_or_else(PoisonError::into_inner);
        let price = *prices.entry(growth.kind.clone()).or_insert_with(|| match growth.kind.as_str() {
            "stream" => measure(context, || context.new_stream()).ok(),
            "event" => measure(context, || context.new_event(None)).ok(),
            _ => None,
        });
        evidence.bytes = match (&growth.handles[..], &growth.rounds[..]) {
            ([.., before, after], [.., earlier, later]) => {
                price.map(|price| price * (after - before) / (later - earlier))
            }
            _ => price.zip(growth.handles.last()).map(|(price, handles)| price * handles),
        };
    }
}

/// Free memory moves in steps of 2 MiB, and a context starts with some streams to spare. So it is measured over a
/// second batch of handles.
fn measure<T>(context: &CudaContext, make: impl Fn() -> Result<T, DriverError>) -> Result<u64, DriverError> {
    const BATCH: usize = 128;
    let batch = || (0..BATCH).map(|_| make()).collect::<Result<Vec<_>, _>>();
    let _first = batch()?;
    let (before, _) = context.mem_get_info()?;
    let _second = batch()?;
    let (after, _) = context.mem_get_info()?;
    Ok((before.saturating_sub(after) / BATCH) as u64)
}
