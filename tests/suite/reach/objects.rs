//! What `reach` finds in objects and archives.

use super::{report, syscalls, with};
use crate::support::{MODES, Sandbox};

const FLAG_SETS: [&[&str]; 5] = [
    &["-O0"],
    &["-O2"],
    &["-Os", "-fno-pic"],
    &["-O2", "-fPIC", "-fno-plt"],
    &["-O2", "-ffunction-sections", "-fdata-sections", "-g"],
];

const PRELUDE: &str = r#"
    #define ENTER(number) ({ long r; __asm__ volatile("syscall" : "=a"(r) : "0"(number##L) : "rcx", "r11"); r; })
    #define APART __attribute__((noinline, used))
    long syscall(long, ...);
"#;

#[track_caller]
fn check_c(text: &str, expected: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", format!("{PRELUDE}{text}"));
    for flags in FLAG_SETS {
        sandbox.run("cc", &[&["-c", "a.c"], flags].concat()).succeeds();
        assert_eq!(syscalls(&sandbox, &["a.o"]), expected, "{flags:?}");
    }
}

#[track_caller]
fn check_assembly(text: &str, expected: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("a.s", format!(".globl main; main: {text}\n"));
    sandbox.run("as", &["a.s", "-o", "a.o"]).succeeds();
    assert_eq!(syscalls(&sandbox, &["a.o"]), expected, "{text}");
}

#[test]
fn calls_and_addresses_without_relocations() {
    let text = "
        static APART long called(void) { return ENTER(39); }
        static APART long unused(void) { return ENTER(59); }
        static APART long held(void) { return ENTER(110); }
        long (*volatile pointer)(void);
        int main(void) { pointer = held; return called(); }";
    check_c(text, "getpid getppid");
}

#[test]
fn tables_and_constructors() {
    let text = "
        static APART long first(void) { return ENTER(39); }
        static APART long second(void) { return ENTER(59); }
        __attribute__((constructor)) static void before(void) { ENTER(102); }
        __attribute__((destructor(200))) static void after(void) { ENTER(104); }
        long (*used[])(void) = { 0, first }, (*unused[])(void) = { second };
        int main(int count) { return used[count - 1](); }";
    check_c(text, "getgid getpid getuid");
}

#[test]
fn a_jump_table_belongs_to_its_function() {
    let text = "
        #define CHOOSE(a, b) switch (count) { case 0: return ENTER(a); case 1: return ENTER(b) + 1; \
            case 2: return ENTER(a) * 7; case 3: return ENTER(b) ^ 9; case 4: return ENTER(a) / 3; case 5: return *text; }
        static const char *volatile text = \"text\";
        APART long unused(int count) { CHOOSE(59, 57) return 0; }
        int main(int count) { CHOOSE(39, 110) return 0; }";
    check_c(text, "getpid getppid");
}

#[test]
fn libc_syscall_in_machine_code() {
    check_c("int main(void) { syscall(39); return syscall(110); }", "getpid getppid");
    check_c("int main(int count) { return syscall(count); }", "any");
}

#[test]
fn control_flow_between_symbols() {
    let other = "other: mov $39, %eax; syscall; ret";
    check_assembly(&format!("nop; .p2align 4; {other}"), "getpid");
    check_assembly(&format!("ret; .p2align 4; {other}"), "");
    check_assembly(&format!("call abort; .size main, . - main; .p2align 4; {other}"), "");
    check_assembly(&format!("call abort; {other}"), "getpid");
    check_assembly(&format!("jmp far; .section .far, \"ax\"; {other}; far: movabs $abort, %rax; jmp *%rax"), "");
    check_assembly(&format!("mov $60, %eax; syscall; {other}"), "exit");
    check_assembly(&format!("mov $110, %eax; jz 1f; mov $60, %eax; 1: syscall; {other}"), "exit getpid getppid");
    check_assembly("mov $110, %eax; jmp 1f; other: mov $39, %eax; 1: syscall; ret", "getpid getppid");
    check_assembly("mov $39, %eax; jmp 1f; .byte 0xb8; 1: syscall; nop; nop; ret", "getpid");
    check_assembly(
        &format!("lea 1f(%rip), %rax; ret; .section .rodata; 1: .long 0, other - 1b; .text; {other}"),
        "getpid",
    );
}

#[test]
fn numbers_in_registers() {
    check_assembly("mov $39, %ebx; 1: call abort; mov %ebx, %eax; syscall; jmp 1b", "getpid");
    check_assembly("mov $39, %edx; call abort; mov %edx, %eax; syscall; ret", "any");
    check_assembly("mov $39, %eax; mov $110, %ecx; cmovz %ecx, %eax; syscall; ret", "getpid getppid");
    check_assembly("mov $39, %eax; jz 1f; call __assert_fail; 1: syscall; ret", "getpid");
    check_assembly("mov $39, %eax; syscall; syscall; ret", "getpid any");
    check_assembly("mov $39, %eax; 1: syscall; ret; .section .init_array; .quad 1b", "getpid any");
    check_assembly("mov $elsewhere, %eax; syscall; ret", "any");
    check_assembly("mov $20, %eax; int $0x80; ret", "any");
}

