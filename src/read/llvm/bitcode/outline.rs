//! Finds a module's blocks and records, so that they can be read in any order.

use std::ops::Range;

use super::codes::{block, module};
use super::global::has_body;
use super::stream::{BLOCK_INFO, Block, BlockInfo, Entry, Extent, Record};
use super::{damaged, unknown};
use crate::base::{IndexVec, Part, Position, Result, SourceFile};
use crate::ir::SymbolId;
use crate::read::llvm::declare;
use crate::read::llvm::errors::{invalid, unsupported};
use crate::read::llvm::types::Types;

/// From this version on, names are in a string table. It came with LLVM 5.
const VERSION: u64 = 2;

// The kinds of comdat.
const ANY_COPY: u64 = 1;
const EVERY_COPY: u64 = 4;

pub struct Outline<'a> {
    pub file: &'a SourceFile,
    pub module: Block<'a>,
    info: BlockInfo,
    /// The module's blocks, but for those of functions.
    blocks: Vec<Extent>,
    /// In the order of the functions that have one.
    pub bodies: Vec<Extent>,
    /// Variables, functions and aliases. Each one's symbol has the number of its value.
    pub globals: IndexVec<SymbolId, Global<'a>>,
    /// The signature of each comdat, unless a link keeps every copy of it.
    pub comdats: Vec<Option<&'a [u8]>>,
    /// Where the string table is.
    strings: Range<usize>,
    pub sections: Vec<Vec<u8>>,
    pub bundle_tags: Vec<Vec<u8>>,
    pub assembly: Option<(Vec<u8>, Position)>,
    triple: (Vec<u8>, Position),
    data_layout: Option<(Vec<u8>, Position)>,
}

pub struct Global<'a> {
    pub name: &'a [u8],
    /// Where its record is.
    pub offset: usize,
    pub body: Option<Extent>,
}

impl<'a> Outline<'a> {
    pub fn new(file: &'a SourceFile) -> Result<Self> {
        let (module, strings) = top_level(file)?;
        let mut outline = Self {
            file,
            module: Block::open(file, module, BlockInfo::none()),
            info: BlockInfo::default(),
            blocks: Vec::new(),
            bodies: Vec::new(),
            globals: IndexVec::new(),
            comdats: Vec::new(),
            strings,
            sections: Vec::new(),
            bundle_tags: Vec::new(),
            triple: Default::default(),
            assembly: None,
            data_layout: None,
        };
        let (mut record, mut parts, mut defined) = (Record::default(), Vec::new(), Vec::new());
        loop {
            match outline.module.next(&mut record)? {
                Entry::Block(extent) if extent.id == BLOCK_INFO => outline.info = BlockInfo::read(file, extent)?,
                Entry::Block(extent) if extent.id == block::FUNCTION => outline.bodies.push(extent),
                Entry::Block(extent) => outline.blocks.push(extent),
                Entry::Record
                    if let module::VARIABLE | module::FUNCTION | module::ALIAS | module::IFUNC = record.code =>
                {
                    let name = outline.name(&record).map_err(|error| error.at(record.position))?;
                    let global = Global { name: &file.text()[name.clone()], offset: record.offset, body: None };
                    let symbol = outline.globals.push(global);
                    if has_body(&record) {
                        defined.push((symbol, name.clone()));
                    }
                    parts.push(Part { bytes: record.offset / 8..record.offset / 8 + 1, name });
                }
                Entry::Record => outline.add(&record).map_err(|error| error.at(record.position))?,
                Entry::End => break,
            }
        }
        if defined.len() != outline.bodies.len() {
            return Err(damaged("functions and their bodies differ in number").at(record.position));
        }
        for ((symbol, name), &body) in defined.into_iter().zip(&outline.bodies) {
            outline.globals[symbol].body = Some(body);
            parts.push(Part { bytes: body.bytes(), name });
        }
        file.set_parts(parts);
        let mut tags = Vec::new();
        outline.for_each_in(block::BUNDLE_TAGS, |record| {
            tags.push(record.text());
            Ok(())
        })?;
        Ok(Self { bundle_tags: tags, ..outline })
    }

    fn add(&mut self, record: &Record) -> Result<()> {
        match record.code {
            module::VERSION if record.field(0) != VERSION => return Err(unknown("the format", record.field(0))),
            module::TRIPLE => self.triple = (record.text(), record.position),
            module::DATA_LAYOUT => self.data_layout = Some((record.text(), record.position)),
            module::ASSEMBLY => self.assembly = Some((record.text(), record.position)),
            module::SECTION_NAME => self.sections.push(record.text()),
            module::COMDAT => {
                let name = &self.file.text()[self.name(record)?];
                self.comdats.push(match record.field(2) {
                    _ if name.is_empty() || name.contains(&0) => return Err(damaged("a comdat has no proper name")),
                    ANY_COPY => Some(name),
                    EVERY_COPY => None,
                    _ => return Err(invalid("ELF has only the kinds of comdat `any` and `nodeduplicate`")),
                });
            }
            _ => {}
        }
        Ok(())
    }

    /// Where in the file the name is that a record starts with. A leading byte of 1 only forbids mangling.
    fn name(&self, record: &Record) -> Result<Range<usize>> {
        let (start, length) = (record.field(0) as usize, record.field(1) as usize);
        let name = self.file.text()[self.strings.clone()].get(start..).and_then(|rest| rest.get(..length));
        let name = name.ok_or_else(|| damaged("a name lies outside the string table"))?;
        let start = self.strings.start + start;
        Ok(start + usize::from(name.starts_with(b"\x01"))..start + length)
    }

    pub fn check_target(&self, types: &mut Types) -> Result<()> {
        declare::triple(&self.triple.0).map_err(|error| error.at(self.triple.1))?;
        let Some((text, position)) = &self.data_layout else { return Ok(()) };
        declare::data_layout(text, types).map_err(|error| error.at(*position))
    }

    pub fn open(&self, extent: Extent) -> Block<'_> {
        Block::open(self.file, extent, &self.info)
    }

    /// The module's block of this kind.
    pub fn find(&self, id: u64) -> Option<Block<'_>> {
        self.blocks.iter().find(|extent| extent.id == id).map(|&extent| self.open(extent))
    }

    pub fn for_each_in(&self, id: u64, visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        self.find(id).map_or(Ok(()), |mut block| block.for_each(&mut Record::default(), visit))
    }
}

/// Gives the module's block and the string table. The symbol table beside them only repeats the module.
fn top_level(file: &SourceFile) -> Result<(Extent, Range<usize>)> {
    let (mut top, mut record) = (Block::open(file, Extent::top_level(file), BlockInfo::none()), Record::default());
    let (mut module, mut strings) = (None, None);
    while top.has_more() {
        match top.next(&mut record)? {
            Entry::Block(extent) if extent.id == block::MODULE && module.is_some() => {
                let help = "compile without `-fsplit-lto-unit`, or split the file with `llvm-modextract`";
                return Err(unsupported("a second module in one file", help).at(record.position));
            }
            Entry::Block(extent) if extent.id == block::MODULE => module = Some(extent),
            Entry::Block(extent) if extent.id == block::STRING_TABLE => {
                Block::open(file, extent, BlockInfo::none()).for_each(&mut record, |record| {
                    strings = Some(record.blob.clone());
                    Ok(())
                })?;
            }
            Entry::Block(_) => {}
            Entry::Record | Entry::End => return Err(damaged("something lies outside all blocks").at(record.position)),
        }
    }
    module.zip(strings).ok_or_else(|| damaged("it is cut short").at(file.position(file.text().len())))
}
