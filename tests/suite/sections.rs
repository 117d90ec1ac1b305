//! Where definitions go, with which flags and symbols. Objects and assembly must agree.

use std::collections::BTreeMap;

use object::elf::{self, SectionFlags, SectionType};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

use crate::routes::{OBJECT_ROUTES, ROUTES};
use crate::support::{LEVELS, Sandbox};

/// For each symbol of `unit.o` that is in a section: that section's name, type and flags.
fn homes(sandbox: &Sandbox) -> BTreeMap<String, (String, SectionType, SectionFlags)> {
    let bytes = sandbox.read("unit.o");
    let file = ElfFile64::<Endianness>::parse(&*bytes).unwrap();
    let placed = file.symbols().filter_map(|symbol| {
        let section = file.section_by_index(symbol.section_index()?).unwrap();
        let header = section.elf_section_header();
        let home = (section.name().unwrap().into(), header.sh_type(file.endian()), header.sh_flags(file.endian()));
        Some((symbol.name().unwrap().into(), home))
    });
    placed.collect()
}

#[test]
fn sections_follow_their_names_flags_and_contents() {
    let (read, code) = (elf::SHF_ALLOC, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
    let (write, thread) = (read | elf::SHF_WRITE, read | elf::SHF_WRITE | elf::SHF_TLS);
    let (stored, zeros) = (elf::SHT_PROGBITS, elf::SHT_NOBITS);
    let cases = [
        ("data $ = { w 1 }", ".data", stored, write),
        ("data $ = { z 9, w 0 }", ".bss", zeros, write),
        ("thread data $ = { w 1 }", ".tdata", stored, thread),
        ("thread data $ = { z 4 }", ".tbss", zeros, thread),
        (r#"section ".tdata.x" "awT" data $ = { w 1 }"#, ".tdata.x", stored, thread),
        (r#"section ".bss.x" data $ = { w 0 0 }"#, ".bss.x", zeros, write),
        (r#"section ".bssx" data $ = { w 1 }"#, ".bssx", stored, write),
        (r#"section ".rodata.x" data $ = { w 1 }"#, ".rodata.x", stored, read),
        (r#"section ".rodata.x" data $ = { l $s0 }"#, ".data.rel.ro.x", stored, write),
        (r#"section ".rodata.x" data $ = { w relative $s0 }"#, ".rodata.x", stored, read),
        (r#"section ".init_array.00099" data $ = { l $s0 }"#, ".init_array.00099", elf::SHT_INIT_ARRAY, write),
        (r#"section "table" "a" data $ = { l $s0 }"#, "table", stored, write),
        (r#"section "flags_come_later" data $ = { w 1 }"#, "flags_come_later", stored, read),
        (r#"section "flags_come_later" "aMS" data $ = { b 1 0 }"#, "flags_come_later", stored, read),
        (r#"section ".note.x" data $ = { w 0 0 0 }"#, ".note.x", elf::SHT_NOTE, SectionFlags(0)),
        ("function $() {\n@start\nret\n}", ".text", stored, code),
        ("section \"mine\" function $() {\n@start\nret\n}", "mine", stored, code),
    ];
    let define = |(index, case): (usize, &(&str, _, _, _))| {
        format!("export {}\n", case.0.replacen('$', &format!("$s{index}"), 1))
    };
    let sandbox = Sandbox::new();
    sandbox.write("unit.ssa", cases.iter().enumerate().map(define).collect::<String>());
    for route in OBJECT_ROUTES {
        route.compile(&sandbox, &["unit.ssa"]);
        let homes = homes(&sandbox);
        for (index, (definition, name, kind, flags)) in cases.into_iter().enumerate() {
            assert_eq!(homes[&format!("s{index}")], (name.into(), kind, flags), "{definition} by the route {route:?}");
        }
    }
}

#[test]
fn one_file_does_not_make_the_section_of_another_read_only() {
    let sandbox = Sandbox::new();
    sandbox.write("constant.ll", "@constant = constant i32 1, section \"mixed\"\n");
    let main = "export function w $main() {\n@start\nstorew 7, $cell\n%n =w loadw $cell\nret %n\n}\n";
    sandbox.write("main.ssa", format!("export section \"mixed\" data $cell = {{ w 1 }}\n{main}"));
    for route in ROUTES {
        route.run(&sandbox, &["-O0", "constant.ll", "main.ssa"]).exits(7);
    }
}

#[test]
fn data_of_every_kind_reads_back() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "unit.ssa",
        r#"
        data $format = { b "%d %d %d %d %d %d %s\n", b 0 }
        export data $numbers = align 64 { w 1, z 100000, w 2, z 100000 }
        export alias $second = $numbers + 100004
        section ".rodata" data $pointer = { l $second }
        section ".rodata" data $distance = { w relative $numbers + 100004 }
        common data $merged = { z 8 }
        weak declare $missing
        data $maybe = { l $missing }
        data $text = { b "\"a\\1", b 1, b "2#;", b 0 }
        export function w $main() {
        @start
            %first =w loadw $numbers
            %p =l loadl $pointer
            %through_pointer =w loadw %p
            %offset =l loadsw $distance
            %p =l add $distance, %offset
            %through_distance =w loadw %p
            %misalignment =w and $numbers, 63
            %zero =w loadw $merged
            %null =w loadw $maybe
            call $printf(l $format, ..., w %first, w %through_pointer, w %through_distance, w %misalignment, w %zero, w %null, l $text)
            ret 0
        }"#,
    );
    for (route, level) in ROUTES.into_iter().flat_map(|route| LEVELS.map(|level| (route, level))) {
        route.run(&sandbox, &["unit.ssa", level]).succeeds().prints("1 2 2 0 0 0 \"a\\1\u{1}2#;\n");
    }
}

#[test]
fn constructors_run_in_the_order_of_their_definitions() {
    let constructor = |name: &str| {
        format!(
            "section \".init_array\" data ${name} = {{ l $say_{name} }}
            function $say_{name}() {{\n@start\ncall $putchar(w {})\nret\n}}\n",
            name.as_bytes()[0]
        )
    };
    let main = "export data $mentions = { l $b $a }\nexport function w $main() {\n@start\nret 0\n}\n";
    let sandbox = Sandbox::new();
    sandbox.write("unit.ssa", [main.into(), constructor("a"), constructor("b")].concat());
    for route in ROUTES {
        route.run(&sandbox, &["unit.ssa"]).succeeds().prints("ab");
    }
}

#[test]
fn narrow_addresses_get_narrow_relocations() {
    let sandbox = Sandbox::new();
    let source = "export data $main = { b $low + 1, h $low + 2, w $low + 3, l $low + -4 }";
    sandbox.write("unit.ssa", source);
    for route in OBJECT_ROUTES {
        route.compile(&sandbox, &["unit.ssa"]);
        sandbox.run("ld", &["--defsym=low=16", "--oformat=binary", "-e0", "unit.o", "-o", "bytes"]).succeeds();
        assert_eq!(sandbox.read("bytes"), [17, 18, 0, 19, 0, 0, 0, 12, 0, 0, 0, 0, 0, 0, 0], "{route:?}");
    }
}

#[test]
fn what_a_section_cannot_hold_is_an_error_with_its_place() {
    let sandbox = Sandbox::new();
    for (definition, complaint) in [
        (r#"section ".bss.x" data $x = { w 1 }"#, "`$x` is not all zeros"),
        (r#"thread section ".data" data $x = { w 1 }"#, "`$x` is thread-local, but section `.data` is not"),
        ("section \".rodata\" function $x() {\n@start\nret\n}", "`$x` is executable, but section `.rodata` is not"),
        (r#"section "x" "aq" data $x = { w 1 }"#, "the section flag `q` is not supported"),
        ("data $x = { z 100000000000, w 1 }", "larger than 2 GiB"),
    ] {
        sandbox.write("unit.ssa", format!("\nexport {definition}\n"));
        sandbox.elfsmith(&["build", "-c", "unit.ssa"]).exits(1).complains(complaint).complains("unit.ssa:2:");
    }
}
