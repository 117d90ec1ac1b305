//! Expressions, with the operators and precedences of GNU as.

use bstr::ByteSlice;
use smallvec::SmallVec;

use super::cursor::{Cursor, number};
use super::symbols::Meaning;
use super::{Assembler, Outcome, Syntax};
use crate::obj::SymbolId;

const MOST_NESTING: usize = 100;
/// How many definitions one evaluation may look through. It ends a cycle.
const MOST_DEFINITIONS: usize = 200;

/// In postfix order. With no terms it is zero.
#[derive(Clone, Debug, Default)]
pub struct Expression(SmallVec<[Term; 2]>);

#[derive(Clone, Copy, Debug)]
enum Term {
    Number(i64),
    Symbol(SymbolId, Option<Modifier>),
    Operator(Operator),
}

/// What follows the `@` in `name@GOTPCREL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Modifier {
    Plt,
    Got,
    GotOff,
    GotPcRel,
    GotTpOff,
    TpOff,
    DtpOff,
    TlsGd,
    TlsLd,
    Size,
}

const MODIFIERS: [(&str, Modifier); 10] = [
    ("plt", Modifier::Plt),
    ("got", Modifier::Got),
    ("gotoff", Modifier::GotOff),
    ("gotpcrel", Modifier::GotPcRel),
    ("gottpoff", Modifier::GotTpOff),
    ("tpoff", Modifier::TpOff),
    ("dtpoff", Modifier::DtpOff),
    ("tlsgd", Modifier::TlsGd),
    ("tlsld", Modifier::TlsLd),
    ("size", Modifier::Size),
];

#[derive(Clone, Copy, Debug)]
enum Operator {
    Add,
    Subtract,
    /// On numbers only. It gives nothing for a division by zero.
    Other(fn(i64, i64) -> Option<i64>),
}

/// The precedence of `*`.
pub const PRODUCT: u8 = 6;

/// Each spelling comes before any that it starts with. A true comparison is -1.
const OPERATORS: [(&str, u8, Operator); 19] = {
    use Operator::{Add, Other, Subtract};
    [
        ("||", 1, Other(|a, b| Some(i64::from(a != 0 || b != 0)))),
        ("&&", 2, Other(|a, b| Some(i64::from(a != 0 && b != 0)))),
        ("<<", PRODUCT, Other(|a, b| Some(if (0..64).contains(&b) { a << b } else { 0 }))),
        (">>", PRODUCT, Other(|a, b| Some(if (0..64).contains(&b) { (a as u64 >> b) as i64 } else { 0 }))),
        ("==", 3, Other(|a, b| Some(-i64::from(a == b)))),
        ("!=", 3, Other(|a, b| Some(-i64::from(a != b)))),
        ("<>", 3, Other(|a, b| Some(-i64::from(a != b)))),
        ("<=", 3, Other(|a, b| Some(-i64::from(a <= b)))),
        (">=", 3, Other(|a, b| Some(-i64::from(a >= b)))),
        ("<", 3, Other(|a, b| Some(-i64::from(a < b)))),
        (">", 3, Other(|a, b| Some(-i64::from(a > b)))),
        ("+", 4, Add),
        ("-", 4, Subtract),
        ("|", 5, Other(|a, b| Some(a | b))),
        ("&", 5, Other(|a, b| Some(a & b))),
        ("^", 5, Other(|a, b| Some(a ^ b))),
        ("*", PRODUCT, Other(|a, b| Some(a.wrapping_mul(b)))),
        ("/", PRODUCT, Other(i64::checked_div)),
        ("%", PRODUCT, Other(i64::checked_rem)),
    ]
};

/// `plus - minus + constant`: as much as a relocation can say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Value {
    pub plus: Option<(SymbolId, Option<Modifier>)>,
    pub minus: Option<SymbolId>,
    pub constant: i64,
}

impl Value {
    pub fn as_constant(self) -> Option<i64> {
        (self.plus.is_none() && self.minus.is_none()).then_some(self.constant)
    }
}

