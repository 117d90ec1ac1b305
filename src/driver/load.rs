//! Makes one program of the inputs, the runtime and libc.

use std::sync::LazyLock;

use bstr::{BString, ByteSlice};

use super::input::{Files, Inputs};
use super::plan::{self, Facts, Host};
use super::reached::{Reached, Units};
use super::resolver::{Progress, Resolver};
use super::runtime::{self, Runtime, SyscallMode, Variant};
use super::separate::SeparateCompiler;
use super::supply::{DefaultLibraries, Supplier};
use super::unit::{Reading, Unit};
use super::{Threads, shadowing, syscalls};
use crate::base::{Diagnostic, ErrorKind, Result, Sources};
use crate::ir::{Binding, Definition, Module, Symbol, SymbolId, Visibility};
use crate::link::{self, LibrarySearch, Output};
use crate::obj::Object;
use crate::opt::Level;
use crate::symbols::{self, FileId, NameId, Order, Rules, Scope, SymbolTable};

const MAIN: &[u8] = b"main";

/// What the program is loaded for. That decides its roots, and what of the runtime it gets.
#[derive(Clone, Copy, Default)]
pub enum Goal<'a> {
    /// An executable or a shared library.
    Link(&'a link::Options),
    /// An object or assembly, for any linker. It carries what it uses of the runtime.
    Relocatable,
    /// All of the IL, and no runtime.
    #[default]
    Merge,
    /// `main` on the libc-free runtime, without start-up or the names that the interpreter `supplies`. Undefined names
    /// stay so.
    Interpret { supplies: fn(&[u8]) -> bool },
    /// What an executable would get for the symbols named `from`, local ones included, without start-up.
    Inspect { from: &'a [BString] },
}

#[derive(Default)]
pub struct Request<'a> {
    pub inputs: Inputs,
    pub goal: Goal<'a>,
    pub syscall_mode: SyscallMode,
    pub default_libraries: DefaultLibraries,
    pub threads: Threads,
    /// Keep scopes, variables and types. Lines are kept in any case.
    pub debug_info: bool,
    /// The level that the program will be compiled at, if it will be.
    pub level: Option<Level>,
    pub separate_compiler: Option<SeparateCompiler>,
}

pub struct Program<'a> {
    /// All the IL that is reached, the runtime's included.
    pub module: Module,
    /// The ELF inputs and the members of archives that are needed, in the order of their layout.
    pub objects: Vec<Object<'a>>,
    /// What the symbol table calls each of those.
    pub object_files: Vec<FileId>,
    pub symbols: SymbolTable<'a>,
    /// What the runtime defines.
    pub runtime_symbols: Vec<SymbolId>,
    pub syscall_thunk: Option<SymbolId>,
    /// An object may have asked for more than the request did.
    pub syscall_mode: SyscallMode,
    /// Under [`Goal::Inspect`], every name in the inputs, even in what was left out.
    pub input_names: Vec<BString>,
    /// If some name is undefined, those that the modules keep local, even in what was left out.
    pub local_names: Vec<BString>,
}

impl Program<'_> {
    /// The module's symbols that the runtime defines, or that only the C library or a later link can.
    pub fn system_symbols(&self) -> Vec<SymbolId> {
        let is_system = |name| match self.symbols.definition(name) {
            symbols::Definition::Undefined => true,
            symbols::Definition::Import(import) => self.symbols.all_libraries()[import.library].is_standard(),
            symbols::Definition::Symbol { .. } | symbols::Definition::Assigned(_) => false,
        };
        let is_import = |symbol: &Symbol| !symbol.is_defined() && self.symbols.find(&symbol.name).is_none_or(is_system);
        let imports = self.module.symbols.entries().filter(|(_, symbol)| is_import(symbol)).map(|(id, _)| id);
        imports.chain(self.runtime_symbols.iter().copied()).collect()
    }
}

