//! Makes one program of the inputs, the runtime and libc.
//!
//! libc is loaded under `--rtl-libc`, or when the program reaches a name that neither its inputs nor the libc-free
//! runtime define. That is settled before any optimization, so it is the same at every level.

use bstr::BString;
use object::elf::SHF_TLS;
use rustc_hash::FxHashSet;

use super::input::{self, Body, Files, Input, Inputs, Role, Unit};
use super::resolve::Resolver;
use super::runtime::{self, Runtime, SyscallMode, Variant};
use super::{Threads, shadowing, syscalls};
use crate::base::{Diagnostic, ErrorKind, Result, Sources};
use crate::elf::SharedLibrary;
use crate::ir::{Binding, Definition, Module, Symbol, SymbolId, Visibility};
use crate::link::{self, LibrarySearch};
use crate::obj::{Object, Relocation, SymbolPlace};

const MAIN: &[u8] = b"main";

/// What the program is loaded for. That decides its roots, and what of the runtime it gets.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Executable {
        /// It exports what a shared library would.
        exports_all: bool,
        /// It is position-independent even if it is static.
        is_pie: bool,
    },
    SharedLibrary,
    /// An object or assembly, for any linker. It carries what it uses of the runtime.
    Relocatable,
    /// All of the IL, and no runtime.
    Merge,
    /// `main` on the libc-free runtime, without start-up or the names that the interpreter `supplies`. Undefined names
    /// stay so.
    Interpret {
        supplies: fn(&[u8]) -> bool,
    },
    /// What an executable would get for the symbols named `from`, local ones included, without start-up.
    Inspect {
        from: &'a [BString],
    },
}

impl Default for Goal<'_> {
    fn default() -> Self {
        Goal::Executable { exports_all: false, is_pie: false }
    }
}

#[derive(Default)]
pub struct Request<'a> {
    pub inputs: Inputs,
    pub goal: Goal<'a>,
    pub syscall_mode: SyscallMode,
    pub threads: Threads,
    /// Keep scopes, variables and types. Lines are kept in any case.
    pub debug_info: bool,
}

pub struct Program<'a> {
    /// All the IL that is reached, the runtime's included.
    pub module: Module,
    /// The ELF inputs, and the members of archives that are needed.
    pub objects: Vec<Object<'a>>,
    /// The module's place among the objects, which orders their constructors.
    pub module_index: usize,
    /// In the order that they are searched, used or not.
    pub libraries: Vec<SharedLibrary<'a>>,
    /// What the runtime defines.
    pub runtime_symbols: Vec<SymbolId>,
    pub syscall_thunk: Option<SymbolId>,
    /// Under [`Goal::Inspect`], every name in the inputs, even in what was left out.
    pub input_names: Vec<BString>,
}

impl Program<'_> {
    /// The module's symbols that the runtime defines, or that only the C library or a later link can.
    pub fn system_symbols(&self) -> Vec<SymbolId> {
        let in_objects = self.objects.iter().flat_map(|object| object.symbols.iter());
        let defined = in_objects.filter(|symbol| symbol.place != SymbolPlace::Undefined);
        let defined: FxHashSet<&[u8]> = defined.map(|symbol| &*symbol.name).collect();
        let others = || self.libraries.iter().filter(|library| !library.is_standard());
        let is_taken = |name: &[u8]| defined.contains(name) || others().any(|library| library.defines(name));
        let is_import = |symbol: &Symbol| !symbol.is_defined() && !is_taken(&symbol.name);
        let imports = self.module.symbols.entries().filter(|(_, symbol)| is_import(symbol)).map(|(id, _)| id);
        imports.chain(self.runtime_symbols.iter().copied()).collect()
    }
}

struct Loader<'a, 'b> {
    resolver: Resolver<'a>,
    search: LibrarySearch,
    goal: Goal<'b>,
    threads: Threads,
    debug_info: bool,
    files: &'a Files,
    sources: &'b mut Sources,
}

