//! Version scripts, which say what a shared library exports and under which versions, and dynamic lists.

use bstr::{BString, ByteSlice};

use super::patterns::{Match, Patterns, Subject};
use crate::base::{Diagnostic, ErrorKind, Result};

#[derive(Clone, Debug, Default)]
pub struct VersionScript {
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// A script that only chooses exports has one node, without a name.
    pub name: Option<BString>,
    pub parents: Vec<BString>,
    pub globals: Patterns,
    locals: Patterns,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict<'a> {
    Local,
    Global(Option<&'a [u8]>),
}

impl VersionScript {
    /// Adds the nodes of the script `file`.
    pub fn read(&mut self, file: &str, text: &[u8]) -> Result<()> {
        let mut parser = Parser::new(file, text);
        while let Some(first) = parser.peek()? {
            let mut node = Node::default();
            if first != Token::Mark(b'{') {
                let name = parser.word("a version's name or `{`")?;
                if self.find(name).is_some() {
                    return Err(parser.error(format!("the version `{}` is defined twice", name.as_bstr())));
                }
                node.name = Some(name.into());
            }
            parser.block(&mut node.globals, &mut node.locals)?;
            while !parser.eat(b';')? {
                let parent = parser.word("`;`")?;
                if self.find(parent).is_none() {
                    return Err(parser.error(format!("the version `{}` is not defined before this", parent.as_bstr())));
                }
                node.parents.push(parent.into());
            }
            if self.nodes.first().is_some_and(|first| first.name.is_some() != node.name.is_some()) {
                return Err(parser.error("versions with and without names cannot be mixed".into()));
            }
            self.nodes.push(node);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn find(&self, version: &[u8]) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name.as_ref().is_some_and(|name| name == version))
    }

    /// As in GNU ld: the first exact name decides, or else the last wildcard, or else `*`. Among wildcards, a global one
    /// beats a local one. A symbol that states its version answers only to that node.
    pub(super) fn verdict<'a>(&'a self, subject: &Subject, stated: Option<&'a [u8]>) -> Verdict<'a> {
        if let Some(version) = stated {
            let is_local =
                self.find(version).is_some_and(|it| !it.globals.matches(subject) && it.locals.matches(subject));
            return if is_local { Verdict::Local } else { Verdict::Global(stated) };
        }
        let mut best = (None, Verdict::Global(None));
        for node in &self.nodes {
            let global = Verdict::Global(node.name.as_ref().map(|name| name.as_slice()));
            for (patterns, verdict) in [(&node.globals, global), (&node.locals, Verdict::Local)] {
                match patterns.closest_match(subject).map(|closeness| (closeness, verdict != Verdict::Local)) {
                    Some((Match::Exact, _)) => return verdict,
                    rank @ Some(_) if rank >= best.0 => best = (rank, verdict),
                    _ => {}
                }
            }
        }
        best.1
    }
}

impl Patterns {
    /// Adds the names of the dynamic list `file`.
    pub fn read_list(&mut self, file: &str, text: &[u8]) -> Result<()> {
        let mut parser = Parser::new(file, text);
        while parser.peek()?.is_some() {
            let mut locals = Patterns::default();
            parser.block(self, &mut locals)?;
            parser.expect(b';')?;
            if !locals.is_empty() {
                return Err(parser.error("a dynamic list cannot have `local` names".into()));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Token<'a> {
    Mark(u8),
    Word(&'a [u8]),
    Quoted(&'a [u8]),
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    file: &'a str,
    text: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Parser<'a> {
    fn new(file: &'a str, text: &'a [u8]) -> Self {
        Self { file, text, rest: text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text) }
    }

    fn error(&self, message: String) -> Diagnostic {
        let line = 1 + self.text[..self.text.len() - self.rest.len()].find_iter("\n").count();
        Diagnostic::new(ErrorKind::Syntax, format!("{}:{line}: {message}", self.file))
    }

    fn next(&mut self) -> Result<Option<Token<'a>>> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            let until = |rest: &'a [u8], end: &str| {
                rest.split_once_str(end).ok_or_else(|| self.error(format!("`{end}` is missing")))
            };
            let token;
            (token, self.rest) = match self.rest {
                [] => return Ok(None),
                [b'/', b'*', rest @ ..] => (None, until(rest, "*/")?.1),
                [b'#', rest @ ..] => (None, &rest[rest.find_byteset("\r\n").unwrap_or(rest.len())..]),
                [b'"', rest @ ..] => until(rest, "\"").map(|(name, rest)| (Some(Token::Quoted(name)), rest))?,
                [mark @ (b'{' | b'}' | b';' | b':'), rest @ ..] => (Some(Token::Mark(*mark)), rest),
                text => {
                    let mut rest = text;
                    loop {
                        rest = match rest {
                            [b':', b':', rest @ ..] => rest,
                            [b'/', b'*', ..] => break,
                            [byte, rest @ ..] if !byte.is_ascii_whitespace() && !b"{};:\"#".contains(byte) => rest,
                            _ => break,
                        };
                    }
                    (Some(Token::Word(&text[..text.len() - rest.len()])), rest)
                }
            };
            if token.is_some() {
                return Ok(token);
            }
        }
    }

    fn peek(&self) -> Result<Option<Token<'a>>> {
        { *self }.next()
    }

    fn eat(&mut self, mark: u8) -> Result<bool> {
        Ok(self.peek()? == Some(Token::Mark(mark)) && self.next()?.is_some())
    }

    fn expect(&mut self, mark: u8) -> Result<()> {
        if self.next()? == Some(Token::Mark(mark)) {
            Ok(())
        } else {
            Err(self.error(format!("expected `{}`", mark as char)))
        }
    }

    fn word(&mut self, expected: &str) -> Result<&'a [u8]> {
        match self.next()? {
            Some(Token::Word(word) | Token::Quoted(word)) => Ok(word),
            _ => Err(self.error(format!("expected {expected}"))),
        }
    }

