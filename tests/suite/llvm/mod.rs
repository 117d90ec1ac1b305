//! LLVM IR as input. The programs in `tests/llvm` are written by hand, check themselves, and print nothing if all is
//! well.

mod bitcode;
mod errors;
mod floats;
mod frontends;
mod integers;
mod table;

use std::fs;

use crate::support::{LEVELS, MODES, Sandbox, project_path};

fn program(name: &str) -> String {
    project_path(&format!("tests/llvm/{name}"))
}

fn programs() -> Vec<String> {
    let paths = fs::read_dir(program("")).unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let paths: Vec<String> = paths.filter(|path| path.ends_with(".ll")).collect();
    assert!(!paths.is_empty());
    paths
}

#[test]
fn programs_run_at_every_level_and_in_both_modes() {
    for path in programs() {
        for (level, mode) in LEVELS.into_iter().flat_map(|level| MODES.map(|mode| (level, mode))) {
            let arguments = [&path, &program("support/expect.ll"), "-lm", "--verify", "-g", level];
            Sandbox::new().build_and_run(&[&arguments, mode].concat()).prints("").succeeds();
        }
    }
}

#[test]
fn programs_run_as_objects_as_assembly_and_as_il() {
    for path in programs() {
        let (sandbox, expect) = (Sandbox::new(), program("support/expect.ll"));
        for (flag, output) in [("-c", "unit.o"), ("-S", "unit.s")] {
            sandbox.elfsmith(&["build", &path, &expect, flag, "-o", output]).succeeds();
            sandbox.run("cc", &[output, "-lm"]).succeeds();
            sandbox.run("./a.out", &[]).prints("").succeeds();
        }
        sandbox.elfsmith(&["link", &path, &expect, "-o", "unit.ssa"]).succeeds();
        sandbox.build_and_run(&["unit.ssa", "-lm"]).prints("").succeeds();
    }
}

#[test]
#[ignore = "needs clang-19"]
fn programs_expect_what_llvm_gives() {
    for path in programs() {
        let sandbox = Sandbox::new();
        sandbox.run("clang-19", &["-w", &path, &program("support/expect.ll"), "-lm"]).succeeds();
        sandbox.run("./a.out", &[]).prints("").succeeds();
    }
}

/// LLVM's optimizer merges returns, and its backend parts them again only when it optimizes.
#[test]
fn a_tail_call_may_reach_its_return_through_a_phi() {
    let text = fs::read_to_string(program("tail_calls.ll")).unwrap();
    let merged = "br label %end\nend:\n%result = phi i64 [ %sum, %start ], [ %r, %more ]\nret i64 %result";
    let changed = text.replace("ret i64 %r\nend:\n  ret i64 %sum", merged);
    assert_ne!(changed, text);
    Sandbox::new()
        .write("a.ll", changed)
        .build_and_run(&["a.ll", &program("support/expect.ll"), "-O0"])
        .prints("")
        .succeeds();
}

#[test]
fn a_failed_expectation_is_reported() {
    let text = "declare void @expect(i64, i64)\ndefine i32 @main() {\n call void @expect(i64 4, i64 5)\n ret i32 0\n}";
    let sandbox = Sandbox::new();
    sandbox
        .write("a.ll", text)
        .build_and_run(&["a.ll", &program("support/expect.ll")])
        .prints("check 1: 0x4, not 0x5\n");
}

#[test]
fn threads_line_ends_and_a_byte_order_mark_change_nothing() {
    for path in programs() {
        let (sandbox, text) = (Sandbox::new(), fs::read_to_string(&path).unwrap());
        let build = |text: &str, threads| {
            sandbox
                .write("a.ll", text)
                .elfsmith_with_budgets("tiny", &["build", "a.ll", "-c", "-g", threads, "-o", "a.o"])
                .succeeds();
            sandbox.read("a.o")
        };
        assert!(build(&text, "-j1") == build(&format!("\u{feff}{}", text.replace('\n', "\r\n")), "-j4"), "{path}");
    }
}

