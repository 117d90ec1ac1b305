//! What `reach` finds in finished executables and shared libraries.

use super::{report, syscalls, with};
use crate::support::{Sandbox, project_path};

const PRELUDE: &str = r#"
    #define ENTER(number) ({ long r; __asm__ volatile("syscall" : "=a"(r) : "0"((long)(number)) : "rcx", "r11", "memory"); r; })
    #define APART __attribute__((noipa, used))
"#;

/// Each way of addressing, with and without what tells where functions end.
const FLAG_SETS: [&str; 6] = [
    "-O0 -static -fno-pic",
    "-O2 -static -fno-pic -s",
    "-O2 -static-pie -fPIE -s",
    "-Os -static-pie -fPIE -s -fno-asynchronous-unwind-tables",
    "-O2 -static -fno-pic -s -fno-asynchronous-unwind-tables -Wl,-z,noseparate-code",
    "-O2 -static-pie -fPIE -mcmodel=large",
];

/// For a program without libc, which starts at `start`.
#[track_caller]
fn check_c(text: &str, expected: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", format!("{PRELUDE}{text}"));
    for flags in FLAG_SETS {
        cc(&sandbox, &format!("a.c -nostdlib -estart -fno-stack-protector {flags}"));
        let found = syscalls(&sandbox, &["a.out"]);
        // The large model computes each callee's address, so a wrapper's numbers are unknown.
        assert!(
            found == expected
                || (flags.contains("large") && text.contains("(long n) { return ENTER(n)") && found == "any"),
            "{flags}: {found}"
        );
    }
}

#[track_caller]
fn check_assembly(text: &str, expected: &str) {
    let sandbox = Sandbox::new();
    cc(sandbox.write("a.s", format!(".globl _start; _start: {text}\n")), "a.s -nostdlib -static -Wl,-z,noexecstack");
    assert_eq!(syscalls(&sandbox, &["a.out"]), expected, "{text}");
}

#[track_caller]
fn cc(sandbox: &Sandbox, arguments: &str) {
    sandbox.run("cc", &arguments.split(' ').collect::<Vec<_>>()).succeeds();
}

#[test]
fn calls_addresses_and_tables() {
    let text = "
        static APART long held(void) { return ENTER(110); }
        static APART long listed(void) { return ENTER(102); }
        static APART long packed(void) { return ENTER(104); }
        struct __attribute__((packed)) { char byte; long (*function)(void); } record = { 1, packed };
        long (*volatile pointer)(void), (*table[])(void) = { 0, listed };
        static APART long called(void) { return ENTER(39); }
        void start(long n) { pointer = held; table[n - 1](); record.function(); pointer(); called(); }";
    check_c(text, "getgid getpid getppid getuid");
}

#[test]
fn what_nothing_leads_to_is_left_out() {
    let sandbox = Sandbox::new();
    let text = "APART long unused(int n) { switch (n) { case 0: return ENTER(59); case 1: return ENTER(57) + 1;
            case 2: return ENTER(59) * 7; case 3: return ENTER(57) ^ 9; case 4: return ENTER(59) / 3; } return 0; }
        void start(void) { ENTER(39); }";
    for flags in FLAG_SETS.iter().filter(|flags| !flags.contains("unwind")) {
        cc(sandbox.write("a.c", format!("{PRELUDE}{text}")), &format!("a.c -nostdlib -estart {flags}"));
        assert_eq!(syscalls(&sandbox, &["a.out"]), "getpid", "{flags}");
    }
}

#[test]
fn numbers_through_wrappers_and_the_stack() {
    let text = "
        static APART long first(long n) { return ENTER(n); }
        static APART long seventh(long a, long b, long c, long d, long e, long f, long n) { return first(n); }
        void start(int choice) { first(choice ? 39 : 110); seventh(0, 0, 0, 0, 0, 0, 102); for (;;) first(104); }";
    check_c(text, "getgid getpid getppid getuid");
    check_c(
        "static APART void change(long *n) { *n = 59; } void start(void) { long n = 39; change(&n); ENTER(n); }",
        "any",
    );
    check_c("long n = 39; void start(void) { ENTER(n); }", "any");
}

