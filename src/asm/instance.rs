//! A template with all that it refers to, as an object or as text for GNU as.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::cursor::is_word_byte;
use super::registers::{Need, assign_registers};
use super::statement::{quoted_length, statements};
use super::template::{Address, Argument, Rendered, Renderer};
use super::{Fault, Options};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::ir::assembly::{Assembly, ModuleAssembly, Registers, Role};
use crate::ir::{Function, Inst, SymbolId, Value};
use crate::obj::{Assembled, SymbolPlace};

/// With its number, the name of a symbol that an operand gave.
pub(super) const OPERAND_SYMBOL: &str = ".Loperand.";

pub struct Instance<'a> {
    pub assembly: &'a Assembly,
    /// One for each operand.
    pub arguments: Vec<Argument>,
    /// One for each name.
    pub symbols: Vec<SymbolId>,
    /// Within a function: how far the canonical frame address lies from the register that it is counted from.
    pub frame_offset: Option<i32>,
}

/// How a file of assembly spells what a template names.
pub struct Spellings<'a> {
    /// As a label or a directive takes it, or else as an operand does.
    pub symbol: &'a dyn Fn(SymbolId, bool) -> Vec<u8>,
    /// Whether a symbol is defined by this template, and not by another that prevailed.
    pub is_own: &'a dyn Fn(SymbolId) -> bool,
    /// It starts no other name in the file.
    pub prefix: &'a str,
}

impl<'a> Instance<'a> {
    pub fn of_module(module: &'a ModuleAssembly) -> Self {
        Self { assembly: &module.assembly, arguments: Vec::new(), symbols: module.symbols.clone(), frame_offset: None }
    }

    /// An instruction with registers that it might get, for whoever would look at it without compiling its function.
    pub fn sample(function: &'a Function, value: Value) -> Result<Self> {
        let Inst::Assembly { assembly, args, .. } = function[value] else { unreachable!("only assembly has samples") };
        let (assembly, args) = (&*function[assembly], &function[args]);
        let constants: Vec<_> = Self::constants(function, assembly, args).collect::<Result<_>>()?;
        let need = |(index, constant): (_, &Option<_>)| {
            if constant.is_some() { Need::Never } else { Need::of(assembly, index) }
        };
        let needs: Vec<_> = constants.iter().enumerate().map(need).collect();
        // Memory may well take no register.
        let without_memory = assembly.operands.iter().zip(&needs);
        let without_memory: Vec<_> = without_memory
            .map(|(it, &need)| if let Role::Memory { .. } = it.role { Need::Never } else { need })
            .collect();
        let available = Registers(Registers::GENERAL.0 | Registers::VECTOR.0);
        let registers = assign_registers(assembly, &needs, available)
            .or_else(|_| assign_registers(assembly, &without_memory, available))?;
        let in_frame = Address { base: Registers::STACK_POINTER.only(), ..Address::default() };
        let arguments =
            assembly.operands.iter().zip(constants).zip(registers).map(|((operand, constant), register)| {
                constant.unwrap_or(match (operand.role, register) {
                    (Role::Memory { .. }, base) => {
                        Argument::Memory(Address { base: base.or(in_frame.base), ..in_frame })
                    }
                    (_, Some(number @ Registers::FIRST_X87..)) => {
                        Argument::X87(number - Registers::FIRST_X87, in_frame)
                    }
                    (_, register) => register.map_or(Argument::Nothing, Argument::Register),
                })
            });
        let symbols = Self::named_symbols(function, assembly, args);
        Ok(Self { assembly, arguments: arguments.collect(), symbols, frame_offset: Some(8) })
    }

