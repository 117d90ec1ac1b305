//! Keywords and names: finding where one ends, and looking one up. Both work on eight bytes at a time.

const ONES: u64 = u64::MAX / 0xff;
const HIGH_BITS: u64 = 0x80 * ONES;
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A keyword, or a name without its sigil.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a [u8],
    /// The bytes themselves if there are fewer than eight, as there mostly are. Otherwise a hash, with its top bit set.
    key: u64,
}

/// The high bit of each byte that is a letter, a digit, `_`, `.` or `$`.
#[inline(always)]
fn name_bytes(bytes: u64) -> u64 {
    let from = |bytes: u64, least: u8| bytes + u64::from(0x80 - least) * ONES;
    let within = |bytes: u64, first: u8, last: u8| from(bytes, first) & !from(bytes, last + 1);
    let ascii = bytes & !HIGH_BITS;
    let differs = |mark: u8| from(ascii ^ (u64::from(mark) * ONES), 1);
    let is_mark = !(differs(b'_') & differs(b'.') & differs(b'$'));
    (within(ascii | (0x20 * ONES), b'a', b'z') | within(ascii, b'0', b'9') | is_mark) & !bytes & HIGH_BITS
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$')
}

/// How many of the first eight bytes belong to a word, and those bytes.
#[inline(always)]
fn first_chunk(text: &[u8]) -> (usize, u64) {
    let bytes = text.first_chunk().map_or_else(|| padded(text), |&bytes| u64::from_le_bytes(bytes));
    let ends = (!name_bytes(bytes) & HIGH_BITS) >> 7;
    (ends.trailing_zeros() as usize / 8, bytes & ends.wrapping_sub(1) & !ends)
}

#[cold]
fn padded(text: &[u8]) -> u64 {
    text.iter().rev().fold(0, |bytes, &byte| bytes << 8 | u64::from(byte))
}

impl<'a> Word<'a> {
    /// The word that `text` starts with, which may be empty.
    #[inline(always)]
    pub fn starting(text: &'a [u8]) -> Self {
        match first_chunk(text) {
            (8, key) => Self::long(text, key),
            (len, key) => Self { text: &text[..len], key },
        }
    }

    /// What `text` has before a blank or a comma, if that is short. It takes fewer steps than [`Self::starting`], and is
    /// the same if a map knows it and no `$` follows.
    #[inline(always)]
    pub fn guess(text: &'a [u8]) -> Option<Self> {
        let bytes = u64::from_le_bytes(*text.first_chunk()?);
        let ends = (bytes.wrapping_sub(u64::from(b'.') * ONES) & !bytes & HIGH_BITS) >> 7;
        let len = std::num::NonZeroU64::new(ends)?.trailing_zeros() as usize / 8;
        Some(Self { text: &text[..len], key: bytes & (ends - 1) & !ends })
    }

    fn long(text: &'a [u8], mut key: u64) -> Self {
        let mut len = 8;
        loop {
            let (more, bytes) = first_chunk(&text[len..]);
            key = key.wrapping_mul(MIXER).rotate_left(29) ^ bytes;
            len += more;
            if more < 8 {
                return Self { text: &text[..len], key: key | 1 << 63 };
            }
        }
    }
}

/// A map from words. It has open addressing, because a reader spends more time here than anywhere else.
pub struct WordMap<'a, T> {
    /// A power of two of them, at most half used: one more than an index into `entries`, or zero.
    buckets: Vec<u32>,
    entries: Vec<(Word<'a>, T)>,
}

impl<T> Default for WordMap<'_, T> {
    fn default() -> Self {
        Self { buckets: vec![0; 2], entries: Vec::new() }
    }
}

impl<'a, T: Copy> WordMap<'a, T> {
    /// Empties it, and makes room for `expected` words.
    pub fn reset(&mut self, expected: usize) {
        self.entries.clear();
        self.rebuild(expected);
    }

    #[inline(never)]
    fn rebuild(&mut self, room: usize) {
        self.buckets.clear();
        self.buckets.resize((2 * room + 2).next_power_of_two(), 0);
        for (number, &(word, _)) in (1..).zip(&self.entries) {
            if let Err(bucket) = self.find(word) {
                self.buckets[bucket] = number;
            }
        }
    }

    /// A word's value, or else the bucket where it belongs.
    #[inline(always)]
    fn find(&self, word: Word) -> Result<T, usize> {
        let product = u128::from(word.key) * u128::from(MIXER);
        let mut bucket = (product >> 64) as usize ^ (product as usize >> 32);
        loop {
            bucket &= self.buckets.len() - 1;
            let Some((known, value)) = self.entries.get((self.buckets[bucket] as usize).wrapping_sub(1)) else {
                return Err(bucket);
            };
            if known.key == word.key && (word.text.len() < 8 || known.text == word.text) {
                return Ok(*value);
            }
            bucket += 1;
        }
    }

    #[inline(always)]
    pub fn get(&self, word: Word) -> Option<T> {
        self.find(word).ok()
    }

    #[inline(always)]
    pub fn get_or_insert_with(&mut self, word: Word<'a>, make: impl FnOnce() -> T) -> T {
        let bucket = match self.find(word) {
            Ok(value) => return value,
            Err(bucket) => bucket,
        };
        let value = make();
        self.entries.push((word, value));
        self.buckets[bucket] = self.entries.len() as u32;
        if 2 * self.entries.len() >= self.buckets.len() {
            self.rebuild(2 * self.entries.len());
        }
        value
    }

    pub fn iter(&self) -> impl Iterator<Item = (Word<'a>, T)> {
        self.entries.iter().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_ends_at_each_byte_that_is_no_part_of_a_name() {
        for byte in 0..=u8::MAX {
            let belongs = is_name_byte(byte);
            for len in 0..40 {
                let text = [vec![b'a'; len], vec![byte, b'z']].concat();
                assert_eq!(Word::starting(&text).text.len(), if belongs { len + 2 } else { len }, "{byte} at {len}");
            }
        }
    }

    #[test]
    fn words_that_differ_anywhere_are_kept_apart() {
        let names: Vec<String> =
            (0..3000).map(|index| format!("{}{index}{}", "x".repeat(index % 19), "y".repeat(index % 7))).collect();
        let mut map = WordMap::default();
        for round in 0..2 {
            for (index, name) in names.iter().enumerate() {
                assert_eq!(map.get_or_insert_with(Word::starting(name.as_bytes()), || index + round), index);
            }
        }
    }
}
