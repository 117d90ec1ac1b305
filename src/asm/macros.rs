//! Decides which statements are assembled, and how often: conditionals, repetitions and macros.

use std::rc::Rc;

use bstr::ByteSlice;

use super::cursor::Cursor;
use super::statement::{Statement, quoted_length, statements};
use super::{Assembler, Outcome};

const MOST_DEPTH: usize = 64;
/// The text that all expansions of one input may add up to, in bytes.
const MOST_EXPANDED: usize = 1 << 24;

pub struct Macro {
    parameters: Vec<Parameter>,
    body: Vec<u8>,
}

#[derive(Default)]
struct Parameter {
    name: Vec<u8>,
    default: Vec<u8>,
    is_required: bool,
    takes_the_rest: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Branch {
    Taken,
    /// No branch of this conditional has been taken yet.
    Pending,
    Over,
}

impl Assembler {
    /// Assembles `text`. What a macro expands to, at a greater `depth`, is blamed on the statement that invoked it.
    pub(super) fn run(&mut self, text: &[u8], depth: usize) -> Outcome<()> {
        let all = statements(text);
        let (mut rest, mut branches) = (&all[..], Vec::new());
        while let Some(statement) = rest.split_off_first() {
            if depth == 0 {
                self.span = statement.span.clone();
            }
            let (word, mut cursor) = statement.split();
            let is_active = branches.last().is_none_or(|&branch| branch == Branch::Taken);
            let outcome = match word.as_str() {
                _ if let Some(name) = statement.label() => {
                    if is_active {
                        self.define_label(&name)
                    } else {
                        Ok(())
                    }
                }
                ".else" | ".elseif" | ".endif" => self.next_branch(&word, &mut cursor, &mut branches),
                _ if word.starts_with(".if") => {
                    branches.push(if is_active { self.branch(&word, &mut cursor)? } else { Branch::Over });
                    Ok(())
                }
                _ if !is_active => Ok(()),
                ".macro" => self.define_macro(&mut cursor, block(&mut rest, &[".macro"], ".endm")?),
                ".rept" | ".irp" | ".irpc" => {
                    self.repeat(&word, &mut cursor, &block(&mut rest, &[".rept", ".irp", ".irpc"], ".endr")?, depth)
                }
                ".exitm" if depth > 0 => return Ok(()),
                _ if let Some(invoked) = self.macros.get(&word).cloned() => self.invoke(&invoked, cursor.rest(), depth),
                _ => self.statement(statement, &word, cursor),
            };
            outcome.or_else(
                |message| if self.is_survey && self.expanded <= MOST_EXPANDED { Ok(()) } else { Err(message) },
            )?;
        }
        if branches.is_empty() { Ok(()) } else { Err("an `.if` has no `.endif`".into()) }
    }

    fn next_branch(&mut self, word: &str, cursor: &mut Cursor, branches: &mut Vec<Branch>) -> Outcome<()> {
        match (word, branches.pop().ok_or_else(|| format!("`{word}` follows no `.if`"))?) {
            (".endif", _) => {}
            (".else", Branch::Pending) => branches.push(Branch::Taken),
            (_, Branch::Pending) => branches.push(self.branch(".if", cursor)?),
            _ => branches.push(Branch::Over),
        }
        Ok(())
    }

    fn branch(&mut self, word: &str, cursor: &mut Cursor) -> Outcome<Branch> {
        let holds = match word {
            ".ifdef" | ".ifndef" | ".ifnotdef" => self.symbols.is_defined(&cursor.name()?) == (word == ".ifdef"),
            ".ifb" | ".ifnb" => cursor.is_done() == (word == ".ifb"),
            ".ifc" | ".ifnc" | ".ifeqs" | ".ifnes" => {
                let (left, right) = cursor.rest().split_once_str(",").ok_or("expected two strings and a comma")?;
                (left.trim_ascii() == right.trim_ascii()) == matches!(word, ".ifc" | ".ifeqs")
            }
            ".if" | ".ifne" => self.constant(cursor)? != 0,
            ".ifeq" => self.constant(cursor)? == 0,
            ".iflt" => self.constant(cursor)? < 0,
            ".ifle" => self.constant(cursor)? <= 0,
            ".ifgt" => self.constant(cursor)? > 0,
            ".ifge" => self.constant(cursor)? >= 0,
            _ => return Err(format!("the directive `{word}` is not supported")),
        };
        Ok(if holds { Branch::Taken } else { Branch::Pending })
    }

    fn define_macro(&mut self, cursor: &mut Cursor, body: Vec<u8>) -> Outcome<()> {
        let name = cursor.name()?.to_str_lossy().to_ascii_lowercase();
        cursor.eat(",");
        let mut parameters = Vec::new();
        for (_, text) in arguments(cursor.rest()) {
            let mut cursor = Cursor::new(text);
            let mut parameter = Parameter { name: cursor.name()?, ..Parameter::default() };
            (parameter.is_required, parameter.takes_the_rest) = (cursor.eat(":req"), cursor.eat(":vararg"));
            if cursor.eat("=") {
                parameter.default = unquoted(cursor.rest()).to_vec();
            }
            parameters.push(parameter);
        }
        match self.macros.insert(name.clone(), Rc::new(Macro { parameters, body })) {
            Some(_) => Err(format!("the macro `{name}` is defined twice")),
            None => Ok(()),
        }
    }