#[test]
fn il_objects_and_archives_mix() {
    let sandbox = with("export function $main() {\n@start\ncall $in_archive(l 39)\ncall $hook()\nret\n}");
    sandbox.write("b.s", ".globl in_archive; in_archive: mov %rdi, %rax; syscall; mov $110, %edi; jmp in_il\n");
    sandbox.write("c.ssa", "export function $in_il(l %number) {\n@start\nsyscall %number\nret\n}");
    sandbox.write("weak.s", ".weak hook; hook: mov $59, %eax; syscall; ret\n");
    sandbox.write("strong.s", ".globl hook; hook: mov $102, %eax; syscall; ret\n");
    sandbox.run("cc", &["-c", "b.s", "weak.s", "strong.s"]).succeeds();
    sandbox.run("ar", &["rc", "lib.a", "b.o", "c.ssa"]).succeeds();
    assert_eq!(syscalls(&sandbox, &["a.ssa", "lib.a", "weak.o"]), "execve getpid getppid");
    assert_eq!(syscalls(&sandbox, &["a.ssa", "lib.a", "weak.o", "strong.o"]), "getpid getppid getuid");
}

#[test]
fn our_own_objects_say_what_their_il_says() {
    let sandbox = with("export function w $main() {\n@start\nsyscall 39\nsyscall_raw 110\nret 0\n}");
    for mode in MODES {
        sandbox.elfsmith(&[&["build", "-c", "a.ssa"], mode].concat()).succeeds();
        assert_eq!(syscalls(&sandbox, &["a.o"]), "getpid getppid", "{mode:?}");
    }
}

#[test]
fn an_unwinder_calls_the_personality() {
    let text = ".cfi_startproc; .cfi_personality 0x1b, handle; ret; .cfi_endproc
        handle: mov $39, %eax; syscall; ret
        unused: .cfi_startproc; mov $59, %eax; syscall; ret; .cfi_endproc";
    check_assembly(text, "getpid");
}

#[test]
fn a_resolver_stands_for_what_it_chooses() {
    let text = "jmp choose; .globl choose; .type choose, @gnu_indirect_function; choose: lea chosen(%rip), %rax; ret";
    check_assembly(&format!("{text}; chosen: mov $39, %eax; syscall; ret"), "getpid");
}

/// Each step of the path must be one that objdump shows in the member that it is said to be in.
#[test]
fn the_path_from_puts_to_write_is_true() {
    let sandbox = Sandbox::new();
    let libc = sandbox.run("cc", &["-print-file-name=libc.a"]).succeeds().stdout;
    let report = report(&sandbox, &[libc.trim(), "--from", "puts", "--why", "write"]);
    let path: Vec<_> =
        report["why"].as_array().unwrap().iter().map(|id| &report["nodes"][id.as_u64().unwrap() as usize]).collect();
    assert_eq!(path[0]["name"], "puts");
    assert_eq!(path[path.len() - 1]["name"], "write");
    for step in path.windows(2) {
        let member = step[0]["file"].as_str().unwrap().rsplit(['(', ')']).nth(1).unwrap();
        sandbox.run("ar", &["x", libc.trim(), member]).succeeds();
        let listing = sandbox.run("objdump", &["-Dr", member]).succeeds();
        listing.mentions(if step[1]["kind"] == "syscall" { "\tsyscall" } else { step[1]["name"].as_str().unwrap() });
    }
}

#[test]
fn a_landing_pad_that_only_an_exception_table_names() {
    let text = ".cfi_startproc; .cfi_lsda 0x1b, .Ltable; ret; .cfi_endproc
        .section .text.pad, \"ax\"; pad: mov $110, %eax; syscall; ret
        .section .gcc_except_table, \"a\"; .Ltable: .quad pad";
    check_assembly(text, "getppid");
}

#[test]
fn an_import_with_a_version_is_still_that_import() {
    let sandbox = Sandbox::new();
    sandbox.write("a.s", ".symver old, syscall@GLIBC_2.2.5; .globl main; main: mov $39, %edi; jmp old\n");
    sandbox.run("as", &["a.s", "-o", "a.o"]).succeeds();
    assert_eq!(syscalls(&sandbox, &["a.o"]), "getpid");
    sandbox.elfsmith(&["reach", "a.o", "--deny", "syscall"]).exits(1);
}

#[test]
fn a_library_behind_a_library_can_call_back() {
    let function = |name: &str, body: &str| format!("export function ${name}() {{\n@start\n{body}\nret\n}}\n");
    let sandbox = with(&(function("main", "call $outer()") + &function("hook", "syscall 110")));
    for (name, body) in [("outer", "call $inner()"), ("inner", "call $hook()")] {
        sandbox.write("b.ssa", function(name, body));
        sandbox.elfsmith(&["build", "--shared", "b.ssa", "-o", &format!("{name}.so")]).succeeds();
    }
    assert_eq!(syscalls(&sandbox, &["a.ssa", "./outer.so", "./inner.so"]), "getppid");
}
