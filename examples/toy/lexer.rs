//! Splits Toy's text into words, numbers, strings and punctuation.

#[derive(Clone, Copy)]
pub struct Token<'a> {
    /// A string keeps its quotes. The last token is empty.
    pub text: &'a str,
    pub line: u32,
    pub column: u32,
}

pub fn tokens(text: &str) -> Vec<Token<'_>> {
    let is_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let mut tokens = Vec::new();
    let mut end = Token { text: "", line: 1, column: 1 };
    for (line, whole) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let mut rest = whole.trim_start();
        while let Some(first) = rest.chars().next().filter(|&first| first != '#') {
            let length = match first {
                '"' => rest[1..].find('"').map_or(1, |length| length + 2),
                '=' | '!' | '<' | '>' if rest[1..].starts_with('=') => 2,
                _ if is_word(first) => rest.find(|next| !is_word(next)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            tokens.push(Token { text: &rest[..length], line, column: (whole.len() - rest.len() + 1) as u32 });
            rest = rest[length..].trim_start();
        }
        (end.line, end.column) = (line, whole.len() as u32 + 1);
    }
    tokens.push(end);
    tokens
}
