//! The extensions of the instruction set that a function may use, under LLVM's names.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// A set of extensions, which holds whatever its members imply. The empty set is the x86-64 baseline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Features(u32);

/// Each row is a constant, its name, and the earlier ones that it implies.
macro_rules! features {
    ($($constant:ident $name:literal $($implied:ident)*;)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Bit { $($constant),* }

        impl Features {
            $(pub const $constant: Self = Self(1 << Bit::$constant as u32 $(| Self::$implied.0)*);)*
            const ALL: &[(&str, Self)] = &[$(($name, Self::$constant)),*];
        }
    };
}

features! {
    SSE3 "sse3";
    SSSE3 "ssse3" SSE3;
    SSE41 "sse4.1" SSSE3;
    SSE42 "sse4.2" SSE41;
    POPCNT "popcnt";
    CX16 "cx16";
    AVX "avx" SSE42;
    AVX2 "avx2" AVX;
    FMA "fma" AVX;
    F16C "f16c" AVX;
    BMI "bmi";
    BMI2 "bmi2";
    LZCNT "lzcnt";
    MOVBE "movbe";
    XSAVE "xsave";
    AES "aes";
    PCLMUL "pclmul";
    SHA "sha";
    ADX "adx";
    RDRND "rdrnd";
    RDSEED "rdseed";
    VAES "vaes" AES AVX2;
    VPCLMULQDQ "vpclmulqdq" PCLMUL AVX;
    AVX512F "avx512f" AVX2 FMA F16C;
    // Any that only inline assembly can use.
    OTHER "other";
}

impl Features {
    pub const BASELINE: Self = Self(0);
    pub const V2: Self = Self(Self::SSE42.0 | Self::POPCNT.0 | Self::CX16.0);
    pub const V3: Self = Self::union(&[
        Self::V2,
        Self::AVX2,
        Self::FMA,
        Self::F16C,
        Self::BMI,
        Self::BMI2,
        Self::LZCNT,
        Self::MOVBE,
        Self::XSAVE,
    ]);
    pub const V4: Self = Self(Self::V3.0 | Self::AVX512F.0);

    pub const fn union(sets: &[Self]) -> Self {
        match sets {
            [] => Self::BASELINE,
            [first, rest @ ..] => Self(first.0 | Self::union(rest).0),
        }
    }

    #[inline]
    pub const fn has(self, others: Self) -> bool {
        self.0 & others.0 == others.0
    }

    /// An extension, or one of the psABI's levels.
    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"x86-64" => Self::BASELINE,
            b"x86-64-v2" => Self::V2,
            b"x86-64-v3" => Self::V3,
            b"x86-64-v4" => Self::V4,
            _ => Self::ALL.iter().find(|row| row.0.as_bytes() == name)?.1,
        })
    }

    /// For an error's help.
    pub fn known() -> String {
        let names: Vec<_> = Self::ALL.iter().filter(|row| row.1 != Self::OTHER).map(|row| row.0).collect();
        format!("the names are x86-64, x86-64-v2, x86-64-v3, x86-64-v4, {}", names.join(", "))
    }

    /// Those of the processor that runs this program.
    pub fn native() -> Self {
        macro_rules! detect {
            ($($constant:ident $name:tt)*) => {
                Self::union(&[$(if std::arch::is_x86_feature_detected!($name) { Self::$constant } else { Self::BASELINE }),*])
            };
        }
        detect!(
            SSE3 "sse3" SSSE3 "ssse3" SSE41 "sse4.1" SSE42 "sse4.2" POPCNT "popcnt" CX16 "cmpxchg16b" AVX "avx"
            AVX2 "avx2" FMA "fma" F16C "f16c" BMI "bmi1" BMI2 "bmi2" LZCNT "lzcnt" MOVBE "movbe" XSAVE "xsave" AES "aes"
            PCLMUL "pclmulqdq" SHA "sha" ADX "adx" RDRND "rdrand" RDSEED "rdseed"
        )
    }

    /// The fewest names that imply them all.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let members = move || Self::ALL.iter().filter(move |row| self.has(row.1));
        members().filter(move |row| !members().any(|other| other.1 != row.1 && other.1.has(row.1))).map(|row| row.0)
    }
}

impl BitOr for Features {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Features {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOrAssign for Features {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Takes away one extension, and those that imply it.
impl Sub for Features {
    type Output = Self;

    fn sub(self, lost: Self) -> Self {
        let kept = Self::ALL.iter().map(|row| row.1).filter(|&member| self.has(member) && !member.has(lost));
        kept.fold(Self::BASELINE, BitOr::bitor)
    }
}

impl fmt::Display for Features {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.names().collect::<Vec<_>>().join(","))
    }
}