    fn invoke(&mut self, invoked: &Macro, text: &[u8], depth: usize) -> Outcome<()> {
        let parameters = &invoked.parameters;
        let mut bindings: Vec<_> = parameters.iter().map(|it| (&it.name[..], &it.default[..])).collect();
        for (position, (start, argument)) in arguments(text).into_iter().enumerate() {
            let named = argument.split_once_str("=").and_then(|(name, value)| {
                Some((parameters.iter().position(|it| it.name == name.trim_ascii())?, value))
            });
            let (index, value) = named.unwrap_or((position, argument));
            if parameters.get(index).ok_or("the macro takes fewer arguments")?.takes_the_rest {
                bindings[index].1 = &text[start..];
                break;
            } else if !value.is_empty() {
                bindings[index].1 = unquoted(value.trim_ascii());
            }
        }
        match parameters.iter().zip(&bindings).find(|(parameter, (_, value))| parameter.is_required && value.is_empty())
        {
            Some((missing, _)) => Err(format!("the macro needs a value for `{}`", missing.name.as_bstr())),
            None => self.expand(&invoked.body, &bindings, depth),
        }
    }

    fn repeat(&mut self, word: &str, cursor: &mut Cursor, body: &[u8], depth: usize) -> Outcome<()> {
        if word == ".rept" {
            return (0..self.constant(cursor)?).try_for_each(|_| self.nest(body, depth));
        }
        let name = cursor.name()?;
        cursor.eat(",");
        let mut values: Vec<&[u8]> = match word {
            ".irp" => arguments(cursor.rest()).into_iter().map(|(_, value)| unquoted(value)).collect(),
            _ => unquoted(cursor.rest()).chunks(1).collect(),
        };
        if values.is_empty() {
            values.push(b"");
        }
        values.into_iter().try_for_each(|value| self.expand(body, &[(&name, value)], depth))
    }

    /// Assembles `body` with each `\name` replaced by its value.
    fn expand(&mut self, body: &[u8], bindings: &[(&[u8], &[u8])], depth: usize) -> Outcome<()> {
        self.expansions += 1;
        let mut pieces = body.split_str("\\");
        let mut text = pieces.next().unwrap_or_default().to_vec();
        let mut follows_value = false;
        for piece in pieces {
            let length = piece.iter().take_while(|&&byte| super::cursor::is_word_byte(byte)).count();
            let value = bindings.iter().find(|(name, _)| *name == &piece[..length]);
            match (value, piece) {
                (Some((_, value)), _) => text.extend(value.iter().chain(&piece[length..])),
                (_, [b'(', b')', rest @ ..]) if follows_value => text.extend(rest),
                (_, [b'@', rest @ ..]) => text.extend(self.expansions.to_string().as_bytes().iter().chain(rest)),
                _ => text.extend(b"\\".iter().chain(piece)),
            }
            // A `\()` after any other name belongs to an inner macro.
            follows_value = value.is_some() || length < piece.len() || length == 0;
            if text.len() > MOST_EXPANDED {
                break;
            }
        }
        self.nest(&text, depth)
    }

    fn nest(&mut self, text: &[u8], depth: usize) -> Outcome<()> {
        self.expanded += text.len() + 16;
        if depth == MOST_DEPTH || self.expanded > MOST_EXPANDED {
            self.expanded = usize::MAX / 2;
            return Err(format!("macros and repetitions are limited to {MOST_DEPTH} levels and 16 MiB of text"));
        }
        self.run(text, depth + 1)
    }
}

/// Takes the statements up to the matching `end`, and gives their text.
fn block(rest: &mut &[Statement], starts: &[&str], end: &str) -> Outcome<Vec<u8>> {
    let (mut text, mut depth) = (Vec::new(), 1);
    while let Some(statement) = rest.split_off_first() {
        let word = statement.split().0;
        depth += i32::from(starts.contains(&word.as_str())) - i32::from(word == end);
        if depth == 0 {
            return Ok(text);
        }
        text.extend(statement.text.iter().chain(b"\n"));
    }
    Err(format!("the `{end}` is missing"))
}

/// Each with its offset. Commas separate them, and so does a space that no operator touches.
fn arguments(text: &[u8]) -> Vec<(usize, &[u8])> {
    let is_operator = |byte: Option<&u8>| byte.is_none_or(|byte| b",+-*/|&^<>=".contains(byte));
    let (mut all, mut start, mut at, mut depth) = (Vec::new(), 0, 0, 0);
    while at < text.len() {
        match text[at] {
            b'"' => at += quoted_length(&text[at..]) - 1,
            b'(' | b'[' => depth += 1,
            b')' | b']' => depth -= 1,
            b' ' if is_operator(text[..at].last()) || is_operator(text.get(at + 1)) => {}
            b',' | b' ' if depth == 0 => {
                all.push((start, text[start..at].trim_ascii()));
                start = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    all.extend((!text.is_empty()).then(|| (start, text[start..].trim_ascii())));
    all
}

fn unquoted(text: &[u8]) -> &[u8] {
    if let [b'"', inside @ .., b'"'] = text { inside } else { text }
}
