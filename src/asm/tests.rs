//! The assembler beside GNU as.

use std::fmt::Write as _;
use std::process::Command;

use bstr::ByteSlice;
use iced_x86::{Decoder, DecoderOptions, Encoder, Instruction, OpKind, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Options, assemble};
use crate::obj::{Object, SymbolPlace};

/// The object file that GNU as makes, or the numbers of the lines that it complains of.
fn gnu_as(text: &str) -> Result<Vec<u8>, FxHashSet<usize>> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.s"), text).unwrap();
    let output = Command::new("as").current_dir(&folder).args(["a.s", "-o", "a.o"]).output().unwrap();
    let lines = output.stderr.lines().filter_map(|line| line.split_str(":").nth(1)?.to_str().ok()?.parse().ok());
    match lines.collect::<FxHashSet<_>>() {
        lines if lines.is_empty() => Ok(std::fs::read(folder.path().join("a.o")).unwrap()),
        lines => Err(lines),
    }
}

fn read(file: &[u8]) -> Object<'_> {
    crate::elf::read_object("a.o", file).unwrap()
}

/// Random instructions, a few of each form that random bytes decode to.
fn samples() -> Vec<u8> {
    let (mut random, mut counts) = (fastrand::Rng::with_seed(1), FxHashMap::<_, u8>::default());
    let mut encoder = Encoder::new(64);
    for _ in 0..600_000 {
        let mut bytes = [0; 20];
        random.fill(&mut bytes);
        // Most forms insist that the register which they do not use is written as all ones.
        let unused = if random.bool() { 0x78 } else { 0 };
        let head = match random.u8(..8) {
            0..2 => vec![0xc4, bytes[0] & 0xe0 | random.u8(1..4), bytes[1] | unused],
            2..5 => vec![0x62, bytes[0] & 0xf0 | random.u8(1..7), bytes[1] | 4 | unused, bytes[2] | unused & 8],
            _ => {
                let prefix = random.choice([&[][..], &[], &[0x66], &[0xf2], &[0xf3]]).unwrap();
                let map = random.choice([&[][..], &[], &[0x0f], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]]).unwrap();
                [prefix, &[0x40 | bytes[0] & 0xf][..usize::from(random.bool())], map].concat()
            }
        };
        let instruction = Decoder::new(64, &[&head, &bytes[3..]].concat(), DecoderOptions::NONE).decode();
        let is_branch = instruction.op_kinds().any(|kind| kind == OpKind::NearBranch64);
        // GNU as leaves out the size's prefix here.
        let sets_segment = instruction.op0_register().is_segment_register();
        if instruction.is_invalid() || is_branch || instruction.segment_prefix() != Register::None || sets_segment {
            continue;
        }
        let count =
            counts.entry((instruction.code(), instruction.op_kinds().any(|it| it == OpKind::Memory))).or_default();
        if *count < 2 && encoder.encode(&without_idle_prefixes(instruction), 0).is_ok() {
            *count += 1;
        }
    }
    encoder.take_buffer()
}

fn without_idle_prefixes(mut instruction: Instruction) -> Instruction {
    if !instruction.is_string_instruction() {
        instruction.set_has_rep_prefix(false);
        instruction.set_has_repne_prefix(false);
    }
    instruction
}

/// Spellings that only a disassembler writes, targets that are numbers, extensions that are gone, and 16-bit state.
#[rustfmt::skip]
const LEFT_OUT: &[&str] = &[
    "riz", "rex", "(bad)", ".s ", "%db", "call   0x", "callq  0x", "bnd", "xcrypt", "xstore", "envs", "envw", "envl",
    "fnsaves", "savew", "savel", "frstors", "rstorw", "rstorl", "movsxd %",
];

