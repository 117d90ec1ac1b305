//! Links the command at a fixed address. As a PIE it would copy and relocate 70 pages at each start, which is an eighth
//! of a small build.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name: &str| env::var(name).unwrap_or_default();
    // A static PIE has start-up code of its own, which rustc has already chosen.
    if setting("CARGO_CFG_TARGET_ENV") == "gnu" && !setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
