//! Data flows one way: a module imports only from those before it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::project_path;

const LAYERS: [&str; 23] = [
    "base", "kernel", "ir", "obj", "asm", "analysis", "ssa", "read", "opt", "interp", "regalloc", "x64", "dwarf",
    "emit", "elf", "symbols", "link", "scan", "reach", "driver", "api", "cli", "fuzzing",
];

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// The first segment of each path from the crate's root. Unit tests, which end a file, may use any layer.
fn imports(source: &str) -> Vec<&str> {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = source.match_indices("crate::").filter(|&(start, _)| {
        let line = source[..start].rsplit('\n').next().unwrap();
        !line.contains("//")
    });
    let mut names = Vec::new();
    for (start, prefix) in code {
        let (mut rest, mut depth) = (&source[start + prefix.len()..], 0);
        let mut starts_path = true;
        while let Some(end) = rest.find(|character: char| !character.is_alphanumeric() && character != '_') {
            if starts_path && end > 0 {
                names.push(&rest[..end]);
                starts_path = false;
            }
            let separator = rest[end..].chars().next().unwrap();
            depth += i32::from(separator == '{') - i32::from(separator == '}');
            starts_path |= separator == ',' && depth == 1;
            rest = &rest[end + separator.len_utf8()..];
            if depth <= 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn imports_are_found_in_every_spelling() {
    let source = "use crate::ir::{Module, Value};\nuse crate::{elf, link::{self, Options}, x64};\n// crate::cli\n";
    assert_eq!(imports(source), ["ir", "elf", "link", "x64"]);
}

#[test]
fn a_module_imports_only_from_earlier_ones() {
    let root = PathBuf::from(project_path("src"));
    let rank = |name: &str| LAYERS.iter().position(|&layer| layer == name);
    let mut faults = Vec::new();
    for file in files_under(&root).iter().filter(|file| file.extension().is_some_and(|it| it == "rs")) {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap();
        if ["bin", "lib", "main", "heap"].contains(&module) || path.iter().any(|part| part == "tests") {
            continue;
        }
        let own = rank(module).unwrap_or_else(|| panic!("{module} has no place among the layers"));
        // What is in no layer is the library's public interface, which `api` defines.
        let source = fs::read_to_string(file).unwrap();
        let later = imports(&source).into_iter().filter(|name| rank(name).or(rank("api")) > Some(own));
        faults.extend(later.map(|name| format!("{} imports {name}", file.display())));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
