//! Keywords and names: finding where one ends, and looking one up.

use bstr::BString;

use crate::read::scan::{run_len, table_of};

const ONES: u64 = u64::MAX / 0xff;
const HIGH_BITS: u64 = 0x80 * ONES;
const LONG: u64 = 1;
/// Odd, so that a search reaches every bucket, and more than ten, so that it leaves a run of numbered names.
const STEP: usize = 11;
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A keyword, or a name without its sigil.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a [u8],
    /// Its top byte is the word's last. Below that are the others if they leave the lowest byte zero, as they mostly do,
    /// or else a hash of them with [`LONG`] set.
    key: u64,
}

/// A letter, a digit, `_`, `.` or `$`.
#[inline(always)]
const fn may_be_in_name(byte: u8) -> bool {
    let (is_letter, is_digit) = ((byte | 0x20).wrapping_sub(b'a') < 26, byte.wrapping_sub(b'0') < 10);
    is_letter | is_digit | (byte == b'_') | (byte == b'.') | (byte == b'$')
}

/// As [`may_be_in_name`], which is quicker only for many bytes at once.
#[inline(always)]
pub fn is_name_byte(byte: u8) -> bool {
    static TABLE: [bool; 256] = table_of!(may_be_in_name);
    TABLE[usize::from(byte)]
}

#[cold]
fn padded(text: &[u8]) -> u64 {
    text.iter().rev().fold(0, |bytes, &byte| bytes << 8 | u64::from(byte))
}

impl<'a> Word<'a> {
    /// The length of the word that `text` starts with.
    #[inline(always)]
    pub fn len_at(text: &[u8]) -> usize {
        run_len(text, may_be_in_name)
    }

    /// The word that `text` starts with, which may be empty.
    #[inline(always)]
    pub fn starting(text: &'a [u8]) -> Self {
        let first = text.first_chunk().map_or_else(|| padded(text), |&bytes| u64::from_le_bytes(bytes));
        let text = &text[..Self::len_at(text)];
        let mix = |key: u64, bytes: &[u8; 8]| (key.rotate_left(29) ^ u64::from_le_bytes(*bytes)).wrapping_mul(MIXER);
        let key = match text.last_chunk().copied().map(u64::from_le_bytes) {
            None => first.unbounded_shl(64 - 8 * text.len() as u32),
            Some(last) => {
                let hash = text[..text.len() - 1].as_chunks().0.iter().fold((last << 8).wrapping_mul(MIXER), mix);
                last & 0xff << 56 | hash >> 8 | LONG
            }
        };
        Self { text, key }
    }

    /// What `text` has before a blank or a comma, if that is short. It takes fewer steps than [`Self::starting`], and is
    /// the same if no `$` follows and either a map knows it or it [is numbered](Self::is_numbered).
    #[inline(always)]
    pub fn guess(text: &'a [u8]) -> Option<Self> {
        let bytes = u64::from_le_bytes(*text.first_chunk()?);
        let ends = bytes.wrapping_sub(u64::from(b'.') * ONES) & !bytes & HIGH_BITS;
        let len @ 1..8 = ends.trailing_zeros() / 8 else { return None };
        Some(Self { text: &text[..len as usize], key: bytes << (64 - 8 * len) })
    }

    /// Whether a guess is a name that has only digits after its first byte, as most temporaries' have.
    #[inline(always)]
    pub fn is_numbered(self) -> bool {
        // Each byte of a guess is at least `.`.
        let rest = self.key >> (64 - 8 * self.text.len()) >> 8;
        let is_below_digits = rest >> 1 & !rest & (0x10 * ONES);
        let is_above_digits = (rest | rest.wrapping_add(6 * ONES)) & (0xc0 * ONES);
        is_name_byte(self.text[0]) && is_below_digits | is_above_digits == 0
    }
}

#[derive(Clone, Copy)]
struct Bucket<T> {
    key: u64,
    value: T,
    /// For a long word, its index in [`WordMap::long_words`].
    text: u32,
}

/// A map from words. It has open addressing, because a reader spends more time here than anywhere else.
pub struct WordMap<'a, T> {
    /// A power of two of them, at most half used.
    buckets: Vec<Option<Bucket<T>>>,
    /// How many low bits of a hash play no part in choosing its bucket.
    shift: u32,
    /// How many more words fit.
    room: usize,
    long_words: Vec<&'a [u8]>,
}

