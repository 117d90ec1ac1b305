//! Machine instructions with constrained operands: a template and its constraints, both as LLVM spells them.

use bstr::{BString, ByteSlice};

use super::{Binding, Definition, Effect, Function, Inst, List, Section, Symbol, SymbolId, Type};
use crate::base::{Diagnostic, ErrorKind, Position, Result, define_index};

define_index!(
    /// One of a function's templates.
    AssemblyId,
    "assembly"
);

/// GCC's limit is 30, and Rust adds an output for each register that a call may change.
pub const MOST_OPERANDS: usize = 120;

/// The template and the constraints that read an extended control register as one `I64`.
pub const XGETBV: (&str, &str) = ("xgetbv; shl $$32, %rdx; or %rdx, %rax", "={ax},{cx},~{dx}");

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Syntax {
    #[default]
    Att,
    Intel,
}

/// An instruction's arguments are a value for each input, and then the address of each of `names`. Its results are its
/// outputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Assembly {
    pub template: BString,
    pub syntax: Syntax,
    /// The text that `operands` and `clobbers` were read from.
    pub constraints: BString,
    /// As the template numbers them. If some are labels, a last output says which one the template jumped to, counting
    /// from 1.
    pub operands: Vec<Operand>,
    pub clobbers: Registers,
    /// The stack is aligned for a call.
    pub aligns_stack: bool,
    /// The module's symbols that the template spells out.
    pub names: Vec<BString>,
    /// It defines one of `names`, so it must not be copied.
    pub is_unique: bool,
}

/// Assembly outside any function.
#[derive(Clone, Debug, Default)]
pub struct ModuleAssembly {
    /// It has no operands, but writes `$` as `$$` like any other.
    pub assembly: Assembly,
    /// One for each of its names.
    pub symbols: Vec<SymbolId>,
}

/// A bit for each general register, by its number in instructions, then for each vector register, and then for each
/// level of the x87's stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Registers(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub role: Role,
    pub ty: Type,
    /// Where it may be. For memory, that is where its address may be.
    pub registers: Registers,
    /// The constants that an input may be instead, from least to greatest. If all may, so may a symbol's address.
    pub immediates: Option<(i64, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Input,
    /// An input that starts in the register of this output.
    Tied(usize),
    /// An input that is the address of memory which the template names.
    Memory {
        is_written: bool,
    },
    /// An early one is written before all inputs have been read.
    Output {
        is_early: bool,
    },
    /// An output that is 1 if the flags meet this condition, which is numbered as in `setcc`.
    Flag(u8),
    Label,
}

const GENERAL_NAMES: [&str; 8] = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"];

/// The spellings of each condition, in the order of their codes.
#[rustfmt::skip]
pub const CONDITIONS: [&[&str]; 16] = [
    &["o"], &["no"], &["b", "c", "nae"], &["ae", "nb", "nc"], &["e", "z"], &["ne", "nz"], &["be", "na"], &["a", "nbe"],
    &["s"], &["ns"], &["p", "pe"], &["np", "po"], &["l", "nge"], &["ge", "nl"], &["le", "ng"], &["g", "nle"],
];

impl Registers {
    pub const NONE: Self = Self(0);
    pub const STACK_POINTER: Self = Self(1 << 4);
    pub const GENERAL: Self = Self(0xffff & !Self::STACK_POINTER.0);
    pub const FIRST_VECTOR: u8 = 16;
    pub const VECTOR: Self = Self(0xffff << Self::FIRST_VECTOR);
    pub const FIRST_X87: u8 = 32;
    pub const X87: Self = Self(0xff << Self::FIRST_X87);

    pub const fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Its register, if it has just one.
    pub fn only(self) -> Option<u8> {
        self.0.is_power_of_two().then(|| self.0.trailing_zeros() as u8)
    }

    /// The registers that can hold a type.
    pub fn holding(ty: Type) -> Self {
        Self(match ty {
            Type::I32 | Type::I64 => Self::GENERAL.0 | Self::STACK_POINTER.0,
            Type::F32 | Type::F64 | Type::F80 => Self::VECTOR.0 | Self::X87.0,
            Type::V128 | Type::V256 => Self::VECTOR.0,
        })
    }

