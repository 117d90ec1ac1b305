//! IL text, with the ways in which it can be made smaller and stay well defined.

use std::ops::Range;

#[derive(Default)]
pub struct Listing {
    pub text: String,
    pub cuts: Vec<Cut>,
}

/// Whole lines that can go together. What is left may name a label or a value that is gone, which the reader refuses.
#[derive(Clone)]
pub struct Cut {
    pub spans: Vec<Range<usize>>,
    pub kind: CutKind,
}

#[derive(Clone)]
pub enum CutKind {
    Statement,
    /// The lines set up this name, which nothing else may then mention.
    Definition(String),
    /// This line must take their place.
    Expression(String),
}

impl Listing {
    /// The text without some cuts.
    pub fn without(&self, cuts: &[&Cut]) -> String {
        let mut spans: Vec<_> = cuts.iter().flat_map(|cut| cut.spans.iter().map(|span| (span, &cut.kind))).collect();
        // Where two cuts start together, the outer one decides.
        spans.sort_by_key(|(span, kind)| (span.start, !span.end, matches!(kind, CutKind::Expression(_))));
        let (mut text, mut next) = (String::new(), 0);
        for (span, kind) in spans {
            if span.start >= next {
                text += &self.text[next..span.start];
                if let CutKind::Expression(line) = kind {
                    text += line;
                }
            }
            next = next.max(span.end);
        }
        text + &self.text[next..]
    }
}