/// Adds to `warnings` whether or not it succeeds.
pub fn load<'a>(
    request: Request<'a>,
    files: &'a Files,
    sources: &mut Sources,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Program<'a>> {
    static NO_RULES: LazyLock<Rules> = LazyLock::new(Rules::default);
    let Request { inputs, goal, syscall_mode, default_libraries: libraries, threads, debug_info, .. } = request;
    let is_root = |symbol: &Symbol| match goal {
        Goal::Link(_) | Goal::Interpret { .. } => false,
        Goal::Relocatable => symbol.binding != Binding::Local,
        Goal::Merge => true,
        Goal::Inspect { from } => from.contains(&symbol.name),
    };
    let mut resolver = Resolver {
        table: if let Goal::Link(it) = goal {
            SymbolTable::new(&it.rules, it.is_shared())
        } else {
            SymbolTable::new(&NO_RULES, false)
        },
        units: Units::new(),
        reached: Reached::default(),
        search: LibrarySearch::new(&inputs.paths),
        reading: Reading { threads, debug_info, level: request.level },
        separate_compiler: request.separate_compiler,
        files,
        sources,
        warnings,
        is_root: &is_root,
        is_linked: matches!(goal, Goal::Link(_) | Goal::Inspect { .. }),
        progress: Progress::default(),
    };
    let given = add_inputs(&mut resolver, inputs, goal)?;

    let is_interpreted = if let Goal::Interpret { supplies } = goal { supplies } else { |_: &[u8]| false };
    let mut supplier = Supplier { resolver: &mut resolver, libraries, is_interpreted };
    let (mut facts, lacking) = supplier.facts(Facts { syscall_mode, ..given })?;
    if !matches!(goal, Goal::Merge) {
        let outline = plan::plan(facts);
        if outline.needs_libc && libraries != DefaultLibraries::None {
            supplier.add_libc(lacking)?;
        }
        // The variant is settled. What start-up must do depends on the parts that the program itself uses.
        let runtime = Runtime::new(outline.variant);
        supplier.supply(&runtime, &outline.roots)?;
        facts = supplier.with_start_up_facts(facts);
        supplier.carry_out(&plan::plan(facts), &runtime)?;
    }
    resolver.table.check_version_script()?;
    check_libraries(&mut resolver, goal)?;
    let mut program = finish(resolver, goal, facts.syscall_mode)?;
    if !debug_info {
        program.module.strip_debug_info();
    }
    if matches!(goal, Goal::Link(_) | Goal::Relocatable) {
        let first = warnings.len();
        check_runtime(&mut program, facts, warnings).map_err(|error| program.module.with_source_line(error))?;
        warnings[first..].iter_mut().for_each(|warning| *warning = program.module.with_source_line(warning.clone()));
    }
    if facts.has_own_entry && plan::plan(facts).variant == Variant::Raw && matches!(goal, Goal::Link(_)) {
        shadowing::check_start_up(&program)?;
    }
    Ok(program)
}

/// Adds the inputs, and makes roots of where the goal starts. Gives the facts that follow from that.
fn add_inputs<'a>(resolver: &mut Resolver<'a, '_>, inputs: Inputs, goal: Goal<'a>) -> Result<Facts> {
    let (host, entry, is_pie) = match goal {
        Goal::Link(options) if options.is_shared() => (Host::SharedLibrary, options.entry(), false),
        Goal::Link(options) => {
            (Host::Executable, options.entry(), options.output == Output::PositionIndependentExecutable)
        }
        Goal::Relocatable | Goal::Merge => (Host::Relocatable, None, false),
        Goal::Interpret { .. } => (Host::Interpreter, None, false),
        Goal::Inspect { .. } => (Host::Inspector, None, false),
    };
    entry.into_iter().for_each(|entry| resolver.table.require(entry));
    // With no `main` to start from, archives alone would give an empty output.
    let is_library =
        matches!(host, Host::SharedLibrary | Host::Relocatable) && resolver.table.rules().order == Order::Anywhere;
    resolver.add(inputs.list, is_library)?;
    let has_own_entry =
        entry.is_some_and(|it| it != runtime::ENTRY) || resolver.table.definer(runtime::ENTRY).is_some();
    if host == Host::Interpreter || host == Host::Executable && !has_own_entry {
        if !resolver.table.has(MAIN) {
            return Err(no_main(resolver));
        }
        resolver.need(MAIN)?;
    }
    if let Goal::Inspect { from } = goal {
        // A local name needs no search, and must not look like an import.
        for name in from {
            if !resolver.modules().any(|module| module.symbols.iter().any(|it| it.name == *name && it.is_defined())) {
                resolver.need(name)?;
            }
        }
    }
    Ok(Facts { host, has_own_entry, is_pie, ..Facts::default() })
}