    /// A name in braces. What holds no value of ours, such as the flags or a mask register, is none.
    fn named(name: &str) -> Option<Self> {
        let number = |prefixes: &[&str], count: u8| {
            let digits = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix))?;
            digits.trim_end_matches([')', 'd', 'w', 'b']).parse::<u8>().ok().filter(|&number| number < count)
        };
        let is_spelled = |stem: &&str| {
            let byte = format!("{}l", stem.trim_end_matches('x'));
            name.strip_prefix(['r', 'e']).unwrap_or(name) == *stem || name == byte
        };
        let others = ["memory", "cc", "flags", "eflags", "dirflag", "df", "fpsr", "fpsw", "fpcr", "fpcw", "mxcsr"];
        let index = match name {
            "st" => Self::FIRST_X87,
            _ if let Some(number) = GENERAL_NAMES.iter().position(is_spelled) => number as u8,
            _ if let Some(number @ 8..) = number(&["r"], 16) => number,
            _ if let Some(number) = number(&["xmm", "ymm", "zmm"], 16) => Self::FIRST_VECTOR + number,
            _ if let Some(number) = number(&["st("], 8) => Self::FIRST_X87 + number,
            _ if number(&["xmm", "ymm", "zmm", "k", "mm", "tmm"], 32).is_some() => return Some(Self::NONE),
            _ => return others.contains(&name).then_some(Self::NONE),
        };
        Some(Self(1 << index))
    }
}

/// One operand's constraint as it is written, before its type narrows it.
#[derive(Clone, Copy, Debug)]
pub struct Constraint {
    pub role: Role,
    pub registers: Registers,
    pub immediates: Option<(i64, i64)>,
    pub allows_memory: bool,
}

impl Constraint {
    /// Of the alternatives that bars separate, the first counts.
    pub fn read(text: &[u8]) -> Result<Self> {
        let unknown = || mistake(format!("the constraint `{}` is not supported", text.as_bstr()));
        let spelling = text.to_str().map_err(|_| unknown())?;
        let mut codes = spelling.trim_start_matches(['=', '&', '*', '%', '!']);
        let has = |mark: char| spelling[..spelling.len() - codes.len()].contains(mark);
        let mut role = match (has('!'), has('*'), has('=')) {
            (true, ..) => Role::Label,
            (_, true, is_written) => Role::Memory { is_written },
            (_, _, true) => Role::Output { is_early: has('&') },
            _ => Role::Input,
        };
        let (mut registers, mut immediates) = (0, None::<(i64, i64)>);
        let mut allows_memory = has('*') && codes.split('|').any(|it| !it.contains('{') && it.contains('m'));
        codes = codes.split('|').next().unwrap_or_default();
        if let (Role::Input, Ok(output)) = (role, codes.parse()) {
            (role, codes) = (Role::Tied(output), "");
        }
        while !codes.is_empty() {
            let length = match codes.as_bytes()[0] {
                b'{' => codes.find('}').map_or(codes.len(), |end| end + 1),
                b'^' => 3,
                _ => 1,
            };
            let (code, rest) = codes.split_at_checked(length).ok_or_else(unknown)?;
            codes = rest;
            allows_memory |= matches!(code, "m" | "o" | "V" | "<" | ">" | "g" | "X");
            let range = match code {
                "i" | "n" | "s" | "g" | "X" | "^Ws" => Some((i64::MIN, i64::MAX)),
                "e" => Some((i32::MIN.into(), i32::MAX.into())),
                "Z" | "L" => Some((0, u32::MAX.into())),
                "K" => Some((-128, 127)),
                _ => [("I", 31), ("J", 63), ("M", 3), ("N", 255), ("O", 127)]
                    .iter()
                    .find(|it| it.0 == code)
                    .map(|it| (0, it.1)),
            };
            immediates = range.into_iter().chain(immediates).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            registers |= match code {
                "r" | "q" | "l" | "g" | "p" => Registers::GENERAL.0,
                "X" => Registers::GENERAL.0 | Registers::VECTOR.0,
                "R" => Registers::GENERAL.0 & 0xff,
                "Q" => 0xf,
                "x" | "v" | "^Yi" | "^Yt" | "^Y2" => Registers::VECTOR.0,
                "^Yz" => 1 << Registers::FIRST_VECTOR,
                "f" => Registers::X87.0,
                "t" => 1 << Registers::FIRST_X87,
                "u" => 2 << Registers::FIRST_X87,
                "A" => 1,
                "m" | "o" | "V" | "<" | ">" => 0,
                _ if range.is_some() => 0,
                _ if let Some(number) = "acdb__SD".find(code).filter(|_| code != "_") => 1 << number,
                _ if let (Role::Output { .. }, Some(name)) = (role, code.strip_prefix("{@cc")) => {
                    let found = CONDITIONS.iter().position(|names| names.contains(&name.trim_end_matches('}')));
                    role = Role::Flag(found.ok_or_else(unknown)? as u8);
                    Registers::GENERAL.0
                }
                _ => braced(code).and_then(|name| Registers::named(&name)).ok_or_else(unknown)?.0,
            };
        }
        Ok(Self { role, registers: Registers(registers), immediates, allows_memory })
    }
}

