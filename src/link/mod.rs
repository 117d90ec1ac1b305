//! Links objects and shared libraries into an executable or a shared library.
//!
//! [`link`] lists the phases. Each returns a value that the later ones only borrow, and does its work on many threads,
//! an object at a time. The same inputs in the same order give the same bytes, whatever the number of threads, and
//! whatever cannot be linked correctly is an error.

mod addresses;
mod build_id;
mod dynamic;
mod dynamic_symbols;
mod errors;
mod graph;
mod image;
mod inputs;
mod layout;
mod liveness;
mod made;
mod map;
mod markers;
mod merge;
mod options;
mod output_sections;
mod plan;
mod program;
mod reference;
mod relocate;
mod scan;
mod script;
mod search;
mod sections;
mod segments;
mod self_relocation;
mod start_up;
mod symbol_list;
mod tables;
mod targets;
mod thread_locals;
mod unwind;

use self::addresses::Addresses;
use self::dynamic::Dynamic;
use self::graph::Graph;
pub use self::image::Image;
use self::inputs::Inputs;
use self::layout::Layout;
pub use self::markers::{SEEN_BY_LIBRARIES, provides};
use self::merge::Merged;
pub use self::options::{BuildId, HashStyle, Loader, Options, Output, Stack, Strip, Tolerance};
use self::program::Program;
#[cfg(any(fuzzing, test))]
pub use self::script::inputs as script_inputs;
pub use self::script::is_script;
pub use self::search::{LibraryFile, LibrarySearch, SearchPaths};
use self::sections::Sections;
use self::symbol_list::SymbolList;
use self::tables::Tables;
use self::targets::Targets;
use self::unwind::Frames;
use crate::base::Result;
use crate::obj::Object;
use crate::symbols::{FileId, SymbolTable};

/// Links `objects`, which are the files of `symbols` that have joined, and those that were generated.
///
/// `finish` gets the image before its bytes exist, so that it can have them written straight to where they go.
pub fn link<T>(
    objects: &[(FileId, &Object)],
    symbols: &SymbolTable,
    options: &Options,
    threads: usize,
    finish: impl FnOnce(&Image) -> Result<T>,
) -> Result<T> {
    let inputs = Inputs::new(objects, symbols, options, threads);
    let sections = Sections::classify(&inputs)?;
    let targets = Targets::resolve(&inputs, &sections)?;
    let graph = Graph { inputs: &inputs, sections: &sections, targets: &targets };
    let frames = Frames::split(graph)?;
    let live = liveness::mark(graph, &frames)?;
    let frames = frames.keep(graph, |piece| live.contains(piece));
    let program = Program { graph, live: &live, frames: &frames };
    start_up::check(program)?;

    let merged = Merged::find(program);
    let tables = Tables::build(program, scan::relocations(program)?);
    let dynamic = Dynamic::build(program, &tables)?;
    let has_stub = self_relocation::is_needed(program, &tables);
    let list = SymbolList::gather(program, has_stub);
    let made = [
        build_id::pieces(options),
        dynamic.iter().flat_map(Dynamic::pieces).collect(),
        tables.pieces(),
        targets.common_pieces(&inputs, |name| live.keeps_common(name)),
        merged.pieces(),
        frames.pieces(),
        self_relocation::pieces(has_stub),
        list.pieces(),
    ];
    let layout = Layout::assign(program, made.into_iter().flatten().collect(), &tables)?;
    let addresses = Addresses::new(program, &layout, &merged, &tables);
    finish(&Image { addresses, dynamic: dynamic.as_ref(), list: &list })
}
