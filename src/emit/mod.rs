//! From a whole module to a relocatable object, or to the same as GNU assembly.
//!
//! The module is verified. Functions compile in parallel, and everything is then laid out in the order of its
//! definition, so neither the output nor the first error depends on the number of threads.

/// Appends formatted text to a `Vec<u8>`, which cannot fail.
macro_rules! append {
    ($text:expr, $($format:tt)*) => {
        write!($text, $($format)*).expect("a vector takes any amount")
    };
}

mod assembly;
mod debug_text;
mod groups;
mod names;
mod object;
mod sections;

use std::cmp::Reverse;

pub use self::assembly::assembly;
pub use self::object::object;
use crate::base::{Result, contain_panic, parallel};
use crate::ir::{Definition, Function, Module, SymbolId};
use crate::x64::{self, Backend};

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// `positions` is decided here, so the caller need not set it.
    pub backend: x64::Settings,
    pub threads: usize,
    /// `-g`: describe every function, by the IL's own lines where the frontend gave none.
    pub debug_info: bool,
    /// Print each `.loc` twice. as encodes the second as `DW_LNS_copy`, the only row that Hare's backtraces read.
    pub repeat_rows: bool,
}

/// The defined symbols as the input ordered them, which is also the order in which constructors must run.
fn definitions(module: &Module) -> Vec<SymbolId> {
    let mut defined: Vec<_> = module.symbols.indices().filter(|&id| module.symbols[id].is_defined()).collect();
    defined.sort_by_cached_key(|&id| (module.symbols[id].input, module.symbols[id].position));
    defined
}

fn is_code(definition: &Definition) -> bool {
    matches!(definition, Definition::Function(_) | Definition::Stub(_))
}

/// What `compile` makes of each function and stub among `definitions`, in their order.
fn compile_all<Output: Send>(
    module: &Module,
    definitions: &[SymbolId],
    threads: usize,
    compile: impl Fn(&mut Backend, SymbolId) -> Result<Output> + Sync,
) -> Result<Vec<Output>> {
    let mut jobs: Vec<_> = definitions.iter().filter(|&&id| is_code(&module.symbols[id].definition)).zip(0..).collect();
    // Were a large function to start last, the other threads would wait for it.
    jobs.sort_by_cached_key(|&(&id, _)| Reverse(module.symbols[id].function().map(Function::value_count)));
    let count = jobs.len();
    let done = parallel::map(threads, jobs, Backend::default, |backend, (&id, order): (_, u32)| {
        let symbol = &module.symbols[id];
        let output = contain_panic(&symbol.name, symbol.position, "code generation", || compile(backend, id));
        let output = output.map_err(|error| match symbol.function() {
            Some(function) => error.map_positions(|position| function.origin(position)),
            None => error,
        });
        if output.is_err() {
            // It stopped halfway, so its working memory is in no known state.
            *backend = Backend::default();
        }
        (order, output)
    });
    let mut ordered: Vec<_> = std::iter::repeat_with(|| None).take(count).collect();
    done.into_iter().for_each(|(order, output)| ordered[order as usize] = Some(output));
    ordered.into_iter().flatten().collect()
}
