//! Assembles one instruction: of all the forms that fit its operands, the one that GNU as would choose.

use iced_x86::{Code, ConstantOffsets, Encoder, EncodingKind, Mnemonic, OpCodeOperandKind as Kind, OpKind, Register};
use object::elf;

use super::cursor::Cursor;
use super::form::{Field, Fit};
use super::mnemonic::readings;
use super::operand::Operand;
use super::section::{Filling, Usage};
use super::{Assembler, Outcome};

const LOCK: u8 = 0xf0;
/// The rank of what is no legacy prefix.
const OTHER: u8 = 5;

#[rustfmt::skip]
const PREFIXES: &[(&str, u8)] = &[
    ("lock", LOCK), ("rep", 0xf3), ("repe", 0xf3), ("repz", 0xf3), ("repne", 0xf2), ("repnz", 0xf2), ("bnd", 0xf2),
    ("xacquire", 0xf2), ("xrelease", 0xf3), ("notrack", 0x3e), ("data16", 0x66), ("addr32", 0x67), ("rex64", 0x48),
    ("cs", 0x2e), ("ds", 0x3e), ("es", 0x26), ("ss", 0x36), ("fs", 0x64), ("gs", 0x65),
];

struct Encoded<'a> {
    fit: Fit<'a>,
    bytes: Vec<u8>,
    offsets: ConstantOffsets,
}

/// The order in which GNU as writes prefixes. Any other byte comes after them.
fn prefix_rank(byte: u8) -> u8 {
    match byte {
        0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 => 0,
        0x67 => 1,
        0x66 => 2,
        0xf2 | 0xf3 => 3,
        LOCK => 4,
        _ => OTHER,
    }
}

impl Assembler {
    pub(super) fn instruction(&mut self, mut cursor: Cursor) -> Outcome<()> {
        let (mut prefixes, mut encoding) = (Vec::new(), None);
        let name = loop {
            if cursor.eat("{vex}") {
                encoding = Some(EncodingKind::VEX);
            } else if cursor.eat("{evex}") {
                encoding = Some(EncodingKind::EVEX);
            }
            let word = String::from_utf8_lossy(cursor.word()).to_ascii_lowercase();
            match PREFIXES.iter().find(|(name, _)| *name == word) {
                Some(&(_, byte)) => prefixes.push(byte),
                None if !word.is_empty() => break word,
                None if prefixes.is_empty() || !cursor.is_done() => return Err(cursor.expected("an instruction")),
                None => {
                    self.put(&prefixes);
                    return Ok(());
                }
            }
        };
        let mut operands = self.operands(&mut cursor)?;
        if self.is_survey {
            // Any size will do, but no distance across it is known.
            self.put_gap(Filling::Align { align: 1, byte: None, most: 0 });
            return Ok(());
        }
        let name = match &operands.list[..] {
            [Operand::Immediate(vector)] if name == "int" && self.number(vector) == Ok(3) => {
                operands.list.clear();
                "int3".into()
            }
            _ => name,
        };
        let readings = readings(&name, std::mem::take(&mut operands.list), self.syntax);
        if readings.is_empty() {
            return Err(format!("there is no instruction `{name}`"));
        }
        let forms = readings.iter().flat_map(|reading| reading.codes.iter().map(move |&code| (code, reading)));
        let fits = forms.filter(|(code, _)| encoding.is_none_or(|encoding| code.encoding() == encoding));
        let fits = fits.filter_map(|(code, reading)| self.fit(code, reading, &operands));
        let chosen = choose(&name, fits)?;
        if prefixes.contains(&LOCK) && !(chosen.fit.instruction.op_code().can_use_lock_prefix() && has_memory(&chosen))
        {
            return Err("`lock` needs an instruction that reads, changes and writes memory".into());
        }
        self.put_instruction(chosen, prefixes);
        Ok(())
    }

