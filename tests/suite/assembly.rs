//! Assembly text: it is the same code as an object holds, any name stays a name, and outputs can be assembled together.

use std::fs;

use object::{Object, ObjectSymbol};

use crate::routes::{OBJECT_ROUTES, ROUTES, Route};
use crate::support::{LEVELS, Sandbox, project_path};

/// The instructions of `unit.o` once linked, without padding and without the addresses that depend on the layout.
fn instructions(sandbox: &Sandbox) -> Vec<String> {
    let flags = ["--unresolved-symbols=ignore-all", "-e0", "--no-relax", "--sort-section=name"];
    sandbox.run("ld", &[&flags[..], &["unit.o", "-o", "linked"]].concat()).succeeds();
    let listing = sandbox.run("objdump", &["-d", "--no-addresses", "--no-show-raw-insn", "linked"]).succeeds().stdout;
    let is_padding = |line: &&str| line.contains("nop") || line.contains("xchg   %ax,%ax") || line.contains("int3");
    let without_addresses = |line: &str| {
        let line = line.split('#').next().unwrap().trim();
        match (line.split_once("(%rip)"), line.split_once("+0x").filter(|_| line.ends_with('>'))) {
            (Some((before, after)), _) => {
                format!("{}(%rip){after}", before.trim_end_matches(|letter| !matches!(letter, ' ' | ',' | '*')))
            }
            (_, Some((branch, _))) => branch.into(),
            _ => line.into(),
        }
    };
    listing.lines().filter(|line| !is_padding(line)).map(without_addresses).collect()
}

#[test]
fn assembly_is_the_same_code_as_an_object() {
    let sandbox = Sandbox::new();
    let mut compared = 0;
    for entry in fs::read_dir(project_path("tests/programs")).unwrap() {
        let path = entry.unwrap().path();
        let Some(source) = path.to_str().filter(|name| name.ends_with(".ssa")) else { continue };
        for level in ["-O0", "-O2"] {
            let [encoded, assembled] = OBJECT_ROUTES.map(|route| {
                route.compile(&sandbox, &[source, level]);
                instructions(&sandbox)
            });
            for (encoded, assembled) in encoded.iter().zip(&assembled) {
                assert_eq!(encoded, assembled, "{source} at {level}");
            }
            assert_eq!(encoded.len(), assembled.len(), "{source} at {level}");
            compared += encoded.len();
        }
    }
    assert!(compared > 1000);
}

const HOSTILE_NAMES: &[&str] = &[
    "a b",
    " a  ",
    "a\"b",
    "\"",
    "a\\",
    "a\\nb",
    "a@PLT",
    "a,b",
    "a;b",
    "a#b",
    "a/*b",
    "a'b",
    "a(%rip)",
    "a+1",
    "a:",
    "*a",
    "$1",
    "%rax",
    "rax",
    "%fs:a",
    "lock",
    "1",
    "1f",
    "9lives",
    ".",
    ".Lx",
    ".sizeof.",
    "naïve→",
    "a\tb",
    "a\rb",
];

/// As IL spells it.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.bytes().map(|byte| format!("\\{byte:03o}")).collect::<String>())
}

