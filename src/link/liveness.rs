//! Finds the pieces that the program can reach, and what they use from outside. That decides which libraries are
//! needed, and so whether the output is static.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use bstr::ByteSlice;
use object::elf;

use super::graph::Graph;
use super::inputs::{Input, ObjectId, PerPiece, PieceId};
use super::markers::Marker;
use super::options::{Loader, Output};
use super::sections::Treatment;
use super::targets::{Definition, Target, TargetId};
use super::unwind::Frames;
use crate::base::{Budget, Diagnostic, ErrorKind, IndexVec, Result, parallel};
use crate::obj::{Relocation, SectionId, Strength, SymbolId};
use crate::symbols::{NameId, Presence, Scope};

/// How many pieces a thread visits before it shares out those that it has found.
const PIECES_PER_TURN: Budget<usize> = Budget::new(4096, 1..=1 << 30);

pub struct Live {
    pieces: PerPiece<AtomicBool>,
    /// The [`Usage`] of each name that no section defines.
    usage: IndexVec<NameId, AtomicU8>,
    /// For each library, whether the output asks the loader for it.
    pub needed: Vec<bool>,
    /// The dynamic loader loads the output.
    pub is_dynamic: bool,
    /// It may be loaded at any address.
    pub is_movable: bool,
    /// Some of its data may be beyond the reach of a 32-bit displacement.
    pub is_vast: bool,
    pub entry: Option<NameId>,
}

/// The strongest reference from a live piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    Unused,
    Weak,
    Strong,
}

impl Live {
    #[inline]
    pub fn contains(&self, piece: PieceId) -> bool {
        self.pieces[piece].load(Relaxed)
    }

    pub fn usage(&self, name: NameId) -> Usage {
        [Usage::Unused, Usage::Weak, Usage::Strong][usize::from(self.usage[name].load(Relaxed))]
    }

    pub fn keeps_common(&self, name: NameId) -> bool {
        self.usage(name) != Usage::Unused
    }
}

/// What lives with a section although none of its relocations refers to it.
#[derive(Clone, Copy)]
enum Companion<'a> {
    Section(SectionId),
    Relocations(&'a [Relocation]),
}

struct Walk<'a> {
    graph: Graph<'a>,
    live: &'a Live,
    /// In order of section.
    companions: IndexVec<ObjectId, Vec<(SectionId, Companion<'a>)>>,
}

pub fn mark<'a>(graph: Graph<'a>, frames: &Frames<'a>) -> Result<Live> {
    let (inputs, options) = (graph.inputs, graph.inputs.options);
    let mut live = Live {
        pieces: PerPiece(
            inputs.each(|_, input| input.object.sections.iter().map(|_| AtomicBool::new(false)).collect()),
        ),
        usage: inputs.symbols.ids().map(|_| AtomicU8::new(0)).collect(),
        needed: Vec::new(),
        is_dynamic: false,
        is_movable: false,
        is_vast: false,
        entry: entry(graph)?,
    };
    let companions =
        |object, input: &Input| if options.keeps_unused { Vec::new() } else { companions(object, input, frames) };
    let walk = Walk { graph, live: &live, companions: inputs.each(companions) };
    walk.follow(walk.roots());
    let has_own_loader = || static_libc(graph).is_some() || live.entry.is_some_and(|it| starts_in_runtime(graph, it));
    let is_dynamic = options.is_shared()
        || used_libraries(graph, &live).contains(&true)
        || options.loader == Loader::Always
            && options.output == Output::PositionIndependentExecutable
            && !has_own_loader();
    if is_dynamic {
        let mut pending = Vec::new();
        for (id, target) in graph.targets.globals.entries().filter(|(_, it)| it.scope >= Scope::Exported) {
            if target.is_defined_here() {
                walk.use_target(TargetId::Global(id), || Usage::Strong, &mut pending);
            }
        }
        walk.follow(pending);
    }
    live.needed = used_libraries(graph, &live);
    need_what_libraries_need(graph, &mut live.needed);
    live.is_dynamic = is_dynamic;
    live.is_movable =
        options.output != Output::FixedAddressExecutable && (is_dynamic || options.output != Output::Executable);
    live.is_vast = is_vast(graph, &live);
    Ok(live)
}

