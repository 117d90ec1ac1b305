//! Reads one function from its parameters to its closing brace, and only borrows the rest of the file.

use std::borrow::Cow;

use bstr::{BString, ByteSlice};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::cursor::{Cursor, Newlines};
use super::opcode::{OPCODES, Opcode, Opcodes};
use super::symbols::Use;
use super::word::{Word, WordMap, is_name_byte};
use super::{Outline, SkippedFunction, debug_file_name, invalid};
use crate::base::{Diagnostic, Position, Result, SourceFile};
use crate::ir::debug::with_source_line;
use crate::ir::{Attribute, CANARY_HANDLER, DebugFile, Function, Inst, LineMark, SymbolId, Type, limits};
use crate::read::draft::{self, AllNames, Draft, Label, Names, Operand};

/// A function, and what it adds to its module.
pub struct Body<'a> {
    pub function: Box<Function>,
    /// The symbols that the outline lacks, with their first uses. The function numbers them after the outline's.
    pub imports: IndexMap<Cow<'a, [u8]>, Position, FxBuildHasher>,
    pub uses: Vec<(SymbolId, Use)>,
    /// Their files are indices into `debug_files`.
    pub line_marks: Vec<LineMark>,
    pub debug_files: Vec<BString>,
}

/// What one thread reuses from function to function.
#[derive(Default)]
pub struct Scratch<'a> {
    temporaries: WordMap<'a, Operand>,
    labels: WordMap<'a, Label>,
    draft: draft::Scratch,
}

pub struct BodyReader<'a, 'outline> {
    pub cursor: Cursor<'a>,
    pub draft: Draft,
    pub outline: &'outline Outline<'a>,
    pub opcodes: &'a Opcodes,
    /// The variables and types left of the `=`, if the statement has several.
    pub results: Vec<(Operand, Type)>,
    names: &'outline mut Scratch<'a>,
    imports: IndexMap<Cow<'a, [u8]>, Position, FxBuildHasher>,
    uses: Vec<(SymbolId, Use)>,
    line_marks: Vec<LineMark>,
    debug_files: Vec<BString>,
}

pub fn read<'a>(
    file: &'a SourceFile,
    outline: &Outline<'a>,
    skipped: &SkippedFunction,
    scratch: &mut Scratch<'a>,
) -> Result<Body<'a>> {
    let mut cursor = Cursor::new(file, skipped.text.start);
    let temporary = |cursor: &mut Cursor<'a>, _| cursor.name(b'%', "a parameter's name such as `%x`");
    let (mut signature, params) = super::call::parameters(&mut cursor, &outline.types, temporary)?;
    signature.results = skipped.results.clone();
    if signature.variadic_after.is_some_and(|named| named as usize != params.len()) {
        return Err(invalid("`...` must be a function's last parameter", skipped.position));
    }
    scratch.temporaries.reset(skipped.text.len() / 32);
    scratch.labels.reset(skipped.text.len() / 128);
    let mut reader = BodyReader {
        cursor,
        draft: Draft::new(signature, skipped.position, std::mem::take(&mut scratch.draft)),
        outline,
        opcodes: &OPCODES,
        results: Vec::new(),
        names: scratch,
        imports: IndexMap::default(),
        uses: Vec::new(),
        line_marks: Vec::new(),
        debug_files: Vec::new(),
    };
    for param in params {
        let variable = reader.variable(param);
        reader.draft.bind_param(variable);
    }
    let outcome = reader.attributes().and_then(|()| reader.blocks());
    reader.finish_lines(file, skipped);
    let BodyReader { mut draft, imports, uses, line_marks, debug_files, .. } = reader;
    draft.builds_ssa = outline.builds_ssa;
    let outcome = outcome.and_then(|()| draft.finish(&TextNames { file, scratch }, &outline.debug.entries));
    let function;
    (function, scratch.draft) =
        outcome.map_err(|error| with_source_line(error, &line_marks, |file| debug_files[file.index()].clone()))?;
    Ok(Body { function, imports, uses, line_marks, debug_files })
}

