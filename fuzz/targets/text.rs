//! Mutations that keep a text well formed more often than those of bytes do, so that it reaches the compiler.

use std::ops::Range;

use fastrand::Rng;

const NUMBERS: [i64; 14] = [0, 1, -1, 2, 7, 8, 31, 32, 64, 255, 0x7fff_ffff, -0x8000_0000, 1 << 32, i64::MIN];

/// Changes the first `size` bytes of `buffer`, and gives their new number.
pub fn mutate(buffer: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let mut random = Rng::with_seed(seed.into());
    match edit(&buffer[..size], &mut random).filter(|text| text.len() <= most) {
        Some(text) => {
            buffer[..text.len()].copy_from_slice(&text);
            text.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(buffer, size, most),
    }
}

fn edit(text: &[u8], random: &mut Rng) -> Option<Vec<u8>> {
    let lines = spans(text, |byte| byte != b'\n');
    let tokens = spans(text, |byte| byte.is_ascii_alphanumeric() || b"%@$:!._-".contains(&byte));
    let (line, other_line) = (random.choice(&lines)?.clone(), random.choice(&lines)?.clone());
    let token = random.choice(&tokens)?.clone();
    let kind = |token: &Range<usize>| match text[token.start] {
        b'-' | b'0'..=b'9' => b'0',
        b'a'..=b'z' => b'a' + u8::from(token.len() > 1) + u8::from(token.len() > 3),
        sigil => sigil,
    };
    let (replaced, replacement) = match random.u8(..8) {
        0 => (line, Vec::new()),
        1 => (line.end..line.end, [b"\n", &text[other_line]].concat()),
        2 if kind(&token) == b'0' => (token, random.choice(NUMBERS)?.to_string().into()),
        2..=4 => {
            let alike: Vec<_> = tokens.iter().filter(|other| kind(other) == kind(&token)).collect();
            (token, text[random.choice(alike)?.clone()].to_vec())
        }
        _ => return None,
    };
    Some([&text[..replaced.start], &replacement, &text[replaced.end..]].concat())
}

/// The longest runs of bytes that `belongs` accepts.
fn spans(text: &[u8], belongs: fn(u8) -> bool) -> Vec<Range<usize>> {
    let mut start = 0;
    let runs = text.chunk_by(|&a, &b| belongs(a) == belongs(b)).map(|run| {
        start += run.len();
        start - run.len()..start
    });
    runs.filter(|run| belongs(text[run.start])).collect()
}