fn entry(graph: Graph) -> Result<Option<NameId>> {
    let Some(name) = graph.inputs.options.entry() else { return Ok(None) };
    let is_loaded = |(_, target): &(_, Target)| target.is_defined_here() && target.is_loaded;
    let missing = || Diagnostic::new(ErrorKind::Link, format!("nothing defines the entry point, `{}`", name.as_bstr()));
    Ok(Some(graph.global(name).filter(is_loaded).ok_or_else(missing)?.0))
}

/// Whether the entry point was compiled in this link, as the runtime's is.
pub fn starts_in_runtime(graph: Graph, entry: NameId) -> bool {
    graph.origin(TargetId::Global(entry)).is_some_and(|(object, _)| graph.inputs.is_generated(object))
}

/// The object with libc's start-up function, if an executable has that in itself.
pub fn static_libc(graph: Graph) -> Option<ObjectId> {
    match graph.global(b"__libc_start_main")?.1.definition {
        Definition::Piece { piece, .. } if !graph.inputs.options.is_shared() => Some(piece.object),
        _ => None,
    }
}

fn companions<'a>(object: ObjectId, input: &Input, frames: &Frames<'a>) -> Vec<(SectionId, Companion<'a>)> {
    let described = input.object.sections.entries().filter_map(|(id, it)| Some((it.link?, Companion::Section(id))));
    let unwound = frames.needs(object).map(|(section, relocations)| (section, Companion::Relocations(relocations)));
    let mut companions: Vec<_> = described.chain(unwound).collect();
    companions.sort_by_key(|&(section, _)| section);
    companions
}

impl Walk<'_> {
    /// Keeps the roots, and gives those whose relocations are to be followed.
    fn roots(&self) -> Vec<PieceId> {
        let (graph, options) = (self.graph, self.graph.inputs.options);
        let of_object = |object: ObjectId, input: &Input| {
            let mut pending = Vec::new();
            for (section, piece) in graph.sections.pieces.0[object].entries() {
                let id = PieceId { object, section };
                match piece.treatment {
                    Treatment::Discarded => {}
                    _ if options.keeps_unused => self.live.pieces[id].store(true, Relaxed),
                    Treatment::Frames => self.live.pieces[id].store(true, Relaxed),
                    Treatment::Root => self.keep(id, &mut pending),
                    Treatment::Merged if !piece.shape.is_loaded() => self.keep(id, &mut pending),
                    Treatment::Plain | Treatment::Merged | Treatment::Ordered => {}
                }
            }
            if options.keeps_unused && graph.inputs.is_generated(object) {
                input.object.symbols.indices().for_each(|symbol| self.use_symbol(object, symbol, &mut pending));
            }
            pending
        };
        let mut pending = graph.inputs.each(of_object).concat();
        // If everything stays, the symbol table knows what the objects use.
        let symbols = graph.inputs.symbols;
        for &name in
            graph.targets.outside_sections.iter().filter(|&&name| options.keeps_unused && symbols.is_pinned(name))
        {
            let usage = if symbols.strength(name) == Strength::WeakUse { Usage::Weak } else { Usage::Strong };
            self.use_target(TargetId::Global(name), || usage, &mut pending);
        }
        let assigned = options.rules.assignments.iter().map(|assignment| &assignment.name);
        let named = options.rules.required.iter().chain(assigned).chain(&options.initializer).chain(&options.finalizer);
        for name in named.filter_map(|name| graph.inputs.symbols.find(name)).chain(self.live.entry) {
            self.use_target(TargetId::Global(name), || Usage::Weak, &mut pending);
        }
        pending
    }

    #[inline]
    fn keep(&self, id: PieceId, pending: &mut Vec<PieceId>) {
        if !self.live.contains(id) {
            let piece = &self.graph.sections.pieces[id];
            // Debug information mentions everything and must keep nothing.
            if piece.treatment != Treatment::Discarded
                && !self.live.pieces[id].swap(true, Relaxed)
                && piece.shape.is_loaded()
            {
                pending.push(id);
            }
        }
    }

    fn follow(&self, mut pending: Vec<PieceId>) {
        let threads = self.graph.inputs.threads;
        let take_turn = |share: &[PieceId]| {
            let mut pending = share.to_vec();
            for _ in 0..if threads == 1 { usize::MAX } else { PIECES_PER_TURN.get().max(share.len()) } {
                let Some(piece) = pending.pop() else { break };
                self.visit(piece, &mut pending);
            }
            pending
        };
        while !pending.is_empty() {
            pending = parallel::each(threads, pending.chunks(pending.len().div_ceil(4 * threads)), take_turn).concat();
        }
    }

    fn visit(&self, piece @ PieceId { object, section }: PieceId, pending: &mut Vec<PieceId>) {
        let follow = |relocations, pending: &mut _| {
            self.graph
                .surviving(relocations)
                .for_each(|relocation| self.use_symbol(object, relocation.symbol, pending));
        };
        follow(&self.graph.inputs.section(piece).relocations, pending);
        let companions = &self.companions[object][self.companions[object].partition_point(|it| it.0 < section)..];
        for &(_, companion) in companions.iter().take_while(|it| it.0 == section) {
            match companion {
                Companion::Section(section) => self.keep(PieceId { object, section }, pending),
                Companion::Relocations(relocations) => follow(relocations, pending),
            }
        }
    }

    #[inline]
    fn use_symbol(&self, object: ObjectId, symbol: SymbolId, pending: &mut Vec<PieceId>) {
        let is_weak = || self.graph.inputs.symbol((object, symbol)).binding == elf::STB_WEAK;
        let usage = || if is_weak() { Usage::Weak } else { Usage::Strong };
        self.use_target(self.graph.target_id(object, symbol), usage, pending);
    }

    #[inline]
    fn use_target(&self, id: TargetId, usage: impl Fn() -> Usage, pending: &mut Vec<PieceId>) {
        let target = self.graph.target(id);
        let name = match (target.definition, id) {
            (Definition::Piece { piece, .. }, _) => return self.keep(piece, pending),
            (Definition::Common { name, .. }, _) | (_, TargetId::Global(name)) => name,
            (_, TargetId::Local(..)) => return,
        };
        let (known, usage) = (&self.live.usage[name], usage() as u8);
        if known.load(Relaxed) < usage
            && known.fetch_max(usage, Relaxed) == Usage::Unused as u8
            && let Some(Marker::Start(section) | Marker::Stop(section)) = self.graph.targets.marker(&target)
        {
            let is_free = |&&piece: &&PieceId| self.graph.sections.pieces[piece].treatment != Treatment::Ordered;
            self.graph.sections.enumerated(section).iter().filter(is_free).for_each(|&piece| self.keep(piece, pending));
        }
    }
}