    /// Reads `{ global: ...; local: ...; }`.
    fn block(&mut self, globals: &mut Patterns, locals: &mut Patterns) -> Result<()> {
        self.expect(b'{')?;
        // Inside `extern`, whether the language is C++.
        let (mut is_local, mut language) = (false, None);
        loop {
            let patterns = if is_local { &mut *locals } else { &mut *globals };
            match (self.next()?, self.peek()?) {
                (Some(Token::Mark(b'}')), _) if language.take().is_none() => return Ok(()),
                (Some(Token::Mark(b'}')), _) => {}
                (Some(Token::Word(label @ (b"global" | b"local"))), Some(Token::Mark(b':'))) => {
                    is_local = label == b"local";
                    self.next()?;
                    continue;
                }
                (Some(Token::Word(b"extern")), Some(Token::Quoted(name))) if language.is_none() => {
                    if !matches!(name, b"C" | b"C++") {
                        return Err(self.error(format!("the language `{}` is not supported", name.as_bstr())));
                    }
                    language = Some(name == b"C++");
                    self.next()?;
                    self.expect(b'{')?;
                    continue;
                }
                (Some(Token::Word(name)), _) => patterns.add(name, false, language == Some(true)),
                (Some(Token::Quoted(name)), _) => patterns.add(name, true, language == Some(true)),
                _ => return Err(self.error("expected a symbol's name or `}`".into())),
            }
            if self.peek()? != Some(Token::Mark(b'}')) {
                self.expect(b';')?;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_pattern_decides() {
        let text =
            b"# one\r\nV1 { global: f*; exact; extern \"C++\" { space::*; \"vtable for A\" }; local: *; far; };\n\
            /* two */ V2 { f[a-c]?; e*; } V1;";
        let mut script = VersionScript::default();
        script.read("script", text).unwrap();
        let [one, two] = [b"V1", b"V2"].map(|name| Verdict::Global(Some(name)));
        for (name, wanted) in [
            ("first", one),
            ("fab", two),
            ("far", Verdict::Local),
            ("exact", one),
            ("other", Verdict::Local),
            ("_ZN5space1fEv", one),
            ("_ZTV1A", one),
        ] {
            assert_eq!(script.verdict(&Subject::new(name.as_bytes()), None), wanted, "{name}");
        }
    }

    #[test]
    fn a_mistake_is_shown_with_its_line() {
        for (text, wanted) in
            [("V {\n a b };", "x:2: expected `;`"), ("\n\nV {} W;", "x:3: the version `W`"), ("{ a;", "x:1")]
        {
            let error = VersionScript::default().read("x", text.as_bytes()).unwrap_err();
            assert!(error.message.starts_with(wanted), "{}", error.message);
        }
    }
}
