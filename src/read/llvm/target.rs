//! Which extensions a function's `"target-cpu"` and `"target-features"` allow.

use crate::ir::Features;

/// Features that every x86-64 has, or that come with another.
const IMPLIED: [&str; 10] = ["64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2", "x87", "crc32", "sahf"];

/// LLVM's processors, by the level that they reach. rustc names only the processor, and its level decides how vectors travel.
#[rustfmt::skip]
const PROCESSORS: [(Features, &str); 5] = [
    (Features::V4, "skylake-avx512 skx knl knm cascadelake cooperlake cannonlake icelake-client icelake-server rocketlake \
        tigerlake sapphirerapids emeraldrapids graniterapids graniterapids-d diamondrapids znver4 znver5"),
    (Features::V3, "haswell core-avx2 broadwell skylake alderlake raptorlake meteorlake arrowlake arrowlake-s lunarlake \
        pantherlake wildcatlake novalake gracemont sierraforest grandridge clearwaterforest bdver4 znver1 znver2 znver3"),
    (Features::union(&[Features::V2, Features::AVX]), "sandybridge corei7-avx ivybridge core-avx-i bdver1 bdver2 bdver3 btver2"),
    (Features::V2, "nehalem corei7 westmere silvermont slm goldmont goldmont-plus tremont"),
    (Features::SSSE3, "core2 penryn atom bonnell btver1"),
];

/// The two attributes may come in either order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target {
    processor: Features,
    added: Features,
    /// What is left of the processor's, if any was taken away.
    kept: Option<Features>,
}

impl Target {
    pub fn set_processor(&mut self, name: &[u8]) {
        let listed = || PROCESSORS.iter().find(|(_, names)| names.split(' ').any(|known| known.as_bytes() == name));
        self.processor = Features::named(name).or_else(|| listed().map(|row| row.0)).unwrap_or_default();
    }

    /// A later one overrules an earlier.
    pub fn add_features(&mut self, list: &[u8]) {
        for feature in list.split(|&byte| byte == b',') {
            let Some((sign, name)) = feature.split_first() else { continue };
            match (sign, Features::named(name)) {
                (b'+', Some(feature)) => self.added |= feature,
                (b'+', None) if name.starts_with(b"avx512") || name.starts_with(b"avx10") => {
                    self.added |= Features::AVX512F | Features::OTHER
                }
                (b'+', None) if !IMPLIED.iter().any(|known| known.as_bytes() == name) => self.added |= Features::OTHER,
                (b'-', Some(feature)) => {
                    self.added = self.added - feature;
                    self.kept = Some(self.kept.unwrap_or(Features::V4) - feature);
                }
                _ => {}
            }
        }
    }

    pub fn features(self) -> Features {
        self.kept.map_or(self.processor, |kept| self.processor & kept) | self.added
    }
}

impl std::ops::BitOrAssign for Target {
    fn bitor_assign(&mut self, other: Self) {
        *self = Self {
            processor: self.processor | other.processor,
            added: self.added | other.added,
            kept: self.kept.or(other.kept),
        };
    }
}