/// A weak reference does not bring a library in.
fn used_libraries(graph: Graph, live: &Live) -> Vec<bool> {
    let symbols = graph.inputs.symbols;
    let mut needed: Vec<_> =
        (0..symbols.all_libraries().len()).map(|it| symbols.presence(it) == Presence::Always).collect();
    for &name in graph.targets.outside_sections.iter().filter(|&&name| live.usage(name) == Usage::Strong) {
        graph.targets.import(&graph.targets.globals[name]).into_iter().for_each(|import| needed[import.library] = true);
    }
    needed
}

/// A library may use another without recording that, and count on the program to bring it.
fn need_what_libraries_need(graph: Graph, needed: &mut [bool]) {
    let (symbols, libraries) = (graph.inputs.symbols, graph.inputs.symbols.all_libraries());
    let mut pending: Vec<_> = (0..needed.len()).filter(|&index| needed[index]).collect();
    while let Some(user) = pending.pop().map(|index| &libraries[index]) {
        for (index, library) in libraries.iter().enumerate() {
            let is_supplied = |name| {
                graph.global(name).is_some_and(|(_, it)| it.is_defined_here() && it.scope >= Scope::Exported)
                    || libraries.iter().zip(&*needed).any(|(it, &is_needed)| is_needed && it.defines(name))
            };
            if !needed[index]
                && symbols.presence(index) == Presence::IfUsed
                && !user.depends_on(library)
                && user.needs().any(|(name, _)| library.defines(name) && !is_supplied(name))
            {
                needed[index] = true;
                pending.push(index);
            }
        }
    }
}

fn is_vast(graph: Graph, live: &Live) -> bool {
    let size = |object: ObjectId, _: &Input| {
        let pieces = graph.sections.pieces.0[object].entries();
        let kept =
            pieces.filter(|&(section, piece)| piece.shape.is_loaded() && live.contains(PieceId { object, section }));
        kept.map(|(_, piece)| piece.shape.size.saturating_add(piece.shape.align())).fold(0, u64::saturating_add)
    };
    let commons = graph.targets.outside_sections.iter().map(|&name| graph.inputs.symbols.common(name).0);
    // The other half is left for what the linker makes.
    graph.inputs.each(size).into_iter().chain(commons).fold(0, u64::saturating_add) >= 1 << 30
}