/// Calls each function, directly and through a table, and prints the sum.
fn caller(names: &[&str]) -> String {
    let table: String = names.iter().map(|name| format!(" ${}", quoted(name))).collect();
    let call = |(index, name): (usize, &&str)| {
        format!(
            "%direct =w call ${}()
            %at =l add $table, {}
            %address =l loadl %at
            %indirect =w call %address()
            %is_same =w ceql %address, ${0}
            %product =w mul %direct, %indirect
            %product =w mul %product, %is_same
            %sum =w add %sum, %product\n",
            quoted(name),
            8 * index
        )
    };
    format!(
        "export data $table = {{ l{table} }}
        data $format = {{ b \"%d\", b 0 }}
        export function w $main() {{
        @start
            %sum =w copy 0
            {}
            call $printf(l $format, ..., w %sum)
            ret 0
        }}\n",
        names.iter().enumerate().map(call).collect::<String>()
    )
}

fn callees(names: &[&str], linkage: &str) -> String {
    let define = |(number, name): (usize, &&str)| {
        let section = quoted(&format!("code {}", name.replace('\0', "")));
        format!("{linkage} section {section} function w ${}() {{\n@start\nret {number}\n}}\n", quoted(name))
    };
    (1..).zip(names).map(define).collect()
}

fn sum_of_squares(names: &[&str]) -> String {
    (1..=names.len()).map(|number| number * number).sum::<usize>().to_string()
}

#[test]
fn any_global_name_is_defined_and_used_as_it_is() {
    let sandbox = Sandbox::new();
    sandbox.write("caller.ssa", caller(HOSTILE_NAMES)).write("callees.ssa", callees(HOSTILE_NAMES, "export"));
    for (caller_route, callee_route) in [(Route::Assembly, Route::Object), (Route::Object, Route::Assembly)] {
        callee_route.compile(&sandbox, &["callees.ssa"]);
        fs::rename(sandbox.path("unit.o"), sandbox.path("callees.o")).unwrap();
        caller_route.compile(&sandbox, &["caller.ssa"]);
        for object in ["unit.o", "callees.o"] {
            let bytes = sandbox.read(object);
            let file = object::File::parse(&*bytes).unwrap();
            for name in HOSTILE_NAMES {
                assert!(file.symbol_by_name(name).is_some_and(|symbol| !symbol.is_weak()), "{name:?} in {object}");
            }
        }
        sandbox.build_and_run(&["unit.o", "callees.o"]).succeeds().prints(&sum_of_squares(HOSTILE_NAMES));
    }
}

#[test]
fn any_local_name_works() {
    let names = [HOSTILE_NAMES, &["a\nb", ".text", ".eh_frame", "code 1"]].concat();
    let sandbox = Sandbox::new();
    sandbox.write("unit.ssa", caller(&names) + &callees(&names, ""));
    for route in ROUTES {
        route.run(&sandbox, &["unit.ssa", "-O0"]).succeeds().prints(&sum_of_squares(&names));
    }
}

#[test]
fn a_global_name_that_as_cannot_take_is_an_error() {
    let sandbox = Sandbox::new();
    for (name, cause) in [("a\nb", "it holds a newline"), (".data", "a section has the same name")] {
        sandbox.write("unit.ssa", caller(&[name]));
        sandbox.elfsmith(&["qbe", "unit.ssa"]).exits(1).prints("").complains(cause).complains("unit.ssa:1:");
    }
}

#[test]
fn any_file_name_reaches_the_line_table() {
    let name = "a \"b\"\\n;#é.c";
    let sandbox = Sandbox::new();
    sandbox.write("unit.ssa", format!("dbgfile {}\nexport function $f() {{\n@start\ndbgloc 7\nret\n}}", quoted(name)));
    for route in OBJECT_ROUTES {
        route.compile(&sandbox, &["unit.ssa", "-g"]);
        sandbox.run("addr2line", &["-se", "unit.o", "0"]).succeeds().prints(&format!("{name}:7\n"));
    }
}

/// A function with a loop, a constant and a local, whose result depends on `start`.
fn counter(name: &str, local: &str, start: u32) -> String {
    format!(
        "data ${local} = {{ w {start} }}
        export function w ${name}(w %left) {{
        @start
            %sum =d copy d_0.5
        @again
            %sum =d add %sum, d_1.25
            %left =w sub %left, 1
            jnz %left, @again, @done
        @done
            %whole =w dtosi %sum
            %start =w loadw ${local}
            %result =w add %whole, %start
            ret %result
        }}\n"
    )
}

const ADDS_TWO_COUNTERS: &str = "export function w $main() {
@start
    %first =w call $first(w 4)
    %second =w call $second(w 8)
    %sum =w add %first, %second
    ret %sum
}\n";

#[test]
fn locals_of_several_files_may_share_a_name_with_each_other_and_with_a_global() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", counter("first", "main", 10)).write("b.ssa", counter("second", "main", 20));
    sandbox.write("main.ssa", ADDS_TWO_COUNTERS);
    for (route, level) in ROUTES.into_iter().flat_map(|route| LEVELS.map(|level| (route, level))) {
        route.run(&sandbox, &["a.ssa", "b.ssa", "main.ssa", level]).exits(45);
    }
}

#[test]
fn outputs_assemble_together_with_hand_written_text() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", counter("first", "a", 10)).write("b.ssa", counter("second", "b", 20));
    sandbox.write("main.ssa", ADDS_TWO_COUNTERS);
    sandbox.write("hand.s", ".L0: .L1: .L0_0: .Lbb1: 1: ret\n.data\n");
    let mut files = Vec::new();
    for name in ["a", "b", "main"] {
        sandbox.elfsmith(&["qbe", "-o", &format!("{name}.s"), &format!("{name}.ssa")]).succeeds();
        files.extend(sandbox.read(&format!("{name}.s")));
        if name == "a" {
            files.extend(sandbox.read("hand.s"));
        }
    }
    sandbox.write("all.s", files).run("cc", &["all.s"]).succeeds();
    sandbox.run("./a.out", &[]).exits(45);
}

/// Hare's linker script does this. GNU ld then fails on a load from the GOT, which it wants to make an immediate.
#[test]
fn as_qbe_it_reaches_another_files_data_above_2_gib() {
    let sandbox = Sandbox::new();
    let main = "export function $_start() {\n@start\n%status =l loadl $far\nsyscall 60, %status\nhlt\n}\n";
    sandbox.write("main.ssa", main).write("far.ssa", "export data $far = { l 9 }\n");
    sandbox.write("script", "SECTIONS { . = 0x8000000; .text : { *(.text) } . = 0x80000000; .data : { *(.data) } }");
    for name in ["main", "far"] {
        sandbox.elfsmith(&["qbe", "-o", "unit.s", &format!("{name}.ssa")]).succeeds();
        sandbox.run("as", &["unit.s", "-o", &format!("{name}.o")]).succeeds();
    }
    sandbox.run("ld", &["-T", "script", "main.o", "far.o"]).succeeds();
    sandbox.run("./a.out", &[]).exits(9);
}

const OVERRUN: &str = "
data $ones = { l -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 -1 }
data $seen = { l 0 }

function l $overrun(l %kept) {
@start
	%short =l alloc8 32
	volatile storel %short, $seen
	%field =l add %short, 8
	blit $ones, %field, 96
	%value =l volatile loadl %field
	%sum =l add %value, %kept
	ret %sum
}

export function w $main() {
@start
	%result =l call $overrun(l 1)
	ret %result
}
";

/// Hare's standard library copies a value into a slot that is too short for it.
#[test]
fn a_frame_survives_a_short_overrun_of_a_slot() {
    let sandbox = Sandbox::new();
    sandbox.write("unit.ssa", OVERRUN);
    for level in LEVELS {
        Route::Assembly.run(&sandbox, &["unit.ssa", level]).succeeds();
    }
}
