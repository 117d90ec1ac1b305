//! Puts operands into a template: `$1`, `${1:k}`, `$$`, `${:uid}` and `$(att$|intel$)`.

use std::fmt::Write;

use bstr::ByteSlice;

use super::{Fault, Outcome};
use crate::ir::assembly::{Assembly, CONDITIONS, Registers, Role, Syntax};
use crate::ir::{SymbolId, Type};

/// What an operand turned out to be. Registers are numbered as in [`Registers`].
#[derive(Clone, Copy, Debug)]
pub enum Argument {
    Register(u8),
    Immediate(i64),
    Symbol(SymbolId, i64),
    Memory(Address),
    /// A level of the x87's stack, and the memory that it is loaded from or stored to.
    X87(u8, Address),
    /// A label, or an output that nothing uses in a register that we do not manage.
    Nothing,
}

impl Argument {
    pub fn is_constant(&self) -> bool {
        matches!(self, Argument::Immediate(_) | Argument::Symbol(..))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Address {
    /// With one, the address counts from the instruction pointer.
    pub symbol: Option<SymbolId>,
    pub base: Option<u8>,
    pub offset: i64,
}

pub struct Renderer<'a> {
    pub assembly: &'a Assembly,
    pub arguments: &'a [Argument],
    pub symbol: &'a dyn Fn(SymbolId) -> String,
    /// Digits that no other copy of a template has.
    pub unique: &'a str,
}

#[derive(Default)]
pub struct Rendered {
    pub text: Vec<u8>,
    /// Pairs of offsets, in the text and in the template, from each of which the two are alike.
    anchors: Vec<(usize, usize)>,
}

impl Rendered {
    pub fn template_offset(&self, offset: usize) -> usize {
        let next = self.anchors.partition_point(|&(start, _)| start <= offset);
        let (in_text, in_template) = self.anchors[next.max(1) - 1];
        (in_template + offset.saturating_sub(in_text)).min(self.anchors.get(next).map_or(usize::MAX, |next| next.1))
    }
}

/// The name of a general register's low `bytes`.
fn general(number: u8, bytes: u32) -> String {
    match (["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"].get(usize::from(number)), bytes) {
        (Some(word), 1) => format!("{}l", word.trim_end_matches('x')),
        (Some(word), 2) => word.to_string(),
        (Some(word), 4) => format!("e{word}"),
        (Some(word), _) => format!("r{word}"),
        (None, 1) => format!("r{number}b"),
        (None, 2) => format!("r{number}w"),
        (None, 4) => format!("r{number}d"),
        (None, _) => format!("r{number}"),
    }
}

impl Renderer<'_> {
    /// A fault's span is in the template.
    pub fn render(&self) -> Result<Rendered, Fault> {
        let (template, mut out) = (&self.assembly.template, Rendered::default());
        out.text.extend(self.prologue().bytes());
        // Which of the alternatives for the two syntaxes is being read.
        let (mut at, mut alternative) = (0, None);
        while at < template.len() {
            out.anchors.push((out.text.len(), at));
            let rest = &template[at..];
            let is_wanted = alternative.is_none_or(|index| index == self.assembly.syntax as usize);
            let length = match rest {
                [b'$', b'{', ..] => rest.find_byte(b'}').map_or(rest.len(), |end| end + 1),
                [b'$', b'$' | b'(' | b'|' | b')', ..] => 2,
                [b'$', digits @ ..] => 1 + digits.iter().take_while(|byte| byte.is_ascii_digit()).count(),
                _ => rest.find_byte(b'$').unwrap_or(rest.len()),
            };
            match &rest[..length] {
                b"$(" => alternative = Some(0),
                b"$|" if alternative.is_some() => alternative = alternative.map(|index| index + 1),
                b"$)" => alternative = None,
                _ if !is_wanted => {}
                &[b'$', literal @ (b'$' | b'|')] => out.text.push(literal),
                [b'$', reference @ ..] => {
                    let text = self.reference(&reference.to_str_lossy());
                    out.text.extend(text.map_err(|message| Fault { span: at..at + length, message })?.bytes());
                }
                text => out.text.extend_from_slice(text),
            }
            at += length;
        }
        out.anchors.push((out.text.len(), at));
        out.text.extend(self.epilogue().bytes());
        Ok(out)
    }

