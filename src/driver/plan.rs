//! What a program gets of the runtime and of libc: a pure function of what is known about its inputs.
//!
//! libc is loaded under `--rtl-libc`, or when the program reaches a name that neither its inputs nor the libc-free
//! runtime define. That is settled before any optimization, so it is the same at every level.

use super::runtime::{self, SyscallMode, Variant};

/// The kinds of goal that differ in their runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Host {
    /// A program that starts at `_start`.
    #[default]
    Executable,
    SharedLibrary,
    Relocatable,
    Interpreter,
    /// What an executable would get, without its start-up.
    Inspector,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    pub host: Host,
    pub syscall_mode: SyscallMode,
    /// An input defines the entry point.
    pub has_own_entry: bool,
    pub is_pie: bool,
    /// An input defines libc's start-up function.
    pub has_libc: bool,
    /// That input is an archive.
    pub has_static_libc: bool,
    /// That archive is glibc's, whose start-up does its own relocation and protection.
    pub has_static_glibc: bool,
    /// The program is to load a shared library.
    pub imports: bool,
    /// It needs a name that neither its inputs nor the libc-free runtime define.
    pub lacks_names: bool,
    pub uses_thread_pointer: bool,
    pub has_ifunc: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Plan {
    pub variant: Variant,
    /// The inputs lack the libc that the variant runs on.
    pub needs_libc: bool,
    /// libc's archive must give the functions that the named mode calls.
    pub takes_wrappers: bool,
    /// What the runtime supplies although an archive has it too.
    pub overrides: Vec<&'static [u8]>,
    pub roots: Vec<&'static [u8]>,
    /// Once the program has the first of these names in any way, it needs the second.
    pub followers: Vec<(&'static [u8], &'static [u8])>,
}

pub fn plan(facts: Facts) -> Plan {
    let runs_on_libc =
        facts.syscall_mode != SyscallMode::Raw || facts.imports || facts.has_static_libc || facts.lacks_names;
    let variant = match facts.host {
        Host::Interpreter => Variant::Raw,
        Host::Relocatable => Variant::Relocatable,
        // Whatever loads a library has loaded libc.
        Host::SharedLibrary => Variant::Guest,
        _ if !runs_on_libc => Variant::Raw,
        _ if facts.has_own_entry => Variant::Guest,
        _ => Variant::Libc,
    };
    let starts = facts.host == Host::Executable && !facts.has_own_entry;
    // No loader and no libc would make RELRO read-only again.
    let is_unprotected = (variant == Variant::Raw || facts.has_static_libc && !facts.has_static_glibc)
        && (facts.is_pie || facts.has_ifunc);
    let overrides = [(starts && facts.has_static_glibc && !facts.is_pie, runtime::RELOCATE_STATIC_PIE)];
    let roots = [
        (facts.syscall_mode != SyscallMode::Raw && facts.host != Host::Inspector, runtime::THUNK),
        (facts.host == Host::Interpreter, runtime::SET_ARGUMENTS),
        (starts && variant == Variant::Raw && facts.uses_thread_pointer, runtime::START_THREAD_LOCALS),
        (starts && is_unprotected, runtime::PROTECT_RELRO),
        (starts, runtime::ENTRY),
    ];
    let followers = [
        (variant != Variant::Raw, (runtime::HEAP, runtime::REGISTER_HEAP)),
        // Even a weak use counts, or a handler would outlive the library.
        (facts.host == Host::SharedLibrary, (runtime::LIBRARY_HANDLE, runtime::LIBRARY_HANDLE)),
    ];
    let needs_libc = matches!(variant, Variant::Libc | Variant::Guest) && !facts.has_libc;
    let takes_wrappers = facts.syscall_mode == SyscallMode::Named && facts.has_static_libc;
    Plan {
        variant,
        needs_libc,
        takes_wrappers,
        overrides: chosen(overrides),
        roots: chosen(roots),
        followers: chosen(followers),
    }
}

fn chosen<T>(rows: impl IntoIterator<Item = (bool, T)>) -> Vec<T> {
    rows.into_iter().filter(|row| row.0).map(|row| row.1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_program_that_we_start_gets_start_up_code() {
        let facts = Facts { is_pie: true, uses_thread_pointer: true, ..Facts::default() };
        assert_eq!(plan(facts).roots, [runtime::START_THREAD_LOCALS, runtime::PROTECT_RELRO, runtime::ENTRY]);
        assert_eq!(plan(Facts { lacks_names: true, ..facts }).roots, [runtime::ENTRY]);
        let guest = plan(Facts { has_own_entry: true, imports: true, ..facts });
        assert!(guest.roots.is_empty() && guest.needs_libc && guest.variant == Variant::Guest);
    }
}
