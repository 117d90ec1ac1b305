//! The directives for data, alignment and symbols.

use bstr::ByteSlice;
use object::elf;

use super::cursor::{Cursor, number};
use super::expression::Expression;
use super::section::Filling;
use super::symbols::{Meaning, Symbol};
use super::{Assembler, Outcome, Syntax};

impl Assembler {
    pub(super) fn directive(&mut self, word: &str, cursor: &mut Cursor) -> Outcome<()> {
        let is_known = self.section_directive(word, cursor)?
            || self.data_directive(word, cursor)?
            || self.symbol_directive(word, cursor)?
            || self.unwind_directive(word, cursor)?;
        match word {
            _ if is_known => {}
            ".att_syntax" => _ = (self.syntax = Syntax::Att, cursor.eat_word("prefix")),
            ".intel_syntax" => _ = (self.syntax = Syntax::Intel, cursor.eat_word("noprefix")),
            ".purgem" => _ = self.macros.remove(&cursor.name()?.to_str_lossy().to_ascii_lowercase()),
            ".err" | ".error" => return Err(format!("the template reports an error: {}", cursor.rest().as_bstr())),
            // These change no byte that runs.
            ".code64" | ".arch" | ".file" | ".loc" | ".ident" | ".warning" | ".print" | ".addrsig" | ".addrsig_sym" => {
                return Ok(());
            }
            _ => return Err(format!("the directive `{word}` is not supported")),
        }
        cursor.finish()
    }

    /// Reads items that commas separate.
    pub(super) fn each(
        &mut self,
        cursor: &mut Cursor,
        mut item: impl FnMut(&mut Self, &mut Cursor) -> Outcome<()>,
    ) -> Outcome<()> {
        let mut is_more = !cursor.is_done();
        while is_more {
            item(self, cursor)?;
            is_more = cursor.eat(",");
        }
        Ok(())
    }

    /// A further number, which may be left out.
    fn optional(&mut self, cursor: &mut Cursor) -> Outcome<Option<i64>> {
        (cursor.eat(",") && cursor.peek() != Some(b',')).then(|| self.constant(cursor)).transpose()
    }

    fn integers(&mut self, size: usize, cursor: &mut Cursor) -> Outcome<()> {
        self.each(cursor, |this, cursor| this.expression(cursor).map(|value| this.put_value(size, value)))
    }

    /// Items that each are a word, which `bytes` converts.
    fn literals(&mut self, cursor: &mut Cursor, bytes: fn(&str) -> Option<Vec<u8>>) -> Outcome<()> {
        self.each(cursor, |this, cursor| {
            let text = cursor.take_while(|byte| byte != b',').trim_ascii().to_str_lossy();
            bytes(&text).map(|bytes| this.put(&bytes)).ok_or_else(|| format!("`{text}` is no such number"))
        })
    }

    /// A count that is known keeps the distances across it known.
    fn fill(&mut self, count: Expression, unit: Vec<u8>) {
        match self.number(&count) {
            Ok(count @ 0..=256) => self.put(&unit.repeat(count as usize)),
            _ => self.put_gap(Filling::Repeat { count, unit }),
        }
    }