const SQUARE: &str = "define i32 @square(i32 %x) { %y = mul i32 %x, %x ret i32 %y }";
const CALLER: &str = "export function w $main() {\n@start\n%r =w call $square(w 7)\nret %r\n}\n";

#[test]
fn it_mixes_with_il_in_build_and_run() {
    let sandbox = Sandbox::new();
    sandbox.write("square.ll", SQUARE).write("main.ssa", CALLER);
    sandbox.build_and_run(&["main.ssa", "square.ll"]).exits(49);
    sandbox.elfsmith(&["run", "main.ssa", "square.ll"]).exits(49);
}

fn with_syscall(number: u32) -> String {
    let call =
        format!(r#"call i64 asm sideeffect "syscall", "={{ax}},0,{{di}},~{{rcx}},~{{r11}}"(i64 {number}, i64 9)"#);
    format!("define i32 @main() {{\n %r = {call}\n ret i32 0\n}}\n")
}

#[test]
fn a_syscall_in_assembly_follows_the_mode_and_is_seen_by_reach() {
    let sandbox = Sandbox::new();
    sandbox.write("exit.ll", with_syscall(231));
    sandbox.build_and_run(&["exit.ll"]).exits(9);
    sandbox.elfsmith(&["scan", "a.out", "--expect", "0"]).exits(1);
    sandbox.build_and_run(&["exit.ll", "--rtl-libc"]).exits(9);
    sandbox.elfsmith(&["scan", "a.out", "--expect", "0"]).succeeds();
    sandbox.elfsmith(&["reach", "exit.ll"]).succeeds().mentions("exit_group");
}

#[test]
fn the_syscalls_that_libc_cannot_make_stay_instructions() {
    for number in [15, 56, 58, 435] {
        let sandbox = Sandbox::new();
        sandbox.write("raw.ll", with_syscall(number)).elfsmith(&["build", "raw.ll", "--rtl-libc"]).succeeds();
        sandbox.elfsmith(&["scan", "a.out", "--expect", "1"]).succeeds();
    }
}

#[test]
fn the_optimizer_cannot_see_through_empty_assembly() {
    let text = r#"define i32 @main() {
        %secret = alloca i32
        store i32 1234567, ptr %secret
        call void asm sideeffect "", "r,~{memory}"(ptr %secret)
        %hidden = call i32 asm "", "=r,0"(i32 7654321)
        %sum = sub i32 %hidden, 7654316
        ret i32 %sum
    }"#;
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", text).build_and_run(&["a.ll", "-O2"]).exits(5);
    let holds = |number: u32| sandbox.read("a.out").windows(4).any(|bytes| bytes == number.to_le_bytes());
    assert!(holds(1234567) && holds(7654321));
}

#[test]
fn debug_locations_become_the_line_table() {
    let sandbox = Sandbox::new();
    sandbox.build_and_run(&[&program("locations.ll"), "-g", "-O0"]).succeeds();
    let table = sandbox.run("objdump", &["--dwarf=decodedline", "a.out"]).succeeds().stdout;
    let has = |file: &str, line: &str| {
        table.lines().any(|row| matches!(row.split_whitespace().collect::<Vec<_>>()[..], [a, b, ..] if a.ends_with(file) && b == line))
    };
    assert!(has("poem.c", "10") && has("poem.c", "12") && has("verse.h", "77"), "{table}");
}

#[test]
fn a_trap_raises_sigill_in_a_function_on_one_line() {
    let text = "declare void @llvm.trap()\ndefine i32 @main() { call void @llvm.trap() cold ret i32 0 }";
    Sandbox::new().write("trap.ll", text).build_and_run(&["trap.ll"]).dies_of(libc::SIGILL);
}

