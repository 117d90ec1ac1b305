//! The linker, on what C and C++ compilers produce. Every output is run.

mod compilers;
mod errors;
mod ld;
mod lto;
mod order;
mod outputs;
mod symbols;

use crate::support::Sandbox;

/// Compiles C or assembly to the object or shared library `name`.
#[track_caller]
fn cc(sandbox: &Sandbox, name: &str, flags: &[&str], source: &str) {
    let file = if source.starts_with('.') { "unit.s" } else { "unit.c" };
    let product: &[&str] = if name.ends_with(".o") { &["-c"] } else { &["-shared", "-fPIC"] };
    sandbox.write(file, source).run("cc", &[product, &[file, "-o", name], flags].concat()).succeeds();
}

/// The path of one of cc's own files.
fn cc_file(sandbox: &Sandbox, name: &str) -> String {
    sandbox.run("cc", &[&format!("-print-file-name={name}")]).succeeds().stdout.trim().into()
}

fn readelf(sandbox: &Sandbox, flags: &str, file: &str) -> String {
    let shown = sandbox.run("readelf", &["-W", flags, file]).succeeds();
    assert_eq!(shown.stderr, "");
    shown.stdout
}
