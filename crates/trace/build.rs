//! Compiles the tracer as a shared library for the binary to embed, since `cargo install` installs nothing else.

use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rustc-check-cfg=cfg(traceable)");
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") != "linux" || target("ENV") != "gnu" || target("POINTER_WIDTH") != "64" {
        return Ok(());
    }
    println!("cargo::rustc-cfg=traceable");
    let source = PathBuf::from(env::var("DEP_GPULINT_TRACER_SOURCE")?);
    println!("cargo::rerun-if-changed={}", source.display());

    // The system's libgcc_s, once preloaded, would shadow the newer one that a conda environment needs. So it is linked
    // statically where the toolchain can, by a linker script that takes the shared library's name.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("libgcc_s.so"), "INPUT(-lgcc_eh)")?;
    if rustc(&source, &out)?.arg("-L").arg(&out).output()?.status.success() || rustc(&source, &out)?.status()?.success()
    {
        return Ok(());
    }
    Err("could not compile the tracer library".into())
}

fn rustc(source: &Path, out: &Path) -> Result<Command, env::VarError> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.arg(source.join("lib.rs")).arg("-o").arg(out.join("tracer.so"));
    rustc.args(["--crate-name=gpulint_tracer", "--crate-type=cdylib", "--edition=2024", "--cfg=preload"]);
    rustc.args(["--target", &env::var("TARGET")?]);
    // Always optimised: its speed is the traced program's. It unwinds through its own frames, so it keeps their tables.
    rustc.args(["-Copt-level=3", "-Clto", "-Cpanic=abort", "-Cforce-unwind-tables", "-Cstrip=symbols"]);
    rustc.arg("-Clink-arg=-Wl,-z,nodelete,--wrap=_dl_find_object");
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        let mut flag = OsString::from("-Clinker=");
        flag.push(linker);
        rustc.arg(flag);
    }
    Ok(rustc)
}
