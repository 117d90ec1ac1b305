//! The x86-64 backend: from an IR function to machine code or assembly text.
//!
//! [`select`] turns the IR into [`machine`] operations on virtual registers, and `regalloc` places those. [`frame`] lays
//! out the stack, [`placement`] orders the blocks, and [`expand`] hands the instructions to the [`assembler`].

mod abi;
mod assembler;
mod describe;
mod exception_table;
mod expand;
mod frame;
mod kernel;
mod machine;
mod placement;
mod registers;
mod select;
mod shrink_wrap;
mod stubs;
mod thread_locals;

use assembler::{Assembler, Listing};
use expand::Tracker;
pub use thread_locals::look_up_thread_locals;

use crate::asm::Instance;
use crate::base::{Diagnostic, ErrorKind, Position, Result};
use crate::ir::{Definition, Features, Module, Symbol, SymbolId};
use crate::obj::{Assembled, Code, Coverage};
use crate::regalloc::{self, Allocator};

/// What code generation needs to know beyond the module.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Spend time and bytes on the code's speed.
    pub optimize: bool,
    /// Let a call in tail position drop its caller's frame, which then shows in no backtrace.
    pub tail_calls: bool,
    /// Keep `rbp` for linking each frame to its caller's. An optimized function that calls nothing has no link.
    pub keep_frame_pointer: bool,
    /// The code may end up in a shared library, where others can replace what it exports. Its module has been
    /// through [`look_up_thread_locals`].
    pub shared: bool,
    /// As in QBE, an undefined symbol is in the same linked file unless its uses say `extern`, so it needs no GOT.
    pub direct_imports: bool,
    /// Where `syscall` goes under `--rtl-libc`.
    pub syscall_thunk: Option<SymbolId>,
    /// Record which input each instruction came from.
    pub positions: bool,
    /// Prove each register allocation with the symbolic checker.
    pub check_allocation: bool,
}

impl Settings {
    /// C++ keeps a flag in the low bit of a pointer to a member function, so even the least is 2.
    fn function_align(&self, symbol: &Symbol) -> u32 {
        symbol.function().map_or(1, |function| function.align).max(if self.optimize { 16 } else { 2 })
    }
}

/// The backend's working memory. A thread reuses one for all its functions.
#[derive(Default)]
pub struct Backend {
    selection: select::Workspace,
    machine: machine::Machine,
    allocator: Allocator,
    frame: frame::Frame,
    placement: placement::Placement,
    buffers: assembler::Buffers,
}

/// What the text of a function needs from the file around it.
pub trait AssemblyFile {
    /// A symbol as GNU as must see it: unique, and quoted if need be.
    fn symbol(&self, symbol: SymbolId) -> &[u8];
    /// The same, where it is defined as a label.
    fn definition(&self, symbol: SymbolId) -> &[u8];
    /// A prefix for the function's local labels that starts no symbol's name and no other function's labels.
    fn label_prefix(&self, function: SymbolId) -> String;
    /// The label of a word that holds a personality routine's address.
    fn personality_cell(&self, routine: SymbolId) -> String;
    /// The text of a template within `owner`. `prefix` is for the labels that are its own.
    fn template(&self, owner: SymbolId, instance: &Instance, assembled: &Assembled, prefix: &str) -> Result<Vec<u8>>;
    /// Appends the `.loc` line for a position, if it has one.
    fn location(&self, position: Position, text: &mut Vec<u8>);
}

impl Backend {
    /// Compiles a symbol that is defined as a function or a stub.
    pub fn compile(&mut self, module: &Module, symbol: SymbolId, settings: &Settings) -> Result<Code> {
        let assembler = self.generate(module, symbol, settings, None)?;
        assembler
            .into_code(settings.function_align(&module.symbols[symbol]))
            .map_err(|error| error.at(module.symbols[symbol].position))
    }

    /// As `compile`, but gives GNU assembly: from the function's alignment and label to `.cfi_endproc`, and then its
    /// constants and tables between `.pushsection` and `.popsection`.
    pub fn assembly(
        &mut self,
        module: &Module,
        symbol: SymbolId,
        settings: &Settings,
        file: &dyn AssemblyFile,
    ) -> Result<(Vec<u8>, Option<Box<Coverage>>)> {
        let listing = Listing::new(file, symbol, settings.function_align(&module.symbols[symbol]));
        let mut assembler = self.generate(module, symbol, settings, Some(listing))?;
        let coverage = assembler.coverage.take();
        Ok((assembler.into_text(), coverage))
    }

    fn generate<'a>(
        &'a mut self,
        module: &Module,
        symbol: SymbolId,
        settings: &Settings,
        listing: Option<Listing<'a>>,
    ) -> Result<Assembler<'a>> {
        let Self { selection, machine, allocator, frame, placement, buffers } = self;
        let (symbol, mut assembler) = (&module.symbols[symbol], Assembler::new(buffers, listing));
        let function = match &symbol.definition {
            Definition::Function(function) => function,
            &Definition::Stub(stub) => {
                stubs::write(&mut assembler, stub);
                return Ok(assembler);
            }
            _ => unreachable!("only functions and stubs have code"),
        };
        function.prefetch();
        select::select(module, function, settings, selection, machine).map_err(|error| error.at(function.position))?;
        let allocation = allocator.allocate(&machine.program);
        if settings.check_allocation {
            regalloc::check(&machine.program, allocation).map_err(|why| {
                let code = machine.display(allocation);
                let message = format!("the registers of `{}` were allocated wrongly: {why}\n{code}", symbol.name);
                Diagnostic::new(ErrorKind::Internal, message).at(function.position)
            })?;
        }
        frame.lay_out(machine, allocation, settings).map_err(|error| error.at(function.position))?;
        placement.compute(machine, allocation, frame, settings);
        if settings.positions {
            assembler.locate(function.position);
        }
        let tracker = Tracker::new(function, |it| selection.vreg_of(it), (machine, allocation, frame));
        assembler.uses_vex = function.features.has(Features::AVX);
        expand::expand(machine, allocation, frame, placement, settings, tracker, &mut assembler);
        match assembler.fault.take() {
            Some((error, position)) => Err(error.at(function.origin(position))),
            None => Ok(assembler),
        }
    }
}
