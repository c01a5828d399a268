//! The C types of the releases that take memory's address and nothing else. No other call is swapped.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Prototype {
    pub(super) takes: &'static str,
    pub(super) returns: &'static str,
}

impl Prototype {
    pub(super) fn of(release: &str) -> Option<Prototype> {
        let (takes, returns) = match release {
            "free" => ("void *", "void"),
            "cudaFree" | "cudaFreeHost" | "cudaIpcCloseMemHandle" => ("void *", "cudaError_t"),
            "cuMemFree" | "cuIpcCloseMemHandle" => ("CUdeviceptr", "CUresult"),
            "cuMemFreeHost" => ("void *", "CUresult"),
            "hipFree" | "hipHostFree" | "hipFreeHost" | "hipIpcCloseMemHandle" => ("void *", "hipError_t"),
            "ncclMemFree" => ("void *", "ncclResult_t"),
            _ => return None,
        };
        Some(Prototype { takes, returns })
    }

    /// HIP declares its status `[[nodiscard]]`, so a bare call fails a build with `-Werror`.
    pub(super) fn warns_if_unused(self) -> bool {
        self.returns == "hipError_t"
    }
}