fn braced(code: &str) -> Option<String> {
    Some(code.strip_prefix('{')?.strip_suffix('}')?.to_ascii_lowercase())
}

#[cold]
fn mistake(message: String) -> Diagnostic {
    Diagnostic::new(ErrorKind::Invalid, message)
}

impl Role {
    pub fn is_output(self) -> bool {
        matches!(self, Role::Output { .. } | Role::Flag(_))
    }

    pub fn is_input(self) -> bool {
        !self.is_output() && self != Role::Label
    }
}

impl Operand {
    /// The number that a constant input stands for in the template, unless it must go in a register.
    pub fn immediate(&self, bits: u64) -> Option<i64> {
        let (least, greatest) = self.immediates.filter(|_| self.role == Role::Input)?;
        let number = [self.ty.signed(bits), bits as i64].into_iter().find(|number| (least..=greatest).contains(number));
        number.filter(|&number| self.registers == Registers::NONE || i32::try_from(number).is_ok())
    }
}

impl Assembly {
    /// `results` and `arguments` are the types of the outputs and the inputs, in order.
    pub fn new(template: &[u8], constraints: &[u8], results: &[Type], arguments: &[Type]) -> Result<Self> {
        let mut assembly = Self { template: template.into(), constraints: constraints.into(), ..Self::default() };
        let mut texts: Vec<&[u8]> = constraints.split_str(",").filter(|text| !text.is_empty()).collect();
        if texts.iter().any(|text| text.starts_with(b"!")) {
            texts.push(b"=r");
        }
        let (mut results, mut arguments) = (results.iter(), arguments.iter());
        let miscount =
            || mistake("the constraints need a result for each output and an argument for each input".into());
        for text in texts {
            if let Some(clobber) = text.strip_prefix(b"~") {
                // Half of a register is spelled only here.
                let name = braced(&clobber.to_str_lossy())
                    .map(|it| if let [_, b'h'] = it.as_bytes() { it.replace('h', "x") } else { it });
                let unknown = || mistake(format!("`{}` names no register", text.as_bstr()));
                assembly.clobbers.0 |= name.and_then(|name| Registers::named(&name)).ok_or_else(unknown)?.0;
                continue;
            }
            let constraint = Constraint::read(text)?;
            let &ty = match constraint.role {
                Role::Label => Some(&Type::I64),
                role if role.is_output() => results.next(),
                _ => arguments.next(),
            }
            .ok_or_else(miscount)?;
            let operand = assembly.operand(constraint, ty).ok_or_else(|| {
                mistake(format!(
                    "the constraint `{}` does not suit an operand of type `{}`",
                    text.as_bstr(),
                    ty.letter()
                ))
            })?;
            assembly.operands.push(operand);
            if assembly.operands.len() > MOST_OPERANDS {
                return Err(Diagnostic::new(
                    ErrorKind::Limit,
                    format!("a template is limited to {MOST_OPERANDS} operands"),
                ));
            }
        }
        if results.len() + arguments.len() == 0 { Ok(assembly) } else { Err(miscount()) }
    }