    /// What follows a `$`.
    fn reference(&self, text: &str) -> Outcome<String> {
        let inside = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
        match inside.split_once(':').unwrap_or((inside, "")) {
            ("", "uid") => Ok(self.unique.into()),
            ("", "comment") => Ok("#".into()),
            ("", "private") => Ok(".L".into()),
            (number, modifier) => match number.parse::<usize>() {
                Ok(index) if index < self.arguments.len() => {
                    self.operand(index, modifier).ok_or_else(|| match modifier {
                        "" => format!("operand {index} has no register"),
                        _ => format!("the modifier `{modifier}` does not suit operand {index}"),
                    })
                }
                Ok(index) => Err(format!("there is no operand {index}")),
                Err(_) => Err("expected an operand's number after `$`: write `$$` for the sign itself".into()),
            },
        }
    }

    fn label(&self, index: usize) -> String {
        format!(".Lgoto{}_{index}", self.unique)
    }

    fn operand(&self, index: usize, modifier: &str) -> Option<String> {
        let (operand, syntax) = (&self.assembly.operands[index], self.assembly.syntax);
        let is_size = matches!(modifier, "" | "b" | "h" | "w" | "k" | "q" | "x" | "t" | "g");
        let lead = |att: &'static str, intel: &'static str| if syntax == Syntax::Att { att } else { intel };
        Some(match (self.arguments[index], modifier) {
            _ if operand.role == Role::Label => self.label(index),
            (Argument::Register(_) | Argument::Memory(_), "A") => {
                format!("{}{}", lead("*", ""), self.operand(index, "q")?)
            }
            (Argument::Register(base @ ..16), "a") => {
                self.address(Address { base: Some(base), ..Address::default() }, syntax)
            }
            (Argument::Register(number), _) => {
                let register = match (number.checked_sub(Registers::FIRST_VECTOR), modifier) {
                    (None, "" | "V" | "P" | "p") => general(number, operand.ty.bits() / 8),
                    (None, "h") if number < 4 => general(number, 2).replace('x', "h"),
                    (None, _) => general(number, 1 << ["b", "w", "k", "q"].iter().position(|it| *it == modifier)?),
                    (Some(number), "g") => format!("zmm{number}"),
                    (Some(number), "t") => format!("ymm{number}"),
                    (Some(number), "" | "V") if operand.ty.bits() == 256 => format!("ymm{number}"),
                    (Some(number), _) if is_size || modifier == "V" => format!("xmm{number}"),
                    _ => return None,
                };
                format!("{}{register}", if modifier == "V" { "" } else { lead("%", "") })
            }
            (Argument::X87(level, _), "") => format!("{}st({level})", lead("%", "")),
            (Argument::Immediate(number), "c" | "P" | "p" | "a") => number.to_string(),
            (Argument::Immediate(number), "n") => number.wrapping_neg().to_string(),
            (Argument::Immediate(number), _) if is_size => format!("{}{number}", lead("$", "")),
            (Argument::Symbol(symbol, offset), "a") => {
                self.address(Address { symbol: Some(symbol), base: None, offset }, syntax)
            }
            (Argument::Symbol(symbol, offset), "c" | "P" | "p" | "l") => self.displaced(symbol, offset),
            (Argument::Symbol(symbol, offset), _) if is_size => {
                format!("{}{}", lead("$", "offset "), self.displaced(symbol, offset))
            }
            (Argument::Memory(Address { symbol: Some(symbol), offset, .. }), "P") => self.displaced(symbol, offset),
            (Argument::Memory(address), "H") => self.address(Address { offset: address.offset + 8, ..address }, syntax),
            (Argument::Memory(address), _) if is_size || matches!(modifier, "P" | "a") => self.address(address, syntax),
            _ => return None,
        })
    }

