//! The instructions that vector operations are made of, and the scalar ones from beyond the baseline.
//!
//! Most come in families, with a member for each kind of lane. A name lacks the `v` of its VEX form.

use super::instruction::Operands::{self, *};
use super::instruction::{Opcode, Size, Sizing};
use crate::ir::{Features, Lane};

/// An instruction, and what the processor needs for it.
#[derive(Clone, Copy)]
pub struct Row {
    pub opcode: Opcode,
    pub needs: Features,
    /// Its 256-bit form came only with AVX2.
    pub is_integer: bool,
}

impl std::fmt::Debug for Row {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.opcode.name)
    }
}

const fn float(name: &'static str, prefix: u8, code: u32, operands: Operands) -> Row {
    let opcode =
        Opcode { name, prefix, code, digit: 0, sizing: Sizing::Implied, source_size: None, lead: "", operands };
    Row { opcode, needs: Features::BASELINE, is_integer: false }
}

const fn integer(name: &'static str, code: u32, operands: Operands) -> Row {
    Row { is_integer: true, ..float(name, 0x66, code, operands) }
}

impl Row {
    const fn needs(self, needs: Features) -> Self {
        Self { needs, ..self }
    }

    const fn sized(self, sizing: Sizing) -> Self {
        Self { opcode: Opcode { sizing, ..self.opcode }, ..self }
    }

    const fn digit(self, digit: u8) -> Self {
        Self { opcode: Opcode { digit, ..self.opcode }, ..self }
    }

    const fn prefix(self, prefix: u8) -> Self {
        Self { opcode: Opcode { prefix, ..self.opcode }, ..self }
    }

    /// The operand that may be memory has 128 bits at most, whatever the others have.
    const fn short(self) -> Self {
        Self { opcode: Opcode { source_size: Some(Size::Oword), ..self.opcode }, ..self }
    }
}

/// An instruction for each [`Lane`] that has one.
pub struct Family([Option<Row>; 6]);