    /// For each operand, the immediate or the symbol that it is, if it is one.
    pub fn constants(
        function: &Function,
        assembly: &Assembly,
        args: &[Value],
    ) -> impl Iterator<Item = Result<Option<Argument>>> {
        assembly.with_arguments(args).enumerate().map(|(index, (operand, arg))| {
            let has_no_register = operand.registers == Registers::NONE;
            let takes_symbol = operand.immediates == Some((i64::MIN, i64::MAX))
                && (has_no_register || operand.registers.meets(Registers::GENERAL) && is_called(assembly, index));
            match arg.map(|arg| function[arg]) {
                Some(Inst::Const { bits, .. }) if let Some(number) = operand.immediate(bits) => {
                    Ok(Some(Argument::Immediate(number)))
                }
                Some(Inst::Address { symbol, offset } | Inst::ThreadAddress { symbol, offset }) if takes_symbol => {
                    Ok(Some(Argument::Symbol(symbol, offset)))
                }
                Some(_) if has_no_register => {
                    let message =
                        format!("operand {index} of the template must be a constant that its constraint allows");
                    Err(Diagnostic::new(ErrorKind::Invalid, message))
                }
                _ => Ok(None),
            }
        })
    }

    pub fn named_symbols(function: &Function, assembly: &Assembly, args: &[Value]) -> Vec<SymbolId> {
        let symbol = |&arg: &Value| match function[arg] {
            Inst::Address { symbol, .. } | Inst::ThreadAddress { symbol, .. } => symbol,
            _ => unreachable!("a name stands for a symbol"),
        };
        args[args.len() - assembly.names.len()..].iter().map(symbol).collect()
    }

    pub(super) fn render(&self) -> Result<Rendered> {
        self.render_with(&|symbol| format!("{OPERAND_SYMBOL}{}", symbol.index()), "0")
    }

    pub(super) fn render_with(&self, symbol: &dyn Fn(SymbolId) -> String, unique: &str) -> Result<Rendered> {
        let renderer = Renderer { assembly: self.assembly, arguments: &self.arguments, symbol, unique };
        renderer.render().map_err(|fault| self.diagnostic(fault))
    }

    /// The module's symbol for a name in the text.
    pub(super) fn symbol(&self, name: &[u8]) -> Option<SymbolId> {
        match name.strip_prefix(OPERAND_SYMBOL.as_bytes()) {
            Some(digits) => {
                let id = digits.to_str().ok()?.parse::<usize>().ok()?;
                self.arguments.iter().find_map(|argument| match *argument {
                    Argument::Symbol(symbol, _) | Argument::Memory(Address { symbol: Some(symbol), .. }) => {
                        Some(symbol).filter(|symbol| symbol.index() == id)
                    }
                    _ => None,
                })
            }
            None => {
                self.assembly.names.binary_search_by(|known| known.as_slice().cmp(name)).ok().map(|at| self.symbols[at])
            }
        }
    }

    /// An error has no position yet.
    pub fn assemble(&self) -> Result<Assembled> {
        let rendered = self.render()?;
        let options = Options { frame_offset: self.frame_offset };
        let mut assembled = super::assemble(&rendered.text, options).map_err(|Fault { span, message }| {
            let filled = rendered.text[span.clone()].replace(OPERAND_SYMBOL, "symbol");
            let span = rendered.template_offset(span.start)..rendered.template_offset(span.end);
            let has_operands =
                self.assembly.template.get(span.clone()).is_some_and(|it| it.replace("$$", "$") != filled);
            let error = self.diagnostic(Fault { span, message });
            if has_operands { error.note(format!("with its operands, that is `{}`", filled.as_bstr())) } else { error }
        })?;
        let Assembled { object, symbols, .. } = &mut assembled;
        *symbols = object.symbols.iter().map(|symbol| self.symbol(&symbol.name)).collect();
        let mut used = object.sections.iter().flat_map(|section| section.relocations.iter()).map(|it| it.symbol);
        match used.find(|&id| symbols[id].is_none() && object.symbols[id].place == SymbolPlace::Undefined) {
            Some(id) => {
                let message = format!(
                    "the template names `{}` only for some values of its operands",
                    object.symbols[id].name.as_bstr()
                );
                Err(Diagnostic::new(ErrorKind::Unsupported, message).help("pass that symbol as an operand"))
            }
            None => Ok(assembled),
        }
    }

