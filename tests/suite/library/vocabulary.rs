//! Whatever the IR gains, the builder must gain: each kind of instruction, operation and definition is named in `api`.
//! The other tests here run what it makes of them.

use std::fs;
use std::path::Path;

use crate::support::project_path;

const ENUMS: [&str; 17] = [
    "Inst",
    "Terminator",
    "Definition",
    "DataItem",
    "Binding",
    "Visibility",
    "Shape",
    "AbiType",
    "UnaryOp",
    "BinaryOp",
    "OverflowOp",
    "Condition",
    "AtomicOp",
    "FenceKind",
    "Query",
    "Route",
    "Attribute",
];

/// What the builder makes through a helper, with that helper's name.
const INDIRECT: [(&str, &str); 12] = [
    ("Const", "constant"),
    ("SlotAddress", "slot"),
    ("Param", "bind_param"),
    ("Result", "push_results"),
    ("Call", "call"),
    ("LandingPad", "landing_pad"),
    ("TailCall", "Tail"),
    ("Vector", "vector"),
    ("SignExtend8", "extend"),
    ("ZeroExtend8", "extend"),
    ("SignExtend16", "extend"),
    ("ZeroExtend16", "extend"),
];

/// The lines of a folder's files, without comments.
fn code(path: &Path) -> Vec<String> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| code(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path)
            .unwrap()
            .lines()
            .filter(|it| !it.trim().starts_with("//"))
            .map(Into::into)
            .collect(),
    }
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

/// Of an ordinary enum, or of one in `spelled!`.
fn variants<'a>(lines: &'a [String], name: &str) -> Vec<&'a str> {
    let starts = [format!("pub enum {name} {{"), format!("    {name} {{")];
    let is_start = |pair: &[String]| pair[1] == starts[0] || pair[1] == starts[1] && pair[0] == "spelled! {";
    let start = 1 + lines.windows(2).position(is_start).unwrap_or_else(|| panic!("there is no {name}"));
    let depth = |line: &str| line.len() - line.trim_start().len();
    let outer = depth(&lines[start]);
    let body = lines[start + 1..].iter().filter(|line| !line.is_empty()).take_while(|line| depth(line) > outer);
    let firsts = body.filter(|line| depth(line) == outer + 4).filter_map(|line| words(line).next());
    firsts.filter(|word| word.starts_with(char::is_uppercase)).collect()
}

#[test]
fn the_builder_can_make_all_that_the_ir_has() {
    let files = ["inst", "terminator", "module", "aggregate", "types", "op", "signature"];
    let ir = files.map(|file| code(project_path(&format!("src/ir/{file}.rs")).as_ref())).concat();
    let api = code(project_path("src/api").as_ref());
    let named: Vec<&str> = api.iter().flat_map(|line| words(line)).collect();
    let mut missing = Vec::new();
    for name in ENUMS {
        let variants = variants(&ir, name);
        assert!(variants.len() > 1, "{name}");
        for variant in variants {
            let word = INDIRECT.iter().find(|row| row.0 == variant).map_or(variant, |row| row.1);
            missing.extend((!named.contains(&word)).then(|| format!("{name}::{variant}")));
        }
    }
    assert_eq!(missing, [""; 0]);
}
