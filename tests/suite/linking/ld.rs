//! `elfsmith ld`, called by cc as its linker.

use std::os::unix::fs::symlink;

use super::{cc, readelf};
use crate::support::{ELFSMITH, Finished, Sandbox};

const MAIN: &str = "int value(void); int main(void) { return value(); }";

pub fn with_linker() -> Sandbox {
    let sandbox = Sandbox::new();
    symlink(env!("CARGO_BIN_EXE_elfsmith-ld"), sandbox.write("tools/.keep", "").path("tools/ld")).unwrap();
    sandbox
}

pub fn link(sandbox: &Sandbox, arguments: &str) -> Finished {
    sandbox.run("cc", &["-Btools", "-Wl,-rpath,$ORIGIN"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>())
}

#[track_caller]
pub fn link_and_run(sandbox: &Sandbox, arguments: &str) -> Finished {
    link(sandbox, arguments).succeeds();
    sandbox.run("./a.out", &[])
}

fn object(sandbox: &Sandbox, name: &str, source: &str) {
    cc(sandbox, name, &["-fPIC"], source);
}

fn exports(sandbox: &Sandbox, file: &str) -> String {
    let names = sandbox.run("nm", &["-D", "--defined-only", "--format=just-symbols", file]).succeeds().stdout;
    names.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn cc_links_objects_and_il_into_a_signed_program() {
    let sandbox = with_linker();
    object(&sandbox, "main.o", MAIN);
    sandbox.write("value.ssa", "export function w $value() {\n@start\nret 7\n}\n");
    for flags in ["-pie", "-no-pie", "-Wl,-z,now,--gc-sections,--hash-style=sysv,-plugin-opt=O2"] {
        link_and_run(&sandbox, &format!("main.o -Wl,value.ssa,--build-id {flags}")).exits(7);
        assert!(readelf(&sandbox, "-p.comment", "a.out").contains("Linker: elfsmith"));
        assert!(readelf(&sandbox, "-n", "a.out").contains("Build ID"));
    }
}

#[test]
fn the_build_id_follows_the_contents_and_not_the_threads() {
    let sandbox = with_linker();
    object(&sandbox, "main.o", MAIN);
    let built = [(1, "1"), (1, "4"), (2, "1")].map(|(value, threads)| {
        object(&sandbox, "value.o", &format!("int value(void) {{ return \"\\{value}\"[0]; }}"));
        let flags = format!("-Wl,--build-id,--gc-sections,--threads={threads}");
        let mut command = sandbox.command("cc", &["-Btools", "main.o", "value.o", &flags]);
        sandbox.finish(command.env("ELFSMITH_BUDGETS", "tiny")).succeeds();
        sandbox.run("./a.out", &[]).exits(value);
        (sandbox.read("a.out"), readelf(&sandbox, "-n", "a.out"))
    });
    assert!(built[0] == built[1] && built[0].1 != built[2].1);
}

#[test]
fn an_archive_serves_what_is_undefined_in_its_turn() {
    let sandbox = with_linker();
    object(&sandbox, "main.o", MAIN);
    for value in [1, 2] {
        object(&sandbox, &format!("{value}.o"), &format!("int value(void) {{ return {value}; }}"));
        sandbox.run("ar", &["rcT", &format!("lib{value}.a"), &format!("{value}.o")]).succeeds();
    }
    link_and_run(&sandbox, "lib1.a main.o lib2.a").exits(2);
    link_and_run(&sandbox, "lib1.a main.o").exits(1);
    link_and_run(&sandbox, "-Wl,-u,value lib1.a main.o lib2.a").exits(1);
    link_and_run(&sandbox, "-Wl,--whole-archive lib1.a -Wl,--no-whole-archive main.o lib2.a").exits(1);
    link(&sandbox, "main.o lib1.a 2.o").exits(1).complains("lib1.a(1.o)").complains("2.o");
    link_and_run(&sandbox, "main.o 2.o 1.o -Wl,-z,muldefs").exits(2);
    sandbox.build_and_run(&["lib1.a", "main.o", "lib2.a"]).exits(1);
}

#[test]
fn names_can_be_wrapped_and_assigned() {
    let sandbox = with_linker();
    object(&sandbox, "main.o", MAIN);
    let more = "extern char second[], number[]; char pair[] = {1, 20}; int __real_value(void);
        int __wrap_value(void) { return __real_value() + *second + (long)number; }";
    object(&sandbox, "more.o", more);
    sandbox.write("value.ssa", "export function w $value() {\n@start\nret 3\n}\n");
    sandbox.write("flags", "--wrap value '--defsym=second = pair + 2 - 1' --defsym number=0x10 -Map map");
    link_and_run(&sandbox, "main.o more.o -Wl,value.ssa,@flags").exits(39);
    assert!(String::from_utf8(sandbox.read("map")).unwrap().contains("more.o:(.text)"));
}

#[test]
fn a_version_script_defines_versions_and_hides_the_rest() {
    let sandbox = with_linker();
    let version = |name: &str, value| format!("export function w $\"{name}\"() {{\n@start\nret {value}\n}}\n");
    sandbox.write("lib.ssa", version("value@V1", 1) + &version("value@@V2", 2) + &version("inner", 0));
    sandbox.write("script", "V1 { global: value; local: *; };\nV2 { value; } V1;");
    link(&sandbox, "-shared -Wl,lib.ssa,--version-script,script,-soname,lib.so -o lib.so").succeeds();
    assert_eq!(exports(&sandbox, "lib.so"), "value@V1 value@@V2");
    object(&sandbox, "new.o", MAIN);
    object(&sandbox, "old.o", &format!("__asm__(\".symver value, value@V1\"); {MAIN}"));
    link_and_run(&sandbox, "new.o lib.so").exits(2);
    link_and_run(&sandbox, "old.o lib.so").exits(1);
    link(&sandbox, "-shared -Wl,lib.ssa").exits(1).complains("`V2`");
    link(&sandbox, "-shared new.o -Wl,--default-symver,-h,own.so").succeeds();
    assert_eq!(exports(&sandbox, "a.out"), "main@@own.so");
    sandbox.write("script", "{ absent; };");
    link(&sandbox, "-shared new.o -Wl,--version-script=script,--no-undefined-version").exits(1).complains("`absent`");
}

#[test]
fn flags_say_what_a_library_exports_and_what_can_be_replaced() {
    let sandbox = with_linker();
    object(&sandbox, "main.o", &format!("int data = 10; int code(void) {{ return 20; }} {MAIN}"));
    object(&sandbox, "own.o", "int data = 1; int code(void) { return 2; }");
    object(&sandbox, "value.o", "extern int data; int code(void); int value(void) { return data + code(); }");
    sandbox.write("list", "{ code; };").run("ar", &["rc", "libown.a", "own.o"]).succeeds();
    for (flag, status) in [
        ("-O1", 30),
        ("-Bsymbolic", 3),
        ("-Bsymbolic-functions", 12),
        ("--dynamic-list=list", 21),
        ("--exclude-libs=libown.a", 3),
    ] {
        link(&sandbox, &format!("-shared value.o libown.a -Wl,{flag} -o lib.so")).succeeds();
        link_and_run(&sandbox, "main.o ./lib.so").exits(status);
    }
    assert_eq!(exports(&sandbox, "lib.so"), "value");
}

#[test]
fn what_a_library_leaves_undefined_is_checked_and_bound_lazily() {
    let sandbox = with_linker();
    object(&sandbox, "main.o", MAIN);
    object(&sandbox, "lib.o", "int absent(void); int value(void) { return 4; } int other(void) { return absent(); }");
    link(&sandbox, "-shared lib.o -Wl,--no-undefined").exits(1).complains("`absent`, used by `other` in lib.o");
    link(&sandbox, "-shared lib.o -o lib.so").succeeds();
    link(&sandbox, "main.o ./lib.so").exits(1).complains("`absent`, used by ./lib.so");
    link_and_run(&sandbox, "main.o ./lib.so -Wl,--allow-shlib-undefined").exits(4);
    link(&sandbox, "-shared lib.o -Wl,-z,now -o lib.so").succeeds();
    sandbox.run("./a.out", &[]).exits(127).complains("absent");
}

#[test]
fn an_indirect_library_is_found_and_may_call_the_program() {
    let sandbox = with_linker();
    object(&sandbox, "main.o", &format!("int hook(void) {{ return 6; }} {MAIN}"));
    sandbox.write("far/.keep", "");
    cc(&sandbox, "far/libinner.so", &[], "int hook(void); int inner(void) { return hook(); }");
    cc(&sandbox, "libouter.so", &["-Lfar", "-linner"], "int inner(void); int value(void) { return inner(); }");
    link(&sandbox, "main.o -L. -louter -Wl,-rpath-link,far").succeeds();
    sandbox.finish(sandbox.command("./a.out", &[""; 0]).env("LD_LIBRARY_PATH", "far")).exits(6);
}

#[test]
fn a_sysroot_holds_the_folders_and_the_files_of_its_scripts() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "main.ssa",
        "export function $begin() {\n@start\n%n =w call $value()\n%l =l extsw %n\nsyscall 60, %l\nhlt\n}\n",
    );
    sandbox.write("root/usr/lib/libvalue.so", "GROUP ( /own/value.ssa )");
    sandbox.write("root/own/value.ssa", "export function w $value() {\n@start\nret 9\n}\n");
    sandbox.elfsmith(&["ld", "--sysroot=root", "-e", "begin", "main.ssa", "-lvalue"]).succeeds();
    sandbox.run("./a.out", &[]).exits(9);
}

