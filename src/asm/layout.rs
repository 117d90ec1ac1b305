//! Sizes the gaps, fills in the values, and makes an object of the sections and symbols.

use bstr::ByteSlice;
use object::elf::{self, RelocationType};

use super::expression::{Expression, Modifier, Value};
use super::section::{Filling, Fixup, Mark, Usage};
use super::symbols::Meaning;
use super::{Assembler, Outcome, pad_with_nops};
use crate::base::Position;
use crate::obj::{self, Group, Object, Relocation, SectionId, SymbolId, SymbolPlace};

/// Jumps start short and only grow. After this many rounds all are made long, and after twice as many layout gives up.
const PATIENT_ROUNDS: usize = 16;
const MOST_STORED_BYTES: u64 = 1 << 28;
const MOST_BYTES: u64 = 1 << 46;

impl Assembler {
    pub(super) fn lay_out(&mut self) -> Outcome<()> {
        self.sections.iter_mut().for_each(|section| section.growth = vec![0; section.gaps.len() + 1]);
        for round in 0..2 * PATIENT_ROUNDS {
            let mut is_settled = true;
            for id in self.sections.indices() {
                is_settled &= self.measure(id)?;
            }
            for id in self.sections.indices() {
                is_settled &= !self.lengthen(id, round >= PATIENT_ROUNDS)?;
            }
            if is_settled {
                return Ok(());
            }
        }
        Err("a size depends on itself, and does not settle".into())
    }

    /// Says whether every gap kept its size.
    fn measure(&mut self, id: SectionId) -> Outcome<bool> {
        let section = &self.sections[id];
        let mut growth = vec![0];
        for (index, gap) in section.gaps.iter().enumerate() {
            self.span = gap.span.clone();
            let size = match &gap.filling {
                Filling::Jump { is_long: false, .. } => 2,
                Filling::Jump { condition, .. } => 5 + u64::from(condition.is_some()),
                &Filling::Align { align, most, .. } => {
                    Some((gap.at as u64 + growth[index]).wrapping_neg() % align).filter(|&it| it <= most).unwrap_or(0)
                }
                Filling::Repeat { count, unit } => {
                    (self.number(count)?.max(0) as u64).saturating_mul(unit.len() as u64)
                }
                Filling::Leb128 { value, is_signed } => leb128(self.number(value)?, *is_signed).len() as u64,
            };
            let most = if section.header.kind == elf::SHT_NOBITS { MOST_BYTES } else { MOST_STORED_BYTES };
            let total = Some(growth[index].saturating_add(size)).filter(|&total| total <= most);
            growth
                .push(total.ok_or("a section of assembly is limited to 256 MiB, unless it is all zeros like `.bss`")?);
        }
        Ok(std::mem::replace(&mut self.sections[id].growth, growth) == self.sections[id].growth)
    }

    /// Says whether any jump had to grow.
    fn lengthen(&mut self, id: SectionId, all: bool) -> Outcome<bool> {
        let mut any = false;
        for index in 0..self.sections[id].gaps.len() {
            let gap = &self.sections[id].gaps[index];
            let Filling::Jump { target, is_long: false, .. } = &gap.filling else { continue };
            self.span = gap.span.clone();
            let distance = self.reach(Mark { section: id, bytes: gap.at, gaps: index + 1 }, self.evaluate(target)?);
            if (all || distance.is_none_or(|distance| i8::try_from(distance).is_err()))
                && let Filling::Jump { is_long, .. } = &mut self.sections[id].gaps[index].filling
            {
                (*is_long, any) = (true, true);
            }
        }
        Ok(any)
    }

    /// How far a target is from a place, unless only the linker can know.
    fn reach(&self, from: Mark, target: Value) -> Option<i64> {
        let (id, None | Some(Modifier::Plt)) = target.plus.filter(|_| target.minus.is_none())? else { return None };
        let (symbol, section) = (&self.symbols[id], &self.sections[from.section]);
        let Meaning::Label(to) = symbol.meaning else { return None };
        let is_final = !symbol.is_public() && symbol.kind != elf::STT_GNU_IFUNC;
        (is_final && to.section == from.section)
            .then(|| section.distance(from, to))?
            .map(|it| it.wrapping_add(target.constant))
    }

