//! The inline assembly that the IR has operations for: none at all, `syscall`, `cpuid`, `xgetbv`, `pause` and `mfence`.
//!
//! The constraints put values in registers, the statements act on those, and the outputs are read back.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::arithmetic::Limbs;
use super::{Datum, Legalizer};
use crate::base::{Diagnostic, Result};
use crate::ir::{BinaryOp, CpuidRegister, Extension, FenceKind, Inst, Ordering, Route, Type, Value};
use crate::read::llvm::errors::{LINK_AN_OBJECT, invalid, shown, unsupported};
use crate::read::llvm::syntax::{Access, Operand, Span};
use crate::read::llvm::types::{Scalar, Ty};

/// rt_sigreturn, clone, vfork and clone3 cannot be made from inside a function of libc.
const RAW_SYSCALLS: [u32; 4] = [15, 56, 58, 435];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Register(&'static str),
    /// Wherever LLVM would have put the operand of this number.
    Chosen(usize),
}

const AX: Place = Place::Register("ax");
const BX: Place = Place::Register("bx");
const CX: Place = Place::Register("cx");
const DX: Place = Place::Register("dx");
const SYSCALL_PLACES: [&str; 7] = ["ax", "di", "si", "dx", "r10", "r8", "r9"];

/// A register of 32 or 64 bits, or one as a constraint names it.
fn register(name: &[u8]) -> Option<Place> {
    const NAMES: [&str; 14] =
        ["ax", "bx", "cx", "dx", "si", "di", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];
    let name = match name {
        [b'r' | b'e', rest @ ..] if rest.first().is_some_and(u8::is_ascii_alphabetic) => rest,
        _ => name.strip_suffix(b"d").unwrap_or(name),
    };
    NAMES.into_iter().find(|known| known.as_bytes() == name).map(Place::Register)
}

#[derive(Default)]
struct Machine {
    /// Where each operand is.
    operands: Vec<Place>,
    values: FxHashMap<Place, Value>,
}

impl Machine {
    /// A whole register that a statement names: `rbx`, `%rbx` or `${0:q}`.
    fn place(&self, text: &[u8]) -> Option<Place> {
        match text.trim_ascii() {
            [b'$', b'{', number @ .., b':', b'q', b'}'] => self.operands.get(number_in(number)?).copied(),
            b"rbx" | b"%rbx" => Some(BX),
            _ => None,
        }
    }
}

fn number_in(text: &[u8]) -> Option<usize> {
    text.to_str().ok()?.parse().ok()
}

/// Without comments, and in lower case.
fn statements(template: &[u8]) -> Vec<Vec<u8>> {
    let mut pieces = template.split_str("/*");
    let mut code = pieces.next().unwrap_or_default().to_vec();
    pieces.for_each(|piece| code.extend(piece.split_once_str("*/").map_or(&[][..], |(_, rest)| rest)));
    code.make_ascii_lowercase();
    let lines = code.lines().filter_map(|line| line.split_str("#").next()?.split_str("//").next());
    lines.flat_map(|line| line.split_str(";")).map(|it| it.trim_ascii().to_vec()).filter(|it| !it.is_empty()).collect()
}

#[cold]
fn refused(what: &str, text: &[u8]) -> Diagnostic {
    unsupported(format_args!("{what} `{}`", shown(text)), LINK_AN_OBJECT)
        .note("only empty barriers, `syscall`, `cpuid`, `xgetbv`, `pause` and `mfence` are understood")
}

