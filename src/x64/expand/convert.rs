//! The instructions for operations on one operand.

use super::Expander;
use crate::ir::{Type, UnaryOp};
use crate::regalloc::{Reg, VReg};
use crate::x64::assembler::{Alu, Cc, Rm, Shift, Size, opcodes};
use crate::x64::registers::SCRATCH;

impl Expander<'_, '_> {
    pub(super) fn unary(&mut self, op: UnaryOp, ty: Type, result: VReg, arg: VReg, temporaries: [Option<VReg>; 2]) {
        use UnaryOp::*;
        let size = Size::from(ty);
        if let Negate | ByteSwap = op {
            let result = self.result_in_place(size, result, arg);
            return match op {
                Negate => self.assembler.unary(&opcodes::NEG, size, result),
                _ => self.assembler.short(&opcodes::BSWAP, size, result),
            };
        }
        let from = op.operand_type(ty).expect("the operation gives this type");
        let (result, arg) = (self.register(result), self.rm(arg));
        let temporary = |index: usize| self.register(temporaries[index].expect("selection gave it a temporary"));
        match op {
            LeadingZeros | TrailingZeros => self.count_zeros(op, ty, result, arg, temporary(0)),
            Sqrt | FloatExtend | FloatTruncate => {
                self.break_dependency(result, arg);
                let opcodes = if op == Sqrt { &opcodes::SQRT } else { &opcodes::CHANGE_PRECISION };
                self.assembler.read(opcodes.of(from), Size::Dword, result, arg);
            }
            F32ToSigned | F64ToSigned => self.assembler.read(opcodes::TO_INTEGER.of(from), size, result, arg),
            F32ToUnsigned | F64ToUnsigned if ty == Type::I32 => {
                self.assembler.read(opcodes::TO_INTEGER.of(from), Size::Qword, result, arg);
                self.assembler.load(Size::Dword, result, result);
            }
            F32ToUnsigned | F64ToUnsigned => self.float_to_unsigned(from, result, arg, [0, 1].map(temporary)),
            Signed32ToFloat | Signed64ToFloat => {
                self.break_dependency(result, arg);
                self.assembler.read(opcodes::FROM_INTEGER.of(ty), from.into(), result, arg);
            }
            Unsigned64ToFloat => self.unsigned_to_float(ty, result, arg, [0, 1].map(temporary)),
            _ => unreachable!("{op:?} is selected as something else"),
        }
    }

    /// A scalar instruction keeps the rest of its register, and so would wait for whatever wrote that last.
    fn break_dependency(&mut self, result: Reg, arg: Rm) {
        if arg != result.into() {
            self.assembler.read(&opcodes::XORPS, Size::Dword, result, result);
        }
    }

    /// The bit scans leave their result's register as it is for zero. `bsr` gives the bit's number, which `xor` turns into
    /// a count.
    fn count_zeros(&mut self, op: UnaryOp, ty: Type, result: Reg, arg: Rm, scanned: Reg) {
        let (width, is_leading) = (ty.bits(), op == UnaryOp::LeadingZeros);
        let scanned = if arg.involves(result) { scanned } else { result };
        self.assembler.load_integer(scanned, if is_leading { 2 * width - 1 } else { width }.into());
        self.assembler.read(if is_leading { &opcodes::BSR } else { &opcodes::BSF }, ty.into(), scanned, arg);
        self.copy(Size::Dword, result, scanned.into());
        if is_leading {
            self.assembler.alu_immediate(Alu::Xor, Size::Dword, result, width as i32 - 1);
        }
    }

    /// From 2^63 on, the signed conversion gives just the top bit, and converting the excess gives the others.
    fn float_to_unsigned(&mut self, from: Type, result: Reg, arg: Rm, [excess, mask]: [Reg; 2]) {
        const HALF_RANGE: f32 = (1u64 << 63) as f32;
        let half_range: u64 =
            if from == Type::F32 { HALF_RANGE.to_bits().into() } else { f64::from(HALF_RANGE).to_bits() };
        let half_range = self.assembler.constant(half_range, 8);
        self.assembler.load(from.into(), SCRATCH, arg);
        self.assembler.read(opcodes::FLOAT_SUB.of(from), Size::Dword, SCRATCH, half_range);
        self.assembler.read(opcodes::TO_INTEGER.of(from), Size::Qword, excess, SCRATCH);
        self.assembler.read(opcodes::TO_INTEGER.of(from), Size::Qword, result, arg);
        self.assembler.load(Size::Qword, mask, result);
        self.assembler.shift(Shift::RightSigned, Size::Qword, mask, Some(63));
        self.assembler.alu(Alu::And, Size::Qword, excess, mask);
        self.assembler.alu(Alu::Or, Size::Qword, result, excess);
    }

    /// A number with its top bit set is halved and then doubled. The lost bit is folded in, so that it still rounds right.
    fn unsigned_to_float(&mut self, ty: Type, result: Reg, arg: Rm, [half, odd]: [Reg; 2]) {
        let [large, done] = [(); 2].map(|()| self.assembler.new_label());
        self.break_dependency(result, arg);
        self.assembler.load(Size::Qword, half, arg);
        self.assembler.write(&opcodes::TEST, Size::Qword, half, half);
        self.assembler.jump_if(Cc::Sign, large);
        self.assembler.read(opcodes::FROM_INTEGER.of(ty), Size::Qword, result, half);
        self.assembler.jump(done);
        self.assembler.bind(large);
        self.assembler.load(Size::Dword, odd, half);
        self.assembler.alu_immediate(Alu::And, Size::Dword, odd, 1);
        self.assembler.shift(Shift::Right, Size::Qword, half, Some(1));
        self.assembler.alu(Alu::Or, Size::Qword, half, odd);
        self.assembler.read(opcodes::FROM_INTEGER.of(ty), Size::Qword, result, half);
        self.assembler.read(opcodes::FLOAT_ADD.of(ty), Size::Dword, result, result);
        self.assembler.bind(done);
    }
}
