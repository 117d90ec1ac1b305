//! Keeps variables visible through the passes. Each function here does nothing unless there is debug information.
//!
//! None of it is needed for the information to stay right: a pass that calls nothing here only loses variables. The
//! exceptions are a pass that replaces values after it has changed the flow, which must call [`drop_lost_values`] in
//! between, and one that copies a block to a place that the block dominates, which must call [`redirect`].

mod inlined;
mod promoted;

pub use self::inlined::Inlined;
pub use self::promoted::Promoted;
pub use crate::analysis::drop_lost_values;
use crate::base::{IndexVec, Position};
use crate::ir::debug::{Base, Expression, Fragment, FragmentList};
use crate::ir::{Block, Effect, Function, Value};

/// Makes the variables that name a value name what has replaced it.
pub fn replace(function: &mut Function, mut replacement: impl FnMut(Value) -> Value) {
    let Some(mut debug) = function.debug.take() else { return };
    for Fragment { expression, .. } in debug.fragments.iter_mut() {
        if let Base::Value(value) = expression.base
            && let Some(replaced) = Expression::of(function, replacement(value)).and_then(|it| expression.on(it))
        {
            *expression = replaced;
        }
    }
    function.debug = Some(debug);
}

/// Within one block, makes the variables that name a value look where `target` says, if it says anything.
pub fn redirect(function: &mut Function, block: Block, target: impl Fn(&Function, Value) -> Option<Expression>) {
    let Some(mut debug) = function.debug.take() else { return };
    let (mut previous, mut list) = ((FragmentList::default(), FragmentList::default()), Vec::new());
    for index in 0..=function[block].insts.len() {
        let position = function.position_at(block, index);
        let old = debug.location(position).fragments;
        if old != previous.0 {
            list.clear();
            list.extend_from_slice(debug.list(old));
            list.retain_mut(|id| {
                let fragment = debug.fragments[*id];
                let Base::Value(value) = fragment.expression.base else { return true };
                let Some(inner) = target(function, value).filter(|it| it.base != Base::Value(value)) else {
                    return true;
                };
                let Some(expression) = fragment.expression.on(inner) else { return false };
                *id = debug.fragments.push(Fragment { expression, ..fragment });
                true
            });
            previous = (old, if list == debug.list(old) { old } else { debug.add_list(&list) });
        }
        function.set_position_at(block, index, debug.with_fragments(position, previous.1));
    }
    function.debug = Some(debug);
}

/// The same place in the source, where no variable is in a register. It suits code that does several rounds of a loop at once.
pub fn without_values(function: &mut Function, position: Position) -> Position {
    function.debug.as_mut().map_or(position, |debug| debug.with_fragments(position, FragmentList::default()))
}

/// Where each instruction was before the passes that move single instructions.
pub struct Order(IndexVec<Value, Option<(Block, u32)>>);

impl Order {
    pub fn of(function: &Function) -> Option<Self> {
        function.debug.as_ref()?;
        let mut places = IndexVec::filled(None, function.value_count());
        for (block, data) in function.blocks.entries() {
            data.insts.iter().zip(0..).for_each(|(&value, index)| places[value] = Some((block, index)));
        }
        Some(Self(places))
    }

    /// Gives each instruction that has moved the location of a neighbour that has not. With its own, a debugger would
    /// stop at its line too early, too late or on a path that skips it, and show the memory of another time.
    pub fn relocate_moved(&self, function: &mut Function) {
        let mut moved = Vec::new();
        for block in function.blocks.indices() {
            let (mut latest, mut neighbour) = (0, None);
            for index in 0..function[block].insts.len() {
                let value = function[block].insts[index];
                match self.0.get(value.index()).copied().flatten() {
                    _ if function[value].effect() == Effect::Acts && !self.is_in(value, block) => {}
                    Some((home, rank)) if home == block && rank >= latest => latest = rank,
                    _ => {
                        neighbour.into_iter().for_each(|position| function.set_position(value, position));
                        moved.extend(neighbour.is_none().then_some(value));
                        continue;
                    }
                }
                let position = *neighbour.insert(function.position_of(value));
                moved.drain(..).for_each(|value| function.set_position(value, position));
            }
            moved.drain(..).for_each(|value| function.set_position(value, function[block].position));
        }
    }

    fn is_in(&self, value: Value, block: Block) -> bool {
        matches!(self.0.get(value.index()), Some(&Some((home, _))) if home == block)
    }
}
