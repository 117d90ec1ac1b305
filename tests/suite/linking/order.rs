//! Which definition `elfsmith ld` takes where that depends on the order of its inputs. The statuses are GNU ld's, unless
//! a test says otherwise.

use super::cc;
use super::ld::{link, link_and_run, with_linker};
use crate::support::Sandbox;

/// Each source is an object, or a library if its name says so. A definition without a value is common.
fn files(sources: &[(&str, &str)]) -> Sandbox {
    let sandbox = with_linker();
    for (name, source) in sources {
        cc(&sandbox, name, &["-fPIC", "-fcommon"], source);
    }
    sandbox
}

fn archive(sandbox: &Sandbox, name: &str, members: &str) {
    sandbox.run("ar", &["rc", name].into_iter().chain(members.split(' ')).collect::<Vec<_>>()).succeeds();
}

#[test]
fn a_common_symbol_yields_to_a_library_unless_a_weak_definition_has_beaten_that() {
    let sandbox = files(&[
        ("main.o", "extern int x; int main(void) { return x; }"),
        ("common.o", "int x;"),
        ("weak.o", "__attribute__((weak)) int x = 1;"),
        ("strong.so", "int x = 2;"),
        ("weak.so", "__attribute__((weak)) int x = 3;"),
    ]);
    for (inputs, status) in [
        ("common.o ./strong.so", 2),
        ("./strong.so common.o", 2),
        ("./strong.so weak.o common.o", 0),
        ("weak.o ./strong.so common.o", 0),
        ("./strong.so common.o weak.o", 1),
        ("common.o ./strong.so weak.o", 1),
        ("./weak.so ./strong.so common.o", 0),
        // GNU ld cannot link this one, and lld keeps the common symbol.
        ("weak.o common.o ./strong.so", 0),
    ] {
        link_and_run(&sandbox, &format!("-Wl,--no-as-needed main.o {inputs}")).exits(status);
    }
    // The second library makes it an import, and the loader then finds the first.
    link_and_run(&sandbox, "-Wl,--no-as-needed main.o ./weak.so common.o ./strong.so").exits(3);
}

#[test]
fn an_earlier_archive_gives_only_what_would_be_an_error() {
    let sandbox = files(&[
        ("main.o", "int x; int f(void); int main(void) { return f() + x; }"),
        ("x.o", "int x = 10;"),
        ("f.o", "int f(void) { return 1; }"),
    ]);
    archive(&sandbox, "lib.a", "x.o f.o");
    link_and_run(&sandbox, "main.o lib.a").exits(11);
    // This is lld's.
    link_and_run(&sandbox, "lib.a main.o").exits(1);
}

#[test]
fn an_archive_or_a_group_is_searched_again_only_if_a_name_is_new() {
    let sandbox = files(&[
        ("main.o", "extern int x __attribute__((weak)); int f(void); int main(void) { return f() + x; }"),
        ("x.o", "int x = 10;"),
        ("f.o", "int x; int f(void) { return 1; }"),
        ("calls.o", "int x; int rand(void); int f(void) { return 2; } int g(void) { return rand(); }"),
    ]);
    for (members, status) in [(["x.o", "f.o"], 1), (["x.o", "calls.o"], 12)] {
        let [both, first, second] = ["both", "first", "second"].map(|name| format!("{name}{status}.a"));
        archive(&sandbox, &both, &members.join(" "));
        archive(&sandbox, &first, members[0]);
        archive(&sandbox, &second, members[1]);
        link_and_run(&sandbox, &format!("main.o {both}")).exits(status);
        link_and_run(&sandbox, &format!("main.o -Wl,--start-group {first} {second} -Wl,--end-group")).exits(status);
    }
}

#[test]
fn a_search_does_not_return_to_a_name_that_was_defined() {
    let sandbox = files(&[
        ("main.o", "int f(void); int main(void) { return f(); }"),
        ("lib.so", "int g(void) { return 1; }"),
        ("f.o", "__attribute__((visibility(\"hidden\"))) int g(void); int f(void) { return g(); }"),
        ("early.o", "int g(void) { return 2; }"),
        ("late.o", "int g(void) { return 3; }"),
    ]);
    archive(&sandbox, "first.a", "early.o f.o");
    archive(&sandbox, "second.a", "late.o");
    link_and_run(&sandbox, "-Wl,--no-as-needed main.o ./lib.so first.a second.a").exits(3);
    // This is an error under GNU ld.
    link_and_run(&sandbox, "-Wl,--no-as-needed main.o ./lib.so first.a").exits(2);
}

#[test]
fn symbolic_functions_leave_an_ifunc_to_the_loader() {
    let own = "static int one(void) { return 1; } static void *pick(void) { return one; }
        int f(void) __attribute__((ifunc(\"pick\"))); int g(void) { return f(); }";
    let sandbox =
        files(&[("own.o", own), ("main.o", "int g(void); int f(void) { return 2; } int main(void) { return g(); }")]);
    link(&sandbox, "-shared own.o -Wl,-Bsymbolic-functions -o lib.so").succeeds();
    link_and_run(&sandbox, "main.o ./lib.so").exits(2);
}

/// This is lld's. GNU ld refuses the relocation.
#[test]
fn a_pie_may_take_the_address_of_an_import_as_if_it_were_near() {
    let sandbox = files(&[
        ("lib.so", "int f(void) { return 7; }"),
        ("main.o", ".globl main; main: lea f(%rip), %rax; jmp *%rax"),
    ]);
    link_and_run(&sandbox, "-pie main.o ./lib.so").exits(7);
}