/// What an executable's libraries leave undefined must be somewhere, or the program would stop when it is loaded or
/// when it makes the call.
fn check_libraries(Resolver { table, progress, warnings, .. }: &mut Resolver, goal: Goal) -> Result<()> {
    let Goal::Link(options) = goal else { return Ok(()) };
    if options.is_shared() || options.undefined_in_libraries == link::Tolerance::Allowed || progress.lacks_dependency {
        return Ok(());
    }
    for (_, library) in table.used_libraries() {
        let is_own = |name: NameId| {
            table.definer(table.name(name)).is_some()
                || matches!(table.definition(name), symbols::Definition::Assigned(_))
        };
        let is_exported = |name: &[u8]| {
            link::provides(name) || table.find(name).is_some_and(|it| is_own(it) && table.scope(it) >= Scope::Exported)
        };
        // A library that was passed over is taken up again only for a name that the program does not have.
        let is_supplied = |need: (&[u8], _)| {
            let counts = |index| !table.is_passed_over(index) || table.definer(need.0).is_none();
            let mut libraries = table.all_libraries().iter().enumerate();
            libraries.any(|(index, it)| it.supplies(need) && counts(index)) || is_exported(need.0)
        };
        let Some((name, _)) = library.needs().find(|&need| !is_supplied(need)) else { continue };
        let error = Diagnostic::new(
            ErrorKind::Link,
            format!("undefined symbol `{}`, used by {}", name.as_bstr(), library.name),
        );
        let error = match table.definer(name).map(|file| table.file_name(file)) {
            Some(file) => error.note(format!("{file} defines it, but does not export it")),
            None => error.help("define and export it, or name the library that does with `-l`"),
        };
        if options.undefined_in_libraries == link::Tolerance::Refused {
            return Err(error);
        }
        warnings.push(error);
    }
    Ok(())
}

fn finish<'a>(resolver: Resolver<'a, '_>, goal: Goal, syscall_mode: SyscallMode) -> Result<Program<'a>> {
    let mut input_names = Vec::new();
    if let Goal::Inspect { .. } = goal {
        input_names.extend(resolver.table.ids().map(|id| BString::from(resolver.table.name(id))));
        input_names
            .extend(resolver.objects().flat_map(|it| it.symbols.iter()).map(|symbol| BString::from(&*symbol.name)));
        input_names.extend(resolver.modules().flat_map(|it| it.symbols.iter()).map(|symbol| symbol.name.clone()));
    }
    let mut local_names = Vec::new();
    if resolver.is_linked && resolver.table.undefined().any(|id| resolver.table.import(id).is_none()) {
        let locals = resolver.modules().flat_map(|it| it.symbols.iter()).filter(|it| it.binding == Binding::Local);
        let is_users = |symbol: &&Symbol| !resolver.sources.file(symbol.position).is_some_and(runtime::is_part);
        local_names.extend(locals.filter(is_users).map(|symbol| symbol.name.clone()));
    }
    let Resolver { table: symbols, units, reached, sources, is_linked, .. } = resolver;
    let mut units: Vec<_> = units.into_iter().map(Some).collect();
    let (mut modules, mut objects, mut object_files) = (Vec::new(), Vec::new(), Vec::new());
    for (file, place) in symbols.in_order().into_iter().zip(0..) {
        match units[file.index()].take() {
            Some(Unit::Module(module)) => modules.push((file, if is_linked { place } else { 0 }, module)),
            Some(Unit::Object(object)) => {
                objects.push(object);
                object_files.push(file);
            }
            _ => {}
        }
    }
    if !is_linked
        && let Some(name) = objects.first().map(|it| &it.name).or(symbols.libraries().next().map(|it| &it.name))
    {
        let message = format!("{name} is machine code, and only IL and LLVM IR can be used here");
        let help = "give it to `elfsmith build` when you link an executable or a shared library";
        return Err(Diagnostic::new(ErrorKind::Unsupported, message).help(help));
    }
    let (mut module, names) = reached.merge(modules, &symbols)?;

    let is_in_runtime = |symbol: &Symbol| sources.file(symbol.position).is_some_and(runtime::is_part);
    let defined = || module.symbols.entries().filter(|(_, symbol)| symbol.is_defined());
    let runtime_symbols = defined().filter(|(_, symbol)| is_in_runtime(symbol)).map(|(id, _)| id).collect();
    let is_thunk = |symbol: &Symbol| matches!(symbol.definition, Definition::Stub(_)) && symbol.name == runtime::THUNK;
    let syscall_thunk = defined().find(|(_, symbol)| is_thunk(symbol)).map(|(id, _)| id);
    if let Goal::Link(_) = goal {
        for (id, symbol) in module.symbols.entries_mut().filter(|(_, symbol)| symbol.is_defined()) {
            // The thunk keeps a section of its own, which the linker drops if nothing calls it.
            symbol.group.take_if(|_| syscall_thunk != Some(id));
            names[id].into_iter().for_each(|name| tell_compiler(symbol, name, &symbols, syscall_thunk == Some(id)));
        }
    }
    Ok(Program {
        module,
        objects,
        object_files,
        symbols,
        runtime_symbols,
        syscall_thunk,
        syscall_mode,
        input_names,
        local_names,
    })
}

