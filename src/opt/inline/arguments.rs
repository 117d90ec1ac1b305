//! What a call's constant arguments leave of its callee.

use super::summary::size_of;
use crate::base::{BitSet, Budget};
use crate::ir::{Block, Function, Inst, Value};
use crate::opt::edit::{evaluated_from, taken_edge};

/// How many levels of arithmetic may lie between the arguments and a branch.
pub const DEPTH: u32 = 3;
/// A larger callee is not walked.
pub const LARGEST_WALKED: Budget<u32> = Budget::new(500, 1..=50_000);
/// Stands for an address, of which tests mostly ask whether it is null.
const SOME_ADDRESS: u64 = 1 << 32;

/// A bit for each of the first parameters that, with others, decides some branch.
pub fn deciding_params(function: &Function, blocks: &[Block]) -> u32 {
    let params = &function[Block::ENTRY].params;
    let mut deciding = 0;
    for selector in blocks.iter().filter_map(|&block| function[block].terminator.selector()) {
        let used = std::cell::Cell::new(0);
        let known = |value: Value| {
            function.as_constant(value).or_else(|| {
                let index = params.iter().take(32).position(|&param| param == value)?;
                used.set(used.get() | 1 << index);
                Some(1)
            })
        };
        deciding |= evaluated_from(function, selector, &known, DEPTH).map_or(0, |_| used.get());
    }
    deciding
}

/// The size of the blocks that can still run, given the leaves among `args`.
pub fn size_given(caller: &Function, args: &[Value], callee: &Function) -> u32 {
    let known = |value: Value| {
        callee.as_constant(value).or_else(|| {
            match caller[args[callee[Block::ENTRY].params.iter().take(32).position(|&param| param == value)?]] {
                Inst::Const { bits, .. } => Some(bits),
                leaf => matches!(leaf, Inst::Address { .. } | Inst::SlotAddress { .. }).then_some(SOME_ADDRESS),
            }
        })
    };
    let (mut reached, mut seen) = (vec![Block::ENTRY], BitSet::new(callee.blocks.len()));
    let (mut next, mut saved) = (0, 0);
    while let Some(&block) = reached.get(next) {
        let terminator = &callee[block].terminator;
        let mut edges = terminator.edges();
        if let Some(bits) = terminator.selector().and_then(|selector| evaluated_from(callee, selector, &known, DEPTH)) {
            let taken = taken_edge(terminator, bits);
            saved += edges.len() as u32;
            edges = &edges[taken..=taken];
        }
        reached.extend(edges.iter().map(|edge| edge.block).filter(|&block| seen.insert(block)));
        next += 1;
    }
    size_of(callee, &reached).saturating_sub(saved)
}
