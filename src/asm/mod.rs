//! The assembler for inline assembly: GNU as's language for x86-64, in AT&T's syntax and Intel's.
//!
//! [`template`] puts operands into a template. The text is split into [`statement`]s, which [`macros`] repeats or leaves
//! out. Each is a label, a [`directive`] or an [`instruction`], and adds to a [`section`]. [`layout`] then sizes the jumps
//! and makes an object. Each template is assembled on its own, and meets the rest of its module only through the
//! symbols that [`bind`] gives it.
//!
//! Forms and encodings come from iced-x86's tables, which are built when the first instruction is encoded.

mod bind;
mod cursor;
mod directive;
mod expression;
#[cfg(feature = "assembler")]
mod form;
mod instance;
#[cfg(feature = "assembler")]
mod instruction;
mod layout;
mod macros;
#[cfg(feature = "assembler")]
mod mnemonic;
mod naked;
#[cfg(feature = "assembler")]
mod operand;
mod registers;
mod section;
mod statement;
mod symbols;
mod syscall;
mod template;
#[cfg(test)]
mod tests;
mod unwind;

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

pub use bind::bind;
pub use instance::{Instance, Spellings};
pub use naked::convert_naked_function;
pub use registers::{Need, assign_registers};
pub use template::{Address, Argument};

use self::cursor::Cursor;
use self::statement::Statement;
use crate::base::IndexVec;
use crate::ir::assembly::Syntax;
use crate::obj::{Assembled, SectionId, Unwind};

/// The error is a message about the statement at [`Assembler::span`].
type Outcome<T> = Result<T, String>;

#[derive(Debug)]
struct Fault {
    /// In the text.
    span: Range<usize>,
    message: String,
}

#[derive(Clone, Copy, Default)]
struct Options {
    /// For text within a function: how far the canonical frame address lies from the register that it is counted from.
    frame_offset: Option<i32>,
}

struct Assembler {
    options: Options,
    syntax: Syntax,
    /// Only the symbols matter: no instruction is encoded, and a faulty statement is passed over.
    is_survey: bool,
    span: Range<usize>,
    symbols: symbols::Symbols,
    /// Of `.symver`: a name, and the same with its version.
    versions: Vec<(Vec<u8>, Vec<u8>)>,
    sections: IndexVec<SectionId, section::Section>,
    section_ids: FxHashMap<section::SectionKey, SectionId>,
    current: SectionId,
    previous: SectionId,
    section_stack: Vec<(SectionId, SectionId)>,
    fixups: Vec<section::Fixup>,
    frames: unwind::Frames,
    macros: FxHashMap<String, Rc<macros::Macro>>,
    /// How many expansions there have been, and of how many bytes.
    expansions: usize,
    expanded: usize,
}

impl Assembler {
    fn new(options: Options) -> Self {
        let mut assembler = Self {
            options,
            syntax: Syntax::Att,
            is_survey: false,
            span: 0..0,
            symbols: Default::default(),
            versions: Vec::new(),
            sections: IndexVec::new(),
            section_ids: FxHashMap::default(),
            current: Assembled::CODE,
            previous: Assembled::CODE,
            section_stack: Vec::new(),
            fixups: Vec::new(),
            frames: Default::default(),
            macros: FxHashMap::default(),
            expansions: 0,
            expanded: 0,
        };
        assembler.frames.offset = options.frame_offset.unwrap_or(0);
        assembler.enter(b".text", None, 0);
        assembler
    }

    /// `word` is its first, which `cursor` has passed.
    fn statement(&mut self, statement: &Statement, word: &str, mut cursor: Cursor) -> Outcome<()> {
        if !word.is_empty() && cursor.eat("=") {
            let value = self.expression(&mut cursor)?;
            cursor.finish()?;
            self.equate(Cursor::new(&statement.text).word(), value)
        } else if word.starts_with('.') {
            self.directive(word, &mut cursor)
        } else {
            self.instruction(Cursor::new(&statement.text))
        }
    }

    fn assemble(&mut self, text: &[u8]) -> Outcome<Assembled> {
        self.run(text, 0)?;
        self.finish_frames()?;
        if self.options.frame_offset.is_some() && self.current != Assembled::CODE {
            return Err("the template must end in the section that it starts in".into());
        }
        self.lay_out()?;
        let place = |&(label, step): &(_, Unwind)| match self.symbols[label].meaning {
            symbols::Meaning::Label(mark) if mark.section == Assembled::CODE => {
                Some((self.sections[mark.section].offset(mark) as u32, step))
            }
            _ => None,
        };
        let unwind = self.frames.enclosing.iter().filter_map(place).collect();
        Ok(Assembled { object: self.object()?, symbols: IndexVec::new(), unwind })
    }
}

/// Labels and directives still work.
#[cfg(not(feature = "assembler"))]
impl Assembler {
    fn instruction(&mut self, _: Cursor) -> Outcome<()> {
        Err("machine instructions need elfsmith's Cargo feature `assembler`".into())
    }

    fn is_at_registers(&self, _: Cursor) -> bool {
        false
    }
}

fn assemble(text: &[u8], options: Options) -> Result<Assembled, Fault> {
    let mut assembler = Assembler::new(options);
    assembler.assemble(text).map_err(|message| Fault { span: assembler.span, message })
}

/// Appends the no-operation instructions that Intel's manual recommends.
pub fn pad_with_nops(code: &mut Vec<u8>, size: usize) {
    const NOPS: [&[u8]; 10] = [
        &[],
        &[0x90],
        &[0x66, 0x90],
        &[0x0f, 0x1f, 0x00],
        &[0x0f, 0x1f, 0x40, 0x00],
        &[0x0f, 0x1f, 0x44, 0x00, 0x00],
        &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
        &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
        &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
        &[0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    ];
    const LONGEST: usize = NOPS.len() - 1;
    (0..size / LONGEST).for_each(|_| code.extend_from_slice(NOPS[LONGEST]));
    code.extend_from_slice(NOPS[size % LONGEST]);
}