impl<'a> BodyReader<'a, '_> {
    /// What stands between the parameters and the body.
    fn attributes(&mut self) -> Result<()> {
        while self.cursor.peek() != b'{' {
            let position = self.cursor.position();
            if self.cursor.eat_word("align") {
                let align = limits::alignment(self.cursor.count()?).map_err(|error| error.at(position))?;
                self.draft.function_mut().align = align;
            } else if self.cursor.eat_word("target") {
                let features = self.features()?;
                self.draft.function_mut().features |= features;
            } else if self.cursor.eat_word("personality") {
                let (routine, function) = (self.symbol()?, self.draft.function_mut());
                function.personality = Some(function.leaf(routine));
            } else if let Some(Opcode::Attribute(attribute)) = self.opcodes.get(self.cursor.peek_word()) {
                let word = self.operation()?;
                if !attribute.suits_function() {
                    return Err(word.error("can only come before a call"));
                }
                self.draft.function_mut().signature.attributes.set(attribute, true);
                if attribute == Attribute::StackProtector {
                    let (handler, function) =
                        (self.implied_symbol(CANARY_HANDLER, position), self.draft.function_mut());
                    function.canary_handler = Some(function.leaf(handler));
                }
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Leaves the cursor on the closing brace.
    fn blocks(&mut self) -> Result<()> {
        let open = self.cursor.position();
        self.cursor.expect(b'{')?;
        self.cursor.set_newlines(Newlines::EndStatements);
        loop {
            self.plain_lines();
            match self.cursor.peek() {
                b'@' => self.start_block()?,
                b'}' => break,
                _ if self.cursor.at_end() => {
                    return Err(self.cursor.expected("`}`").label(open, "the function's body starts here"));
                }
                _ => {
                    let start = self.cursor.clone();
                    self.statement().map_err(|first| self.add_later_errors(first, start))?;
                }
            }
        }
        if !self.draft.has_blocks() {
            return Err(self.cursor.expected("a label such as `@start`"));
        }
        if self.draft.is_open() {
            return Err(self
                .cursor
                .error("the last block does not end with a jump")
                .help("end it with `ret` or `hlt`"));
        }
        Ok(())
    }

    /// Reads the rest of the body for its errors alone. `start` is where the line with the first one starts.
    #[cold]
    fn add_later_errors(&mut self, mut errors: Diagnostic, start: Cursor<'a>) -> Diagnostic {
        // If the closing brace is what is missing, the rest is another definition's.
        const DEFINITIONS: [&[u8]; 4] = [b"export", b"function", b"data", b"type"];
        let mut failed = Some(start);
        while !errors.is_full() {
            if let Some(start) = failed.take() {
                if DEFINITIONS.contains(&start.peek_word().text)
                    || start.rest().lines().next().is_some_and(|line| line.contains(&b'}'))
                {
                    break;
                }
                self.cursor = start;
                self.cursor.skip_line();
                // What the line was meant to be is not known, so a phi or an instruction may follow.
                let label = self.draft.add_label();
                self.draft.place(label, self.cursor.position()).expect("the label is new");
            }
            let start = self.cursor.clone();
            let outcome = match self.cursor.peek() {
                b'@' => self.start_block(),
                b'}' => break,
                _ if self.cursor.at_end() => break,
                _ => self.statement(),
            };
            if let Err(error) = outcome {
                (errors, failed) = (errors.and(error), Some(start));
            }
        }
        errors
    }

    /// Gives the prologue the first line, and ends the last.
    fn finish_lines(&mut self, file: &SourceFile, skipped: &SkippedFunction) {
        let Some(&first) = self.line_marks.first() else { return self.debug_files.clear() };
        // Where there are variables, the first line is the function's own, and what stores the parameters comes under it.
        self.line_marks
            .splice(..usize::from(self.draft.has_remarks()), [LineMark { position: skipped.position, ..first }]);
        let end = file.position(skipped.text.end.max(self.cursor.offset()));
        self.line_marks.push(LineMark { position: end, file: None, line: 0, column: 0 });
        let outer = skipped.debug_file.map_or(file.name.as_bytes(), |outer| &self.outline.debug_files[outer.index()]);
        self.debug_files.insert(0, outer.into());
        if first.file != Some(DebugFile::new(0)) {
            self.debug_files[0] = self.debug_files[1].clone();
        }
    }

    fn start_block(&mut self) -> Result<()> {
        let (position, start) = (self.cursor.position(), self.cursor.clone());
        let label = self.label()?;
        self.draft.place(label, position).map_err(|first| {
            let name = start.clone().name(b'@', "").map_or(&[][..], |word| word.text);
            invalid(format!("duplicate definition of `@{}`", name.as_bstr()), position)
                .label(first, "the first is here")
        })?;
        self.cursor.next_line()
    }

    #[inline]
    pub fn label(&mut self) -> Result<Label> {
        let word = self.cursor.name(b'@', "a label such as `@next`")?;
        Ok(self.label_named(word))
    }

    #[inline(always)]
    pub fn label_named(&mut self, word: Word<'a>) -> Label {
        self.names.labels.get_or_insert_with(word, || self.draft.add_label())
    }

    #[inline(always)]
    pub fn guessed_variable(&mut self, guess: Word<'a>) -> Option<Operand> {
        self.names.temporaries.get_or_insert_guess(guess, || self.draft.add_variable())
    }

    #[inline]
    pub fn variable(&mut self, word: Word<'a>) -> Operand {
        self.names.temporaries.get_or_insert_with(word, || self.draft.add_variable())
    }

    #[inline]
    pub fn temporary(&mut self) -> Result<Operand> {
        let word = self.cursor.name(b'%', "a temporary such as `%x`")?;
        Ok(self.variable(word))
    }

    /// A value that the statement being read uses as a `ty`.
    #[inline]
    pub fn operand(&mut self, ty: Type) -> Result<Operand> {
        if self.cursor.peek() != b'%' {
            return self.constant(ty);
        }
        let variable = self.temporary()?;
        Ok(self.draft.read(variable))
    }

    /// A comma, and then an operand.
    #[inline]
    pub fn next_operand(&mut self, ty: Type) -> Result<Operand> {
        self.cursor.expect(b',')?;
        self.operand(ty)
    }

    pub fn constant(&mut self, ty: Type) -> Result<Operand> {
        if ty == Type::F80 {
            let bits = self.cursor.extended_float()?;
            return Ok(self.draft.wide_constant(ty, bits.into()));
        } else if ty.is_wide() {
            return self.wide_constant(ty);
        } else if self.cursor.at_number() {
            let bits = self.cursor.number()?;
            return Ok(self.draft.constant(ty, bits));
        }
        let position = self.cursor.position();
        let (address, _) = self.address()?;
        if ty.is_float() {
            let message = format!("type mismatch: an address where `{}` is needed", ty.letter());
            return Err(invalid(message, position).help("load from it, or take its bits with `cast`"));
        }
        Ok(address)
    }

    /// A symbol's address, and its name.
    pub fn address(&mut self) -> Result<(Operand, Cow<'a, [u8]>)> {
        let (mut is_extern, mut is_thread_local) = (false, false);
        if self.cursor.peek() != b'$' {
            (is_extern, is_thread_local) = (self.cursor.eat_word("extern"), self.cursor.eat_word("thread"));
            if !is_extern && !is_thread_local {
                return Err(self.not_a_value());
            }
        }
        let used = Use { position: self.cursor.position(), is_thread_local, is_extern };
        let name = self.cursor.symbol_name()?;
        let leaf = self.refer(&name, used);
        Ok((self.draft.leaf(leaf), name))
    }

    /// The address of a symbol that cannot be thread-local.
    pub fn symbol(&mut self) -> Result<Inst> {
        let is_extern = self.cursor.eat_word("extern");
        let used = Use { position: self.cursor.position(), is_thread_local: false, is_extern };
        let name = self.cursor.symbol_name()?;
        Ok(self.refer(&name, used))
    }

    /// The address of a routine that the text does not name.
    pub fn implied_symbol(&mut self, name: &'static str, position: Position) -> Inst {
        self.refer(&name.as_bytes().into(), Use { position, is_thread_local: false, is_extern: false })
    }

    #[expect(clippy::ptr_arg, reason = "an import keeps the name, and most are borrowed")]
    pub fn refer(&mut self, name: &Cow<'a, [u8]>, used: Use) -> Inst {
        let symbols = &self.outline.symbols;
        let known = symbols.find(name);
        let symbol = known.unwrap_or_else(|| {
            let import = self.imports.entry(name.clone());
            let symbol = SymbolId::new(symbols.all.len() + import.index());
            import.or_insert(used.position);
            symbol
        });
        if !known.is_some_and(|symbol| symbols.is_routine(symbol, used)) {
            self.uses.push((symbol, used));
        }
        if used.is_thread_local {
            Inst::ThreadAddress { symbol, offset: 0 }
        } else {
            Inst::Address { symbol, offset: 0 }
        }
    }

    #[cold]
    fn not_a_value(&self) -> Diagnostic {
        let error = self.cursor.expected("a value: a temporary, a number or a symbol");
        match self.cursor.peek_word().text {
            [] if self.cursor.peek() == b'"' => error.help("define the string as `data`, and use its symbol"),
            [] => error,
            b"w" | b"l" | b"s" | b"d" => error.help("only the arguments of a call are written with their types"),
            _ => error.help("a temporary starts with `%`, and a symbol with `$`"),
        }
    }

    /// What follows `dbgloc`.
    pub fn debug_location(&mut self, position: Position) -> Result<()> {
        let number = |cursor: &mut Cursor| {
            let position = cursor.position();
            u32::try_from(cursor.count()?).map_err(|_| invalid("a line or column must be less than 2^32", position))
        };
        let line = number(&mut self.cursor)?;
        let column = if self.cursor.eat(b',') { number(&mut self.cursor)? } else { 0 };
        // The file that holds outside the function comes first.
        let file = Some(DebugFile::new(self.debug_files.len()));
        self.line_marks.push(LineMark { position, file, line, column });
        Ok(())
    }

    /// What follows `dbgfile`.
    pub fn debug_file(&mut self) -> Result<()> {
        self.debug_files.push(debug_file_name(&mut self.cursor)?);
        Ok(())
    }
}

struct TextNames<'a, 'text> {
    file: &'a SourceFile,
    scratch: &'a Scratch<'text>,
}

fn name_of<T: PartialEq>(names: Vec<(BString, T)>, sigil: char, wanted: T) -> String {
    format!("{sigil}{}", names.into_iter().find(|(_, it)| *it == wanted).map(|(name, _)| name).unwrap_or_default())
}

impl Names for TextNames<'_, '_> {
    fn variable(&self, variable: Operand) -> String {
        name_of(self.scratch.temporaries.all(), '%', variable)
    }

    fn label(&self, label: Label) -> String {
        name_of(self.scratch.labels.all(), '@', label)
    }

    fn all(&self) -> AllNames {
        AllNames { variables: self.scratch.temporaries.all(), labels: self.scratch.labels.all() }
    }

    fn locate(&self, statement: Position, name: &str) -> Position {
        let start = (statement.0 - self.file.position(0).0) as usize;
        let line = self.file.text()[start..].lines().next().unwrap_or_default();
        let is_whole = |&offset: &usize| !line.get(offset + name.len()).is_some_and(|&byte| is_name_byte(byte));
        line.find_iter(name).find(is_whole).map_or(statement, |offset| self.file.position(start + offset))
    }
}