/// Adds to `warnings` whether or not it succeeds.
pub fn load<'a>(
    request: Request<'_>,
    files: &'a Files,
    sources: &mut Sources,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Program<'a>> {
    let Request { inputs, goal, syscall_mode, threads, debug_info } = request;
    let search = LibrarySearch::new(&inputs.library_folders);
    let mut loader = Loader {
        resolver: Resolver::new(syscall_mode.for_loading()),
        search,
        goal,
        threads,
        debug_info,
        files,
        sources,
    };
    let outcome = loader.add_inputs(inputs.list).and_then(|()| loader.add_runtime());
    warnings.append(&mut loader.resolver.warnings);
    let variant = outcome?;
    let mode = loader.resolver.syscall_mode;
    let mut program = loader.finish()?;
    if !debug_info {
        program.module.strip_debug_info();
    }
    if matches!(goal, Goal::Executable { .. } | Goal::SharedLibrary | Goal::Relocatable) {
        let is_linked = !matches!(goal, Goal::Relocatable);
        if mode == SyscallMode::Libc || matches!(variant, Variant::Libc | Variant::Guest) {
            let first_thunk_call = syscalls::check(&program, warnings)?;
            if mode == SyscallMode::Libc {
                shadowing::check_thunk(&program, first_thunk_call)?;
            }
            // An object keeps even an unused thunk, which tells a later link of its mode.
            if let Some(thunk) = program.syscall_thunk.take_if(|_| is_linked && first_thunk_call.is_none()) {
                program.module.symbols[thunk].definition = Definition::Undefined;
            }
        }
        match shadowing::check_runtime(&program) {
            Err(doubt) if !is_linked => warnings.push(doubt),
            outcome if variant != Variant::Raw => outcome?,
            _ => {}
        }
    }
    Ok(program)
}