    fn displaced(&self, symbol: SymbolId, offset: i64) -> String {
        let name = (self.symbol)(symbol);
        if offset == 0 { name } else { format!("{name}{offset:+}") }
    }

    fn address(&self, Address { symbol, base, offset }: Address, syntax: Syntax) -> String {
        let base = base.map_or("rip".into(), |number| general(number, 8));
        match (syntax, symbol.map(|symbol| self.displaced(symbol, offset))) {
            (Syntax::Att, Some(symbol)) => format!("{symbol}(%{base})"),
            (Syntax::Att, None) if offset == 0 => format!("(%{base})"),
            (Syntax::Att, None) => format!("{offset}(%{base})"),
            (Syntax::Intel, Some(symbol)) => format!("[{base}+{symbol}]"),
            (Syntax::Intel, None) => format!("[{base}{offset:+}]"),
        }
    }

    /// The inputs or the outputs that are on the x87's stack, from its top down, each as `fld` and `fstp` take it.
    fn x87_operands(&self, are_outputs: bool) -> Vec<(u8, String)> {
        let mut all = Vec::new();
        for (operand, argument) in self.assembly.operands.iter().zip(self.arguments) {
            if let (&Argument::X87(level, address), true) = (argument, operand.role.is_output() == are_outputs) {
                let suffix = match operand.ty {
                    Type::F32 => 's',
                    Type::F64 => 'l',
                    _ => 't',
                };
                all.push((level, format!("{suffix} {}", self.address(address, Syntax::Att))));
            }
        }
        all.sort();
        all
    }

    fn prologue(&self) -> String {
        let mut text: String = self.x87_operands(false).iter().rev().map(|(_, from)| format!("fld{from}\n")).collect();
        if self.assembly.syntax == Syntax::Intel {
            text += ".intel_syntax noprefix\n";
        }
        text
    }

    /// Notes which label was jumped to, and collects the outputs that are not in their registers yet.
    fn epilogue(&self) -> String {
        let (operands, mut text) = (&self.assembly.operands, String::new());
        let mut line = |line: std::fmt::Arguments| write!(text, "\n{line}").expect("a string takes any text");
        if self.assembly.syntax == Syntax::Intel || self.assembly.template.contains_str(".intel_syntax") {
            line(format_args!(".att_syntax"));
        }
        let register = |index: usize, bytes| match self.arguments[index] {
            Argument::Register(number) => general(number, bytes),
            _ => unreachable!("a flag and a label's number have a register"),
        };
        let labels = (0..operands.len()).filter(|&index| operands[index].role == Role::Label);
        if labels.clone().next().is_some() {
            let (chosen, end) = (register(operands.len() - 1, 4), self.label(operands.len()));
            line(format_args!("movl $0, %{chosen}"));
            for (number, index) in (1..).zip(labels) {
                line(format_args!("jmp {end}\n{}: movl ${number}, %{chosen}", self.label(index)));
            }
            line(format_args!("{end}:"));
        }
        for (index, operand) in operands.iter().enumerate() {
            if let Role::Flag(code) = operand.role {
                let (condition, byte) = (CONDITIONS[usize::from(code)][0], register(index, 1));
                line(format_args!("set{condition} %{byte}\nmovzbl %{byte}, %{}", register(index, 4)));
            }
        }
        // The template has popped each input whose level is an output's or is clobbered.
        let outputs = self.x87_operands(true);
        outputs.iter().for_each(|(_, to)| line(format_args!("fstp{to}")));
        for (level, _) in self.x87_operands(false) {
            let is_clobbered = self.assembly.clobbers.meets(Registers(1 << (Registers::FIRST_X87 + level)));
            if !is_clobbered && usize::from(level) >= outputs.len() {
                line(format_args!("fstp %st(0)"));
            }
        }
        text
    }
}
