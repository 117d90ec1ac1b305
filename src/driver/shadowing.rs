//! Refuses a program whose own definitions would receive the calls that the runtime means for libc.
//!
//! Such a definition most likely calls the runtime again, and in a libc-free build it would not be called at all.

use super::Program;
use super::runtime::{self, Runtime, Variant};
use crate::base::{Diagnostic, ErrorKind, Position, Result};
use crate::ir::{Definition, Stub, Symbol, SymbolId, merge};

const WAY_ROUND: &str = "rename it, or drop its `export`";

/// For a program built with `--rtl-libc`.
pub fn check_thunk(program: &Program, first_call: Option<Position>) -> Result<()> {
    let symbols = &program.module.symbols;
    let Some(thunk) = program.syscall_thunk else {
        let own = symbols.iter().find(|symbol| symbol.name == runtime::THUNK);
        let error = Diagnostic::new(ErrorKind::Link, "an input defines `__rtl_syscall`, which `--rtl-libc` reserves");
        return Err(error.at(own.map_or(Position::NONE, |symbol| symbol.position)).help(WAY_ROUND));
    };
    match (&symbols[thunk].definition, first_call) {
        (&Definition::Stub(Stub::SyscallThunk { syscall, .. }), Some(call)) if symbols[syscall].is_defined() => {
            Err(hides(&symbols[syscall], "--rtl-libc").label(call, "this would call it"))
        }
        _ => Ok(()),
    }
}

/// For a program whose runtime runs on libc. It may replace `memcpy` and its kin, or be the C library itself.
pub fn check_runtime(program: &Program) -> Result<()> {
    let symbols = &program.module.symbols;
    let is_own = |id: SymbolId| symbols[id].is_defined() && !program.runtime_symbols.contains(&id);
    let is_libcs = |name: &[u8]| !runtime::is_reserved(name) && !Runtime::new(Variant::Raw).defines(name);
    let is_libc = || symbols.iter().any(|symbol| symbol.is_defined() && symbol.name == "__libc_start_main");
    for user in program.runtime_symbols.iter().map(|&id| &symbols[id]).filter(|it| it.name.starts_with(b"rtl_")) {
        let mut used = Vec::new();
        merge::visit_references(&user.definition, |id| used.extend(is_own(id).then_some(&symbols[id])));
        let is_common = |symbol: &Symbol| matches!(&symbol.definition, Definition::Data(data) if data.is_common);
        if let Some(own) = used.into_iter().find(|&own| is_libcs(&own.name) && !is_common(own) && !is_libc()) {
            return Err(hides(own, &user.name));
        }
    }
    Ok(())
}

fn hides(own: &Symbol, user: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(ErrorKind::Link, format!("`${}` hides libc's definition, which `{user}` needs", own.name))
        .label(own.position, "defined here")
        .help(WAY_ROUND)
}

/// For a program without libc: with a `_start` of its own, nothing would tell the runtime of its arguments.
pub fn check_start_up(program: &Program) -> Result<()> {
    let find = |wanted: &[&[u8]]| {
        let mut names = program.runtime_symbols.iter().map(|&id| &program.module.symbols[id].name);
        names.find(|name| wanted.contains(&name.as_slice()))
    };
    match find(&[b"rtl_argument_count", b"rtl_argument", b"rtl_getenv"]) {
        Some(name) if find(&[super::runtime::SET_ARGUMENTS]).is_none() => {
            let message = format!("`{name}` needs the runtime's start-up, but the program has its own `_start`");
            Err(Diagnostic::new(ErrorKind::Link, message).help("start in `main`"))
        }
        _ => Ok(()),
    }
}
