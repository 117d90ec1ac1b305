//! Refuses the system calls that cannot go through the thunk, and warns of those that go behind a loaded libc's back.
//!
//! It looks at the IR as it was read, so that every level says the same.

use super::{Program, confine};
use crate::analysis::Tracer;
use crate::base::{Diagnostic, ErrorKind, Position, Result};
use crate::ir::{Inst, Route, Value};
use crate::kernel::{self, Return, Sysno, hazard};

const ARCH_SET_FS: u32 = 0x1002;

/// Why a call cannot be made from inside the thunk's frame.
fn obstacle(call: Sysno) -> Option<&'static str> {
    Some(match kernel::unusual_return(call)? {
        Return::FromHandler => "the call would move the stack that the kernel restores from",
        Return::InChild => "the child would return from libc on a stack that has no return address",
        Return::InChildFirst => "the child would overwrite the return address that the parent needs",
    })
}

/// Checks a program that runs with libc loaded. Gives the first call of the thunk.
pub fn check(program: &Program, warnings: &mut Vec<Diagnostic>) -> Result<Option<Position>> {
    let mut first_thunk_call = None;
    for (_, function) in
        program.module.functions().filter(|&(id, _)| program.module.symbols[id].name != confine::INSTALLER)
    {
        if !function.may_make_syscall() {
            continue;
        }
        let mut body = Tracer::new(function);
        for value in body.syscalls() {
            let Inst::Syscall { route, args } = function[value] else { continue };
            let position = function.origin(function.position_of(value));
            let uses_thunk = route == Route::ByMode && program.syscall_thunk.is_some();
            first_thunk_call = first_thunk_call.or(uses_thunk.then_some(position));
            for call in body.constants(function[args][0]).into_iter().filter_map(|it| Sysno::new(it as usize)) {
                let spelling = format!("`{} {}` ({call})", route.spelling(), call.id());
                if let Some(why) = obstacle(call).filter(|_| uses_thunk) {
                    let error = Diagnostic::new(ErrorKind::Invalid, format!("{spelling} cannot go through libc"));
                    return Err(error.label(position, why).help("write `syscall_raw`"));
                }
                let sets_thread_pointer = |&code: &Value| body.constants(code).contains(&ARCH_SET_FS);
                let is_harmless = call == Sysno::arch_prctl && !function[args].get(1).is_some_and(sets_thread_pointer);
                if let Some((why, help)) = hazard(call).filter(|_| !is_harmless) {
                    let message = format!("{spelling} goes behind the back of libc, which this program loads");
                    warnings.push(Diagnostic::new(ErrorKind::Invalid, message).label(position, why).help(help));
                }
            }
        }
    }
    Ok(first_thunk_call)
}