#[test]
fn numbers_through_arithmetic_and_tests() {
    check_assembly("cmp $1, %edi; sbb %eax, %eax; and $71, %eax; add $39, %eax; syscall; hlt", "getpid getppid");
    check_assembly("sete %al; movzbl %al, %eax; lea 102(%rax,%rax), %eax; syscall; hlt", "getgid getuid");
    check_assembly("mov (%rsp), %rax; test %rax, %rax; jz 1f; mov $19, %eax; 1: syscall; hlt", "read readv");
    check_assembly("mov (%rsp), %rax; test %rax, %rax; jnz 1f; mov $19, %eax; 1: syscall; hlt", "readv any");
    check_assembly("mov (%rsp), %rax; test %al, %al; jz 1f; hlt; 1: syscall; hlt", "any");
    // A second return from setjmp would see the later store.
    check_assembly(
        "sub $8, %rsp; movl $39, (%rsp); call 1f; mov (%rsp), %eax; syscall; movl $59, (%rsp); hlt; 1: ret",
        "any",
    );
}

#[test]
fn a_case_that_is_also_fallen_into_has_both_numbers() {
    let code =
        ".cfi_startproc; mov $39, %eax; lea table(%rip), %rcx; movslq (%rcx,%rdi,4), %rdx; add %rcx, %rdx; jmp *%rdx
        1: mov $110, %eax; 2: syscall; hlt; .cfi_endproc";
    check_assembly(&format!("{code}; .section .rodata; table: .long 1b - table, 2b - table"), "getpid getppid");
    let from_label = code.replace("add %rcx", "lea 1f(%rip), %rcx; add %rcx");
    let found = |text: &str| {
        let sandbox = Sandbox::new();
        cc(sandbox.write("a.s", format!(".globl _start; _start: {text}\n")), "a.s -nostdlib -static");
        syscalls(&sandbox, &["a.out"])
    };
    assert!(found(&format!("{from_label}; .section .rodata; table: .long 0, 2b - 1b")).starts_with("getpid getppid"));
}

#[test]
fn relative_and_narrow_pointers() {
    let other = "hlt; .p2align 4; other: mov $39, %eax; syscall; ret; .data";
    check_assembly(&format!("{other}; .long 7"), "");
    for pointer in [".long other", ".long other - .", ".byte 0; .long other - .", ".quad other - ."] {
        check_assembly(&format!("{other}; {pointer}"), "getpid");
    }
    check_assembly(&format!("lea 1f(%rip), %rax; {other}; 1: .long 0, 0, other - 1b"), "getpid");
}

#[test]
fn an_address_in_a_register_is_followed_to_its_calls() {
    let ask = "hlt; ask: mov %edi, %eax; syscall; ret";
    check_assembly(
        &format!("lea ask(%rip), %rbx; mov $39, %edi; call *%rbx; mov $110, %edi; call *%rbx; {ask}"),
        "getpid getppid",
    );
    for escape in ["push %rbx", "mov %rbx, (%rsi)", "mov %rbx, %rsi; call *%r12", "add $1, %rbx"] {
        check_assembly(&format!("lea ask(%rip), %rbx; {escape}; {ask}"), "any");
    }
}

#[test]
fn executable_data_is_code() {
    let main =
        "export function $main() {\n@start\nstorel $code, $hook\n%code =l volatile loadl $hook\ncall %code()\nret\n}";
    let sandbox =
        with(&format!("{main}\ndata $hook = {{ l 0 }}\nsection \".text\" data $code = {{ b 184, w 110, b 15 5 195 }}"));
    assert_eq!(syscalls(&sandbox, &["a.ssa"]), "getppid");
    assert_eq!(syscalls(&sandbox, &["a.ssa", "--from", "_start"]), "exit_group getppid");
}

/// A program, a library that it needs, and one behind that which only its run path finds.
fn with_libraries() -> Sandbox {
    let sandbox = Sandbox::new();
    let write = |name, text| sandbox.write(name, format!("{PRELUDE}{text}"));
    write(
        "deep/inner.c",
        "long hook(void); long inner(long n) { hook(); return ENTER(n); } void spare(void) { ENTER(169); }",
    );
    write(
        "outer.c",
        "long inner(long); __attribute__((constructor)) static void first(void) { ENTER(102); }
        long outer(void) { return inner(39); }",
    );
    write("a.c", "long outer(void); long hook(void) { return ENTER(110); } void start(void) { outer(); }");
    cc(&sandbox, "-O2 -nostdlib -shared -fPIC deep/inner.c -o deep/libinner.so -s");
    cc(&sandbox, "-O2 -nostdlib -shared -fPIC outer.c -o libouter.so -Ldeep -linner -Wl,-rpath,$ORIGIN/deep -s");
    cc(&sandbox, "-O2 -nostdlib -estart a.c -L. -louter -Wl,-rpath-link,deep -rdynamic -Wl,--no-dynamic-linker -s");
    sandbox
}

