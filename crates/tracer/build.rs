fn main() {
    println!("cargo::rustc-check-cfg=cfg(preload)");
    println!("cargo::rerun-if-changed=build.rs");
    // Tells the crate that embeds the tracer where its source is, wherever Cargo has put it.
    println!("cargo::metadata=source={}/src", std::env::var("CARGO_MANIFEST_DIR").unwrap_or_default());
}
