//! Gathers the facts that the plan needs, and carries it out: adds libc, libgcc and the parts of the runtime.

use bstr::ByteSlice;
use object::elf::{SHF_TLS, STT_GNU_IFUNC, STT_TLS};

use super::input::{Input, Mode};
use super::plan::{Facts, Plan};
use super::resolver::Resolver;
use super::runtime::{self, Runtime, SyscallMode, Variant};
use super::{named, static_libc};
use crate::base::Result;
use crate::ir::{Definition, Function, Inst, Query, Stub, Symbol};
use crate::link;
use crate::obj::Relocation;
use crate::symbols::NameId;

const LIBC_START: &[u8] = b"__libc_start_main";

/// Which libraries the driver adds by itself, as a C compiler does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DefaultLibraries {
    #[default]
    Shared,
    Static,
    None,
}

pub struct Supplier<'r, 'a, 'b> {
    pub resolver: &'r mut Resolver<'a, 'b>,
    pub libraries: DefaultLibraries,
    /// The names that are left to the interpreter.
    pub is_interpreted: fn(&[u8]) -> bool,
}

impl<'a> Supplier<'_, 'a, '_> {
    /// Completes the facts that the command line gives. Also gives the first name that only libc could define.
    pub fn facts(&mut self, given: Facts) -> Result<(Facts, Option<&'a [u8]>)> {
        let missing = self.resolver.follow()?;
        let (table, raw) = (&self.resolver.table, Runtime::new(Variant::Raw));
        let is_lacking = |name: &&[u8]| !raw.defines(name) && !link::provides(name) && !self.is_rewritten_away(name);
        let lacking = missing.iter().map(|&name| table.name(name)).find(is_lacking);
        // An object that was built with `--rtl-libc` must not gain kernel entries because the link was not told so again.
        let has_thunk = table.find(runtime::THUNK).is_some_and(|thunk| table.is_pinned(thunk));
        let facts = Facts {
            syscall_mode: match given.syscall_mode {
                _ if has_thunk && self.resolver.objects().any(named::is_marked) => SyscallMode::Named,
                SyscallMode::Raw if has_thunk => SyscallMode::Libc,
                mode => mode,
            },
            imports: table.used_libraries().next().is_some(),
            lacks_names: lacking.is_some(),
            has_libc: table.has(LIBC_START),
            has_static_libc: table.is_in_archive(LIBC_START),
            ..given
        };
        Ok((facts, lacking))
    }

    /// Adds what start-up depends on, which libc and the parts of the runtime have a say in.
    pub fn with_start_up_facts(&self, facts: Facts) -> Facts {
        // It is not worth a search through a large program unless the runtime starts that by itself.
        let table = &self.resolver.table;
        let has_static_libc = table.is_in_archive(LIBC_START);
        let matters = !facts.has_own_entry && (has_static_libc || table.used_libraries().next().is_none());
        Facts {
            has_static_libc,
            has_static_glibc: table.is_in_archive(runtime::RELOCATE_STATIC_PIE),
            uses_thread_pointer: matters && self.uses_thread_pointer(),
            has_ifunc: matters && self.has_ifunc(),
            ..facts
        }
    }

    fn is_rewritten_away(&self, name: &[u8]) -> bool {
        let sections = self.resolver.objects().flat_map(|object| object.sections.iter());
        name == b"__tls_get_addr"
            && sections.flat_map(|it| &*it.relocations).any(Relocation::starts_thread_local_search)
    }

    fn has_ifunc(&self) -> bool {
        let is_ifunc = |symbol: &Symbol| matches!(symbol.definition, Definition::Stub(Stub::Indirect { .. }));
        self.resolver.reached.symbols(&self.resolver.units).any(is_ifunc)
            || self.resolver.objects().any(|object| object.symbols.iter().any(|symbol| symbol.kind == STT_GNU_IFUNC))
    }

    /// A stack protector reads its canary from there.
    fn uses_thread_pointer(&self) -> bool {
        let asks_for_it = |function: &Function| {
            let mut insts = function.blocks.iter().flat_map(|block| &block.insts);
            insts.any(|&inst| matches!(function[inst], Inst::Query { query: Query::ThreadPointer, .. }))
        };
        let in_il = |symbol: &Symbol| symbol.is_thread_local || symbol.function().is_some_and(asks_for_it);
        let table = &self.resolver.table;
        table.find(b"__stack_chk_fail").is_some_and(|name| table.is_mentioned(name))
            || self.resolver.reached.symbols(&self.resolver.units).any(in_il)
            || self.resolver.objects().any(|object| {
                object.sections.iter().any(|it| it.flags.contains(SHF_TLS))
                    || object.symbols.iter().any(|it| it.kind == STT_TLS)
            })
    }