#[test]
fn follows_needed_libraries() {
    let sandbox = with_libraries();
    sandbox.elfsmith(&["reach", "a.out"]).exits(1).complains("cannot find libouter.so, which a.out needs");
    assert_eq!(syscalls(&sandbox, &["a.out", "-L."]), "getpid getppid getuid");
    assert_eq!(report(&sandbox, &["a.out", "-L."])["imports"][0]["library"], "libouter.so");
    let path = sandbox.elfsmith(&["reach", "a.out", "-L.", "--why", "getpid"]).succeeds();
    path.mentions("  calls outer  (libouter.so)\n  makes the syscall getpid, through inner  (libinner.so)\n");
    sandbox.elfsmith(&["reach", "a.out", "-L.", "--deny", "reboot", "--deny", "spare"]).succeeds();
    sandbox.elfsmith(&["reach", "a.out", "-L.", "--deny", "inner"]).exits(1);
}

#[test]
fn a_library_starts_at_all_that_it_exports() {
    let sandbox = with_libraries();
    assert_eq!(syscalls(&sandbox, &["libouter.so"]), "getpid getuid");
    assert_eq!(syscalls(&sandbox, &["deep/libinner.so"]), "reboot any");
    assert_eq!(syscalls(&sandbox, &["deep/libinner.so", "--from", "spare"]), "reboot");
    sandbox.elfsmith(&["reach", "libouter.so"]).succeeds().mentions("no file defines hook");
}

#[test]
fn says_what_leaves_the_answer_open() {
    let sandbox = Sandbox::new();
    let text = "#include <dlfcn.h>\n#include <unistd.h>\nint main(int count, char **arguments) {
        void *plugin = dlopen(arguments[1], RTLD_NOW); ((void (*)(void))dlsym(plugin, \"swapoff\"))(); return execv(arguments[2], arguments); }";
    cc(sandbox.write("a.c", text), "a.c");
    cc(sandbox.write("b.c", format!("{PRELUDE}void run(void) {{ ENTER(169); }}")), "-shared b.c -o plugin.so");
    let alone = report(&sandbox, &["a.out"]);
    for gap in ["dlopen can load other libraries", "execve can start other programs"] {
        assert!(alone["open"].as_array().unwrap().contains(&gap.into()), "{}", alone["open"]);
    }
    let has = |report: &serde_json::Value, name: &str| report["syscalls"].as_array().unwrap().contains(&name.into());
    assert!(
        has(&alone, "swapoff") && !has(&alone, "reboot") && has(&report(&sandbox, &["a.out", "plugin.so"]), "reboot")
    );
}

#[test]
fn a_whole_program_is_what_build_would_link() {
    let ask = "function $ask() {\n@start\nsyscall 110\nret\n}";
    let sandbox = with(&format!(
        "{ask}\nexport function w $main() {{\n@start\ncall $ask()\ncall $rtl_spawn(l $main, l 0)\nret 0\n}}"
    ));
    for flags in [&["-O0"][..], &["-O2", "--pie"], &["--rtl-libc"]] {
        sandbox.elfsmith(&[&["build", "a.ssa"], flags].concat()).succeeds();
        assert_eq!(
            syscalls(&sandbox, &[&["a.ssa", "--from", "_start"], flags].concat()),
            syscalls(&sandbox, &["a.out"])
        );
    }
    sandbox.elfsmith(&["reach", "a.ssa", "-O2", "--from", "_start", "--deny", "ask"]).exits(1).complains("calls ask");
}

#[test]
fn an_exception_lands_in_a_part_of_its_own() {
    let text = ".cfi_startproc; .cfi_lsda 0x1b, table; 1: call thrower; 2: hlt; .cfi_endproc
        thrower: .cfi_startproc; hlt; .cfi_endproc
        pads: .cfi_startproc; nop; 3: mov $110, %eax; syscall; hlt; .cfi_endproc
        .section .gcc_except_table, \"a\"
        table: .byte 0x1b; .long pads - .; .byte 0xff, 1, 4; .uleb128 1b - _start, 2b - 1b, 3b - pads, 0";
    check_assembly(text, "getppid");
}

#[test]
fn a_damaged_file_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.elfsmith(&["build", &project_path("examples/hello.ssa")]).succeeds();
    let mut bytes = sandbox.read("a.out");
    sandbox
        .write("short", &bytes[..bytes.len() / 2])
        .elfsmith(&["reach", "short"])
        .exits(1)
        .complains("short is damaged");
    bytes[18] = 183;
    sandbox.write("other", bytes).elfsmith(&["reach", "other"]).exits(1).complains("not an x86-64 executable");
}
