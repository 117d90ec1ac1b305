//! The `.cfi` directives. Between `.cfi_startproc` and `.cfi_endproc` they make an entry of `.eh_frame`, and elsewhere
//! they describe the function that the text is part of.

use gimli::constants as dwarf;
use object::elf;

use super::cursor::Cursor;
use super::expression::Expression;
use super::layout::leb128;
use super::{Assembler, Outcome};
use crate::obj::{SymbolId, Unwind};

const RETURN_ADDRESS: u8 = 16;
const STACK_POINTER: u8 = 7;
const RELATIVE_32: u8 = dwarf::DW_EH_PE_pcrel.0 | dwarf::DW_EH_PE_sdata4.0;

#[derive(Default)]
pub struct Frames {
    /// The steps outside any procedure, each with its place.
    pub enclosing: Vec<(SymbolId, Unwind)>,
    open: Option<Procedure>,
    /// The frame address's offset from its register, and the ones that were remembered.
    pub offset: i32,
    remembered: Vec<i32>,
}

struct Procedure {
    start: SymbolId,
    /// It starts with no rules, instead of those of a function just called.
    is_simple: bool,
    is_signal_frame: bool,
    /// Each with its encoding.
    personality: Option<(u8, Expression)>,
    language_data: Option<(u8, Expression)>,
    steps: Vec<(SymbolId, Vec<u8>)>,
}

impl Assembler {
    /// Gives `false` for any other directive.
    pub(super) fn unwind_directive(&mut self, word: &str, cursor: &mut Cursor) -> Outcome<bool> {
        let Some(word) = word.strip_prefix(".cfi_") else { return Ok(false) };
        let step = match word {
            "def_cfa" | "def_cfa_register" => {
                let register = self.dwarf_register(cursor)?;
                if word == "def_cfa" {
                    self.frames.offset = self.frame_offset(cursor)?;
                }
                Unwind::Cfa { register, offset: self.frames.offset }
            }
            "def_cfa_offset" | "adjust_cfa_offset" => {
                let base = if word == "def_cfa_offset" { 0 } else { self.frames.offset };
                self.frames.offset = base.wrapping_add(self.frame_offset(cursor)?);
                Unwind::CfaOffset(self.frames.offset)
            }
            "offset" | "rel_offset" => {
                let base = if word == "offset" { 0 } else { self.frames.offset };
                let (register, offset) = (self.dwarf_register(cursor)?, self.frame_offset(cursor)?.wrapping_sub(base));
                if offset % 8 != 0 {
                    return Err("a saved register must lie a multiple of 8 bytes from the frame's address".into());
                }
                Unwind::Saved { register, offset }
            }
            "restore" => Unwind::Restored { register: self.dwarf_register(cursor)? },
            "remember_state" => {
                self.frames.remembered.push(self.frames.offset);
                Unwind::RememberState
            }
            "restore_state" => {
                self.frames.offset =
                    self.frames.remembered.pop().ok_or("no `.cfi_remember_state` comes before this")?;
                Unwind::RestoreState
            }
            "undefined" if self.dwarf_register(&mut { *cursor })? == RETURN_ADDRESS => {
                self.dwarf_register(cursor)?;
                Unwind::Outermost
            }
            _ => return self.procedure_directive(word, cursor),
        };
        let place = self.here();
        match &mut self.frames.open {
            Some(procedure) => procedure.steps.push((place, encode(step))),
            None if self.options.frame_offset.is_some() => self.frames.enclosing.push((place, step)),
            None => return Err("no `.cfi_startproc` comes before this".into()),
        }
        Ok(true)
    }

    fn procedure_directive(&mut self, word: &str, cursor: &mut Cursor) -> Outcome<bool> {
        let place = self.here();
        let mut procedure = match (word, self.frames.open.take()) {
            ("sections", open) => {
                cursor.take_while(|_| true);
                self.frames.open = open;
                return Ok(true);
            }
            ("startproc", None) => {
                self.frames.offset = 8;
                let (is_simple, steps) = (cursor.eat_word("simple"), Vec::new());
                Procedure {
                    start: place,
                    is_simple,
                    is_signal_frame: false,
                    personality: None,
                    language_data: None,
                    steps,
                }
            }
            ("startproc", Some(_)) => return Err("the previous procedure has no `.cfi_endproc`".into()),
            (_, None) => return Err(format!("`.cfi_{word}` needs a `.cfi_startproc` in the same template")),
            (_, Some(procedure)) => procedure,
        };
        let mut bytes = Vec::new();
        match word {
            "startproc" => {}
            "endproc" => return self.write_procedure(procedure, place).map(|()| true),
            "signal_frame" => procedure.is_signal_frame = true,
            "personality" => procedure.personality = self.encoded_pointer(cursor)?,
            "lsda" => procedure.language_data = self.encoded_pointer(cursor)?,
            "undefined" => bytes.extend([dwarf::DW_CFA_undefined.0, self.dwarf_register(cursor)?]),
            "same_value" => bytes.extend([dwarf::DW_CFA_same_value.0, self.dwarf_register(cursor)?]),
            "register" => {
                bytes.extend([dwarf::DW_CFA_register.0, self.dwarf_register(cursor)?, self.dwarf_register(cursor)?])
            }
            "escape" => self.each(cursor, |this, cursor| this.constant(cursor).map(|byte| bytes.push(byte as u8)))?,
            _ => return Ok(false),
        }
        procedure.steps.extend((!bytes.is_empty()).then_some((place, bytes)));
        self.frames.open = Some(procedure);
        Ok(true)
    }

    pub(super) fn finish_frames(&self) -> Outcome<()> {
        if self.frames.open.is_some() { Err("a `.cfi_startproc` has no `.cfi_endproc`".into()) } else { Ok(()) }
    }