/// Writes the symbol table's answers into a definition that prevails, for the optimizer and the backend. What only this
/// module can name is local, so it can be inlined and deleted.
fn tell_compiler(symbol: &mut Symbol, name: NameId, table: &SymbolTable, is_thunk: bool) {
    let is_seen = table.is_pinned(name) || is_thunk || symbol.name == MAIN && !table.is_shared();
    (symbol.binding, symbol.visibility) = match table.scope(name) {
        Scope::Interposable => (Binding::Global, Visibility::Default),
        Scope::Exported => (Binding::Global, Visibility::Protected),
        Scope::Local | Scope::Output if is_seen => (Binding::Global, Visibility::Hidden),
        Scope::Local | Scope::Output => (Binding::Local, Visibility::Default),
    };
    // In an executable nothing is interposed, and the plainest spelling says so.
    if !table.is_shared() {
        symbol.visibility = Visibility::Default;
    }
}

fn check_runtime(program: &mut Program, facts: Facts, warnings: &mut Vec<Diagnostic>) -> Result<()> {
    let (variant, is_linked) = (plan::plan(facts).variant, facts.host != Host::Relocatable);
    if facts.syscall_mode != SyscallMode::Raw || matches!(variant, Variant::Libc | Variant::Guest) {
        let first_thunk_call = syscalls::check(program, warnings)?;
        if facts.syscall_mode != SyscallMode::Raw {
            shadowing::check_thunk(program, first_thunk_call)?;
        }
        // An object keeps even an unused thunk, which tells a later link of its mode.
        let is_pinned = program.symbols.find(runtime::THUNK).is_some_and(|name| program.symbols.is_pinned(name));
        if let Some(thunk) = program.syscall_thunk.take_if(|_| is_linked && !is_pinned && first_thunk_call.is_none()) {
            program.module.symbols[thunk].definition = Definition::Undefined;
        }
    }
    match shadowing::check_runtime(program) {
        Err(doubt) if !is_linked => warnings.push(doubt),
        outcome if variant != Variant::Raw => outcome?,
        _ => {}
    }
    Ok(())
}

fn no_main(resolver: &Resolver) -> Diagnostic {
    let error = Diagnostic::new(ErrorKind::Link, "the program has no `main`");
    let mut symbols = resolver.modules().flat_map(|module| module.symbols.iter());
    match symbols.find(|symbol| symbol.name == MAIN && symbol.is_defined()) {
        Some(local) => error.label(local.position, "this one is local to its file").help("write `export` before it"),
        None => error.help("define `export function w $main()`, or build with `-c` or `--shared`"),
    }
}