    fn put_instruction(&mut self, encoded: Encoded, prefixes: Vec<u8>) {
        let Encoded { fit: Fit { instruction, open }, mut bytes, offsets } = encoded;
        if let [(Field::Target, target)] = open[..]
            && (instruction.is_jmp_short() || instruction.is_jcc_short())
        {
            self.put(&prefixes);
            let condition = instruction.is_jcc_short().then_some(bytes[0] & 0xf);
            return self.put_gap(Filling::Jump { condition, target: target.clone(), is_long: false });
        }
        for (field, value) in open {
            let (offset, size) = match field {
                Field::Displacement => (offsets.displacement_offset(), offsets.displacement_size()),
                Field::Immediate { .. } | Field::Target => (offsets.immediate_offset(), offsets.immediate_size()),
            };
            let is_short = instruction.memory_base().is_gpr32() || instruction.memory_index().is_gpr32();
            let usage = match field {
                Field::Target => Usage::Branch,
                Field::Displacement if instruction.memory_base() == Register::RIP => {
                    Usage::Relative { to_end: bytes.len() - offset, got: got_relocation(instruction.code(), &bytes) }
                }
                Field::Displacement if !is_short => Usage::Signed,
                Field::Immediate { is_extended: true } => Usage::Signed,
                _ => Usage::Plain,
            };
            bytes[offset..offset + size].fill(0);
            self.fix(prefixes.len() + offset, size, value.clone(), usage);
        }
        let count = prefixes.len() + bytes.iter().take_while(|&&byte| prefix_rank(byte) < OTHER).count();
        let mut bytes = [prefixes, bytes].concat();
        bytes[..count].sort_by_key(|&byte| prefix_rank(byte));
        // Of two REX prefixes, only the last counts.
        if let [first @ 0x48, second @ 0x40..=0x4f, ..] = &mut bytes[count.max(1) - 1..] {
            *second |= *first;
        }
        self.put(&bytes);
    }
}

fn has_memory(encoded: &Encoded) -> bool {
    encoded.fit.instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// The psABI lets a linker rewrite only some instructions to do without the GOT.
fn got_relocation(code: Code, bytes: &[u8]) -> elf::RelocationType {
    match (code, bytes[0]) {
        (Code::Mov_r64_rm64, 0x48..=0x4f) => elf::R_X86_64_REX_GOTPCRELX,
        (Code::Call_rm64 | Code::Jmp_rm64, 0xff) => elf::R_X86_64_GOTPCRELX,
        _ => elf::R_X86_64_GOTPCREL,
    }
}

fn choose<'a>(name: &str, fits: impl Iterator<Item = Fit<'a>>) -> Outcome<Encoded<'a>> {
    let (mut all, mut objection) = (Vec::new(), None);
    for fit in fits {
        // That would be `nop`, which does not clear the upper half.
        if fit.instruction.code() == Code::Xchg_r32_EAX && fit.instruction.op0_register() == Register::EAX {
            continue;
        }
        let mut encoder = Encoder::new(64);
        match encoder.encode(&fit.instruction, 0) {
            Ok(_) => all.push(Encoded { fit, offsets: encoder.get_constant_offsets(), bytes: encoder.take_buffer() }),
            Err(error) => objection = objection.or(Some(error)),
        }
    }
    let mut prefer = |is_better: &dyn Fn(&Encoded) -> bool| {
        if all.iter().any(is_better) {
            all.retain(is_better);
        }
    };
    prefer(&|it| it.fit.instruction.op_code().operand_size() != 16);
    prefer(&|it| {
        use Mnemonic::*;
        let has_default = matches!(it.fit.instruction.mnemonic(), Bt | Btc | Btr | Bts | Cvtsi2sd | Cvtsi2ss | Nop);
        has_default && has_memory(it) && it.fit.instruction.memory_size().size() == 4
    });
    prefer(&|it| matches!(it.fit.instruction.code(), Code::Jmp_m1632 | Code::Call_m1632));
    // These came with AVX-512, and got their shorter form later and on other processors.
    let is_evex_first = ["vpdp", "vpmadd52", "vcvtneps2bf16"].iter().any(|stem| name.starts_with(stem));
    prefer(&|it| (it.fit.instruction.encoding() == EncodingKind::EVEX) == is_evex_first);

    let is_string = |it: &Encoded| it.fit.instruction.is_string_instruction();
    let mut sizes =
        all.iter().filter(|it| has_memory(it) || is_string(it)).map(|it| it.fit.instruction.memory_size().size());
    if let Some(first) = sizes.next()
        && sizes.any(|size| size != first)
    {
        return Err(format!("`{name}` needs the size of its memory operand, as a suffix or as in `dword ptr`"));
    }
    let rank = |it: &Encoded| {
        let info = it.fit.instruction.op_code();
        let has = |kind| info.op_kinds().contains(&kind);
        let is_fma4_swapped = name.starts_with("vf") && info.w() == 0;
        (it.bytes.len(), !has(Kind::imm8sex16), has_memory(it) && has(Kind::r64_or_mem), is_fma4_swapped)
    };
    all.into_iter().min_by_key(rank).ok_or_else(|| match objection {
        Some(error) => format!("`{name}` cannot be encoded with these operands: {error}"),
        None => format!("no form of `{name}` takes these operands"),
    })
}