impl Legalizer<'_> {
    pub(super) fn assembly(
        &mut self,
        template: Span,
        constraints: Span,
        args: &[Operand],
        result: Ty,
    ) -> Result<Datum> {
        let [template, constraints] = [template, constraints].map(|span| &self.body.bytes[span.range()]);
        let statements = statements(template);
        let (mut machine, mut outputs, mut args) = (Machine::default(), Vec::new(), args.iter());
        // What an empty statement is given may be of any type.
        let mut passed = FxHashMap::default();
        let (mut memory_outputs, mut other_registers) = (Vec::new(), FxHashMap::default());
        for constraint in constraints.split_str(",").filter(|it| !it.is_empty() && !it.starts_with(b"~")) {
            // Any of the alternatives that bars separate may be chosen.
            let choice = constraint.split_str("|").next().unwrap_or_default();
            let code = choice.trim_start_with(|it| matches!(it, '=' | '&' | '*' | '%'));
            let chosen = Place::Chosen(machine.operands.len());
            let place = match (code, number_in(code)) {
                (_, Some(tied)) => machine.operands.get(tied).copied(),
                ([b'{', name @ .., b'}'], _) if let Some(register) = register(name) => Some(register),
                // `A` is rax or rdx or both, by the operand's type.
                ([b'{', ..] | [b'A'], _) if !statements.is_empty() => None,
                ([b'{', ..], _) => Some(*other_registers.entry(code).or_insert(chosen)),
                _ => Some(chosen),
            };
            let place = place.ok_or_else(|| refused("inline assembly with the constraint", constraint))?;
            machine.operands.push(place);
            let is_in_memory = constraint.contains(&b'*');
            if constraint.starts_with(b"=") && !is_in_memory {
                outputs.push((place, constraint));
                continue;
            }
            let datum = self.datum(args.next().ok_or_else(|| invalid("there are more constraints than arguments"))?)?;
            let datum = if statements.is_empty() { self.hide(datum) } else { datum };
            match datum.ty {
                Ty::POINTER if statements.is_empty() && constraint.starts_with(b"=") => {
                    memory_outputs.push((place, datum.parts[0]));
                }
                _ if is_in_memory && matches!(place, Place::Chosen(_)) => {}
                _ if statements.is_empty() => _ = passed.insert(place, datum),
                Ty::Scalar(Scalar::Int(..=64)) if !is_in_memory => {
                    // A narrow operand leaves the rest of its register open. The moves of gcc and LLVM clear it.
                    machine.values.insert(place, self.out.resize(&datum.lane(0), 64, Extension::Zero).low());
                }
                _ => return Err(refused("inline assembly with the constraint", constraint)),
            }
        }
        self.run_statements(&statements, &mut machine).ok_or_else(|| refused("the inline assembly", &template))?;
        for (place, address) in memory_outputs {
            passed.get(&place).map_or(Ok(()), |tied| self.store(tied, Access::Plain, address))?;
        }

        let types: Vec<Ty> = match outputs.len() {
            0 => self.require(Ty::Void, result).map(|()| Vec::new())?,
            1 => vec![result],
            count if self.types.member_count(result) == count as u64 => {
                (0..count as u64).map(|index| Ok(self.types.member(result, index)?.ty)).collect::<Result<_>>()?
            }
            _ => return Err(invalid("the result must have a member for each output")),
        };
        let mut parts = Limbs::new();
        for ((place, constraint), ty) in outputs.into_iter().zip(types) {
            // That is how C reads a register variable, such as the stack pointer.
            if statements.is_empty() && constraint.contains(&b'{') && !passed.contains_key(&place) {
                return Err(refused("reading a register with the constraint", constraint));
            }
            let value = machine.values.get(&place).copied().unwrap_or_else(|| self.out.constant(Type::I64, 0));
            parts.extend(self.repack(passed.get(&place).unwrap_or(&Datum::pointer(value)), ty)?.parts);
        }
        Ok(Datum { ty: result, parts })
    }

    /// The same value, but the optimizer must compute it, must take an address in it as known to all, and learns nothing
    /// of the copy. That is what empty assembly is for: wiping secrets, constant time and benchmarks rely on it.
    fn hide(&mut self, mut datum: Datum) -> Datum {
        let room = self.out.function.add_slot(8, 8);
        for part in &mut datum.parts {
            let cell = self.out.type_of(*part).cell();
            self.out.store(cell, Ordering::Volatile, *part, room, 0);
            *part = self.out.load(cell, Ordering::Volatile, room, 0);
        }
        datum
    }

    fn run_statements(&mut self, statements: &[Vec<u8>], machine: &mut Machine) -> Option<()> {
        let statements: Vec<&[u8]> = statements.iter().map(Vec::as_slice).collect();
        match statements[..] {
            [] => _ = self.barrier(FenceKind::Compiler),
            [b"pause"] | [b"rep nop"] | [b"rep", b"nop"] => _ = self.barrier(FenceKind::Pause),
            [b"mfence"] => _ = self.barrier(FenceKind::Hardware),
            [b"syscall"] => self.syscall(machine)?,
            [b"xgetbv"] => {
                let index = self.out.reinterpret(*machine.values.get(&CX)?, Type::I32);
                let both = self.out.emit(Inst::Xgetbv { index });
                machine.values.insert(AX, self.out.extend(both, 32, Extension::Zero));
                machine.values.insert(DX, self.out.binary_with(BinaryOp::ShiftRight, both, 32));
            }
            [b"cpuid"] => self.cpuid(machine)?,
            // LLVM may need rbx, so frontends keep it in another register, which ends up with the answer.
            [save, b"cpuid", restore] => {
                let other = |statement: &[u8], mnemonics: &[&[u8]]| {
                    let (mnemonic, operands) = statement.split_at(statement.find_byteset(b" \t")?);
                    let (first, second) = operands.split_once_str(",").filter(|_| mnemonics.contains(&mnemonic))?;
                    let places = [machine.place(first)?, machine.place(second)?];
                    places.into_iter().find(|it| matches!(it, Place::Chosen(_))).filter(|_| places.contains(&BX))
                };
                let kept_in = other(save, &[b"mov", b"movq", b"xchg", b"xchgq"])?;
                (other(restore, &[b"xchg", b"xchgq"])? == kept_in).then_some(())?;
                self.cpuid(machine)?;
                machine.values.insert(kept_in, machine.values[&BX]);
            }
            _ => return None,
        }
        Some(())
    }

    fn syscall(&mut self, machine: &mut Machine) -> Option<()> {
        let given = SYSCALL_PLACES.map(|name| machine.values.get(&Place::Register(name)).copied());
        let count = 1 + given.iter().rposition(Option::is_some)?;
        let is_raw = self.out.known(given[0]?).is_some_and(|number| RAW_SYSCALLS.contains(&(number as u32)));
        let args: Limbs =
            given[..count].iter().map(|it| it.unwrap_or_else(|| self.out.constant(Type::I64, 0))).collect();
        let (route, args) = (if is_raw { Route::Raw } else { Route::ByMode }, self.out.function.add_list(&args));
        machine.values.insert(AX, self.out.emit(Inst::Syscall { route, args }));
        Some(())
    }

    fn cpuid(&mut self, machine: &mut Machine) -> Option<()> {
        let leaf = self.out.reinterpret(*machine.values.get(&AX)?, Type::I32);
        let subleaf = machine.values.get(&CX).copied().unwrap_or_else(|| self.out.constant(Type::I32, 0));
        let subleaf = self.out.reinterpret(subleaf, Type::I32);
        for (&register, place) in CpuidRegister::ALL.iter().zip([AX, BX, CX, DX]) {
            let answer = self.out.emit(Inst::Cpuid { register, leaf, subleaf });
            machine.values.insert(place, self.out.reinterpret(answer, Type::I64));
        }
        Some(())
    }
}
