//! Links the command so that it starts sooner. Most of a small build is the loader's time and the kernel's.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name: &str| env::var(name).unwrap_or_default();
    // A static PIE has start-up code of its own, which rustc has already chosen.
    if setting("CARGO_CFG_TARGET_ENV") != "gnu" || setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
        return;
    }
    // A PIE would copy and relocate 70 pages.
    println!("cargo::rustc-link-arg-bins=-no-pie");
    // With its own copy of the unwinder, it need not load libgcc_s.
    if let Some(unwinder) = static_unwinder() {
        for argument in ["-Wl,--whole-archive", &unwinder, "-Wl,--no-whole-archive"] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}

fn static_unwinder() -> Option<String> {
    let linker = env::var("RUSTC_LINKER").unwrap_or("cc".into());
    let answer = Command::new(linker).arg("-print-file-name=libgcc_eh.a").output().ok()?.stdout;
    Some(String::from_utf8(answer).ok()?.trim_end().to_owned()).filter(|path| Path::new(path).is_file())
}