#[test]
fn strings_are_merged_and_compressed_debug_information_is_read() {
    let sandbox = with_linker();
    cc(&sandbox, "one.o", &["-O1", "-fPIC"], "const char *one(void) { return \"said twice\"; }");
    let main =
        "const char *one(void);\nint main(void) { const char *volatile two = \"said twice\"; return one() == two; }";
    cc(&sandbox, "main.o", &["-O1", "-fPIC", "-g3", "-gz"], main);
    link_and_run(&sandbox, "main.o one.o").exits(1);
    let symbols = sandbox.run("nm", &["a.out"]).succeeds().stdout;
    let address = symbols.lines().find_map(|line| line.strip_suffix(" T main")).unwrap();
    sandbox.run("addr2line", &["-se", "a.out", address]).prints("unit.c:2\n");
}

#[test]
#[ignore = "needs binutils 2.40, with zstd"]
fn debug_information_may_be_compressed_with_zstd() {
    let sandbox = with_linker();
    cc(&sandbox, "plain.o", &["-g3", "-fPIC"], "int main(void) { return 3; }");
    sandbox.run("objcopy", &["--compress-debug-sections=zstd", "plain.o", "packed.o"]).succeeds();
    assert!(readelf(&sandbox, "-t", "packed.o").contains("ZSTD"));
    let dumps = ["plain.o", "packed.o"].map(|object| {
        link_and_run(&sandbox, object).exits(3);
        readelf(&sandbox, "--debug-dump=info,rawline,macro", "a.out")
    });
    assert!(dumps[0].contains("unit.c") && dumps[0] == dumps[1]);
}

