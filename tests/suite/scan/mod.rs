//! `elfsmith scan`, on files that binutils or the tests themselves make.

mod machines;
mod traps;

use serde_json::{Value, json};

use crate::support::Sandbox;

const EXIT: &str = "mov $60, %eax; xor %edi, %edi; syscall\n";

/// A folder whose `a.out` is linked from assembly that starts at `_start`.
fn assembled(text: &str, link_flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.s", format!(".globl _start\n.text\n_start:\n{text}\n"));
    sandbox.run("as", &["a.s", "-o", "a.o"]).succeeds();
    sandbox.run("ld", &[&["a.o"], link_flags].concat()).succeeds();
    sandbox
}

/// Changes the bytes of `a.out`, which keeps its permissions.
fn patch(sandbox: &Sandbox, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = sandbox.read("a.out");
    edit(&mut bytes);
    sandbox.write("a.out", bytes);
}

/// Zeroes `e_shoff`, `e_shnum` and `e_shstrndx` of a 64-bit file.
fn drop_section_headers(bytes: &mut [u8]) {
    bytes[40..48].fill(0);
    bytes[60..64].fill(0);
}

fn report(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    let output = sandbox.elfsmith(&[&["scan", "--json"], arguments].concat()).succeeds().stdout;
    serde_json::from_str::<Value>(&output).unwrap()["files"][0].take()
}

/// The syscall of each counted site, or `?`.
fn syscalls(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let report = report(sandbox, &[file]);
    report["sites"].as_array().unwrap().iter().map(|site| site["syscall"].as_str().unwrap_or("?").into()).collect()
}

fn objdump_count(sandbox: &Sandbox, file: &str) -> usize {
    let listing = sandbox.run("objdump", &["-d", "--no-show-raw-insn", file]).succeeds().stdout;
    listing.lines().filter(|line| line.trim_end().ends_with(":\tsyscall")).count()
}

#[test]
fn agrees_with_objdump_on_the_system_libc() {
    let sandbox = Sandbox::new();
    let libc = sandbox.run("cc", &["-print-file-name=libc.so.6"]).succeeds().stdout;
    let count = objdump_count(&sandbox, libc.trim());
    assert!(count > 100);
    sandbox.elfsmith(&["scan", libc.trim(), "--expect", &count.to_string()]).succeeds();
}

#[test]
fn a_static_program_has_the_same_count_without_section_headers() {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", "int puts(const char *); int main(void) { return puts(\"hello\") < 0; }");
    sandbox.run("cc", &["-static", "a.c"]).succeeds();
    let count = objdump_count(&sandbox, "a.out");
    assert!(count > 10);
    sandbox.elfsmith(&["scan", "a.out", "--expect", &count.to_string()]).succeeds();
    patch(&sandbox, |bytes| drop_section_headers(bytes));
    sandbox.run("./a.out", &[]).succeeds().prints("hello\n");
    sandbox.elfsmith(&["scan", "a.out", "--expect", &count.to_string()]).succeeds();
}

#[test]
fn lists_address_symbol_and_syscall() {
    let sandbox = assembled(
        &format!("mov $0x50f, %ecx; call ask; {EXIT} ask: mov %ecx, %eax; syscall; ret"),
        &["-Ttext=0x401000"],
    );
    sandbox.run("./a.out", &[]).succeeds();
    insta::assert_snapshot!(sandbox.elfsmith(&["scan", "--list", "--strict", "a.out"]).succeeds().stdout, @r"
    a.out: 3 kernel entries (upper bound 3)
      0x401001    _start+0x1                        syscall   (bytes only)
      0x401011    _start+0x11                       syscall   exit
      0x401015    ask+0x2                           syscall   syscall_1295
    ");
    let site = |address, symbol, syscall: Value, seen| {
        json!({
            "address": address, "member": null, "section": null, "symbol": symbol, "instruction": "syscall",
            "syscall": syscall, "syscalls": [seen], "open": false, "decoded": true,
        })
    };
    let sites = [site(0x401011, "_start", "exit".into(), "exit"), site(0x401015, "ask", Value::Null, "syscall_1295")];
    assert_eq!(report(&sandbox, &["a.out"]), json!({ "file": "a.out", "count": 2, "upper_bound": 3, "sites": sites }));
}

#[test]
fn names_a_number_only_if_every_path_agrees() {
    let text = "
        mov $39, %ebx; mov $2, %r12d
        1: mov %ebx, %eax; syscall; dec %r12d; jnz 1b
        push $110; pop %rax; syscall
        mov $39, %eax; test %esp, %esp; jz 2f; mov $110, %eax; 2: syscall
        mov $0x100, %eax; mov $62, %al; syscall
        mov $39, %al; syscall
        mov $39, %eax; call 3f; syscall
        mov $9999, %eax; syscall";
    let sandbox = assembled(&format!("{text}\n{EXIT} 3: mov $110, %eax; ret"), &[]);
    assert_eq!(syscalls(&sandbox, "a.out"), ["getpid", "getppid", "?", "getrandom", "?", "?", "syscall_9999", "exit"]);
}

#[test]
fn reads_objects_and_archives() {
    let sandbox = assembled(
        &format!("{EXIT} .section .text.other, \"ax\"; other: mov $other, %eax; syscall; .data; .byte 15, 5"),
        &[],
    );
    sandbox.run("ar", &["rc", "a.a", "a.o"]).succeeds();
    assert_eq!(syscalls(&sandbox, "a.o"), ["exit", "?"]);
    sandbox
        .elfsmith(&["scan", "a.a", "--list", "--strict", "--expect", "2"])
        .succeeds()
        .mentions("a.o:.text.other:0x5  other+0x5");
}

#[test]
fn names_stay_text() {
    let sandbox = assembled(&format!("nop\n\"odd\\\"\x1b[31m\": {EXIT}"), &[]);
    assert_eq!(report(&sandbox, &["a.out"])["sites"][0]["symbol"], "odd\"\x1b[31m");
    assert!(!sandbox.elfsmith(&["scan", "a.out", "--list"]).succeeds().mentions("odd").stdout.contains('\x1b'));
}

#[test]
fn the_worst_file_decides_the_status() {
    let sandbox = assembled(EXIT, &[]);
    sandbox.elfsmith(&["scan", "a.out", "a.o", "--expect", "1"]).succeeds();
    sandbox.elfsmith(&["scan", "a.out", "--expect", "0"]).exits(1).complains("a.out has 1 kernel entry, not 0");
    let finished = sandbox.elfsmith(&["scan", "a.s", "missing", "a.out", "--expect", "0"]).exits(2);
    finished.prints("a.out: 1 kernel entry (upper bound 1)\n").complains("not an ELF file").complains("missing");
}
