//! Files that mislead objdump or a plain sweep. Each program runs, so its entries are known to be real.

use super::{EXIT, assembled, drop_section_headers, objdump_count, patch, report, syscalls};
use crate::support::Sandbox;

/// Exits with status 7, which nothing but reaching it explains.
const LEAVE: &str = "mov $60, %eax; mov $7, %edi; syscall\n";

/// The program leaves by `LEAVE`, and has these entries with its section headers and without.
#[track_caller]
fn check(sandbox: &Sandbox, expected: &[&str]) {
    sandbox.run("./a.out", &[]).exits(7);
    assert_eq!(syscalls(sandbox, "a.out"), expected);
    patch(sandbox, |bytes| drop_section_headers(bytes));
    sandbox.run("./a.out", &[]).exits(7);
    assert_eq!(syscalls(sandbox, "a.out"), expected, "without section headers");
}

/// The program header of the executable segment.
fn code_header(bytes: &mut [u8]) -> &mut [u8] {
    bytes[64..].chunks_mut(56).find(|header| header[..5] == [1, 0, 0, 0, 5]).unwrap()
}

#[test]
fn no_section_headers_and_no_caller() {
    check(&assembled(&format!("{LEAVE} 1: syscall; ret"), &[]), &["exit", "?"]);
}

#[test]
fn a_symbol_called_syscall() {
    check(&assembled(&format!("call syscall; {LEAVE} syscall: ret"), &[]), &["exit"]);
}

#[test]
fn an_entry_behind_a_data_byte() {
    let ways = ["jmp 1f", "xor %ecx, %ecx; jz 1f", "call 1f", "lea 1f(%rip), %rcx; nop; jmp *%rcx", "push $1f; ret"];
    for way in ways.into_iter().chain([".data; .balign 8; 2: .quad 1f; .text; jmp *2b(%rip)"]) {
        let text = format!("mov $7, %edi; mov $60, %eax; {way}; .byte 0xb8; 1: syscall; nop; nop; ret");
        let sandbox = assembled(&text, &[]);
        sandbox.run("./a.out", &[]).exits(7);
        assert_eq!(objdump_count(&sandbox, "a.out"), 0);
        assert_eq!(syscalls(&sandbox, "a.o").len(), 1, "{way}");
        assert_eq!(syscalls(&sandbox, "a.out").len(), 1, "{way}");
        patch(&sandbox, |bytes| drop_section_headers(bytes));
        assert_eq!(syscalls(&sandbox, "a.out").len(), 1, "{way}");
    }
}

#[test]
fn an_exported_function_behind_a_data_byte() {
    for style in ["--hash-style=gnu", "--hash-style=sysv"] {
        let text = "ret; .byte 0xb8; .globl f; .type f, @function; f: syscall; nop; nop; ret";
        let sandbox = assembled(text, &["-shared", style]);
        patch(&sandbox, |bytes| drop_section_headers(bytes));
        assert_eq!(report(&sandbox, &["a.out"])["sites"][0]["symbol"], "f");
    }
}

#[test]
fn an_entry_inside_an_immediate_counts_only_if_something_jumps_there() {
    let sandbox = assembled(&format!("mov $0x050f, %ecx; lea 0x80cd(%rax), %rax; {LEAVE}"), &[]);
    check(&sandbox, &["exit"]);
    assert_eq!(report(&sandbox, &["a.out"])["upper_bound"], 3);
    sandbox.elfsmith(&["scan", "a.out", "--strict", "--expect", "3"]).succeeds();
    check(&assembled("1: mov $0x050f, %ecx; mov $60, %eax; mov $7, %edi; jmp 1b + 1", &[]), &["exit"]);
}

#[test]
fn prefixes() {
    let text = format!("mov $39, %eax; .byte 0x48, 0x0f, 0x05; mov $110, %eax; .byte 0x66, 0x2e, 0x0f, 0x05; {LEAVE}");
    check(&assembled(&text, &[]), &["getpid", "getppid", "exit"]);
}

/// They are not run, because a kernel may be built without them.
#[test]
fn the_32_bit_entries_take_32_bit_numbers() {
    check(
        &assembled(&format!("{LEAVE} mov $4, %eax; int $0x80; mov $1, %eax; sysenter; int $0x81"), &[]),
        &["exit", "write", "exit"],
    );
}

#[test]
fn code_past_the_end_of_its_segment() {
    let sandbox = assembled(&format!("nop; {LEAVE}"), &[]);
    patch(&sandbox, |bytes| {
        let header = code_header(bytes);
        header[32..40].copy_from_slice(&1u64.to_le_bytes());
        header[40..48].copy_from_slice(&1u64.to_le_bytes());
    });
    check(&sandbox, &["exit"]);
}