#[test]
fn a_flag_that_is_not_implemented_is_named_and_the_old_output_stays() {
    let sandbox = Sandbox::new();
    sandbox.write("a.out", "old").write("main.ssa", "export function w $main() {\n@start\ncall $absent()\nret 0\n}\n");
    for flag in ["-r", "-Tscript", "--emit-relocs", "-export-nothing", "--pop-state", "--gc-sections=yes", "-o"] {
        sandbox.elfsmith(&["ld", "main.ssa", flag]).exits(1).complains(flag);
    }
    for (flag, value) in [("-z", "ibt"), ("-m", "elf_i386"), ("--defsym", "a=b*2")] {
        sandbox.elfsmith(&["ld", "main.ssa", flag, value]).exits(1).complains(&format!("{flag} {value}"));
    }
    sandbox.elfsmith(&["ld", "main.ssa"]).exits(1).complains("`absent`");
    assert_eq!(sandbox.read("a.out"), b"old");
    sandbox.run(ELFSMITH, &["ld", "-v"]).succeeds().mentions("GNU");
}

#[test]
fn rustc_links_without_start_files() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.rs", "fn main() { std::process::exit(4 + std::thread::spawn(|| panic!()).join().is_err() as i32) }");
    sandbox.run("rustc", &["a.rs", concat!("-Clinker=", env!("CARGO_BIN_EXE_elfsmith-ld"))]).succeeds();
    sandbox.run("./a", &[]).exits(5);
}
