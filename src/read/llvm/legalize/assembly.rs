//! Inline assembly. Its operands become one value each, and the template's references to narrow ones say their size.

use bstr::ByteSlice;

use super::arithmetic::{Builder, Limbs};
use super::vector::total_bits;
use super::{Datum, Legalizer};
use crate::base::Result;
use crate::ir::assembly::{Assembly, Constraint, Registers, Role, Syntax};
use crate::ir::{Effect, Extension, Type, Value, Values};
use crate::read::llvm::errors::{invalid, shown, unsupported};
use crate::read::llvm::syntax::{Access, InlineAssembly, Operand};
use crate::read::llvm::types::{Scalar, Ty};

/// One of the template's operands, as LLVM has it.
struct Given<'a> {
    text: &'a [u8],
    constraint: Constraint,
    /// Of the value, even if that is behind a pointer. It is not known for memory.
    ty: Option<Ty>,
    argument: Option<Datum>,
}

/// Where an output is when the template ends.
enum Outcome {
    /// In the results with these indices, as this type.
    Results(Vec<usize>, Ty),
    Memory(Value),
}

/// The operands as the IR has them. Those that LLVM does not have come last, so that no number changes.
#[derive(Default)]
struct Lowered {
    operands: Vec<(Vec<u8>, Type, Option<Value>)>,
    /// The modifier that a plain reference to each operand needs.
    sizes: Vec<Option<char>>,
    high_halves: Vec<(Vec<u8>, Type, Option<Value>)>,
    /// For each output, its operand's number and where it is.
    outputs: Vec<(usize, Outcome)>,
}

impl Builder {
    /// Machine instructions in AT&T's syntax, with LLVM's constraints. Gives their outputs.
    pub fn machine(
        &mut self,
        template: &str,
        constraints: &str,
        effect: Effect,
        results: &[Type],
        args: &[Value],
    ) -> Result<Values> {
        let types: Vec<Type> = args.iter().map(|&arg| self.type_of(arg)).collect();
        Ok(self.assembly(Assembly::new(template.as_bytes(), constraints.as_bytes(), results, &types)?, effect, args))
    }

    fn assembly(&mut self, assembly: Assembly, effect: Effect, args: &[Value]) -> Values {
        let args = self.function.add_list(args);
        let inst = self.function.assembly(assembly, effect, args);
        let value = self.emit(inst);
        self.function.append_results(self.block, value)
    }
}