/// Adds a copy of the code's program header, after `edit` has changed the two.
fn add_code_segment(bytes: &mut [u8], edit: impl FnOnce(&mut [u8], &mut [u8])) {
    let mut second = code_header(bytes).to_vec();
    edit(code_header(bytes), &mut second);
    let end = 64 + 56 * usize::from(bytes[56]);
    bytes[end..end + 56].copy_from_slice(&second);
    bytes[56] += 1;
}

fn add_to_fields(header: &mut [u8], offsets: &[usize], change: i64) {
    for &at in offsets {
        let value = i64::from_le_bytes(header[at..at + 8].try_into().unwrap()) + change;
        header[at..at + 8].copy_from_slice(&value.to_le_bytes());
    }
}

#[test]
fn an_entry_that_straddles_two_segments() {
    // The second segment starts on the page after the first's, or shares a page with it.
    for second_start in [0x2000, 0x1800] {
        let sandbox = assembled("mov $60, %eax; mov $7, %edi; .org 0x1fff, 0x90; syscall", &[]);
        let split = |first: &mut [u8], second: &mut [u8]| {
            add_to_fields(first, &[32, 40], second_start - 0x2001);
            add_to_fields(second, &[8, 16], second_start);
            add_to_fields(second, &[32, 40], -second_start);
        };
        patch(&sandbox, |bytes| add_code_segment(bytes, split));
        check(&sandbox, &["exit"]);
    }
}

#[test]
fn data_that_shares_the_segment() {
    let text =
        format!("lea 1f(%rip), %rsi; {LEAVE} .section .rodata; 1: .byte 15, 5, 0xcd, 0x80, 0, 0; .data; .byte 15, 5");
    let sandbox = assembled(&text, &["-z", "noseparate-code"]);
    check(&sandbox, &["exit"]);
    assert_eq!(report(&sandbox, &["a.out"])["upper_bound"], 4);
}

#[test]
fn a_table_among_the_code() {
    let sandbox =
        assembled(&format!("call 1f; .type table, @object; table: .byte 15, 5, 0xc3; .size table, 3; 1: {LEAVE}"), &[]);
    sandbox.run("./a.out", &[]).exits(7);
    assert_eq!(syscalls(&sandbox, "a.out"), ["exit"]);
}

#[test]
fn code_that_claims_to_be_data() {
    let in_rodata = format!("lea 1f(%rip), %rcx; jmp *%rcx; .section .rodata; 1: {LEAVE}");
    check(&assembled(&in_rodata, &["-z", "noseparate-code"]), &["exit"]);
    check(&assembled(&format!("nop; .type table, @object; table: {LEAVE} .size table, . - table"), &[]), &["exit"]);
}

#[track_caller]
fn refuses(edit: impl FnOnce(&mut Vec<u8>), reason: &str) {
    let sandbox = assembled(EXIT, &[]);
    patch(&sandbox, edit);
    sandbox.elfsmith(&["scan", "a.out", "--expect", "0"]).exits(2).prints("").complains(reason);
}

#[test]
fn what_cannot_be_measured_gets_no_count() {
    refuses(Vec::clear, "not an ELF file");
    refuses(|bytes| bytes.truncate(30), "truncated");
    refuses(|bytes| bytes.truncate(bytes.len() - 1), "truncated");
    let cut_in_the_code = |bytes: &mut Vec<u8>| {
        drop_section_headers(bytes);
        bytes.truncate(0x1003);
    };
    refuses(cut_in_the_code, "truncated");
    refuses(|bytes| bytes[18] = 21, "machine, number 21");
    refuses(|bytes| code_header(bytes)[4] = 4, "no executable segment");
    refuses(|bytes| add_code_segment(bytes, |_, second| add_to_fields(second, &[8], -0x1000)), "different bytes");

    let sandbox = assembled(".comm __gnu_lto_slim, 1", &[]);
    sandbox.elfsmith(&["scan", "a.o"]).exits(2).prints("").complains("bytecode");
}

#[test]
fn no_damaged_byte_causes_a_panic() {
    let sandbox = assembled(
        &format!(".type _start, @function; call _start; {EXIT} .data; .quad _start"),
        &["-pie", "-E", "-z", "noseparate-code", "-z", "norelro"],
    );
    let mut names = vec!["scan".to_string()];
    for file in ["a.o", "a.out"] {
        let whole = sandbox.read(file);
        // The bytes that decide the size and the sign of a field of either width.
        for offset in (0..whole.len()).filter(|offset| matches!(offset % 8, 0 | 3 | 7)) {
            let mut bytes = whole.clone();
            bytes[offset] ^= 0xff;
            names.push(format!("{file}.{offset}"));
            sandbox.write(names.last().unwrap(), bytes);
        }
    }
    let finished = sandbox.finish(&mut sandbox.command(crate::support::ELFSMITH, &names)).exits(2);
    assert_eq!(finished.stdout.lines().count() + finished.stderr.matches("error: ").count(), names.len() - 1);
}