impl<T: Copy> Default for WordMap<'_, T> {
    fn default() -> Self {
        Self { buckets: vec![None, None], shift: 63, room: 1, long_words: Vec::new() }
    }
}

impl<'a, T: Copy> WordMap<'a, T> {
    /// Empties it, and makes room for `expected` words.
    pub fn reset(&mut self, expected: usize) {
        self.long_words.clear();
        self.empty_buckets((2 * expected + 2).next_power_of_two());
    }

    fn empty_buckets(&mut self, count: usize) {
        self.buckets.clear();
        self.buckets.resize(count, None);
        (self.shift, self.room) = (64 - count.ilog2(), count / 2);
    }

    #[cold]
    fn grow(&mut self) {
        let known = std::mem::take(&mut self.buckets);
        self.empty_buckets(2 * known.len());
        for bucket in known.into_iter().flatten() {
            let long_text = (bucket.key & LONG != 0).then(|| self.long_words[bucket.text as usize]);
            if let Err(place) = self.probe(bucket.key, long_text) {
                (self.buckets[place], self.room) = (Some(bucket), self.room - 1);
            }
        }
    }

    /// A word's value, or else the place where it belongs.
    #[inline(always)]
    fn find(&self, word: Word) -> Result<T, usize> {
        self.probe(word.key, (word.text.len() >= 8).then_some(word.text))
    }

    /// Names that differ only in their last byte go side by side. Frontends number their names as they go, so a search in
    /// a large function then finds its memory in the cache.
    #[inline(always)]
    fn probe(&self, key: u64, long_text: Option<&[u8]>) -> Result<T, usize> {
        let hash = (key << 8).swap_bytes().wrapping_mul(MIXER) >> self.shift;
        let mut place = (hash + (key >> 56)) as usize;
        loop {
            place &= self.buckets.len() - 1;
            match (&self.buckets[place], long_text) {
                (None, _) => return Err(place),
                (Some(bucket), None) if bucket.key == key => return Ok(bucket.value),
                (Some(bucket), Some(text)) if bucket.key == key && self.long_words[bucket.text as usize] == text => {
                    return Ok(bucket.value);
                }
                _ => place += STEP,
            }
        }
    }

    #[inline(always)]
    pub fn get(&self, word: Word) -> Option<T> {
        self.find(word).ok()
    }

    #[inline(always)]
    pub fn get_or_insert_with(&mut self, word: Word<'a>, make: impl FnOnce() -> T) -> T {
        self.find(word).unwrap_or_else(|place| self.insert(place, word, make()))
    }

    /// As [`Self::get_or_insert_with`], for a [guess](Word::guess). Gives `None` if that may be wrong.
    #[inline(always)]
    pub fn get_or_insert_guess(&mut self, word: Word<'a>, make: impl FnOnce() -> T) -> Option<T> {
        match self.probe(word.key, None) {
            Ok(value) => Some(value),
            Err(place) if word.is_numbered() => Some(self.insert(place, word, make())),
            Err(_) => None,
        }
    }

    #[inline(always)]
    fn insert(&mut self, place: usize, word: Word<'a>, value: T) -> T {
        let mut text = 0;
        if word.text.len() >= 8 {
            text = self.long_words.len() as u32;
            self.long_words.push(word.text);
        }
        self.buckets[place] = Some(Bucket { key: word.key, value, text });
        self.room -= 1;
        if self.room == 0 {
            self.grow();
        }
        value
    }

    /// In the order of the values.
    pub fn all(&self) -> Vec<(BString, T)>
    where
        T: Ord,
    {
        let text = |bucket: &Bucket<T>| match bucket.key & LONG {
            0 => bucket.key.to_le_bytes().into_iter().skip_while(|&byte| byte == 0).collect(),
            _ => self.long_words[bucket.text as usize].into(),
        };
        let mut all: Vec<_> = self.buckets.iter().flatten().map(|bucket| (text(bucket), bucket.value)).collect();
        all.sort_by_key(|&(_, value)| value);
        all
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
    fn a_numbered_guess_is_a_whole_word() {
        for (byte, place) in (0..=u8::MAX).flat_map(|byte| (0..7).map(move |place| (byte, place))) {
            let mut text = *b".123456, 7";
            text[place] = byte;
            let (guess, word) = (Word::guess(&text).filter(|it| it.is_numbered()), Word::starting(&text));
            assert!(guess.is_some() || !byte.is_ascii_digit());
            assert!(byte == b'$' || guess.is_none_or(|it| (it.text, it.key) == (word.text, word.key)), "{text:?}");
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