#[test]
fn only_what_is_used_is_imported_and_what_is_marked_used_stays() {
    let text = "@llvm.used = appending global [1 x ptr] [ptr @tag], section \"llvm.metadata\"\n\
        @tag = internal constant [9 x i8] c\"keep this\"\ndeclare i32 @puts(ptr)\ndefine i32 @main() { ret i32 0 }";
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", text).build_and_run(&["a.ll", "-O2"]).succeeds();
    let holds = |text: &[u8]| sandbox.read("a.out").windows(text.len()).any(|bytes| bytes == text);
    assert!(holds(b"keep this") && !holds(b"puts"));
}

#[test]
fn an_empty_variable_adds_nothing_to_a_named_section() {
    let text = r#"@none = global [0 x i32] zeroinitializer, section "table"
        @one = global i32 7, section "table"
        @llvm.used = appending global [2 x ptr] [ptr @none, ptr @one], section "llvm.metadata"
        @__start_table = external global i32
        define i32 @main() { %first = load i32, ptr @__start_table ret i32 %first }"#;
    for level in LEVELS {
        Sandbox::new().write("a.ll", text).build_and_run(&["a.ll", level]).exits(7);
    }
}

#[test]
fn the_old_section_of_constructors_is_refused_by_build_and_run() {
    let text = "@list = global ptr @main, section \".ctors\"\ndefine i32 @main() { ret i32 0 }";
    for command in ["build", "run"] {
        let finished = Sandbox::new().write("a.ll", text).elfsmith(&[command, "a.ll"]).complains("`.init_array`");
        assert!(!finished.status.success());
    }
}

#[test]
fn a_used_symbol_keeps_the_access_that_its_section_gives() {
    let text = r#"@x = global i32 1 DATA
        @llvm.used = appending global [2 x ptr] [ptr @x, ptr @put], section "llvm.metadata"
        define internal void @put() CODE { store volatile i32 5, ptr @x ret void }
        define i32 @main() { call void @put() %x = load volatile i32, ptr @x ret i32 %x }"#;
    let sections =
        [".data.x", ".data_table", ".rodata_table", ".bss_table"].map(|name| format!(", section \"{name}\""));
    let code = ["", "section \".text_hot\"", "section \".text.hot\""].into_iter().cycle();
    for (data, code) in sections.iter().map(String::as_str).chain([""]).zip(code) {
        let sandbox = Sandbox::new();
        sandbox.write("a.ll", text.replace("DATA", data).replace("CODE", code));
        assert_eq!(sandbox.elfsmith(&["run", "a.ll"]).exits(5).stderr, "");
        sandbox.build_and_run(&["a.ll", "-O2"]).exits(5);
        sandbox.run("nm", &["a.out"]).mentions(" put\n");
    }
}

#[test]
fn constructors_run_in_the_order_of_their_list() {
    let text = "@x = global i32 0
        @llvm.global_ctors = appending global [2 x { i32, ptr, ptr }] [
            { i32, ptr, ptr } { i32 65535, ptr @first, ptr null }, { i32, ptr, ptr } { i32 65535, ptr @last, ptr null }]
        define void @last() { store i32 2, ptr @x ret void }
        define void @first() { store i32 1, ptr @x ret void }
        define i32 @main() { %x = load i32, ptr @x ret i32 %x }";
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", text).build_and_run(&["a.ll"]).exits(2);
    sandbox.elfsmith(&["run", "a.ll"]).exits(2);
}

#[test]
fn a_variable_in_a_note_is_loaded() {
    let text = r#"@note = constant [4 x i32] [i32 0, i32 4, i32 1, i32 42], section ".note.own", align 4
        define i32 @main() { %x = load volatile i32, ptr getelementptr (i32, ptr @note, i64 3) ret i32 %x }"#;
    Sandbox::new().write("a.ll", text).build_and_run(&["a.ll"]).exits(42);
}

