//! One executable or shared library, with its code cut into functions and its pointers found.

use std::ops::Range;

use object::elf;

use super::file::{File, Pointee, Pointer, damaged};
use super::tables::{self, Guess, Tables, Transfer};
use super::text::Text;
use super::unwind::{self, Unwinding};
use crate::base::Result;
use crate::scan::{self, Machine, Space};

/// What is read of a file before its code is decoded.
pub struct Outline<'a> {
    pub file: File<'a>,
    pub space: Space<'a>,
    relocated: Vec<Pointer<'a>>,
    unwinding: Unwinding,
    /// In order of their starts.
    functions: Vec<Range<u64>>,
}

pub struct Module<'a> {
    pub file: &'a File<'a>,
    pub space: &'a Space<'a>,
    pub texts: Vec<Text<'a>>,
    /// For each text, in order of position.
    pub transfers: Vec<Vec<Transfer>>,
    /// In order of place, without the entries of jump tables.
    pub pointers: Vec<Pointer<'a>>,
    pub guesses: Vec<Guess>,
    /// What the loader and the unwinder call, other than through a pointer in data.
    pub hooks: Vec<u64>,
}

fn addresses(pointers: &[Pointer]) -> Vec<u64> {
    let address = |pointer: &Pointer| match pointer.pointee {
        Pointee::Address(address) | Pointee::Resolved(address) => Some(address),
        Pointee::Symbol { .. } => None,
    };
    pointers.iter().filter_map(address).collect()
}

impl<'a> Outline<'a> {
    pub fn read(name: &'a str, bytes: &'a [u8]) -> Result<Self> {
        let file = File::read(name, bytes)?;
        let mut space =
            scan::read_image(bytes).map_err(|reason| damaged(name, reason))?.spaces.pop().unwrap_or_default();
        let (relocated, unwinding) = (file.relocated()?, unwind::read(&file)?);
        let symbols = space.symbols.iter().filter(|symbol| symbol.is_function());
        let mut functions: Vec<_> = symbols.map(|it| it.address..it.address.saturating_add(it.size)).collect();
        functions.extend_from_slice(&unwinding.functions);
        functions.sort_by_key(|function| function.start);

        space.starts.named.extend(unwinding.functions.iter().map(|function| function.start));
        space.starts.held.extend(addresses(&relocated).into_iter().chain(space.exports.iter().map(|it| it.address)));
        for region in &mut space.regions {
            // What is executable and pointed to may run, though its symbol calls it data.
            region.islands.clear();
            let ends = unwinding.functions.iter().flat_map(|function| [function.start, function.end]);
            let ends: Vec<_> = ends.filter_map(|address| region.offset(address)).collect();
            region.boundaries.extend(ends);
        }
        Ok(Self { file, space, relocated, unwinding, functions })
    }
}

impl<'a> Module<'a> {
    pub fn new(Outline { file, space, relocated, unwinding, functions }: &'a Outline<'a>) -> Self {
        let got = file.value(elf::DT_PLTGOT).or_else(|| Some(file.got().pop()?.start));
        let listings = scan::decode(Machine::X86_64, &space.regions, &space.starts);
        let mut texts: Vec<_> = space
            .regions
            .iter()
            .zip(listings)
            .map(|(region, listing)| Text::new(region, listing, functions, got))
            .collect();
        let mut pointers = relocated.clone();
        if file.is_fixed() {
            texts
                .iter_mut()
                .zip(&space.regions)
                .for_each(|(text, region)| text.find_absolute(&region.bytes, &tables::image(file)));
            pointers.extend(tables::absolute_pointers(file, &texts, relocated));
        }
        pointers.sort_by_key(|pointer| pointer.place);

        let mut called = space.starts.named.clone();
        called.extend(space.symbols.iter().map(|symbol| symbol.address).filter(|&address| {
            texts.iter().any(|text| text.instruction_at(address).is_some_and(|at| text.listing.starts_run(at)))
        }));
        let held = addresses(&pointers);
        texts.iter_mut().for_each(|text| text.cut(&called, &held));

        // A number that only looks like an address must not cut a table short.
        let mut tables = Tables::new(file, &texts, &addresses(relocated));
        let transfers: Vec<_> = texts.iter().map(|text| tables.transfers(text, &pointers, unwinding)).collect();
        for (text, transfers) in texts.iter_mut().zip(&transfers) {
            text.listing.complete(transfers.iter().map(|transfer| (transfer.position, transfer.target)).collect());
        }
        let guesses = tables.guesses(&texts, unwinding);
        pointers.retain(|pointer| !tables.cases.contains(&pointer.place));

        let mut hooks: Vec<_> = [elf::DT_INIT, elf::DT_FINI].into_iter().filter_map(|tag| file.value(tag)).collect();
        hooks.extend(&unwinding.personalities);
        Self { file, space, texts, transfers, pointers, guesses, hooks }
    }

    /// What an entry of the GOT holds.
    pub fn got_entry(&self, place: u64) -> Option<Pointee<'a>> {
        let pointer = self.pointers.get(self.pointers.partition_point(|pointer| pointer.place < place))?;
        (pointer.place == place && pointer.is_got_entry).then_some(pointer.pointee)
    }

    /// The index of the text that has an instruction at an address, and its position there.
    pub fn instruction_at(&self, address: u64) -> Option<(usize, usize)> {
        self.texts.iter().enumerate().find_map(|(index, text)| Some((index, text.instruction_at(address)?)))
    }

    /// The names of the symbols in a range, the plainest of those at its start first.
    pub fn names(&self, range: Range<u64>) -> impl Iterator<Item = &'a [u8]> {
        let symbols = &self.space.symbols;
        let [first, inner, end] =
            [range.start, range.start + 1, range.end].map(|at| symbols.partition_point(|it| it.address < at));
        symbols[first..inner].iter().rev().chain(&symbols[inner..end]).map(|symbol| symbol.name)
    }
}
