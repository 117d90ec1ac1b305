//! A short cut for the commonest x86-64 instructions, which are most of any program: those with no prefix but REX that
//! either mention no address or branch directly. Their lengths come from tables, with no branch that depends on them.
//!
//! A test compares every form with the full decoder.

use super::{Code, Flow, Step, Use};

#[derive(Clone, Copy)]
struct Form {
    has_operands: bool,
    /// The bytes of its immediate or of a branch's displacement.
    tail: u8,
    flow: Flow,
    branch: Option<Use>,
}

const TWO_BYTES: u8 = 0x0f;
const LEA: u8 = 0x8d;

/// By opcode, and then by the opcode that follows [`TWO_BYTES`].
static FORMS: [[Option<Form>; 256]; 2] = {
    let mut forms = [[None; 256]; 2];
    let mut opcode = 0;
    while opcode < 256 {
        forms[0][opcode] = one_byte_form(opcode as u8);
        forms[1][opcode] = two_byte_form(opcode as u8);
        opcode += 1;
    }
    forms
};

const fn plain(has_operands: bool, tail: u8) -> Option<Form> {
    Some(Form { has_operands, tail, flow: Flow::Next, branch: None })
}

const fn branch(tail: u8, flow: Flow, usage: Use) -> Option<Form> {
    Some(Form { has_operands: false, tail, flow, branch: Some(usage) })
}

const fn one_byte_form(opcode: u8) -> Option<Form> {
    match opcode {
        // The eight operations from `add` to `cmp`. Opcode zero may be data.
        0x01..=0x3f => match opcode & 7 {
            0..=3 => plain(true, 0),
            4 => plain(false, 1),
            5 => plain(false, 4),
            _ => None,
        },
        0x50..=0x5f | 0x98 | 0x99 => plain(false, 0),
        0x63 | 0x84..=0x8b | LEA | 0xd0..=0xd3 => plain(true, 0),
        0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 => plain(true, 1),
        0x69 | 0x81 => plain(true, 4),
        0xa8 => plain(false, 1),
        0x70..=0x7f => branch(1, Flow::Next, Use::Jump),
        0xe8 => branch(4, Flow::Call, Use::Call),
        0xe9 => branch(4, Flow::Stop, Use::Jump),
        0xeb => branch(1, Flow::Stop, Use::Jump),
        _ => None,
    }
}

const fn two_byte_form(opcode: u8) -> Option<Form> {
    match opcode {
        0x10 | 0x11 | 0x28 | 0x29 | 0x40..=0x4f | 0x90..=0x9f | 0xaf | 0xb6 | 0xb7 | 0xbe | 0xbf => plain(true, 0),
        0x80..=0x8f => branch(4, Flow::Next, Use::Jump),
        _ => None,
    }
}

/// `None` leaves the instruction to the full decoder.
#[inline]
pub(super) fn step(code: Code, position: usize) -> Option<Step> {
    let bytes: &[u8; 16] = code.bytes.get(position..)?.first_chunk()?;
    let prefix = usize::from(bytes[0] & 0xf0 == 0x40);
    let map = usize::from(bytes[prefix] == TWO_BYTES);
    let rest = prefix + map + 1;
    let (opcode, operands, scaled) = (bytes[rest - 1], bytes[rest], bytes[rest + 1]);
    let form = FORMS[map][usize::from(opcode)]?;

    let (mode, base) = (usize::from(operands >> 6), operands & 7);
    let is_relative = operands & 0xc7 == 0x05;
    if form.has_operands & (is_relative | (opcode == LEA) & (mode == 3)) {
        return None;
    }
    let is_scaled = (mode != 3) & (base == 4);
    let lacks_base = is_scaled & (mode == 0) & (scaled & 7 == 5);
    let operand_length = 1 + usize::from(is_scaled) + [0, 1, 4, 0][mode] + 4 * usize::from(lacks_base);
    let length = rest + operand_length * usize::from(form.has_operands) + usize::from(form.tail);

    let distance = u32::from_le_bytes(*bytes[rest..].first_chunk()?);
    let target = form.branch.map(|usage| (usage, code.relative(position + length, distance, 8 * u32::from(form.tail))));
    Some(Step { length, flow: form.flow, target })
}

#[cfg(test)]
mod tests {
    use super::super::x86::X86;
    use super::*;

    #[test]
    fn every_form_agrees_with_the_full_decoder() {
        let mut compared = 0;
        for lead in [&[][..], &[0x48], &[0x47], &[TWO_BYTES], &[0x4c, TWO_BYTES]] {
            let forms = (0..=u16::MAX).flat_map(|pair| [0x24, 0xe5].map(|scaled| (pair.to_le_bytes(), scaled)));
            let mut bytes = Vec::new();
            for ([opcode, operands], scaled) in forms {
                let start = bytes.len();
                bytes.extend_from_slice(lead);
                bytes.extend_from_slice(&[opcode, operands, scaled]);
                bytes.resize(start + 16, scaled);
            }
            let code = Code { bytes: &bytes, address: 0x1000 };
            let mut full = X86::new(64, code);
            for position in (0..bytes.len()).step_by(16) {
                let Some(step) = step(code, position) else { continue };
                assert_eq!(step, full.decode_step(position), "{:02x?}", &bytes[position..][..16]);
                compared += 1;
            }
        }
        assert!(compared > 100_000);
    }
}