#[test]
fn run_does_not_take_a_weak_bound_of_a_section_for_null() {
    let text = r#"@entry = global i32 7, section "table"
        @__start_table = extern_weak global i32
        define i32 @main() { %x = load i32, ptr @__start_table ret i32 %x }"#;
    Sandbox::new().write("a.ll", text).elfsmith(&["run", "a.ll"]).exits(1).complains("`$__start_table`");
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let text = "; ModuleID = 'a'\n@n = global i32 7 ; seven\ndeclare void @f()\n!0 = !{}\n\
                define i32 @main() { ; starts\n  %n = load i32, ptr @n ; loads\n  ret i32 %n\n}\n";
    let mixed = text.replacen('\n', "\r", 2);
    for text in [text.replace('\n', "\r"), text.replace('\n', "\r\n"), mixed, format!("\u{feff}{text}")] {
        Sandbox::new().write("program", text).build_and_run(&["program"]).exits(7);
    }
}

#[test]
fn a_constant_that_is_initialized_from_outside_is_not_folded() {
    let text = "@key = internal externally_initialized constant [8 x i8] c\"Patch me\"\n\
                define i32 @main() {\n%1 = load i8, ptr @key\n%2 = zext i8 %1 to i32\nret i32 %2\n}\n";
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", text).elfsmith(&["build", "a.ll", "-O2"]).succeeds();
    let mut program = sandbox.read("a.out");
    let start = program.windows(8).position(|bytes| bytes == b"Patch me").unwrap();
    program[start] = 7;
    sandbox.write("a.out", program).run("./a.out", &[]).exits(7);
}

/// The index wraps to 1, and the address must follow it.
#[test]
fn a_frozen_result_is_one_number_even_if_it_broke_its_promise() {
    let text = "@table = global [4 x i32] [i32 0, i32 7, i32 0, i32 0]
        define i32 @sum(ptr %table, i32 %a, i32 %b, i32 %n) noinline {
        start:
          br label %round
        round:
          %i = phi i32 [ %a, %start ], [ %next, %round ]
          %total = phi i32 [ 0, %start ], [ %more, %round ]
          %sum = add nsw i32 %i, %b
          %index = freeze i32 %sum
          %wide = sext i32 %index to i64
          %at = getelementptr i32, ptr %table, i64 %wide
          %item = load i32, ptr %at
          %more = add i32 %total, %item
          %next = add i32 %i, 1
          %again = icmp ne i32 %next, %n
          br i1 %again, label %round, label %end
        end:
          ret i32 %more
        }
        define i32 @main() {
          %1 = call i32 @sum(ptr @table, i32 -2147483647, i32 -2147483648, i32 -2147483645)
          ret i32 %1
        }";
    Sandbox::new().write("a.ll", text).build_and_run(&["a.ll", "-O2"]).exits(7);
}

#[test]
fn a_volatile_transfer_to_a_dead_slot_stays() {
    for (name, suffix, source) in
        [("memset", "p0", "i8 0"), ("memcpy", "p0.p0", "ptr @key"), ("memmove", "p0.p0", "ptr @key")]
    {
        let text = format!(
            "@key = global [24 x i8] zeroinitializer
            define internal void @wipe(ptr %to, i64 %size) {{
              call void @llvm.{name}.{suffix}.i64(ptr %to, {source}, i64 %size, i1 true)
              ret void
            }}
            define i32 @main() {{
              %secret = alloca [24 x i8]
              call void @wipe(ptr %secret, i64 24)
              ret i32 0
            }}
            declare void @llvm.{name}.{suffix}.i64(ptr, {}, i64, i1)",
            source.split(' ').next().unwrap()
        );
        let sandbox = Sandbox::new();
        sandbox.write("a.ll", text).build_and_run(&["a.ll", "-O2"]).succeeds();
        sandbox.run("sh", &["-c", &format!("nm a.out | grep -w {name}")]).succeeds();
    }
}
