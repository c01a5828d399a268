//! Compiles the tracer as a shared library for the binary to embed, since `cargo install` installs nothing else.

use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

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

    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.arg(source.join("lib.rs")).arg("-o").arg(PathBuf::from(env::var("OUT_DIR")?).join("tracer.so"));
    rustc.args(["--crate-name=gpulint_tracer", "--crate-type=cdylib", "--edition=2024", "--cfg=preload"]);
    rustc.args(["--target", &env::var("TARGET")?]);
    // Always optimised: its speed is the traced program's. It unwinds through its own frames, so it keeps their tables.
    rustc.args(["-Copt-level=3", "-Clto", "-Cpanic=abort", "-Cforce-unwind-tables", "-Cstrip=symbols"]);
    rustc.arg("-Clink-arg=-Wl,-z,nodelete");
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        let mut flag = OsString::from("-Clinker=");
        flag.push(linker);
        rustc.arg(flag);
    }
    if !rustc.status()?.success() {
        return Err("could not compile the tracer library".into());
    }
    Ok(())
}
