//! Makes a failing file small, by the cuts that its generator knows to keep it well defined.

use std::io;

use super::compare::{Failure, Tester};
use super::generator::{Cut, CutKind, Listing};

struct Shrinker<'a> {
    tester: &'a Tester,
    failure: Failure,
}

/// Gives the smallest text that it finds, under a comment that says how it fails.
pub fn shrink(tester: &Tester, listing: &Listing, failure: Failure) -> io::Result<String> {
    let mut shrinker = Shrinker { tester, failure };
    let text = shrinker.apply_cuts(listing)?;
    let text = shrinker.drop_unused_lines(text)?;
    Ok(shrinker.failure.to_string().lines().map(|line| format!("# {line}\n")).collect::<String>() + &text)
}

impl Shrinker<'_> {
    fn still_fails(&mut self, text: &str) -> io::Result<bool> {
        let configurations = Vec::from_iter(Some(self.failure.flags.clone()).filter(|flags| !flags.is_empty()));
        let failure =
            self.tester.compare(text, &configurations)?.filter(|failure| failure.has_symptom_of(&self.failure));
        Ok(failure.map(|failure| self.failure = failure).is_some())
    }

    /// Tries the largest cuts first, and more of them at once while they succeed.
    fn apply_cuts(&mut self, listing: &Listing) -> io::Result<String> {
        let mut waiting: Vec<&Cut> = listing.cuts.iter().collect();
        // Those in two places are whole programs, or the two ends of a loop.
        waiting.sort_by_key(|cut| (cut.spans.len() == 2, cut.spans.iter().map(|span| span.len()).sum::<usize>()));
        let (mut made, mut is_gone) = (Vec::new(), vec![false; listing.text.len()]);
        loop {
            let (before, mut kept, mut stride) = (made.len(), Vec::new(), 1);
            while !waiting.is_empty() {
                let tried = waiting.split_off(waiting.len().saturating_sub(stride));
                let trial = [&made[..], &tried].concat();
                let text = listing.without(&trial);
                let is_closed = |cut: &&Cut| !matches!(&cut.kind, CutKind::Definition(name) if mentions(&text, name));
                if tried.iter().all(is_closed) && self.still_fails(&text)? {
                    tried.iter().flat_map(|cut| &cut.spans).for_each(|span| is_gone[span.clone()].fill(true));
                    waiting.retain(|cut| cut.spans.iter().any(|span| is_gone[span.clone()].contains(&false)));
                    (made, stride) = (trial, 2 * stride);
                } else if tried.len() > 1 {
                    stride = tried.len() / 2;
                    waiting.extend(tried);
                } else {
                    kept.extend(tried);
                }
            }
            if made.len() == before {
                return Ok(listing.without(&made));
            }
            waiting.extend(
                kept.into_iter()
                    .rev()
                    .filter(|cut| cut.spans.iter().any(|span| is_gone[span.clone()].contains(&false))),
            );
        }
    }

    /// Labels that nothing jumps to, and values that nothing uses.
    fn drop_unused_lines(&mut self, text: String) -> io::Result<String> {
        let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
        for index in (0..lines.len()).rev() {
            let name = lines[index].split_whitespace().next().unwrap_or_default();
            let is_plain =
                name.starts_with(['@', '%']) && !lines[index].contains("vaarg") && !lines[index].contains("call");
            let line = std::mem::take(&mut lines[index]);
            let rest = lines.concat();
            if !(is_plain && !mentions(&rest, name) && self.still_fails(&rest)?) {
                lines[index] = line;
            }
        }
        Ok(lines.concat())
    }
}

fn mentions(text: &str, name: &str) -> bool {
    let goes_on = |next: char| next.is_ascii_alphanumeric() || matches!(next, '_' | '.');
    text.match_indices(name).any(|(start, _)| !text[start + name.len()..].starts_with(goes_on))
}