/// Known differences from GNU as, which docs/assembly.md lists.
fn is_known_to_differ(line: &str) -> bool {
    let (name, operands) = line.split_once(' ').unwrap_or((line, ""));
    let (first, second) = operands.trim().split_once(',').unwrap_or((operands.trim(), ""));
    let is_segment = |it: &str| ["cs", "ds", "es", "fs", "gs", "ss"].contains(&it.trim_start_matches('%'));
    match name {
        "mov" | "movq" => is_segment(first) && second.starts_with("%r") || is_segment(second) && first.starts_with('r'),
        "repz" => first.starts_with("xsha"),
        "strq" | "sldtq" => true,
        "movsxd" => first.ends_with('w') || first.len() == 2 && !first.starts_with('r'),
        "call" => first.starts_with("FWORD") || first.starts_with("DWORD"),
        _ => false,
    }
}

fn disassemble(code: &[u8], options: &str) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, code).unwrap();
    let flags = ["-D", "-b", "binary", "-m", "i386:x86-64", "--no-show-raw-insn", "-M", options];
    let output = Command::new("objdump").args(flags).arg(file.path()).output().unwrap();
    let lines =
        output.stdout.lines().filter_map(|line| Some(line.split_once_str(":\t")?.1.to_str_lossy().into_owned()));
    let is_compared = |line: &String| !line.starts_with('j') && !LEFT_OUT.iter().any(|word| line.contains(word));
    lines.filter(is_compared).filter(|line| !is_known_to_differ(line)).collect()
}

