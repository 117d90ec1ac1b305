//! How a block ends.

use super::{Block, List, Type, Value};

/// A jump to `block` that gives its parameters the values `args`, all at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub block: Block,
    pub args: List,
}

impl Edge {
    /// An edge to a block without parameters.
    pub const fn to(block: Block) -> Self {
        Self { block, args: List::EMPTY }
    }
}

/// Several edges may lead to one block, with the same arguments or others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Terminator {
    Jump(Edge),
    /// Takes the first edge when the `I32` condition is not zero.
    Branch {
        condition: Value,
        edges: [Edge; 2],
    },
    Switch(Box<Switch>),
    /// One value for each result of the signature, or none at all, which leaves the results unspecified.
    Return(List),
    /// Raises SIGILL.
    Trap,
    /// The program promises never to get here.
    #[default]
    Unreachable,
}

/// A many-way branch. With dense keys and an unreachable default it is an indirect branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Switch {
    pub ty: Type,
    pub value: Value,
    /// Strictly increasing, and zero above the type's width.
    pub keys: Vec<u64>,
    /// One for each key, then the default.
    pub edges: Vec<Edge>,
}

impl Switch {
    /// The index of the edge that is taken for `key`.
    pub fn edge_index(&self, key: u64) -> usize {
        self.keys.binary_search(&key).unwrap_or(self.keys.len())
    }
}

impl Terminator {
    #[inline]
    pub fn edges(&self) -> &[Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_ref(edge),
            Terminator::Branch { edges, .. } => edges,
            Terminator::Switch(switch) => &switch.edges,
            Terminator::Return(_) | Terminator::Trap | Terminator::Unreachable => &[],
        }
    }

    #[inline]
    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_mut(edge),
            Terminator::Branch { edges, .. } => edges,
            Terminator::Switch(switch) => &mut switch.edges,
            Terminator::Return(_) | Terminator::Trap | Terminator::Unreachable => &mut [],
        }
    }

    /// The value that chooses among the edges.
    #[inline]
    pub fn selector(&self) -> Option<Value> {
        match self {
            Terminator::Branch { condition, .. } => Some(*condition),
            Terminator::Switch(switch) => Some(switch.value),
            _ => None,
        }
    }
}
