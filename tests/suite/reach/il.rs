//! What `reach` finds in IL and LLVM IR.

use super::{syscalls, with};

/// `body` is that of `main(l %unknown)`, with `;` for a new line.
#[track_caller]
fn check(body: &str, others: &str, expected: &str) {
    let text = format!("export function w $main(l %unknown) {{;@start;{body};ret 0;}};{others}").replace(';', "\n");
    assert_eq!(syscalls(&with(&text), &["a.ssa"]), expected, "{text}");
}

#[test]
fn numbers_through_copies_and_phis() {
    check("%a =w copy 39;%b =l extsw %a;%c =l copy %b;syscall %c", "", "getpid");
    check("%a =l add 100, 10;syscall_raw %a", "", "getppid");
    check("jnz %unknown, @a, @b;@a;jmp @c;@b;@c;%n =l phi @a 39, @b 110;syscall %n", "", "getpid getppid");
    check("%n =l copy 39;@again;%r =l syscall %n;%n =l copy 110;jnz %r, @again, @done;@done", "", "getpid getppid");
    check("%n =l copy 0;@again;%r =l syscall %n;%n =l add %n, 1;jnz %r, @again, @done;@done", "", "read any");
    check("ret 0;@dead;syscall %unknown", "", "");
}

#[test]
fn numbers_as_the_kernel_reads_them() {
    check("syscall 4294967355", "", "execve");
    check("syscall 1073742344", "", "any");
    check("syscall 9999", "", "syscall_9999");
}

#[test]
fn numbers_through_slots() {
    let through = |between: &str, expected| {
        check(&format!("%s =l alloc8 8;storel 39, %s;{between};%n =l loadl %s;syscall %n"), "", expected);
    };
    through("call $getpid()", "getpid");
    through("storel 110, %s", "getppid");
    through("jnz %unknown, @a, @b;@a;storew 110, %s;@b", "getpid getppid");
    through("storeb 110, %s", "any");
    through("storel %unknown, %s", "any");
    through("call $time(l %s)", "any");
    through("%t =l add %s, %unknown;storel 110, %t", "any");
    through("storel %s, %unknown", "any");
    check("%s =l alloc8 8;%n =l loadl %s;syscall %n;storel 39, %s", "", "any");
    check("%n =l loadl $number;syscall %n", "data $number = { l 39 }", "any");
}

#[test]
fn libc_syscall_with_a_constant_is_that_syscall() {
    check("call $syscall(l 39, ...)", "", "getpid");
    check("call $syscall(l %unknown, ...)", "", "any");
    check("storel $syscall, %unknown", "", "any");
    check("call $syscall(l 39)", "function $syscall(l %n) {;@start;syscall 110;ret;}", "getppid");
}

#[test]
fn numbers_through_wrappers() {
    let wrappers = "function $inner(d %x, w %y, l %n) {;@start;syscall %n;ret;}
        function $outer(env %e, l %n) {;@start;call $inner(d d_0, w 1, l %n);call $outer(env 2, l %n);ret;}
        export function $unused() {;@start;call $outer(l 59);ret;}";
    check("call $outer(env 3, l 39);call $inner(d d_0, w 1, l 110)", wrappers, "getpid getppid");
    check("call $outer(l 39);call $atexit(l $outer)", wrappers, "getpid any");
    // Arguments go by register, not by position.
    check("call $inner(l 1, l 39, l 110)", wrappers, "getpid");
    check("call $inner()", wrappers, "any");
}

#[test]
fn held_addresses_and_constructors_count() {
    let ask = "function $ask() {;@start;syscall 39;ret;}";
    check("", ask, "");
    check("storel $ask, %unknown", ask, "getpid");
    check("%a =l loadl thread $local", &format!("{ask};thread data $local = {{ l $ask }}"), "getpid");
    for section in [".init_array", ".fini_array.00100", ".preinit_array"] {
        check("", &format!("{ask};section \"{section}\" data $entry = {{ l $ask }}"), "getpid");
    }
    let plugins = format!("{ask};section \"plugins\" data $entry = {{ l $ask }}");
    check("", &plugins, "");
    check("%a =l loadl $__start_plugins", &plugins, "getpid");
}

#[test]
fn libc_calls_a_programs_own_allocator() {
    let define = |name| format!("export function ${name}() {{;@start;syscall 39;ret;}}");
    check("call $puts(l %unknown)", &define("malloc"), "getpid");
    check("call $puts(l %unknown)", &define("shutdown"), "");
}

#[test]
fn the_runtime_and_its_stubs_are_looked_into() {
    let sandbox = with(
        "export function $main() {\n@start\ncall $rtl_signal(w 10, l $main)\ncall $rtl_spawn(l $main, l 0)\nret\n}",
    );
    let found = syscalls(&sandbox, &["a.ssa"]);
    let found: Vec<_> = found.split(' ').collect();
    assert!(["clone", "mmap", "rt_sigaction", "rt_sigreturn"].iter().all(|name| found.contains(name)), "{found:?}");
    assert!(!found.contains(&"any"), "{found:?}");
    assert!(syscalls(&sandbox, &["a.ssa", "--from", "_start"]).contains("exit_group"));
}

#[test]
fn llvm_ir_mixes_with_il() {
    let sandbox = with("export function $main() {\n@start\ncall $ask(l 39)\nret\n}");
    let text = r#"define i64 @ask(i64 %number) {
      %slot = alloca i64
      store i64 %number, ptr %slot
      %loaded = load i64, ptr %slot
      %result = call i64 asm sideeffect "syscall", "={ax},{ax},~{rcx},~{r11},~{memory}"(i64 %loaded)
      ret i64 %result
    }"#;
    assert_eq!(syscalls(sandbox.write("b.ll", text), &["a.ssa", "b.ll"]), "getpid");
}