impl Expression {
    pub fn number(value: i64) -> Self {
        Self([Term::Number(value)].into_iter().collect())
    }

    pub fn symbol(symbol: SymbolId) -> Self {
        Self([Term::Symbol(symbol, None)].into_iter().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn plus(self, other: Self) -> Self {
        self.with(Operator::Add, other)
    }

    pub fn minus(self, other: Self) -> Self {
        self.with(Operator::Subtract, other)
    }

    fn with(mut self, operator: Operator, other: Self) -> Self {
        if self.is_empty() {
            self.0.push(Term::Number(0));
        }
        self.0.extend(other.0.into_iter().chain([Term::Operator(operator)]));
        self
    }
}

impl Assembler {
    pub(super) fn expression(&mut self, cursor: &mut Cursor) -> Outcome<Expression> {
        self.binary(cursor, 0, 0)
    }

    /// Reads an expression whose value must be known here.
    pub(super) fn constant(&mut self, cursor: &mut Cursor) -> Outcome<i64> {
        let expression = self.expression(cursor)?;
        self.number(&expression)
    }

    /// Stops at an operator below the precedence `least`, or before a register.
    pub(super) fn binary(&mut self, cursor: &mut Cursor, least: u8, depth: usize) -> Outcome<Expression> {
        let mut left = self.unary(cursor, depth + 1)?;
        while let Some((precedence, operator)) = cursor.attempt(|cursor| {
            let &(_, precedence, operator) = OPERATORS.iter().find(|(spelling, ..)| cursor.eat(spelling))?;
            // AT&T's `8+(%rax)` comes from an offset before a memory operand.
            let is_last = self.is_at_registers(*cursor);
            (precedence >= least && !is_last).then_some((precedence, operator))
        }) {
            left = left.with(operator, self.binary(cursor, precedence + 1, depth + 1)?);
        }
        Ok(left)
    }

    fn unary(&mut self, cursor: &mut Cursor, depth: usize) -> Outcome<Expression> {
        if depth > MOST_NESTING {
            return Err("the expression is nested too deeply".into());
        }
        let prefix = cursor.peek().filter(|byte| b"+-~!(".contains(byte));
        cursor.take(usize::from(prefix.is_some()));
        match prefix {
            Some(b'(') => self.binary(cursor, 0, depth).and_then(|inside| cursor.expect(")").map(|()| inside)),
            Some(b'+') => self.unary(cursor, depth + 1),
            Some(b'-') => Ok(Expression::number(0).minus(self.unary(cursor, depth + 1)?)),
            Some(b'~') => Ok(Expression::number(-1).minus(self.unary(cursor, depth + 1)?)),
            Some(_) => {
                let is_equal = Operator::Other(|a, b| Some(i64::from(a == b)));
                Ok(Expression::number(0).with(is_equal, self.unary(cursor, depth + 1)?))
            }
            None => self.primary(cursor),
        }
    }

    fn primary(&mut self, cursor: &mut Cursor) -> Outcome<Expression> {
        let symbol = match cursor.peek() {
            Some(b'\'') => return Ok(Expression::number(cursor.character()?.into())),
            Some(b'0'..=b'9') => match cursor.word() {
                [digits @ .., direction @ (b'b' | b'f')] if digits.iter().all(u8::is_ascii_digit) => {
                    self.symbols.numbered(digits, *direction == b'f')?
                }
                word => {
                    let value = number(word).and_then(|value| u64::try_from(value).ok());
                    let value = value.ok_or_else(|| format!("`{}` is no number of 64 bits", word.as_bstr()))?;
                    return Ok(Expression::number(value as i64));
                }
            },
            _ if cursor.eat_word(".") || self.syntax == Syntax::Intel && cursor.eat_word("$") => self.here(),
            Some(b'$') => return Err(cursor.expected("an expression")),
            _ => self.symbols.named(&cursor.name().map_err(|_| cursor.expected("an expression"))?),
        };
        let modifier = cursor.eat("@").then(|| {
            let found = MODIFIERS.iter().find(|(spelling, _)| cursor.eat_word(spelling));
            found.map(|&(_, modifier)| modifier).ok_or_else(|| cursor.expected("a relocation such as `PLT`"))
        });
        let modifier = modifier.transpose()?;
        self.symbols[symbol].is_used = true;
        if let Some(Modifier::GotTpOff | Modifier::TpOff | Modifier::DtpOff | Modifier::TlsGd | Modifier::TlsLd) =
            modifier
        {
            self.symbols[symbol].kind = object::elf::STT_TLS;
        }
        Ok(Expression([Term::Symbol(symbol, modifier)].into_iter().collect()))
    }

    pub(super) fn number(&self, expression: &Expression) -> Outcome<i64> {
        self.evaluate(expression)?.as_constant().ok_or_else(|| "the value must be a number that is known here".into())
    }

    /// Before layout, labels have a distance only if nothing of open size lies between them.
    pub(super) fn evaluate(&self, expression: &Expression) -> Outcome<Value> {
        self.evaluate_within(expression, &mut { MOST_DEFINITIONS })
    }

    fn evaluate_within(&self, expression: &Expression, budget: &mut usize) -> Outcome<Value> {
        let mut stack = SmallVec::<[Value; 4]>::new();
        for &term in &expression.0 {
            let value = match term {
                Term::Number(constant) => Value { constant, ..Value::default() },
                Term::Symbol(id, modifier) => match &self.symbols[id].meaning {
                    Meaning::Equated(definition) => {
                        *budget = budget.checked_sub(1).ok_or("a symbol's definition is circular, or too deep")?;
                        let value = self.evaluate_within(definition, budget)?;
                        // Another file may replace a name that it can see.
                        let own = Some(id).filter(|_| self.symbols[id].is_public() && value.minus.is_none());
                        match (value.plus, own) {
                            (Some(_), Some(_)) => Value { plus: Some((id, modifier)), ..Value::default() },
                            (plus, _) => Value { plus: plus.map(|(id, inner)| (id, modifier.or(inner))), ..value },
                        }
                    }
                    _ => Value { plus: Some((id, modifier)), ..Value::default() },
                },
                Term::Operator(operator) => {
                    let (right, left) = (stack.pop().unwrap_or_default(), stack.pop().unwrap_or_default());
                    self.combine(operator, left, right)?
                }
            };
            stack.push(value);
        }
        Ok(stack.pop().unwrap_or_default())
    }

    fn combine(&self, operator: Operator, left: Value, right: Value) -> Outcome<Value> {
        let too_much = || "no relocation can compute this from addresses".to_string();
        let right = match (operator, right.plus) {
            (Operator::Add, _) => right,
            (Operator::Subtract, Some((_, Some(_)))) => return Err(too_much()),
            (Operator::Subtract, plus) => Value {
                plus: right.minus.map(|id| (id, None)),
                minus: plus.map(|(id, _)| id),
                constant: right.constant.wrapping_neg(),
            },
            (Operator::Other(apply), _) => {
                let (left, right) = left.as_constant().zip(right.as_constant()).ok_or_else(too_much)?;
                return Ok(Value { constant: apply(left, right).ok_or("division by zero")?, ..Value::default() });
            }
        };
        let mut constant = left.constant.wrapping_add(right.constant);
        let (mut pluses, mut minuses) = ([left.plus, right.plus], [left.minus, right.minus]);
        for (plus, minus) in [(0, 1), (1, 0)] {
            if let (Some((to, None)), Some(from)) = (pluses[plus], minuses[minus])
                && let Some(distance) = self.distance(from, to)
            {
                (pluses[plus], minuses[minus], constant) = (None, None, constant.wrapping_add(distance));
            }
        }
        if pluses.iter().all(Option::is_some) || minuses.iter().all(Option::is_some) {
            return Err(too_much());
        }
        Ok(Value { plus: pluses[0].or(pluses[1]), minus: minuses[0].or(minuses[1]), constant })
    }
}