    fn add_library(&mut self, name: &str) -> Result<()> {
        let mode = Mode { is_static: self.libraries == DefaultLibraries::Static, ..Mode::default() };
        self.resolver.add(vec![Input::Mode(mode), Input::Library(name.into())], false)
    }

    /// `lacking` is a name that makes it necessary.
    pub fn add_libc(&mut self, lacking: Option<&[u8]>) -> Result<()> {
        self.add_library("c").map_err(|error| match lacking {
            Some(name) => error.note(format!("libc is needed because no input defines `{}`", name.as_bstr())),
            None => error,
        })
    }

    /// C compilers link their helpers without being asked. The shared ones are for glibc alone.
    fn add_libgcc(&mut self) -> Result<()> {
        let table = &self.resolver.table;
        let has_shared_glibc = table.libraries().any(|library| library.defines(b"gnu_get_libc_version"));
        let unwinder = if has_shared_glibc { ":libgcc_s.so.1" } else { ":libgcc_eh.a" };
        for name in [":libgcc.a", unwinder] {
            // Without the library, the error about the undefined name says more than one about the library would.
            if self.resolver.search.library(name, false).is_ok() {
                self.add_library(name)?;
            }
        }
        Ok(())
    }

    /// Adds parts of the runtime until it has nothing more that the program needs, but for the `deferred` names. Gives the
    /// names that are still missing.
    pub fn supply(&mut self, runtime: &Runtime, deferred: &[&[u8]]) -> Result<Vec<NameId>> {
        loop {
            let (missing, files) = (self.resolver.follow()?, self.resolver.units.len());
            for name in missing.iter().map(|&name| self.resolver.table.name(name)).collect::<Vec<_>>() {
                if runtime.defines(name) && !deferred.contains(&name) && !self.is_taken(name) {
                    self.add_part(runtime, name, false)?;
                }
            }
            if self.resolver.units.len() == files {
                return Ok(missing);
            }
        }
    }

    pub fn carry_out(&mut self, plan: &Plan, runtime: &Runtime) -> Result<()> {
        for name in &plan.overrides {
            self.resolver.table.withdraw(name);
            self.add_part(runtime, name, true)?;
        }
        for (index, &name) in plan.roots.iter().enumerate() {
            self.resolver.need(name)?;
            self.supply(runtime, &plan.roots[index + 1..])?;
        }
        if plan.takes_wrappers {
            self.take_wrappers(runtime)?;
        }
        let mut seeks_libgcc =
            matches!(plan.variant, Variant::Libc | Variant::Guest) && self.libraries != DefaultLibraries::None;
        let mut followers = plan.followers.clone();
        loop {
            let (missing, table) = (self.supply(runtime, &[])?, &self.resolver.table);
            let is_due = |&(trigger, _): &(&[u8], _)| table.find(trigger).is_some_and(|name| table.is_mentioned(name));
            if let Some(due) = followers.iter().position(is_due) {
                self.resolver.need(followers.remove(due).1)?;
            } else if missing.iter().any(|&name| self.is_for_libgcc(name)) && std::mem::take(&mut seeks_libgcc) {
                self.add_libgcc()?;
            } else {
                return Ok(());
            }
        }
    }

    /// Which functions the named mode calls is known only after the optimizer, when no member can join any more. So all
    /// that it may call join now, and the linker drops the rest.
    fn take_wrappers(&mut self, runtime: &Runtime) -> Result<()> {
        self.supply(runtime, &[])?;
        for name in named::possible_imports(self.resolver.reached.symbols(&self.resolver.units)) {
            if static_libc::gives(&self.resolver.table, name) {
                self.resolver.need(name)?;
            }
        }
        Ok(())
    }

    fn add_part(&mut self, runtime: &Runtime, name: &[u8], overrides: bool) -> Result<()> {
        let Some(mut module) = runtime.supply(name, self.resolver.sources)? else { return Ok(()) };
        let is_replaced =
            |symbol: &&mut Symbol| runtime::is_export(symbol) && !overrides && self.is_taken(&symbol.name);
        for symbol in module.symbols.iter_mut().filter(is_replaced) {
            *symbol = Symbol::undefined(std::mem::take(&mut symbol.name), symbol.position);
        }
        self.resolver.add_module(module)
    }

    fn is_taken(&self, name: &[u8]) -> bool {
        (self.is_interpreted)(name) || self.resolver.table.has(name)
    }

    /// Whether the name is like `__divti3` or `_Unwind_Resume`.
    fn is_for_libgcc(&self, id: NameId) -> bool {
        let name = self.resolver.table.name(id);
        (name.starts_with(b"__") || name.starts_with(b"_Unwind_"))
            && !link::provides(name)
            && !self.is_rewritten_away(name)
    }
}
