//! What a symbol of IL refers to, and which numbers its syscalls can have.
//!
//! The IR is as it was read, so the answer is the same for every level of optimization.

use syscalls::x86_64::Sysno;

use super::embedded::{numbers_in_data, numbers_in_template};
use super::explore::{How, Site};
use super::unlinked::{Contents, Link, Target};
use crate::analysis::{Traced, Tracer};
use crate::asm::Instance;
use crate::base::BitSet;
use crate::ir::{AbiType, DataItem, Definition, Function, Inst, Section, Signature, Stub, Symbol, SymbolId, Value};
use crate::scan::x86::ARGUMENT_REGISTERS;
use crate::scan::{Origins, Place};

fn link(symbol: SymbolId, offset: i64, how: How) -> Link {
    Link { target: Target::Il(symbol), offset, how }
}

/// For a definition that is not a function.
pub(super) fn contents(symbol: &Symbol) -> Contents {
    let mut contents = Contents::default();
    match symbol.definition {
        Definition::Data(ref data) => {
            if symbol.section.as_ref().is_some_and(Section::is_executable) {
                contents.numbers = numbers_in_data(data);
            }
            for item in &data.items {
                if let DataItem::Address { symbol, offset, .. } | DataItem::Relative { symbol, offset, .. } = *item {
                    contents.links.push(link(symbol, offset, How::Hold(None)));
                }
            }
        }
        Definition::Alias { target, offset } => contents.links.push(link(target, offset, How::Hold(None))),
        Definition::Stub(Stub::Entry { start } | Stub::Indirect { resolver: start }) => {
            contents.links.push(link(start, 0, How::Call(None)))
        }
        Definition::Stub(Stub::SyscallThunk { .. }) => contents.numbers.is_open = true,
        Definition::Stub(Stub::Capture | Stub::Land | Stub::Switch) => {}
        Definition::Stub(Stub::Clone) => contents.numbers.constants.push(Sysno::clone as u32),
        Definition::Stub(Stub::SignalReturn) => contents.numbers.constants.push(Sysno::rt_sigreturn as u32),
        Definition::Stub(Stub::ThreadAddress { variable, look_up }) => {
            contents.links.extend([link(variable, 0, How::Hold(None)), link(look_up, 0, How::Call(None))])
        }
        Definition::Assembly(ref own) => {
            contents.numbers = numbers_in_template(Ok(Instance::of_module(own)));
            contents.links.extend(own.symbols.iter().map(|&symbol| link(symbol, 0, How::Hold(None))));
        }
        Definition::Label { owner } => contents.links.push(link(owner, 0, How::Hold(None))),
        Definition::Function(_) | Definition::Undefined => {}
    }
    contents
}

/// The register of each parameter, as far as that can be told without classifying an aggregate.
fn registers(signature: &Signature) -> impl Iterator<Item = (usize, u8)> {
    let is_scalar = |ty: &AbiType| !matches!(ty, AbiType::Aggregate(_));
    let known = if signature.results.iter().all(is_scalar) { &signature.params[..] } else { &[] };
    let params = known.iter().take_while(move |ty| is_scalar(ty)).enumerate();
    let integers = params.filter(|(_, ty)| **ty != AbiType::Environment && ty.ty().is_integer());
    // The upper bits of a narrow one are unspecified.
    let whole = integers.zip(ARGUMENT_REGISTERS).filter(|((_, ty), _)| matches!(ty, AbiType::Scalar(_)));
    whole.map(|((index, _), register)| (index, register))
}

/// A function, with what it takes to follow its values back to their constants.
pub struct Body<'a>(Tracer<'a>);

impl<'a> Body<'a> {
    pub fn new(function: &'a Function) -> Self {
        Self(Tracer::new(function))
    }

    pub(super) fn contents(&mut self) -> Contents {
        let function = self.0.function;
        let mut contents = Contents::default();
        let (mut numbers, mut in_templates) = (Vec::new(), Origins::default());
        let mut mention = |operand: Value, how| {
            if let Inst::Address { symbol, offset } | Inst::ThreadAddress { symbol, offset } = function[operand] {
                contents.links.push(link(symbol, offset, how));
            }
        };
        for &block in self.0.cfg.order() {
            for &value in &function[block].insts {
                match function[value] {
                    Inst::Call { callee, args, .. } => {
                        mention(callee, How::Call(Some(value.index())));
                        function[args].iter().for_each(|&argument| mention(argument, How::Hold(None)));
                    }
                    _ => function.for_each_operand(value, |operand| mention(operand, How::Hold(None))),
                }
                if let Inst::Syscall { args, .. } = function[value] {
                    numbers.push(function[args][0]);
                } else if let Inst::Assembly { .. } = function[value] {
                    in_templates.add(numbers_in_template(Instance::sample(function, value)));
                }
            }
            function.for_each_terminator_operand(block, |operand| mention(operand, How::Hold(None)));
        }
        // An address that no instruction has as an operand is used in some other way, as a personality routine is.
        let mut operands = BitSet::new(function.value_count());
        for (block, data) in function.blocks.entries() {
            data.insts.iter().for_each(|&value| function.for_each_operand(value, |it| _ = operands.insert(it)));
            function.for_each_terminator_operand(block, |it| _ = operands.insert(it));
        }
        function.leaves().filter(|&leaf| !operands.contains(leaf)).for_each(|leaf| mention(leaf, How::Hold(None)));
        contents.numbers = self.numbers(numbers);
        contents.numbers.add(in_templates);
        contents
    }

    /// What a call passes in a place.
    pub(super) fn argument(&mut self, call: Site, place: Place) -> Origins {
        let function = self.0.function;
        let Inst::Call { args, signature, .. } = function[Value::new(call)] else { return Origins::open() };
        match registers(&function[signature]).find(|&(_, holder)| Place::Register(holder) == place) {
            Some((index, _)) => self.numbers(vec![function[args][index]]),
            None => Origins::open(),
        }
    }

    fn numbers(&mut self, values: Vec<Value>) -> Origins {
        let Traced { constants, params, is_open } = self.0.trace(values);
        let place = |&index: &usize| registers(&self.0.function.signature).find(|&(param, _)| param == index);
        let incoming: Vec<_> = params.iter().filter_map(place).map(|(_, it)| (0, Place::Register(it))).collect();
        Origins { constants, is_open: is_open || incoming.len() < params.len(), incoming }
    }
}