    /// Weaves the gaps in between the fixed bytes.
    fn weave(&mut self, id: SectionId) -> Outcome<Vec<u8>> {
        let section = &self.sections[id];
        let (fixed, mut bytes, mut copied) = (&section.header.data, Vec::new(), 0);
        for (index, gap) in section.gaps.iter().enumerate() {
            self.span = gap.span.clone();
            bytes.extend_from_slice(&fixed[std::mem::replace(&mut copied, gap.at)..gap.at]);
            let size = (section.growth[index + 1] - section.growth[index]) as usize;
            match &gap.filling {
                Filling::Repeat { count, .. } if self.number(count)? < 0 => {
                    return Err("the count is negative, or the place lies behind".into());
                }
                Filling::Align { byte: None | Some(0), .. } if section.header.kind == elf::SHT_NOBITS => {}
                Filling::Repeat { unit, .. } if section.header.kind == elf::SHT_NOBITS => bytes.extend(unit),
                Filling::Repeat { unit, .. } => bytes.extend(unit.iter().cycle().take(size)),
                Filling::Align { byte: None | Some(0x90), .. } if section.header.flags.contains(elf::SHF_EXECINSTR) => {
                    pad_with_nops(&mut bytes, size);
                }
                Filling::Align { byte, .. } => bytes.resize(bytes.len() + size, byte.unwrap_or(0)),
                Filling::Leb128 { value, is_signed } => bytes.extend(leb128(self.number(value)?, *is_signed)),
                &Filling::Jump { condition, ref target, is_long } => {
                    let opcode: &[u8] = match (condition, is_long) {
                        (None, false) => &[0xeb],
                        (None, true) => &[0xe9],
                        (Some(code), false) => &[0x70 + code],
                        (Some(code), true) => &[0x0f, 0x80 + code],
                    };
                    let (at, size) =
                        (Mark { section: id, bytes: gap.at + opcode.len(), gaps: index }, size - opcode.len());
                    bytes.extend(opcode.iter().chain(&[0; 4][..size]));
                    self.fixups.push(Fixup {
                        at,
                        size,
                        value: target.clone(),
                        usage: Usage::Branch,
                        span: gap.span.clone(),
                    });
                }
            }
        }
        bytes.extend_from_slice(&fixed[copied..]);
        Ok(bytes)
    }

    pub(super) fn object(&mut self) -> Outcome<Object<'static>> {
        let mut object = Object::default();
        for id in self.sections.indices() {
            let (mut data, section) = (self.weave(id)?, &self.sections[id]);
            let size = section.header.data.len() as u64 + section.growth[section.gaps.len()];
            if section.header.kind == elf::SHT_NOBITS && std::mem::take(&mut data).iter().any(|&byte| byte != 0) {
                return Err(format!("section `{}` can hold only zeros", section.header.name.as_bstr()));
            }
            object.sections.push(obj::Section { size, data: data.into(), ..section.header.clone() });
            if let Some(signature) = section.group {
                match object.groups.iter_mut().find(|group| group.signature == signature) {
                    Some(group) => group.sections.push(id),
                    None => object.groups.push(Group { signature, sections: [id][..].into() }),
                }
            }
        }
        for fixup in std::mem::take(&mut self.fixups) {
            self.span = fixup.span.clone();
            self.apply(&fixup, &mut object.sections[fixup.at.section])?;
        }
        object
            .sections
            .iter_mut()
            .for_each(|section| section.relocations.to_mut().sort_by_key(|relocation| relocation.offset));
        object.symbols = self.symbols.all.indices().map(|id| self.finished_symbol(id)).collect::<Outcome<_>>()?;
        Ok(object)
    }

    fn apply(&self, fixup: &Fixup, section: &mut obj::Section) -> Outcome<()> {
        let Fixup { at, size, usage, .. } = *fixup;
        let (mut value, offset) = (self.evaluate(&fixup.value)?, self.sections[at.section].offset(at));
        let to_end = match usage {
            Usage::Relative { to_end, .. } if value.plus.is_some() => Some(to_end as i64),
            Usage::Branch => Some(size as i64),
            _ => None,
        };
        value.constant = value.constant.wrapping_sub(to_end.unwrap_or(0));
        if let Some(number) = if to_end.is_some() { self.reach(at, value) } else { value.as_constant() } {
            let excess = number >> (8 * size - 1);
            if !(excess == 0 || excess == -1 || excess == 1 && usage == Usage::Plain) {
                return Err(format!("{number} does not fit in {} bits", 8 * size));
            }
            match section.data.to_mut().get_mut(offset as usize..offset as usize + size) {
                Some(bytes) => bytes.copy_from_slice(&number.to_le_bytes()[..size]),
                None if number == 0 => {}
                None => return Err("this section can hold only zeros".into()),
            }
            return Ok(());
        }

        let (symbol, modifier) = value.plus.ok_or("no relocation can compute this")?;
        if let Some(id) = [Some(symbol), value.minus].into_iter().flatten().find(|&id| !self.symbols[id].is_defined())
            && self.symbols[id].name.is_empty()
        {
            return Err("no label of that number follows, within the template".into());
        }
        if let Some(origin) = value.minus {
            match self.symbols[origin].meaning {
                Meaning::Label(origin) if origin.section == at.section && to_end.is_none() => {
                    let distance = offset as i64 - self.sections[at.section].offset(origin) as i64;
                    value.constant = value.constant.wrapping_add(distance);
                }
                _ => return Err("only a label of this section can be subtracted from an address".into()),
            }
        }
        let kind = relocation(modifier, size, usage, to_end.is_some() || value.minus.is_some());
        let kind = kind.filter(|_| section.kind != elf::SHT_NOBITS).ok_or("no relocation fits here")?;
        section.relocations.to_mut().push(Relocation { offset, kind, symbol, addend: value.constant });
        Ok(())
    }

    fn finished_symbol(&mut self, id: SymbolId) -> Outcome<obj::Symbol<'static>> {
        self.span = self.symbols[id].span.clone();
        let (target, distance) = self.target_of(id)?;
        let symbol = &self.symbols[id];
        let like = &self.symbols[target.unwrap_or(id)];
        let mut kind = if symbol.kind == elf::STT_NOTYPE { like.kind } else { symbol.kind };
        let place = match like.meaning {
            _ if target.is_none() => SymbolPlace::Absolute(distance as u64),
            Meaning::Label(mark) => {
                let section = &self.sections[mark.section];
                kind = if section.header.flags.contains(elf::SHF_TLS) { elf::STT_TLS } else { kind };
                SymbolPlace::Section {
                    section: mark.section,
                    offset: section.offset(mark).wrapping_add_signed(distance),
                }
            }
            Meaning::Common { align, .. } => SymbolPlace::Common { align },
            Meaning::Undefined | Meaning::Equated(_) => SymbolPlace::Undefined,
        };
        let size = match symbol.size.as_ref().or(like.size.as_ref()) {
            Some((size, span)) if place != SymbolPlace::Undefined => {
                self.span = span.clone();
                self.number(size)? as u64
            }
            _ => 0,
        };
        let implied = if place == SymbolPlace::Undefined { elf::STB_GLOBAL } else { elf::STB_LOCAL };
        let (name, binding) = (symbol.name.clone().into(), symbol.binding.unwrap_or(implied));
        Ok(obj::Symbol { name, kind, binding, visibility: symbol.visibility, place, size, position: Position::NONE })
    }

    /// The symbol that a name comes down to, if it is no number, and the distance from that.
    pub(super) fn target_of(&self, id: SymbolId) -> Outcome<(Option<SymbolId>, i64)> {
        let (mut target, mut distance) = (Some(id), 0_i64);
        // A cycle is an error of the first evaluation.
        while let Some(Meaning::Equated(definition)) = target.map(|id| &self.symbols[id].meaning) {
            let value = self.evaluate(definition)?;
            if value.minus.is_some() {
                return Err("a symbol must be a number, or an address plus a number".into());
            }
            (target, distance) = (value.plus.map(|(id, _)| id), distance.wrapping_add(value.constant));
        }
        Ok((target, distance))
    }

    /// `symbol - .`, in 32 bits.
    pub(super) fn put_relative(&mut self, symbol: Expression) {
        let here = self.here();
        self.put_value(4, symbol.minus(Expression::symbol(here)));
    }
}