    /// Reads a register or its number, and the comma after it.
    fn dwarf_register(&mut self, cursor: &mut Cursor) -> Outcome<u8> {
        let named = cursor.attempt(|cursor| {
            cursor.eat("%");
            let name = String::from_utf8_lossy(cursor.word()).to_ascii_lowercase();
            if name == "rip" {
                Some(RETURN_ADDRESS.into())
            } else {
                Some(gimli::X86_64::name_to_register(&name)?.0.into())
            }
        });
        let number = named.map_or_else(|| self.constant(cursor), Ok)?;
        cursor.eat(",");
        u8::try_from(number).ok().filter(|&number| number < 64).ok_or_else(|| "no such register is unwound".into())
    }

    fn frame_offset(&mut self, cursor: &mut Cursor) -> Outcome<i32> {
        i32::try_from(self.constant(cursor)?).map_err(|_| "the offset does not fit in 32 bits".into())
    }

    fn encoded_pointer(&mut self, cursor: &mut Cursor) -> Outcome<Option<(u8, Expression)>> {
        let encoding = self.constant(cursor)? as u8;
        if encoding == dwarf::DW_EH_PE_omit.0 {
            return Ok(None);
        } else if ![RELATIVE_32, dwarf::DW_EH_PE_udata4.0].contains(&(encoding & !dwarf::DW_EH_PE_indirect.0)) {
            return Err(format!("the encoding {encoding:#x} is not supported: use 0x1b or 0x9b"));
        }
        cursor.expect(",")?;
        Ok(Some((encoding, self.expression(cursor)?)))
    }

    fn put_pointer(&mut self, (encoding, target): (u8, Expression)) {
        if encoding & dwarf::DW_EH_PE_pcrel.0 != 0 { self.put_relative(target) } else { self.put_value(4, target) }
    }

    /// Writes an entry of `.eh_frame`, after its length and padded to 8 bytes. Gives its offset.
    fn put_entry(&mut self, write: impl FnOnce(&mut Self)) -> usize {
        let start = self.mark().bytes;
        self.put(&[0; 4]);
        write(self);
        let data = self.sections[self.current].header.data.to_mut();
        data.resize(data.len().next_multiple_of(8), 0);
        let length = (data.len() - start - 4) as u32;
        data[start..start + 4].copy_from_slice(&length.to_le_bytes());
        start
    }

    fn write_procedure(&mut self, procedure: Procedure, end: SymbolId) -> Outcome<()> {
        let Procedure { start, is_simple, is_signal_frame, personality, language_data, steps } = procedure;
        let between = |from, to| Expression::symbol(to).minus(Expression::symbol(from));
        let around = (self.current, self.previous);
        // A subsection of its own has no gaps.
        self.enter(b".eh_frame", None, i64::MIN);
        let header = &mut self.sections[self.current].header;
        (header.flags, header.align) = (elf::SHF_ALLOC, 8);

        let common = self.put_entry(|this| {
            this.put(&[0, 0, 0, 0, 1, b'z']);
            let letters =
                [(personality.is_some(), b'P'), (language_data.is_some(), b'L'), (true, b'R'), (is_signal_frame, b'S')];
            letters.iter().filter(|(has, _)| *has).for_each(|&(_, letter)| this.put(&[letter]));
            let size = 1 + 5 * u8::from(personality.is_some()) + u8::from(language_data.is_some());
            // Code counts in bytes, and data in steps of -8.
            this.put(&[0, 1, 0x78, RETURN_ADDRESS, size]);
            if let Some(pointer) = personality {
                this.put(&[pointer.0]);
                this.put_pointer(pointer);
            }
            this.put(language_data.as_ref().map(|(encoding, _)| *encoding).as_slice());
            this.put(&[RELATIVE_32]);
            if !is_simple {
                this.put(&encode(Unwind::Cfa { register: STACK_POINTER, offset: 8 }));
                this.put(&encode(Unwind::Saved { register: RETURN_ADDRESS, offset: -8 }));
            }
        });
        self.put_entry(|this| {
            this.put(&((this.mark().bytes - common) as u32).to_le_bytes());
            this.put_relative(Expression::symbol(start));
            this.put_value(4, between(start, end));
            this.put(&[4 * u8::from(language_data.is_some())]);
            language_data.into_iter().for_each(|pointer| this.put_pointer(pointer));
            let mut last = start;
            for (place, bytes) in steps {
                this.put(&[dwarf::DW_CFA_advance_loc4.0]);
                this.put_value(4, between(std::mem::replace(&mut last, place), place));
                this.put(&bytes);
            }
        });
        (self.current, self.previous) = around;
        Ok(())
    }
}

fn encode(step: Unwind) -> Vec<u8> {
    let (head, number): (&[u8], _) = match step {
        Unwind::Cfa { register, offset } => (&[dwarf::DW_CFA_def_cfa.0, register], leb128(offset.into(), false)),
        Unwind::CfaOffset(offset) => (&[dwarf::DW_CFA_def_cfa_offset.0], leb128(offset.into(), false)),
        Unwind::Saved { register, offset } => {
            (&[dwarf::DW_CFA_offset_extended_sf.0, register], leb128((offset / -8).into(), true))
        }
        Unwind::Restored { register } => (&[dwarf::DW_CFA_restore.0 | register], Vec::new()),
        Unwind::RememberState => (&[dwarf::DW_CFA_remember_state.0], Vec::new()),
        Unwind::RestoreState => (&[dwarf::DW_CFA_restore_state.0], Vec::new()),
        Unwind::Outermost => (&[dwarf::DW_CFA_undefined.0, RETURN_ADDRESS], Vec::new()),
    };
    [head, &number].concat()
}