    fn data_directive(&mut self, word: &str, cursor: &mut Cursor) -> Outcome<bool> {
        match word {
            ".byte" => self.integers(1, cursor)?,
            ".short" | ".word" | ".hword" | ".value" | ".2byte" => self.integers(2, cursor)?,
            ".long" | ".int" | ".4byte" => self.integers(4, cursor)?,
            ".quad" | ".8byte" => self.integers(8, cursor)?,
            ".octa" => self.literals(cursor, |text| Some(number(text.as_bytes())?.to_le_bytes().into()))?,
            ".float" | ".single" => {
                self.literals(cursor, |text| Some(text.parse::<f32>().ok()?.to_le_bytes().into()))?
            }
            ".double" => self.literals(cursor, |text| Some(text.parse::<f64>().ok()?.to_le_bytes().into()))?,
            ".uleb128" | ".sleb128" => self.each(cursor, |this, cursor| {
                let value = this.expression(cursor)?;
                this.put_gap(Filling::Leb128 { value, is_signed: word == ".sleb128" });
                Ok(())
            })?,
            ".ascii" | ".asciz" | ".string" => self.each(cursor, |this, cursor| {
                this.put(&cursor.string()?);
                while cursor.peek() == Some(b'"') {
                    this.put(&cursor.string()?);
                }
                this.put(if word == ".ascii" { &[] } else { &[0] });
                Ok(())
            })?,
            ".zero" | ".skip" | ".space" | ".nops" | ".org" => {
                let mut count = self.expression(cursor)?;
                let byte = self.optional(cursor)?.unwrap_or(0) as u8;
                if word == ".org" {
                    let is_number = self.number(&count).is_ok();
                    count = if is_number { count.plus(Expression::symbol(self.section_start())) } else { count };
                    count = count.minus(Expression::symbol(self.here()));
                }
                self.fill(count, vec![if word == ".nops" { 0x90 } else { byte }]);
            }
            ".fill" => {
                let count = self.expression(cursor)?;
                let size = self.optional(cursor)?.unwrap_or(1).clamp(0, 8) as usize;
                let value = u64::from(self.optional(cursor)?.unwrap_or(0) as u32);
                self.fill(count, value.to_le_bytes()[..size].to_vec());
            }
            ".align" | ".balign" | ".p2align" => {
                let amount = self.constant(cursor)? as u64;
                let align = if word == ".p2align" { 1 << amount.min(63) } else { amount.max(1) };
                let byte = self.optional(cursor)?.map(|byte| byte as u8);
                let most = self.optional(cursor)?.filter(|&most| most > 0).map_or(u64::MAX, |most| most as u64);
                self.align(align, byte, most)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn section_start(&mut self) -> crate::obj::SymbolId {
        let start = self.here();
        self.symbols[start].meaning = Meaning::Label(super::section::Mark { bytes: 0, gaps: 0, ..self.mark() });
        start
    }

    fn declare(&mut self, cursor: &mut Cursor, change: impl Fn(&mut Symbol)) -> Outcome<()> {
        self.each(cursor, |this, cursor| {
            let id = this.symbols.named(&cursor.name()?);
            change(&mut this.symbols[id]);
            Ok(())
        })
    }

    fn symbol_directive(&mut self, word: &str, cursor: &mut Cursor) -> Outcome<bool> {
        match word {
            ".globl" | ".global" => {
                self.declare(cursor, |it| it.binding = it.binding.filter(|_| it.is_public()).or(Some(elf::STB_GLOBAL)))?
            }
            ".weak" => self.declare(cursor, |symbol| symbol.binding = Some(elf::STB_WEAK))?,
            ".local" => self.declare(cursor, |symbol| symbol.binding = Some(elf::STB_LOCAL))?,
            ".hidden" | ".internal" => self.declare(cursor, |symbol| symbol.visibility = elf::STV_HIDDEN)?,
            ".protected" => self.declare(cursor, |symbol| symbol.visibility = elf::STV_PROTECTED)?,
            ".extern" => self.declare(cursor, |_| ())?,
            ".set" | ".equ" | ".equiv" | ".type" | ".size" | ".comm" | ".lcomm" | ".symver" => {
                let name = cursor.name()?;
                cursor.eat(",");
                self.describe(word, &name, cursor)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn describe(&mut self, word: &str, name: &[u8], cursor: &mut Cursor) -> Outcome<()> {
        let id = self.symbols.named(name);
        match word {
            ".type" => {
                let _ = cursor.eat("@") || cursor.eat("%");
                self.symbols[id].kind = match &cursor.name()?[..] {
                    b"function" | b"STT_FUNC" => elf::STT_FUNC,
                    b"object" | b"STT_OBJECT" => elf::STT_OBJECT,
                    b"tls_object" | b"STT_TLS" => elf::STT_TLS,
                    b"notype" | b"STT_NOTYPE" => elf::STT_NOTYPE,
                    b"gnu_indirect_function" | b"STT_GNU_IFUNC" => elf::STT_GNU_IFUNC,
                    other => return Err(format!("`{}` is no type of symbol", other.as_bstr())),
                }
            }
            ".size" => self.symbols[id].size = Some((self.expression(cursor)?, self.span.clone())),
            ".symver" => {
                let versioned = cursor.take_while(|byte| !b", ".contains(&byte)).replace("\"", "");
                if !versioned.contains(&b'@') {
                    return Err("expected a name with a version, as in `name@VERSION`".into());
                }
                self.versions.push((name.to_vec(), versioned.to_vec()));
            }
            ".comm" | ".lcomm" => {
                let size = u64::try_from(self.constant(cursor)?).map_err(|_| "a size cannot be negative")?;
                let natural = size.next_power_of_two().min(16);
                let align = self.optional(cursor)?.map_or(natural, |align| align.max(1) as u64);
                self.symbols[id].kind = elf::STT_OBJECT;
                self.symbols[id].size = Some((Expression::number(size as i64), self.span.clone()));
                if word == ".comm" && self.symbols[id].binding != Some(elf::STB_LOCAL) && align.is_power_of_two() {
                    self.symbols[id].binding = Some(elf::STB_GLOBAL);
                    return self.define(id, Meaning::Common { align });
                }
                let around = (self.current, self.previous);
                self.enter(b".bss", None, 0);
                self.align(align, None, u64::MAX)?;
                self.define(id, Meaning::Label(self.mark()))?;
                self.fill(Expression::number(size as i64), vec![0]);
                (self.current, self.previous) = around;
            }
            _ => {
                let value = self.expression(cursor)?;
                if word == ".equiv" { self.define(id, Meaning::Equated(value))? } else { self.equate(name, value)? }
            }
        }
        Ok(())
    }
}