impl Family {
    pub fn get(&'static self, lane: Lane, features: Features) -> Option<&'static Row> {
        self.0[lane as usize].as_ref().filter(|row| features.has(row.needs))
    }

    /// The caller knows that it exists.
    pub fn of(&'static self, lane: Lane) -> &'static Row {
        self.0[lane as usize].as_ref().expect("the lane has an instruction")
    }
}

/// `NAME Operands .modifiers: LANE "name" code needs, ...;` where a float's prefix follows from its lane.
macro_rules! families {
    ($($family:ident $operands:ident $modifiers:tt: $($lane:ident $name:literal $code:literal $($needs:ident)?),+;)*) => {$(
        pub static $family: Family = {
            let mut rows = [None; 6];
            $(
                let row = match Lane::$lane {
                    Lane::F32 if $code <= 0xffff => float($name, 0, $code, $operands),
                    Lane::F32 | Lane::F64 => float($name, 0x66, $code, $operands),
                    _ => integer($name, $code, $operands),
                }$(.needs(Features::$needs))?;
                rows[Lane::$lane as usize] = Some(families!(@modify row $modifiers));
            )+
            Family(rows)
        };
    )*};
    (@modify $row:ident [$($modifiers:tt)*]) => { $row $($modifiers)* };
}

families! {
    ADD Commutative []: I8 "paddb" 0x0ffc, I16 "paddw" 0x0ffd, I32 "paddd" 0x0ffe, I64 "paddq" 0x0fd4, F32 "addps" 0x0f58, F64 "addpd" 0x0f58;
    SUB Binary []: I8 "psubb" 0x0ff8, I16 "psubw" 0x0ff9, I32 "psubd" 0x0ffa, I64 "psubq" 0x0ffb, F32 "subps" 0x0f5c, F64 "subpd" 0x0f5c;
    MUL Commutative []: I16 "pmullw" 0x0fd5, I32 "pmulld" 0x0f3840 SSE41, F32 "mulps" 0x0f59, F64 "mulpd" 0x0f59;
    AVERAGE Commutative []: I8 "pavgb" 0x0fe0, I16 "pavgw" 0x0fe3;
    DOT_PRODUCT Commutative []: I32 "pmaddwd" 0x0ff5;
    SUM_DIFFERENCES Commutative []: I64 "psadbw" 0x0ff6;
    DIV Binary []: F32 "divps" 0x0f5e, F64 "divpd" 0x0f5e;
    SQRT Unary []: F32 "sqrtps" 0x0f51, F64 "sqrtpd" 0x0f51;
    ROUND Unary []: F32 "roundps" 0x0f3a08, F64 "roundpd" 0x0f3a09;
    ROUND_SCALAR Binary []: F32 "roundss" 0x0f3a0a, F64 "roundsd" 0x0f3a0b;
    ADD_SATURATED Commutative []: I8 "paddsb" 0x0fec, I16 "paddsw" 0x0fed;
    SUB_SATURATED Binary []: I8 "psubsb" 0x0fe8, I16 "psubsw" 0x0fe9;
    UNSIGNED_ADD_SATURATED Commutative []: I8 "paddusb" 0x0fdc, I16 "paddusw" 0x0fdd;
    UNSIGNED_SUB_SATURATED Binary []: I8 "psubusb" 0x0fd8, I16 "psubusw" 0x0fd9;
    MIN Commutative []: I8 "pminsb" 0x0f3838 SSE41, I16 "pminsw" 0x0fea, I32 "pminsd" 0x0f3839 SSE41;
    MAX Commutative []: I8 "pmaxsb" 0x0f383c SSE41, I16 "pmaxsw" 0x0fee, I32 "pmaxsd" 0x0f383d SSE41;
    UNSIGNED_MIN Commutative []: I8 "pminub" 0x0fda, I16 "pminuw" 0x0f383a SSE41, I32 "pminud" 0x0f383b SSE41;
    UNSIGNED_MAX Commutative []: I8 "pmaxub" 0x0fde, I16 "pmaxuw" 0x0f383e SSE41, I32 "pmaxud" 0x0f383f SSE41;
    FLOAT_MIN Binary []: F32 "minps" 0x0f5d, F64 "minpd" 0x0f5d;
    FLOAT_MAX Binary []: F32 "maxps" 0x0f5f, F64 "maxpd" 0x0f5f;
    ABS Unary []: I8 "pabsb" 0x0f381c SSSE3, I16 "pabsw" 0x0f381d SSSE3, I32 "pabsd" 0x0f381e SSSE3;

    AND Commutative []: I64 "pand" 0x0fdb, F32 "andps" 0x0f54;
    AND_NOT Binary []: I64 "pandn" 0x0fdf, F32 "andnps" 0x0f55;
    OR Commutative []: I64 "por" 0x0feb, F32 "orps" 0x0f56;
    XOR Commutative []: I64 "pxor" 0x0fef, F32 "xorps" 0x0f57;

    LEFT Binary [.short()]: I16 "psllw" 0x0ff1, I32 "pslld" 0x0ff2, I64 "psllq" 0x0ff3;
    RIGHT Binary [.short()]: I16 "psrlw" 0x0fd1, I32 "psrld" 0x0fd2, I64 "psrlq" 0x0fd3;
    RIGHT_SIGNED Binary [.short()]: I16 "psraw" 0x0fe1, I32 "psrad" 0x0fe2;
    LEFT_BY Shift [.digit(6)]: I16 "psllw" 0x0f71, I32 "pslld" 0x0f72, I64 "psllq" 0x0f73;
    RIGHT_BY Shift [.digit(2)]: I16 "psrlw" 0x0f71, I32 "psrld" 0x0f72, I64 "psrlq" 0x0f73;
    RIGHT_SIGNED_BY Shift [.digit(4)]: I16 "psraw" 0x0f71, I32 "psrad" 0x0f72;

    EQUAL Commutative []: I8 "pcmpeqb" 0x0f74, I16 "pcmpeqw" 0x0f75, I32 "pcmpeqd" 0x0f76, I64 "pcmpeqq" 0x0f3829 SSE41;
    GREATER Binary []: I8 "pcmpgtb" 0x0f64, I16 "pcmpgtw" 0x0f65, I32 "pcmpgtd" 0x0f66, I64 "pcmpgtq" 0x0f3837 SSE42;
    COMPARE Binary []: F32 "cmpps" 0x0fc2, F64 "cmppd" 0x0fc2;
    SIGNS Register []: I8 "pmovmskb" 0x0fd7, F32 "movmskps" 0x0f50, F64 "movmskpd" 0x0f50;
    BLEND_BY_MASK Blend []: I8 "pblendvb" 0x0f3a4c AVX2, F32 "blendvps" 0x0f3a4a AVX;

    SIGN_EXTEND_BYTES Unary [.short()]: I16 "pmovsxbw" 0x0f3820, I32 "pmovsxbd" 0x0f3821, I64 "pmovsxbq" 0x0f3822;
    SIGN_EXTEND_HALVES Unary [.short()]: I32 "pmovsxwd" 0x0f3823, I64 "pmovsxwq" 0x0f3824;
    SIGN_EXTEND_WORDS Unary [.short()]: I64 "pmovsxdq" 0x0f3825;
    ZERO_EXTEND_BYTES Unary [.short()]: I16 "pmovzxbw" 0x0f3830, I32 "pmovzxbd" 0x0f3831, I64 "pmovzxbq" 0x0f3832;
    ZERO_EXTEND_HALVES Unary [.short()]: I32 "pmovzxwd" 0x0f3833, I64 "pmovzxwq" 0x0f3834;
    ZERO_EXTEND_WORDS Unary [.short()]: I64 "pmovzxdq" 0x0f3835;
    PACK Binary []: I16 "packsswb" 0x0f63, I32 "packssdw" 0x0f6b;
    UNSIGNED_PACK Binary []: I16 "packuswb" 0x0f67, I32 "packusdw" 0x0f382b SSE41;

    UNPACK_LOW Binary []: I8 "punpcklbw" 0x0f60, I16 "punpcklwd" 0x0f61, I32 "punpckldq" 0x0f62, I64 "punpcklqdq" 0x0f6c, F32 "unpcklps" 0x0f14, F64 "unpcklpd" 0x0f14;
    UNPACK_HIGH Binary []: I8 "punpckhbw" 0x0f68, I16 "punpckhwd" 0x0f69, I32 "punpckhdq" 0x0f6a, I64 "punpckhqdq" 0x0f6d, F32 "unpckhps" 0x0f15, F64 "unpckhpd" 0x0f15;
    BLEND Binary []: I16 "pblendw" 0x0f3a0e SSE41, I32 "pblendd" 0x0f3a02 AVX2, F32 "blendps" 0x0f3a0c SSE41;
    BROADCAST Unary [.short()]: I8 "pbroadcastb" 0x0f3878 AVX2, I16 "pbroadcastw" 0x0f3879 AVX2, I32 "pbroadcastd" 0x0f3858 AVX2, I64 "pbroadcastq" 0x0f3859 AVX2;
    INSERT Binary [.sized(Sizing::Wide)]: I8 "pinsrb" 0x0f3a20 SSE41, I16 "pinsrw" 0x0fc4, I32 "pinsrd" 0x0f3a22 SSE41, I64 "pinsrq" 0x0f3a22 SSE41;
    EXTRACT Store [.sized(Sizing::Wide)]: I8 "pextrb" 0x0f3a14 SSE41, I32 "pextrd" 0x0f3a16 SSE41, I64 "pextrq" 0x0f3a16 SSE41;

    MASKED_LOAD Binary []: F32 "maskmovps" 0x0f382c, F64 "maskmovpd" 0x0f382d;
    MASKED_STORE Store []: F32 "maskmovps" 0x0f382e, F64 "maskmovpd" 0x0f382f;
}

/// A pair that only the prefix's W bit tells apart.
const fn by_width(lanes: [Lane; 2], names: [&'static str; 2], code: u32, needs: Features) -> Family {
    let mut rows = [None; 6];
    rows[lanes[0] as usize] = Some(float(names[0], 0x66, code, Binary).needs(needs));
    rows[lanes[1] as usize] = Some(float(names[1], 0x66, code, Binary).needs(needs).sized(Sizing::AlwaysWide));
    Family(rows)
}

pub static EACH_LEFT: Family = by_width([Lane::I32, Lane::I64], ["psllvd", "psllvq"], 0x0f3847, Features::AVX2);
pub static EACH_RIGHT: Family = by_width([Lane::I32, Lane::I64], ["psrlvd", "psrlvq"], 0x0f3845, Features::AVX2);
pub static MUL_ADD: Family = by_width([Lane::F32, Lane::F64], ["fmadd231ps", "fmadd231pd"], 0x0f38b8, Features::FMA);
pub static MUL_ADD_SCALAR: Family =
    by_width([Lane::F32, Lane::F64], ["fmadd231ss", "fmadd231sd"], 0x0f38b9, Features::FMA);

pub static PSRAVD: Row = integer("psravd", 0x0f3846, Binary);
pub static PMULUDQ: Row = integer("pmuludq", 0x0ff4, Commutative);
pub static PMULDQ: Row = integer("pmuldq", 0x0f3828, Commutative);
pub static PEXTRW: Row = integer("pextrw", 0x0fc5, Register);
pub static PSLLDQ: Row = integer("pslldq", 0x0f73, Shift).digit(7);
pub static PSRLDQ: Row = integer("psrldq", 0x0f73, Shift).digit(3);
pub static PALIGNR: Row = integer("palignr", 0x0f3a0f, Binary);
pub static PSHUFB: Row = integer("pshufb", 0x0f3800, Binary);
pub static PSHUFD: Row = integer("pshufd", 0x0f70, Unary);
pub static PSHUFLW: Row = integer("pshuflw", 0x0f70, Unary).prefix(0xf2);
pub static PSHUFHW: Row = integer("pshufhw", 0x0f70, Unary).prefix(0xf3);
pub static SHUFPS: Row = float("shufps", 0, 0x0fc6, Binary);
pub static MOVSS: Row = float("movss", 0xf3, 0x0f10, Registers);
pub static INSERTPS: Row = float("insertps", 0x66, 0x0f3a21, Registers);
pub static PERMD: Row = integer("permd", 0x0f3836, Binary);
pub static PERMQ: Row = integer("permq", 0x0f3a00, Unary).sized(Sizing::AlwaysWide);
pub static PERM2F128: Row = float("perm2f128", 0x66, 0x0f3a06, Binary);
pub static INSERTF128: Row = float("insertf128", 0x66, 0x0f3a18, Binary).short();
pub static EXTRACTF128: Row = float("extractf128", 0x66, 0x0f3a19, Store).short();
pub static ZEROUPPER: Row = float("zeroupper", 0, 0x0f77, Unary);

pub static CVTDQ2PS: Row = float("cvtdq2ps", 0, 0x0f5b, Unary);
pub static CVTTPS2DQ: Row = float("cvttps2dq", 0xf3, 0x0f5b, Unary);
pub static CVTDQ2PD: Row = float("cvtdq2pd", 0xf3, 0x0fe6, Unary).short();
pub static CVTPS2PD: Row = float("cvtps2pd", 0, 0x0f5a, Unary).short();
pub static CVTTPD2DQ: Row = float("cvttpd2dq", 0x66, 0x0fe6, Register).sized(Sizing::Narrowing);
pub static CVTPD2PS: Row = float("cvtpd2ps", 0x66, 0x0f5a, Register).sized(Sizing::Narrowing);

const fn scalar(name: &'static str, prefix: u8, code: u32, operands: Operands) -> Row {
    float(name, prefix, code, operands).sized(Sizing::Integer)
}

pub static POPCNT: Row = scalar("popcnt", 0xf3, 0x0fb8, Plain);
pub static LZCNT: Row = scalar("lzcnt", 0xf3, 0x0fbd, Plain);
pub static TZCNT: Row = scalar("tzcnt", 0xf3, 0x0fbc, Plain);
pub static ANDN: Row = scalar("andn", 0, 0x0f38f2, Bmi);
pub static BLSR: Row = scalar("blsr", 0, 0x0f38f3, BmiUnary).digit(1);
pub static BLSMSK: Row = scalar("blsmsk", 0, 0x0f38f3, BmiUnary).digit(2);
pub static BLSI: Row = scalar("blsi", 0, 0x0f38f3, BmiUnary).digit(3);
pub static SHLX: Row = scalar("shlx", 0x66, 0x0f38f7, BmiShift);
pub static SHRX: Row = scalar("shrx", 0xf2, 0x0f38f7, BmiShift);
pub static SARX: Row = scalar("sarx", 0xf3, 0x0f38f7, BmiShift);

/// `minss` and `minsd`, and then `maxss` and `maxsd`.
pub static SCALAR_EXTREMES: [[Row; 2]; 2] = [
    [float("minss", 0xf3, 0x0f5d, Binary), float("minsd", 0xf2, 0x0f5d, Binary)],
    [float("maxss", 0xf3, 0x0f5f, Binary), float("maxsd", 0xf2, 0x0f5f, Binary)],
];