impl Legalizer<'_> {
    pub(super) fn assembly(&mut self, source: InlineAssembly, args: &[Operand], result: Ty) -> Result<Datum> {
        let [template, constraints] = [source.template, source.constraints].map(|span| &self.body.bytes[span.range()]);
        let (clobbers, texts): (Vec<_>, Vec<_>) =
            constraints.split_str(",").filter(|it| !it.is_empty()).partition(|it| it[0] == b'~');
        let given = self.given_operands(&texts, args, result)?;
        let mut lowered = Lowered::default();
        for index in 0..given.len() {
            self.lower_operand(&given, index, template.trim_ascii().is_empty(), &mut lowered)?;
        }
        let Lowered { mut operands, sizes, high_halves, outputs } = lowered;
        operands.extend(high_halves);

        let is_output = |text: &[u8]| text.starts_with(b"=") && !text.starts_with(b"=*");
        let mut results: Vec<Type> =
            operands.iter().filter(|(text, ..)| is_output(text)).map(|&(_, ty, _)| ty).collect();
        let has_labels = given.iter().any(|it| it.constraint.role == Role::Label);
        results.extend(has_labels.then_some(Type::I32));
        let (types, args): (Vec<Type>, Values) =
            operands.iter().filter_map(|&(_, ty, value)| Some((ty, value?))).unzip();
        let constraints = bstr::join(",", operands.iter().map(|(text, ..)| &text[..]).chain(clobbers.iter().copied()));
        let assembly = Assembly {
            syntax: if source.is_intel { Syntax::Intel } else { Syntax::Att },
            aligns_stack: source.aligns_stack,
            ..Assembly::new(&with_sizes(template, &sizes), &constraints, &results, &types)?
        };
        let acts = source.has_effects || clobbers.contains(&&b"~{memory}"[..]);
        let values = self.out.assembly(assembly, if acts { Effect::Acts } else { Effect::MayTrap }, &args);
        self.chosen_label = values.last().copied().filter(|_| has_labels);

        let mut parts = Limbs::new();
        for (index, outcome) in outputs {
            let ty = given[index].ty.expect("an output that is not left in memory has a type");
            let datum = match outcome {
                Outcome::Memory(address) => self.load(ty, Access::Plain, address)?,
                Outcome::Results(numbers, held_as) => {
                    let result =
                        |number: usize| values[operands[..number].iter().filter(|(text, ..)| is_output(text)).count()];
                    let held = Datum { ty: held_as, parts: numbers.into_iter().map(result).collect() };
                    let held = self.out.unpack(held);
                    self.reshape(&held, ty)?
                }
            };
            match &given[index].argument {
                Some(address) => self.store(&datum, Access::Plain, address.parts[0])?,
                None => parts.extend(datum.parts),
            }
        }
        Ok(Datum { ty: result, parts })
    }

    fn given_operands<'t>(&mut self, texts: &[&'t [u8]], args: &[Operand], result: Ty) -> Result<Vec<Given<'t>>> {
        let constraints = texts.iter().map(|text| Constraint::read(text)).collect::<Result<Vec<_>>>()?;
        let mut results = match constraints.iter().filter(|it| it.role.is_output()).count() as u64 {
            0 => self.require(Ty::Void, result).map(|()| Vec::new())?,
            1 => vec![result],
            count if self.types.member_count(result) == count => {
                (0..count).map(|index| Ok(self.types.member(result, index)?.ty)).collect::<Result<_>>()?
            }
            _ => return Err(invalid("the result must have a member for each output")),
        }
        .into_iter();
        if constraints.iter().filter(|it| it.role.is_input()).count() != args.len() {
            return Err(invalid("there must be an argument for each input among the constraints"));
        }
        let (mut all, mut args) = (Vec::<Given>::new(), args.iter());
        for (&text, constraint) in texts.iter().zip(constraints) {
            let argument =
                constraint.role.is_input().then(|| args.next()).flatten().map(|arg| self.datum(arg)).transpose()?;
            let ty = match (constraint.role, &argument) {
                (Role::Memory { .. }, Some(address)) => self.require(Ty::POINTER, address.ty).map(|()| None)?,
                (role, argument) if !role.is_output() => argument.as_ref().map(|datum| datum.ty),
                _ => results.next(),
            };
            if let Role::Tied(output) = constraint.role {
                let output = all.get_mut(output).filter(|it| it.text.starts_with(b"="));
                let output = output.ok_or_else(|| invalid("an input can be tied only to an output"))?;
                output.ty = output.ty.or(ty);
            }
            all.push(Given { text, constraint, ty, argument });
        }
        Ok(all)
    }

    /// The type in which a value is held by a register of the operand's, if one can hold it.
    fn held_as(&self, ty: Ty, given: &Given) -> Result<Option<Ty>> {
        let (registers, parts) = (given.constraint.registers, self.types.parts(ty)?);
        let is_number = matches!(ty, Ty::Scalar(_) | Ty::Vector(..));
        let bits = if is_number { total_bits(ty) } else { u32::MAX };
        Ok(match parts[..] {
            _ if registers.meets(Registers::VECTOR)
                && self.out.layout_of(ty).is_some_and(|it| it.part_count() == 1) =>
            {
                Some(ty)
            }
            [(Type::I32 | Type::I64, _)] if registers == Registers::NONE && !given.constraint.allows_memory => Some(ty),
            [(part, _)]
                if is_number && !matches!(part, Type::I32 | Type::I64) && Registers::holding(part).meets(registers) =>
            {
                Some(ty)
            }
            [_] if registers == Registers::NONE && !given.constraint.allows_memory => Some(ty),
            _ if bits == 128 && given.text.ends_with(b"A") => Some(Ty::Scalar(Scalar::Int(128))),
            _ if bits <= 64 && registers.meets(Registers(0xffff)) => Some(Ty::Scalar(Scalar::Int(bits))),
            _ if bits <= 64 && registers.meets(Registers::VECTOR) => {
                Some(Ty::Scalar(if bits <= 32 { Scalar::Float } else { Scalar::Double }))
            }
            _ => None,
        })
    }

    /// The same bits as another type, which may have more or fewer.
    fn reshape(&mut self, datum: &Datum, to: Ty) -> Result<Datum> {
        if datum.ty == to { Ok(datum.clone()) } else { self.repack(datum, to) }
    }

    fn lower_operand(&mut self, all: &[Given], index: usize, is_blank: bool, lowered: &mut Lowered) -> Result<()> {
        let given = &all[index];
        let role = given.constraint.role;
        // A tied input goes wherever its output does.
        let leader = if let Role::Tied(output) = role { output } else { index };
        let held_as = match (all[leader].ty, given.ty) {
            (Some(_), Some(ty)) => {
                self.held_as(ty, &all[leader])?.filter(|_| leader == index || lowered.operands[leader].2.is_none())
            }
            _ => None,
        };
        let is_output = given.text.starts_with(b"=");
        let mut size = None;
        let operand = match (held_as, given.ty, &given.argument) {
            _ if role == Role::Label => (given.text.to_vec(), Type::I64, None),
            (None, ty, argument) if all[leader].constraint.allows_memory || is_blank => {
                let address = match (role, argument, ty) {
                    (Role::Memory { .. }, Some(address), _) => address.parts[0],
                    (Role::Tied(output), ..) => lowered.operands[output].2.ok_or_else(|| self.unsuited(given))?,
                    (_, _, ty) => {
                        let layout = self.types.layout(ty.expect("a value has a type"))?;
                        self.out.function.add_slot(layout.size as u32, layout.align)
                    }
                };
                match (role, argument) {
                    (Role::Input | Role::Tied(_), Some(datum)) => self.store(datum, Access::Plain, address)?,
                    (Role::Output { .. }, _) => lowered.outputs.push((index, Outcome::Memory(address))),
                    _ => {}
                }
                (if is_output { "=*m" } else { "*m" }.into(), Type::I64, Some(address))
            }
            (None, ..) => return Err(self.unsuited(given)),
            (Some(held_as), _, argument) => {
                size = match held_as {
                    Ty::Scalar(Scalar::Int(..=8)) => Some('b'),
                    Ty::Scalar(Scalar::Int(..=16)) => Some('w'),
                    _ => None,
                };
                let types = self.packed_parts(held_as)?;
                let values = match argument.as_ref().filter(|_| !is_output) {
                    Some(datum) => self.input_parts(datum, held_as, given.constraint)?.into_iter().map(Some).collect(),
                    None => vec![None; types.len()],
                };
                let mut numbers = vec![index];
                if let [_, high] = values[..] {
                    numbers.push(all.len() + lowered.high_halves.len());
                    lowered.high_halves.push((if is_output { "={dx}" } else { "{dx}" }.into(), Type::I64, high));
                }
                if is_output {
                    lowered.outputs.push((index, Outcome::Results(numbers, held_as)));
                }
                (given.text.replace("*", ""), types[0].0, values[0])
            }
        };
        lowered.operands.push(operand);
        lowered.sizes.push(size);
        Ok(())
    }

    /// A narrow operand leaves the rest of its register open, but the moves of gcc and LLVM clear it.
    fn input_parts(&mut self, datum: &Datum, held_as: Ty, constraint: Constraint) -> Result<Limbs> {
        let held = self.reshape(datum, held_as)?;
        let mut parts = self.out.pack(&held).parts;
        if let Ty::Scalar(Scalar::Int(bits @ ..=64)) = held_as {
            let is_signed = bits > 1
                && self.out.known(parts[0]).is_some()
                && constraint.immediates.is_some_and(|(least, _)| least < 0);
            parts[0] = self.out.extend(parts[0], bits, if is_signed { Extension::Sign } else { Extension::Zero });
        }
        Ok(parts)
    }

    #[cold]
    fn unsuited(&self, given: &Given) -> crate::base::Diagnostic {
        let what = given.ty.map_or("memory".into(), |ty| format!("a `{}`", self.types.show(ty)));
        unsupported(format_args!("the constraint `{}` for {what}", shown(given.text)), "pass it in memory, with `m`")
    }
}

/// Turns `$1` and `${1}` into `${1:b}` where the operand has such a size.
fn with_sizes(mut template: &[u8], sizes: &[Option<char>]) -> Vec<u8> {
    let mut text = Vec::new();
    while let Some((before, rest)) = template.split_once_str("$") {
        text.extend(before.iter().chain(b"$"));
        let start = usize::from(rest.starts_with(b"{"));
        let end = start + rest[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let number = rest[start..end]
            .to_str_lossy()
            .parse::<usize>()
            .ok()
            .filter(|_| start == 0 || rest[end..].starts_with(b"}"));
        template = match number.and_then(|number| Some((number, (*sizes.get(number)?)?))) {
            Some((number, size)) => {
                text.extend(format!("{{{number}:{size}}}").bytes());
                &rest[end + start..]
            }
            None => {
                let (dollar, rest) = rest.split_at(usize::from(rest.starts_with(b"$")));
                text.extend_from_slice(dollar);
                rest
            }
        };
    }
    [&text, template].concat()
}
