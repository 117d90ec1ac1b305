//! Reads QBE IL 1.3 and the additions in `docs/il.md`.
//!
//! One pass reads everything outside functions and skips their bodies, which are then read in parallel. Neither the
//! module nor the error depends on the number of threads.

mod advice;
mod assembly;
mod body;
mod call;
mod cursor;
mod data;
mod debug;
mod encoding;
mod instruction;
mod jump;
mod number;
mod opcode;
mod plain;
mod strings;
mod symbols;
mod types;
mod vector;
mod word;

use bstr::BString;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use self::body::{Body, Scratch};
use self::cursor::Cursor;
use self::symbols::{Linkage, Symbols};
use self::types::{Results, Types};
use super::Settings;
use crate::base::{Budget, Diagnostic, ErrorKind, Position, Result, SourceFile, parallel};
use crate::ir::{DataItem, DebugFile, Definition, LineMark, Module, Stub, SymbolId};

/// Less text than this does not pay for a thread.
const BYTES_A_THREAD: Budget<usize> = Budget::new(64 << 10, 1..=1 << 30);
/// A guess, to spare the table of symbols most of its growing.
const BYTES_A_SYMBOL: usize = 512;
const MOST_EXPECTED_SYMBOLS: usize = 7000;

pub fn read(file: &SourceFile, settings: Settings) -> Result<Module> {
    read_text(file, settings).map_err(|error| encoding::explain(file).unwrap_or(error))
}

fn read_text(file: &SourceFile, settings: Settings) -> Result<Module> {
    let text = file.text();
    let start = if text.starts_with(encoding::BYTE_ORDER_MARK) { encoding::BYTE_ORDER_MARK.len() } else { 0 };
    let mut cursor = Cursor::new(file, start);
    if encoding::hides_in_a_comment(text) {
        return Err(cursor.expected("IL"));
    }
    let symbols = Symbols::with_capacity((text.len() / BYTES_A_SYMBOL).min(MOST_EXPECTED_SYMBOLS));
    let mut outline = Outline { symbols, builds_ssa: settings.builds_ssa, ..Outline::default() };
    // An error here comes after every body that was skipped, so theirs come first.
    let outlined = outline.read(&mut cursor);
    let renumbered = outline.symbols.sort();
    let threads = settings.threads.min(1 + text.len() / BYTES_A_THREAD.get());
    let read_body = |scratch: &mut _, skipped| body::read(file, &outline, skipped, scratch);
    let bodies = parallel::map(threads, &outline.functions, Scratch::default, read_body);
    let (known_symbols, mut line_marks) = (outline.symbols.all.len(), Vec::new());
    let bodies = Diagnostic::gather(bodies.into_iter().chain(outlined.err().map(Err)))?;
    for (index, body) in bodies.into_iter().enumerate() {
        outline.add_body(renumbered[outline.functions[index].symbol], body, known_symbols, &mut line_marks);
    }
    let mut module = Module {
        symbols: outline.symbols.finish()?,
        aggregates: outline.types.aggregates,
        debug_files: outline.debug_files.into_iter().collect(),
        line_marks,
        debug_entries: outline.debug.entries,
    };
    crate::asm::bind(&mut module).map(|()| module)
}

fn invalid(message: impl Into<String>, position: Position) -> Diagnostic {
    Diagnostic::new(ErrorKind::Invalid, message).at(position)
}

fn advise(error: Diagnostic, help: Option<impl Into<String>>) -> Diagnostic {
    help.into_iter().fold(error, Diagnostic::help)
}

/// A function whose parameters and body are still to be read.
struct SkippedFunction {
    symbol: SymbolId,
    position: Position,
    results: Results,
    text: std::ops::Range<usize>,
    debug_file: Option<DebugFile>,
}

/// A file without its functions' bodies.
#[derive(Default)]
struct Outline<'a> {
    symbols: Symbols<'a>,
    types: Types<'a>,
    functions: Vec<SkippedFunction>,
    debug_files: IndexSet<BString, FxBuildHasher>,
    debug: debug::Descriptions<'a>,
    builds_ssa: bool,
}

impl<'a> Outline<'a> {
    fn read(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let mut debug_file = None;
        while !cursor.at_end() {
            if cursor.eat_word("type") {
                self.types.define(cursor)?;
            } else if let (position, true) = (cursor.position(), cursor.eat_word("asm")) {
                self.assembly(cursor, position)?;
            } else if cursor.eat_word("dbgfile") {
                debug_file = Some(self.debug_file(debug_file_name(cursor)?));
            } else if cursor.eat_word("dbg") {
                self.debug_entry(cursor)?;
            } else if cursor.eat_word("dbgvar") {
                self.debug_global(cursor)?;
            } else {
                self.definition(cursor, debug_file)?;
            }
        }
        self.finish_debug()
    }