#[test]
fn every_form_gives_the_bytes_that_gnu_as_gives() {
    let code = samples();
    let (mut faults, mut count) = (String::new(), 0);
    for (options, directive) in [("att", ".att_syntax"), ("suffix", ".att_syntax"), ("intel", ".intel_syntax noprefix")]
    {
        let mut lines = disassemble(&code, options);
        let file = loop {
            let padded: String = lines.iter().map(|line| format!(".balign 16, 0xcc; {line}\n")).collect();
            match gnu_as(&format!("{directive}; {padded}.balign 16, 0xcc\n")) {
                Ok(file) => break file,
                Err(refused) => {
                    let mut numbers = 1..;
                    lines.retain(|_| !refused.contains(&numbers.next().unwrap()));
                }
            }
        };
        for (line, wanted) in lines.iter().zip(read(&file).sections.first().unwrap().data.chunks(16)) {
            let ours = assemble(format!("{directive}; {line}\n.balign 16, 0xcc").as_bytes(), Options::default());
            match ours.as_ref().map(|ours| &ours.object.sections.first().unwrap().data[..]) {
                Ok(bytes) if bytes == wanted => count += 1,
                other => writeln!(faults, "{options}: {line}: {other:02x?}, not {wanted:02x?}").unwrap(),
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.replace(", cc", ""));
    assert!(count > 20_000, "only {count} instructions were compared");
}

/// The sections that hold anything, with their relocations, and the symbols that other files can see.
fn contents(object: &Object) -> Vec<String> {
    let place = |id, addend: i64| {
        let symbol: &crate::obj::Symbol = &object.symbols[id];
        match symbol.place {
            SymbolPlace::Section { section, offset } if symbol.binding == object::elf::STB_LOCAL => {
                format!("{}+{}", object.sections[section].name.as_bstr(), offset as i64 + addend)
            }
            _ => format!("{}+{addend}", symbol.name.as_bstr()),
        }
    };
    let mut lines = Vec::new();
    for section in object.sections.iter().filter(|it| it.size > 0 && !it.name.starts_with(b".note.gnu")) {
        let (name, flags) = (section.name.as_bstr(), section.flags.without(object::elf::SHF_GROUP));
        lines.push(format!(
            "{name} {:?} {flags:?} {} {} {:02x?}",
            section.kind, section.align, section.size, section.data
        ));
        for relocation in section.relocations.iter().copied() {
            let target = place(relocation.symbol, relocation.addend);
            lines.push(format!("{name}+{} {:?} {target}", { relocation.offset }, { relocation.kind }));
        }
    }
    for symbol in
        object.symbols.iter().filter(|it| it.binding != object::elf::STB_LOCAL && it.place != SymbolPlace::Undefined)
    {
        let offset = if let SymbolPlace::Section { offset, .. } = symbol.place { offset } else { 0 };
        let name = symbol.name.as_bstr();
        lines.push(format!(
            "{name} {offset} {} {:?} {:?} {:?}",
            symbol.size, symbol.kind, symbol.binding, symbol.visibility
        ));
    }
    lines.sort();
    lines
}

#[test]
fn directives_labels_and_spellings_give_the_object_that_gnu_as_gives() {
    for text in include_str!("../../tests/assembler.s").split("\n\n") {
        let text = format!("{text}\n");
        let ours = assemble(text.as_bytes(), Options::default())
            .unwrap_or_else(|it| panic!("{it:?} {}", &text[it.span.clone()]));
        let file = gnu_as(&text).unwrap_or_else(|lines| panic!("GNU as refuses lines {lines:?} of {text}"));
        assert_eq!(contents(&ours.object), contents(&read(&file)), "{text}");
    }
}

#[test]
fn a_mistake_is_blamed_on_its_statement() {
    let deep = format!(".long {}1", "(".repeat(1000));
    for (statement, complaint) in [
        ("mvo %eax, %ebx", "no instruction `mvo`"),
        ("movl %eax, %rbx", "no form of `movl`"),
        ("inc (%rax)", "needs the size"),
        ("movb %ah, %sil", "cannot be encoded"),
        ("addq $0x80000000, %rax", "no form"),
        ("movb $256, %al", "no form"),
        ("mov (%rax,%rbx,3), %eax", "scale"),
        ("mov %exa, %eax", "expected a register"),
        ("lock mov %eax, (%rax)", "`lock` needs"),
        ("jmp 7f", "no label of that number"),
        ("jmp 7b", "no label `7:`"),
        (".byte 256", "does not fit"),
        (".long 1 / 0", "division by zero"),
        (".long a * 2", "no relocation"),
        (".set a, a + 1", "circular"),
        (".zero 1 << 40", "limited"),
        (".balign 3", "power of two"),
        (".popsection", "no `.pushsection`"),
        (".incbin \"file\"", "not supported"),
        (".rept 1 << 40", "`.endr` is missing"),
        (".ascii \"open", "closing quote"),
        (&deep, "nested too deeply"),
    ] {
        let text = format!("nop\n {statement}\n");
        let fault = assemble(text.as_bytes(), Options::default()).map(drop).unwrap_err();
        assert!(fault.message.contains(complaint), "{statement}: {}", fault.message);
        assert_eq!(&text[fault.span], statement);
    }
    for endless in [".rept 1 << 40; .endr", ".macro m; m; m; .endm; m", "1: .skip 2f - 1b + 1; 2:"] {
        assemble(endless.as_bytes(), Options::default()).map(drop).unwrap_err();
    }
}

#[test]
fn damaged_text_is_assembled_or_refused_but_never_a_panic() {
    let lines: Vec<&str> = include_str!("../../tests/assembler.s").lines().collect();
    let words: Vec<&str> = lines.iter().flat_map(|line| line.split_inclusive([' ', ',', ';', '(', ')', '$'])).collect();
    let edges = [
        "-1",
        "0",
        "0x7fffffffffffffff",
        "1<<63",
        "\"",
        "'",
        "\\",
        "\u{e9}",
        ".",
        "{",
        "@",
        ":",
        ".cfi_startproc;",
        ".bss;",
    ];
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..20_000 {
        let statements: Vec<_> = random.choice(&lines).unwrap().split_inclusive(';').collect();
        let start = random.usize(..=statements.len());
        let stretch = statements[start..].iter().take(3).flat_map(|it| it.split_inclusive([' ', ',', '(', ')', '$']));
        let damaged = stretch.map(|word| match random.u8(..16) {
            0 => "",
            1 => random.choice(&words).unwrap(),
            2 => random.choice(edges).unwrap(),
            _ => word,
        });
        let text = String::from_iter(damaged);
        let text = if random.u8(..4) == 0 { format!(".intel_syntax; {text}") } else { text };
        let outcome = std::panic::catch_unwind(|| assemble(text.as_bytes(), Options::default()).is_ok());
        accepted += usize::from(outcome.unwrap_or_else(|_| panic!("{text}")));
    }
    assert!((2000..18_000).contains(&accepted), "{accepted}");
}
