//! Plans every relocation of the loaded pieces, to learn what they need beside their own fields.

use object::elf::{self, RelocationType};
use rustc_hash::FxHashSet;

use super::errors::{self, Site};
use super::inputs::ObjectId;
use super::program::{Address, Program};
use super::reference::{Reference, Slot, Value};
use super::sections::Treatment;
use super::targets::{Definition, TargetId};
use crate::base::{IndexVec, Result};
use crate::obj::{SectionId, SymbolId};
use crate::symbols::Scope;

/// What one object needs.
#[derive(Default)]
pub struct Needs {
    /// Each once.
    pub entries: Vec<(TargetId, Entry)>,
    pub relative: Vec<LoadTimeField>,
    pub symbolic: Vec<LoadTimeField>,
    /// The read-only sections that the loader must write to, in order.
    pub relocated_constants: Vec<SectionId>,
    /// A use of each name that must be defined and is not.
    missing: Vec<Site>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Entry {
    Got(Slot),
    Plt,
    /// A PLT entry that is the function's address as far as the whole process can tell.
    CanonicalPlt,
    Copy,
}

/// A word that a dynamic relocation fills.
#[derive(Clone, Copy)]
pub struct LoadTimeField {
    pub section: SectionId,
    pub symbol: SymbolId,
    pub offset: u64,
    pub addend: i64,
}

pub fn relocations(program: Program) -> Result<IndexVec<ObjectId, Needs>> {
    let needs = program.graph.inputs.try_each(|object, _| scan(&program, object))?;
    let mut named = FxHashSet::default();
    let missing = needs.iter().flat_map(|needs| &needs.missing).filter(|site| named.insert(site.target(program.graph)));
    let missing: Vec<_> = missing.copied().collect();
    if missing.is_empty() { Ok(needs) } else { Err(errors::undefined(program.graph, &missing)) }
}

fn scan(program: &Program, object: ObjectId) -> Result<Needs> {
    let mut scanner = Scanner::default();
    for piece in program.live_pieces(object) {
        let shape = &program.graph.sections.pieces[piece].shape;
        for span in program.spans(piece).filter(|_| shape.is_loaded()) {
            for &relocation in program.graph.surviving(span.relocations) {
                scanner.add(&Reference::new(program, &span, shape, relocation))?;
            }
        }
    }
    Ok(scanner.needs)
}

#[derive(Default)]
struct Scanner {
    needs: Needs,
    /// The entries so far, and with `None` the missing names.
    seen: FxHashSet<(SymbolId, Option<Entry>)>,
}

impl Scanner {
    #[inline(always)]
    fn add(&mut self, reference: &Reference) -> Result<()> {
        let Reference { program, span, target, address, .. } = *reference;
        if target.definition == Definition::Undefined && is_missing(reference) {
            if self.seen.insert((reference.relocation.symbol, None)) {
                self.needs.missing.push(reference.site());
            }
            return Ok(());
        }
        let plan = reference.plan()?;
        // GCC leaves the tables of every copy of an inline function in one section, outside their groups.
        if target.treatment == Treatment::Discarded && program.graph.output_name(span.piece) != b".gcc_except_table" {
            let error = reference.error("its section was discarded");
            return Err(error.help("see whether two objects disagree on a comdat group"));
        }
        // An IFUNC's symbol is its resolver. A PLT entry stands for whatever that picks.
        if target.kind == elf::STT_GNU_IFUNC && address == Address::InImage {
            self.need(reference, Entry::CanonicalPlt);
        }
        match plan.value {
            Value::Callee => self.need(reference, Entry::Plt),
            Value::ImportedAddress if target.kind == elf::STT_FUNC => {
                let import = program.graph.targets.import(&target);
                if program.live.is_movable && import.is_some_and(|import| import.export.is_protected) {
                    let error = reference.error("it is protected, so its library would not agree on its address");
                    return Err(error.help("compile with `-fPIC`"));
                }
                self.need(reference, Entry::CanonicalPlt);
            }
            Value::ImportedAddress => {
                check_copy(reference)?;
                self.need(reference, Entry::Copy);
            }
            Value::Slot(slot) => self.need(reference, Entry::Got(slot)),
            Value::AtLoad(kind) => self.leave_to_loader(reference, kind, span.offset + plan.offset),
            Value::Address | Value::Got | Value::Size | Value::ThreadOffset | Value::BlockOffset => {}
        }
        Ok(())
    }

    fn need(&mut self, reference: &Reference, entry: Entry) {
        if self.seen.insert((reference.relocation.symbol, Some(entry))) {
            self.needs.entries.push((reference.id, entry));
        }
    }

    fn leave_to_loader(&mut self, reference: &Reference, kind: RelocationType, offset: u64) {
        let (section, relocation) = (reference.span.piece.section, reference.relocation);
        let fields = if kind == elf::R_X86_64_RELATIVE { &mut self.needs.relative } else { &mut self.needs.symbolic };
        fields.push(LoadTimeField { section, symbol: relocation.symbol, offset, addend: relocation.addend });
        if !reference.shape.flags.contains(elf::SHF_WRITE) && self.needs.relocated_constants.last() != Some(&section) {
            self.needs.relocated_constants.push(section);
        }
    }
}

/// Whether a reference to an undefined name is an error.
fn is_missing(Reference { program, span, relocation, target, .. }: &Reference) -> bool {
    let is_left_to_loader =
        program.is_shared() && !program.options().refuses_undefined && target.scope == Scope::Interposable;
    !is_left_to_loader && program.graph.inputs.symbol((span.piece.object, relocation.symbol)).binding != elf::STB_WEAK
}

/// Code that takes a variable to be near needs it moved into the executable. The library then uses that copy too.
fn check_copy(reference: &Reference) -> Result<()> {
    let export =
        reference.program.graph.targets.import(&reference.target).expect("an executable's targets are imports").export;
    if export.is_protected || export.size == 0 {
        let what = if export.is_protected { "is protected" } else { "has no type or size" };
        return Err(reference
            .error(&format!("it {what}, so it cannot be copied out of its library"))
            .help("compile with `-fPIC`"));
    }
    Ok(())
}
