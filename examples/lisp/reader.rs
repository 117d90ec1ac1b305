//! Text to S-expressions.

use crate::Result;

/// Keeps the compiler's recursion within its stack.
const DEEPEST: usize = 200;

pub struct Form<'a> {
    pub line: u32,
    pub shape: Shape<'a>,
}

pub enum Shape<'a> {
    Number(i64),
    Name(&'a str),
    List(Vec<Form<'a>>),
}

impl<'a> Form<'a> {
    pub fn fail<T>(&self, message: impl std::fmt::Display) -> Result<T> {
        Err(format!("{}: {message}", self.line).into())
    }

    pub fn name(&self) -> Result<&'a str> {
        if let Shape::Name(name) = self.shape { Ok(name) } else { self.fail("expected a name") }
    }

    pub fn list(&self) -> Result<&[Form<'a>]> {
        if let Shape::List(forms) = &self.shape { Ok(forms) } else { self.fail("expected a list") }
    }

    pub fn mentions(&self, name: &str) -> bool {
        match &self.shape {
            Shape::Number(_) => false,
            Shape::Name(own) => *own == name,
            Shape::List(forms) => forms.iter().any(|form| form.mentions(name)),
        }
    }
}

pub fn read(text: &str) -> Result<Vec<Form<'_>>> {
    // The lists that are open, each with its line and the forms that came before it.
    let (mut open, mut forms) = (Vec::new(), Vec::new());
    for (code, line) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        for token in tokens(code.split(';').next().unwrap_or_default()) {
            let form = match token {
                "(" if open.len() == DEEPEST => return Err(format!("{line}: this is nested too deeply").into()),
                "(" => {
                    open.push((line, std::mem::take(&mut forms)));
                    continue;
                }
                ")" => {
                    let (line, outer) = open.pop().ok_or(format!("{line}: this `)` closes nothing"))?;
                    Form { line, shape: Shape::List(std::mem::replace(&mut forms, outer)) }
                }
                word => Form { line, shape: word.parse().map_or(Shape::Name(word), Shape::Number) },
            };
            forms.push(form);
        }
    }
    open.last().map_or(Ok(forms), |(line, _)| Err(format!("{line}: this `(` is never closed").into()))
}

fn tokens(code: &str) -> impl Iterator<Item = &str> {
    let pieces = code.split_whitespace().flat_map(|word| word.split_inclusive(['(', ')']));
    let apart = pieces.map(|piece| piece.split_at(piece.trim_end_matches(['(', ')']).len()));
    apart.flat_map(<[&str; 2]>::from).filter(|token| !token.is_empty())
}
