//! `elfsmith ld` as the code generator for bitcode, and its cache of compiled dependencies.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;

use crate::support::{Finished, Sandbox};

const MAIN: &str = "int one(void), two(void); int main(void) { return one() + two(); }";

/// `main.o` and `lib.a` hold bitcode. The archive's last member cannot be compiled, and nothing needs it.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    symlink(env!("CARGO_BIN_EXE_elfsmith"), sandbox.path("elfsmith-ld")).unwrap();
    compile(&sandbox, "main", MAIN);
    compile(&sandbox, "one", "int one(void) { return 10; }");
    let odd = "__asm__(\".globl label; label: ret\"); __attribute__((ms_abi)) int odd(void) { return 0; }";
    compile(&sandbox, "odd", odd);
    change_two(&sandbox, 2);
    sandbox
}

fn compile(sandbox: &Sandbox, name: &str, source: &str) {
    let file = format!("{name}.c");
    sandbox.write(&file, source).run("clang-19", &["-O2", "-flto", "-c", &file]).succeeds();
}

fn change_two(sandbox: &Sandbox, result: i32) {
    compile(sandbox, "two", &format!("int two(void) {{ return {result}; }}"));
    sandbox.run("llvm-ar-19", &["rcs", "lib.a", "one.o", "two.o", "odd.o"]).succeeds();
}

fn link_with(sandbox: &Sandbox, flags: &[&str], environment: &[(&str, &str)]) -> Finished {
    let linker = format!("--ld-path={}", sandbox.path("elfsmith-ld").display());
    let mut command = sandbox.command("clang-19", &[&["-flto", &linker, "main.o", "lib.a"], flags].concat());
    sandbox.finish(command.env("ELFSMITH_CACHE", sandbox.path("cache")).envs(environment.iter().copied()))
}

/// Gives the program, once it has exited as it should.
fn link(sandbox: &Sandbox, flags: &[&str], status: i32) -> Vec<u8> {
    link_with(sandbox, flags, &[]).succeeds();
    sandbox.run("./a.out", &[]).exits(status);
    sandbox.read("a.out")
}

/// An entry that is written again is a new file.
fn entries(sandbox: &Sandbox) -> Vec<(PathBuf, u64)> {
    let entries = fs::read_dir(sandbox.path("cache")).into_iter().flatten().map(Result::unwrap);
    let mut entries: Vec<_> = entries.map(|entry| (entry.path(), entry.metadata().unwrap().ino())).collect();
    entries.sort();
    entries
}

#[test]
#[ignore = "needs clang-19 and llvm-19"]
fn a_second_link_compiles_only_what_changed() {
    let sandbox = project();
    link(&sandbox, &["-O2", "-Wl,--whole-program"], 12);
    assert_eq!(entries(&sandbox), []);
    let (program, first) = (link(&sandbox, &["-O2"], 12), entries(&sandbox));
    assert_eq!(first.len(), 2);
    assert!(link(&sandbox, &["-O2"], 12) == program && entries(&sandbox) == first);

    change_two(&sandbox, 5);
    link(&sandbox, &["-O2"], 15);
    let second = entries(&sandbox);
    assert!(second.len() == 3 && first.iter().all(|entry| second.contains(entry)));
    link(&sandbox, &["-O0"], 15);
    assert_eq!(entries(&sandbox).len(), 6, "other flags have their own entries, and at -O0 `main.o` has one too");
}

#[test]
#[ignore = "needs clang-19 and llvm-19"]
fn the_state_of_the_cache_never_shows_in_the_output() {
    let sandbox = project();
    let program = link(&sandbox, &["-O2"], 12);
    let [(first, _), (second, _)] = &entries(&sandbox)[..] else { panic!("each member that compiles has an entry") };
    let whole = fs::read(first).unwrap();
    let flipped: Vec<u8> = whole.iter().map(|&byte| if byte == 0xb8 { 0xb9 } else { byte }).collect();
    for damaged in [&whole[..whole.len() / 2], &flipped, &fs::read(second).unwrap(), &[]] {
        fs::write(first, damaged).unwrap();
        assert!(link(&sandbox, &["-O2"], 12) == program);
    }
    for environment in [("ELFSMITH_CACHE_MIB", "0"), ("ELFSMITH_CACHE", "main.c/no-folder")] {
        link_with(&sandbox, &["-O2"], &[environment]).succeeds();
        assert!(sandbox.read("a.out") == program);
    }

    fs::remove_dir_all(sandbox.path("cache")).unwrap();
    let outputs = ["a", "b", "c", "d"];
    std::thread::scope(|scope| {
        let sandbox = &sandbox;
        for output in outputs {
            scope.spawn(move || link_with(sandbox, &["-O2", "-o", output], &[]).succeeds());
        }
    });
    assert!(outputs.iter().all(|output| sandbox.read(output) == program) && entries(&sandbox).len() == 2);
}

#[test]
#[ignore = "needs clang-19 and llvm-19"]
fn a_member_that_cannot_be_compiled_is_an_error_once_it_is_needed() {
    let sandbox = project();
    for name in ["odd", "label"] {
        compile(&sandbox, "main", &format!("int {name}(void); int main(void) {{ return {name}(); }}"));
        link_with(&sandbox, &["-O2"], &[]).exits(1).complains("`win64cc`").complains("lib.a(odd.o), byte ");
    }
}
