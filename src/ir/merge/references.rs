//! The symbols that a definition names.

use crate::ir::{AggregateId, DataItem, Definition, Stub, SymbolId};

/// Visits every symbol that [`renumber`] would. A function's unused leaves count.
pub fn visit(definition: &Definition, mut visit: impl FnMut(SymbolId)) {
    match *definition {
        Definition::Function(ref function) => function.symbols().for_each(visit),
        Definition::Data(ref data) => {
            for item in &data.items {
                if let DataItem::Address { symbol, .. } | DataItem::Relative { symbol, .. } = *item {
                    visit(symbol);
                }
            }
        }
        Definition::Assembly(ref own) => own.symbols.iter().copied().for_each(visit),
        Definition::Alias { target, .. }
        | Definition::Label { owner: target }
        | Definition::Stub(Stub::Entry { start: target } | Stub::Indirect { resolver: target }) => visit(target),
        Definition::Stub(
            Stub::SyscallThunk { syscall: a, errno_location: b } | Stub::ThreadAddress { variable: a, look_up: b },
        ) => {
            visit(a);
            visit(b);
        }
        Definition::Undefined
        | Definition::Stub(Stub::Clone | Stub::Capture | Stub::Land | Stub::Switch | Stub::SignalReturn) => {}
    }
}

pub fn renumber(
    definition: &mut Definition,
    symbols: impl Fn(SymbolId) -> SymbolId,
    aggregates: impl Fn(AggregateId) -> AggregateId,
) {
    match definition {
        Definition::Function(function) => function.renumber(symbols, aggregates),
        Definition::Data(data) => {
            for item in &mut data.items {
                if let DataItem::Address { symbol, .. } | DataItem::Relative { symbol, .. } = item {
                    *symbol = symbols(*symbol);
                }
            }
        }
        Definition::Assembly(own) => own.symbols.iter_mut().for_each(|symbol| *symbol = symbols(*symbol)),
        Definition::Alias { target, .. }
        | Definition::Label { owner: target }
        | Definition::Stub(Stub::Entry { start: target } | Stub::Indirect { resolver: target }) => {
            *target = symbols(*target);
        }
        Definition::Stub(
            Stub::SyscallThunk { syscall: a, errno_location: b } | Stub::ThreadAddress { variable: a, look_up: b },
        ) => {
            (*a, *b) = (symbols(*a), symbols(*b));
        }
        Definition::Undefined
        | Definition::Stub(Stub::Clone | Stub::Capture | Stub::Land | Stub::Switch | Stub::SignalReturn) => {}
    }
}