impl<'a> Loader<'a, '_> {
    fn read(&mut self, inputs: Vec<Input>) -> Result<Vec<Unit<'a>>> {
        input::read_all(
            inputs,
            &self.search,
            self.threads,
            self.debug_info,
            self.files,
            self.sources,
            &mut self.resolver.warnings,
        )
    }

    /// Adds the inputs, and makes roots of what the goal exposes.
    fn add_inputs(&mut self, inputs: Vec<Input>) -> Result<()> {
        let mut units = self.read(inputs)?;
        // With no `main` to start from, archives alone would give an empty output.
        let is_library = matches!(self.goal, Goal::SharedLibrary | Goal::Relocatable | Goal::Merge);
        if is_library && units.iter().all(|unit| unit.role != Role::Required || matches!(unit.body, Body::Library(_))) {
            units.iter_mut().for_each(|unit| unit.role = Role::Required);
        }
        let resolver = &mut self.resolver;
        resolver.add(units)?;
        match self.goal {
            Goal::Executable { .. } if resolver.has(runtime::ENTRY) => resolver.need(runtime::ENTRY),
            Goal::Executable { .. } | Goal::Interpret { .. } if resolver.has(MAIN) => resolver.need(MAIN),
            Goal::Executable { .. } | Goal::Interpret { .. } => return Err(no_main(resolver)),
            Goal::Inspect { from } => {
                // A local name needs no search, and must not look like an import.
                let is_defined =
                    |name: &[u8]| resolver.merger.symbols().any(|(it, _)| it.name == name && it.is_defined());
                let wanted: Vec<_> = from.iter().filter(|name| !is_defined(name.as_slice())).collect();
                wanted.into_iter().for_each(|name| resolver.need(name));
            }
            Goal::SharedLibrary | Goal::Relocatable | Goal::Merge => {}
        }
        resolver.join_mentioned()?;
        resolver.merger.keep_if(|symbol| match self.goal {
            Goal::Executable { exports_all: false, .. } | Goal::Interpret { .. } => false,
            Goal::SharedLibrary | Goal::Executable { .. } => {
                symbol.binding != Binding::Local && symbol.visibility != Visibility::Hidden
            }
            Goal::Relocatable => symbol.binding != Binding::Local,
            Goal::Merge => true,
            Goal::Inspect { from } => from.contains(&symbol.name),
        });
        Ok(())
    }

    /// Chooses the runtime's variant, and supplies from it and from libc what the inputs leave undefined.
    fn add_runtime(&mut self) -> Result<Variant> {
        let has_own_entry = self.resolver.has(runtime::ENTRY);
        if matches!(self.goal, Goal::Executable { is_pie: false, .. })
            && !has_own_entry
            && self.resolver.is_in_archive(runtime::RELOCATE_STATIC_PIE)
            && let Some(module) =
                Runtime::new(Variant::Libc).supply(runtime::RELOCATE_STATIC_PIE, |_| false, self.sources)?
        {
            self.resolver.add_module(module)?;
        }
        let missing = self.resolver.follow()?;
        let raw = Runtime::new(Variant::Raw);
        let needs_libc = self.resolver.syscall_mode == SyscallMode::Libc
            || self.resolver.imports()
            || self.resolver.is_in_archive(b"__libc_start_main")
            || missing.iter().any(|name| !raw.defines(name) && !link::provides(name) && !self.is_rewritten_away(name));
        let variant = match self.goal {
            Goal::Merge => return Ok(Variant::Raw),
            Goal::Interpret { .. } => Variant::Raw,
            Goal::Relocatable => Variant::Relocatable,
            // Whatever loads a library has loaded libc.
            Goal::SharedLibrary => Variant::Guest,
            _ if !needs_libc => Variant::Raw,
            _ if has_own_entry => Variant::Guest,
            _ => Variant::Libc,
        };
        if matches!(variant, Variant::Libc | Variant::Guest) && !self.resolver.has(b"__libc_start_main") {
            self.add_libc(&missing, &raw)?;
        }

        let runtime = if variant == Variant::Raw { raw } else { Runtime::new(variant) };
        if missing.iter().any(|name| is_for_libgcc(name) && !self.resolver.has(name) && !runtime.defines(name)) {
            self.add_libgcc()?;
        }
        missing.iter().for_each(|name| self.resolver.need(name));
        self.supply(&runtime)?;
        if self.resolver.syscall_mode == SyscallMode::Libc && !matches!(self.goal, Goal::Inspect { .. }) {
            self.resolver.need(runtime::THUNK);
        }
        if variant != Variant::Raw && self.resolver.has(runtime::HEAP) {
            self.resolver.need(runtime::REGISTER_HEAP);
        }
        match self.goal {
            Goal::Interpret { .. } => self.resolver.need(runtime::SET_ARGUMENTS),
            Goal::SharedLibrary => {
                self.supply(&runtime)?;
                // Even a weak use counts, or a handler would outlive the library.
                if self.resolver.names().any(|name| name == runtime::LIBRARY_HANDLE) {
                    self.resolver.need(runtime::LIBRARY_HANDLE);
                }
            }
            Goal::Executable { .. } if !has_own_entry => {
                if variant == Variant::Raw && self.uses_thread_pointer() {
                    self.resolver.need(runtime::START_THREAD_LOCALS);
                    self.supply(&runtime)?;
                }
                self.resolver.need(runtime::ENTRY);
            }
            _ => {}
        }
        self.supply(&runtime)?;
        Ok(variant)
    }

    fn add_libc(&mut self, missing: &[BString], runtime: &Runtime) -> Result<()> {
        let import = missing.iter().find(|name| !runtime.defines(name) && !link::provides(name));
        let units = self.read(vec![Input::Library("c".into())]).map_err(|error| match import {
            Some(name) => error.note(format!("libc is needed because no input defines `{name}`")),
            None => error,
        })?;
        self.resolver.add(units)
    }

    /// C compilers link their helpers without being asked. Those for glibc are in a library that comes with it.
    fn add_libgcc(&mut self) -> Result<()> {
        if !self.resolver.libraries.iter().any(|library| library.defines(b"gnu_get_libc_version")) {
            return Ok(());
        }
        // Without the library, the error about the undefined name says more than one about the library would.
        let units = self.read(vec![Input::Library(":libgcc_s.so.1".into())]).unwrap_or_default();
        self.resolver.add(units)
    }

    /// Adds parts of the runtime until it has nothing more that the program needs.
    fn supply(&mut self, runtime: &Runtime) -> Result<()> {
        let supplies = match self.goal {
            Goal::Interpret { supplies } => supplies,
            _ => |_: &[u8]| false,
        };
        loop {
            let missing = self.resolver.follow()?;
            if missing.is_empty() {
                return Ok(());
            }
            for name in missing.iter().filter(|name| !supplies(name)) {
                let is_taken = |name: &[u8]| self.resolver.has(name) || supplies(name);
                if !is_taken(name)
                    && let Some(module) = runtime.supply(name, is_taken, self.sources)?
                {
                    self.resolver.add_module(module)?;
                }
                if self.resolver.has(name) {
                    self.resolver.need(name);
                }
            }
        }
    }

    fn is_rewritten_away(&self, name: &[u8]) -> bool {
        let sections = self.resolver.objects.iter().flat_map(|object| object.sections.iter());
        name == b"__tls_get_addr"
            && sections.flat_map(|it| &*it.relocations).any(Relocation::starts_thread_local_search)
    }

    /// A stack protector reads its canary from there.
    fn uses_thread_pointer(&self) -> bool {
        let mut sections = self.resolver.objects.iter().flat_map(|object| object.sections.iter());
        let mut symbols = self.resolver.objects.iter().flat_map(|object| object.symbols.iter());
        self.resolver.merger.symbols().any(|(symbol, is_reached)| is_reached && symbol.is_thread_local)
            || sections.any(|section| section.flags.contains(SHF_TLS))
            || symbols.any(|symbol| *symbol.name == *b"__stack_chk_fail")
    }

    fn finish(self) -> Result<Program<'a>> {
        let is_inspected = matches!(self.goal, Goal::Inspect { .. });
        let input_names = if is_inspected { self.resolver.names().map(BString::from).collect() } else { Vec::new() };
        let Resolver { merger, objects, libraries, objects_before_module, pins, .. } = self.resolver;
        if matches!(self.goal, Goal::Relocatable | Goal::Merge | Goal::Interpret { .. })
            && let Some(name) = objects.first().map(|it| &it.name).or(libraries.first().map(|it| &it.name))
        {
            let message = format!("{name} is machine code, and only IL and LLVM IR can be used here");
            let help = "give it to `elfsmith build` when you link an executable or a shared library";
            return Err(Diagnostic::new(ErrorKind::Unsupported, message).help(help));
        }
        let mut module = merger.finish();

        let is_in_runtime = |symbol: &Symbol| self.sources.file(symbol.position).is_some_and(runtime::is_part);
        let defined = || module.symbols.entries().filter(|(_, symbol)| symbol.is_defined());
        let runtime_symbols = defined().filter(|(_, symbol)| is_in_runtime(symbol)).map(|(id, _)| id).collect();
        let is_thunk =
            |symbol: &Symbol| matches!(symbol.definition, Definition::Stub(_)) && symbol.name == runtime::THUNK;
        let syscall_thunk = defined().find(|(_, symbol)| is_thunk(symbol)).map(|(id, _)| id);

        // What only this module can name is local, which lets the optimizer inline and delete it.
        for symbol in module.symbols.iter_mut().filter(|it| it.is_defined() && it.binding != Binding::Local) {
            let is_exposed = match self.goal {
                Goal::Executable { .. } if [MAIN, runtime::ENTRY].contains(&symbol.name.as_slice()) => true,
                Goal::Executable { exports_all: false, .. } => false,
                Goal::SharedLibrary | Goal::Executable { .. } => symbol.visibility != Visibility::Hidden,
                _ => true,
            };
            if !is_exposed && !is_thunk(symbol) && !pins.holds(&symbol.name, &libraries) {
                (symbol.binding, symbol.visibility) = (Binding::Local, Visibility::Default);
            }
        }
        let module_index = objects_before_module.unwrap_or(0);
        Ok(Program { module, objects, module_index, libraries, runtime_symbols, syscall_thunk, input_names })
    }
}

/// Whether the name is like `__divti3` or `_Unwind_Resume`.
fn is_for_libgcc(name: &[u8]) -> bool {
    (name.starts_with(b"__") || name.starts_with(b"_Unwind_")) && !link::provides(name)
}

fn no_main(resolver: &Resolver) -> Diagnostic {
    let error = Diagnostic::new(ErrorKind::Link, "the program has no `main`");
    match resolver.merger.symbols().find(|(symbol, _)| symbol.name == MAIN && symbol.is_defined()) {
        Some((local, _)) => {
            error.label(local.position, "this one is local to its file").help("write `export` before it")
        }
        None => error.help("define `export function w $main()`, or build with `-c` or `--shared`"),
    }
}