    fn operand(&self, constraint: Constraint, ty: Type) -> Option<Operand> {
        let Constraint { role, mut registers, immediates, allows_memory } = constraint;
        match role {
            Role::Memory { .. } if allows_memory && ty == Type::I64 => registers = Registers::GENERAL,
            Role::Memory { .. } => return None,
            Role::Tied(output) => {
                let is_free = self.operands.iter().all(|other| other.role != role);
                registers =
                    self.operands.get(output).filter(|it| matches!(it.role, Role::Output { .. }) && is_free)?.registers;
            }
            _ => {}
        }
        let mut suited = Registers(registers.0 & Registers::holding(ty).0);
        if suited.meets(Registers::VECTOR) {
            suited.0 &= Registers::VECTOR.0;
        }
        let immediates = immediates.filter(|_| matches!(ty, Type::I32 | Type::I64));
        // An output may name a register that holds none of our values, as long as nothing uses it.
        let is_unmanaged = role.is_output() && registers == Registers::NONE && !allows_memory;
        (suited != Registers::NONE || immediates.is_some() && !role.is_output() || is_unmanaged).then_some(Operand {
            role,
            ty,
            registers: suited,
            immediates,
        })
    }

    /// Whether it needs no instruction, as an optimizer's barrier does.
    pub fn is_blank(&self) -> bool {
        let is_plain =
            |it: &Operand| !matches!(it.role, Role::Flag(_) | Role::Label) && !it.registers.meets(Registers::X87);
        self.template.is_empty() && self.operands.iter().all(is_plain)
    }

    pub fn result_types(&self) -> impl Iterator<Item = Type> {
        self.operands.iter().filter(|operand| operand.role.is_output()).map(|operand| operand.ty)
    }

    pub fn argument_types(&self) -> impl Iterator<Item = Type> {
        let inputs = self.operands.iter().filter(|operand| operand.role.is_input());
        inputs.map(|operand| operand.ty).chain(self.names.iter().map(|_| Type::I64))
    }

    /// Each operand with its argument, if it is an input.
    pub fn with_arguments<T: Copy>(&self, arguments: &[T]) -> impl Iterator<Item = (&Operand, Option<T>)> {
        let mut arguments = arguments.iter().copied();
        self.operands.iter().map(move |operand| (operand, operand.role.is_input().then(|| arguments.next()).flatten()))
    }
}

impl Function {
    /// An instruction for a template. One that gives nothing, or has memory among its operands, always acts.
    pub fn assembly(&mut self, assembly: Assembly, effect: Effect, args: List) -> Inst {
        let ty = assembly.result_types().next();
        let acts = assembly.operands.iter().any(|operand| matches!(operand.role, Role::Memory { .. } | Role::Label));
        let effect = if acts || ty.is_none() { Effect::Acts } else { effect };
        Inst::Assembly { ty, effect, assembly: self.add_assembly(assembly.into()), args }
    }

    /// Whether an instruction is a template that must not be copied.
    pub fn is_unique(&self, inst: Inst) -> bool {
        matches!(inst, Inst::Assembly { assembly, .. } if self[assembly].is_unique)
    }
}

impl Symbol {
    /// Holds assembly that is outside any function. A `$` in `text` is an ordinary character.
    pub fn assembly(text: &[u8], position: Position) -> Self {
        let assembly = Assembly { template: text.replace("$", "$$").into(), ..Assembly::default() };
        let definition = Definition::Assembly(Box::new(ModuleAssembly { assembly, symbols: Vec::new() }));
        // The flag says that it is retained.
        let section = Some(Section { name: ".text".into(), flags: Some("R".into()) });
        Self { binding: Binding::Local, definition, section, ..Self::undefined(".Lassembly".into(), position) }
    }
}