fn relocation(modifier: Option<Modifier>, size: usize, usage: Usage, is_relative: bool) -> Option<RelocationType> {
    Some(match (modifier, size, is_relative) {
        (None, 1, false) => elf::R_X86_64_8,
        (None, 2, false) => elf::R_X86_64_16,
        (None, 4, false) if usage == Usage::Signed => elf::R_X86_64_32S,
        (None, 4, false) => elf::R_X86_64_32,
        (None, 8, false) => elf::R_X86_64_64,
        (None, 1, true) => elf::R_X86_64_PC8,
        (None, 2, true) => elf::R_X86_64_PC16,
        (None, 4, true) if usage != Usage::Branch => elf::R_X86_64_PC32,
        (None | Some(Modifier::Plt), 4, true) => elf::R_X86_64_PLT32,
        (None, 8, true) => elf::R_X86_64_PC64,
        (Some(Modifier::GotPcRel), 4, _) if let Usage::Relative { got, .. } = usage => got,
        (Some(Modifier::GotPcRel), 4, false) => elf::R_X86_64_GOTPCREL,
        (Some(Modifier::Got), 4, false) => elf::R_X86_64_GOT32,
        (Some(Modifier::Got), 8, false) => elf::R_X86_64_GOT64,
        (Some(Modifier::GotOff), 8, false) => elf::R_X86_64_GOTOFF64,
        (Some(Modifier::GotTpOff), 4, true) => elf::R_X86_64_GOTTPOFF,
        (Some(Modifier::TlsGd), 4, true) => elf::R_X86_64_TLSGD,
        (Some(Modifier::TlsLd), 4, true) => elf::R_X86_64_TLSLD,
        (Some(Modifier::TpOff), 4, false) => elf::R_X86_64_TPOFF32,
        (Some(Modifier::TpOff), 8, false) => elf::R_X86_64_TPOFF64,
        (Some(Modifier::DtpOff), 4, false) => elf::R_X86_64_DTPOFF32,
        (Some(Modifier::DtpOff), 8, false) => elf::R_X86_64_DTPOFF64,
        (Some(Modifier::Size), 4, false) => elf::R_X86_64_SIZE32,
        (Some(Modifier::Size), 8, false) => elf::R_X86_64_SIZE64,
        _ => return None,
    })
}

pub fn leb128(value: i64, is_signed: bool) -> Vec<u8> {
    use gimli::leb128::write::Leb128;
    if is_signed { Leb128::signed(value) } else { Leb128::unsigned(value as u64) }.bytes().to_vec()
}
