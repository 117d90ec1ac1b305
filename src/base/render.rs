//! Shows a diagnostic to a person. Any input gives a short, printable excerpt, however long or binary its line.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use bstr::ByteSlice;

use super::{Diagnostic, Place, Sources};

/// How many bytes of a line are shown of a token, and after it.
const CONTEXT: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Colored,
}

impl Diagnostic {
    /// The message with its excerpts, notes and help. It has no final newline.
    pub fn render(&self, sources: &Sources, severity: Severity, style: Style) -> String {
        let level = match severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(abridged(&self.message)));
        for (index, label) in self.labels.iter().enumerate() {
            let Some(place) = sources.place(label.position) else { continue };
            if place.file.is_bitcode() {
                let remark = if label.text.is_empty() { String::new() } else { format!(": {}", label.text) };
                group = group.element(Origin::path(abridged(&format!("{place}{remark}"))));
                continue;
            }
            let (line, token) = excerpt(place);
            let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            let text = Some(abridged(&label.text)).filter(|text| !text.is_empty());
            let snippet = Snippet::source(line).path(place.file.name.as_str()).line_start(place.line as usize);
            group = group.element(snippet.annotation(kind.span(token).label(text)));
        }
        let notes = self.notes.iter().map(|note| Level::NOTE.message(abridged(note)));
        let help = self.help.iter().map(|help| Level::HELP.message(abridged(help)));
        let renderer = match style {
            Style::Plain => Renderer::plain(),
            Style::Colored => Renderer::styled(),
        };
        let others = self.others.iter().map(|other| format!("\n\n{}", other.render(sources, severity, style)));
        [renderer.render(&[group.elements(notes).elements(help)])].into_iter().chain(others).collect()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Diagnostic {}

/// A line up to a little past a place, and where the place's token lies in it.
fn excerpt(place: Place<'_>) -> (String, Range<usize>) {
    let (before, rest) = place.file.text().split_at(place.offset);
    let before = &before[before.len() + 1 - place.column as usize..];
    let before = before.strip_prefix("\u{feff}".as_bytes()).unwrap_or(before);
    let rest = &rest[..rest.find_byteset("\r\n").unwrap_or(rest.len())];
    let (token, after) = rest.split_at(token_length(rest).min(CONTEXT));

    // The renderer counts the column from what comes before the token, and then cuts that to fit.
    let mut line = printable(before);
    let start = line.len();
    line += &printable(token);
    let span = start..line.len();
    line += &printable(&after[..after.len().min(CONTEXT)]);
    line += if after.len() > CONTEXT { "..." } else { "" };
    (line, span)
}

/// A name, number or string with its sigil, or else one character. It serves both IL and LLVM IR.
fn token_length(text: &[u8]) -> usize {
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_.$".contains(&byte);
    let sigil = usize::from(text.first().is_some_and(|byte| b"%$@:!#-".contains(byte)));
    let body = match &text[sigil..] {
        [b'"', string @ ..] => string.find_byte(b'"').map_or(1, |length| length + 2),
        word => word.iter().take_while(|&&byte| is_word(byte)).count(),
    };
    (sigil + body).max(1).min(text.len())
}

/// Drops the middle of a line that quotes a huge name.
fn abridged(text: &str) -> String {
    const KEPT: usize = 400;
    let lines = text.as_bytes().split(|&byte| byte == b'\n').map(|line| match line.len().checked_sub(KEPT) {
        Some(tail) if tail > KEPT => format!("{}...{}", printable(&line[..KEPT]), printable(&line[tail..])),
        _ => printable(line),
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Keeps an input's control characters from reaching the terminal.
fn printable(bytes: &[u8]) -> String {
    let is_shown = |character: char| !character.is_control() || matches!(character, '\t' | '\n');
    bytes.chars().map(|character| if is_shown(character) { character } else { char::REPLACEMENT_CHARACTER }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::ErrorKind;

    fn render(text: Vec<u8>, offset: usize) -> String {
        let mut sources = Sources::default();
        let file = sources.add("input.ssa".into(), text).unwrap();
        let error = Diagnostic::new(ErrorKind::Invalid, "wrong").label(file.position(offset), "here").help("mend it");
        error.render(&sources, Severity::Error, Style::Plain)
    }

    #[test]
    fn underlines_the_token() {
        insta::assert_snapshot!(render(b"@start\r\n\tsyscall 15\r\n".to_vec(), 9), @r"
        error: wrong
         --> input.ssa:2:2
          |
        2 |     syscall 15
          |     ^^^^^^^ here
          |
          = help: mend it
        ");
    }

    #[test]
    fn a_huge_binary_line_is_cut_and_keeps_its_column() {
        let shown = render(b"\xff\x1b[0m ".repeat(100_000), 300_000);
        assert!(shown.contains("input.ssa:1:300001") && shown.len() < 600 && !shown.contains('\x1b'), "{shown}");
    }

    #[test]
    fn the_end_of_a_file_is_a_place() {
        assert!(render(b"data\n".to_vec(), 5).contains("input.ssa:2:1"));
        assert!(render(Vec::new(), 0).contains("input.ssa:1:1"));
    }
}