    /// Shows the template's line, with the fault underlined.
    fn diagnostic(&self, Fault { span, message }: Fault) -> Diagnostic {
        let template = &self.assembly.template;
        let before = &template[..span.start.min(template.len())];
        let start = before.rfind_byte(b'\n').map_or(0, |end| end + 1);
        let line = template[start..].lines().next().unwrap_or_default();
        let shown = |text: &[u8]| text.to_str_lossy().replace(char::is_control, " ");
        let width = |end: usize| shown(&line[..end.saturating_sub(start).min(line.len())]).chars().count();
        let marks =
            " ".repeat(width(span.start)) + &"^".repeat(width(span.end).saturating_sub(width(span.start)).max(1));
        let number = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
        let note = format!("in line {number} of the template:\n{}\n{marks}", shown(line));
        Diagnostic::new(ErrorKind::Invalid, message).note(note)
    }

    /// The template for a file that holds others, and whose symbols may have been renamed. `assembled` is its object.
    pub fn text(&self, assembled: &Assembled, spellings: &Spellings) -> Result<Vec<u8>> {
        let rendered = self.render()?.text;
        // A name that a macro puts together cannot be found in the text.
        let has_private_names =
            !rendered.contains(&b'\\') || rendered.find(".macro").or(rendered.find(".irp")).is_none();
        let defined = assembled.object.symbols.iter().filter(|symbol| symbol.place != SymbolPlace::Undefined);
        let defined: rustc_hash::FxHashSet<&[u8]> = defined.map(|symbol| &*symbol.name).collect();
        let mut text = Vec::new();
        for statement in statements(&rendered) {
            let (word, cursor) = statement.split();
            if word == ".intel_syntax" {
                // LLVM needs no `%` before a register either way, and rustc relies on that.
                text.extend_from_slice(b"\t.intel_syntax noprefix\n");
                continue;
            }
            let is_definition = statement.label().is_some() || cursor.peek() == Some(b'=');
            let describes = is_definition || DESCRIPTIONS.contains(&word.as_str());
            let rename = |name: &[u8]| match self.symbol(name) {
                Some(id) if !describes || !defined.contains(name) || (spellings.is_own)(id) => {
                    Some((spellings.symbol)(id, describes))
                }
                None if !defined.contains(name) || !has_private_names && !name.starts_with(b".Lgoto") => None,
                _ => Some([spellings.prefix.as_bytes(), name].concat()),
            };
            let mut start = if is_definition { 0 } else { statement.text.len() - cursor.rest().len() };
            if matches!(word.as_str(), ".section" | ".pushsection") {
                start = statement.text.find_byte(b',').unwrap_or(statement.text.len());
            }
            let has_strings = word.starts_with(".asci") || word.contains("section") || word == ".string";
            text.extend(statement.label().is_none().then_some(b'\t'));
            text.extend_from_slice(&statement.text[..start]);
            push_renamed(&mut text, &statement.text[start..], has_strings, rename);
            text.push(b'\n');
        }
        Ok(text)
    }
}

/// The directives that say something of a definition.
const DESCRIPTIONS: [&str; 10] =
    [".globl", ".global", ".weak", ".hidden", ".protected", ".type", ".size", ".set", ".equ", ".comm"];

/// Whether the template wants an operand's bare name, as in `call ${0:P}`.
fn is_called(assembly: &Assembly, index: usize) -> bool {
    ["P", "c", "p"].iter().any(|modifier| assembly.template.contains_str(format!("${{{index}:{modifier}}}")))
}

fn push_renamed(text: &mut Vec<u8>, mut rest: &[u8], has_strings: bool, rename: impl Fn(&[u8]) -> Option<Vec<u8>>) {
    while let Some(&first) = rest.first() {
        let length = match first {
            b'"' | b'\'' => quoted_length(rest),
            // What follows one of these is a register, a macro's parameter or a relocation.
            b'%' | b'\\' | b'@' => 1 + rest[1..].iter().take_while(|&&byte| is_word_byte(byte)).count(),
            b'$' => 1,
            _ => rest.iter().take_while(|&&byte| is_word_byte(byte)).count().max(1),
        };
        let (token, after) = rest.split_at(length);
        let name = match token {
            [b'"', name @ .., b'"'] if !has_strings => name,
            _ => token,
        };
        text.extend_from_slice(&rename(name).map_or(Cow::Borrowed(token), Cow::Owned));
        rest = after;
    }
}