    fn debug_file(&mut self, name: BString) -> DebugFile {
        DebugFile::new(self.debug_files.insert_full(name).0)
    }

    fn definition(&mut self, cursor: &mut Cursor<'a>, debug_file: Option<DebugFile>) -> Result<()> {
        let start = cursor.position();
        let linkage = Linkage::read(cursor)?;
        let refuse = |is_wrong: bool, message: &str| if is_wrong { Err(invalid(message, start)) } else { Ok(()) };
        refuse(linkage.is_hidden && linkage.is_protected, "a symbol cannot be both `hidden` and `protected`")?;
        refuse(linkage.is_common && linkage.group.is_some(), "`common` data cannot be in a `comdat`")?;
        let is_elsewhere = matches!(cursor.peek_word().text, b"declare" | b"alias");
        refuse(linkage.is_initial_exec && !linkage.is_thread_local && !is_elsewhere, "`initialexec` needs `thread`")?;
        if cursor.eat_word("data") {
            let is_common = linkage.is_common;
            let is_special = linkage.is_weak || linkage.is_thread_local || linkage.section.is_some();
            refuse(is_common && is_special, "`common` data cannot be weak or thread-local, or have a section")?;
            let id = self.symbols.introduce(cursor, linkage)?;
            cursor.expect(b'=')?;
            let mut data = data::read(cursor, &mut self.symbols)?;
            let is_zero = |item: &DataItem| matches!(item, DataItem::Zeros(_));
            refuse(is_common && !data.items.iter().all(is_zero), "`common` data can hold only `z` fields")?;
            data.is_common = is_common;
            self.symbols.all[id].definition = Definition::Data(data);
            return Ok(());
        }
        refuse(linkage.is_common, "only data can be `common`")?;
        if cursor.eat_word("function") {
            refuse(linkage.is_thread_local, "only data can be thread-local")?;
            let results = self.types.results(cursor)?;
            let position = cursor.position();
            let symbol = self.symbols.introduce(cursor, linkage)?;
            let start = cursor.offset();
            cursor.skip_body();
            self.functions.push(SkippedFunction {
                symbol,
                position,
                results,
                text: start..cursor.offset(),
                debug_file,
            });
        } else if cursor.eat_word("alias") {
            let is_placed = linkage.is_thread_local || linkage.section.is_some();
            refuse(is_placed, "an alias cannot have `thread` or `section`, because its target decides those")?;
            refuse(linkage.group.is_some(), "an alias cannot have a `comdat`, because it is in its target's")?;
            let id = self.symbols.introduce(cursor, linkage)?;
            cursor.expect(b'=')?;
            let target = self.symbols.refer(cursor)?;
            self.symbols.all[id].definition = Definition::Alias { target, offset: data::offset(cursor)? };
        } else if cursor.eat_word("ifunc") {
            refuse(linkage.is_thread_local, "only data can be thread-local")?;
            let id = self.symbols.introduce(cursor, linkage)?;
            cursor.expect(b'=')?;
            self.symbols.all[id].definition =
                Definition::Stub(Stub::Indirect { resolver: self.symbols.refer(cursor)? });
        } else if cursor.eat_word("declare") {
            refuse(linkage.section.is_some(), "a declaration cannot have a `section`")?;
            refuse(linkage.group.is_some(), "a declaration cannot have a `comdat`")?;
            self.symbols.introduce(cursor, Linkage { is_exported: true, ..linkage })?;
        } else if cursor.position() == start {
            return Err(cursor.expected("a definition: `function`, `data` or `type`"));
        } else {
            return Err(cursor.expected("`function` or `data` after the linkage"));
        }
        Ok(())
    }

    /// The body's numbers for symbols are the module's below `known_symbols`.
    fn add_body(&mut self, id: SymbolId, mut body: Body<'a>, known_symbols: usize, line_marks: &mut Vec<LineMark>) {
        let imports: Vec<SymbolId> =
            body.imports.into_iter().map(|(name, position)| self.symbols.intern(name, position)).collect();
        let resolve = |id: SymbolId| id.index().checked_sub(known_symbols).map_or(id, |index| imports[index]);
        if !imports.is_empty() {
            body.function.renumber(resolve, |aggregate| aggregate);
        }
        for (id, used) in body.uses {
            self.symbols.note_use(resolve(id), used);
        }
        self.symbols.all[id].definition = Definition::Function(body.function);
        let files: Vec<DebugFile> = body.debug_files.into_iter().map(|name| self.debug_file(name)).collect();
        let resolve = |mark: LineMark| LineMark { file: mark.file.map(|file| files[file.index()]), ..mark };
        line_marks.extend(body.line_marks.into_iter().map(resolve));
    }
}

fn debug_file_name(cursor: &mut Cursor) -> Result<BString> {
    let mut name = BString::default();
    cursor.string(&mut name)?;
    Ok(name)
}
