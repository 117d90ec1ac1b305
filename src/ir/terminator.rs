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
        odds: Odds,
    },
    Switch(Box<Switch>),
    /// One value for each result of the signature, or none at all, which leaves the results unspecified.
    Return(List),
    /// The block's last instruction is a call. Control takes the first edge if that returns, and the second, to an
    /// [`Inst::LandingPad`](super::Inst::LandingPad), if it unwinds. Its results exist only along the first.
    Invoke([Edge; 2]),
    /// The block's last instruction is a call that takes the function's place: the frame is gone when the callee starts,
    /// and the callee's results are the function's.
    TailCall,
    /// Goes on unwinding. It lists the exception, the selector, and the routine to call with the exception.
    Resume(List),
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
    /// How often the frontend expects each edge to be taken. Empty if it did not say.
    pub weights: Vec<u32>,
}

/// How often the frontend expects a branch to take its first edge, in 65,536ths. Zero if it did not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Odds(u16);

impl Odds {
    pub const UNKNOWN: Self = Self(0);
    const WHOLE: u32 = 1 << 16;

    pub fn from_weights([first, second]: [u32; 2]) -> Self {
        let share = (u64::from(first) * u64::from(Self::WHOLE)).checked_div(u64::from(first) + u64::from(second));
        share.map_or(Self::UNKNOWN, |share| Self(share.clamp(1, u16::MAX.into()) as u16))
    }

    pub fn weights(self) -> Option<[u32; 2]> {
        (self != Self::UNKNOWN).then(|| [self.0.into(), Self::WHOLE - u32::from(self.0)])
    }
}

impl Switch {
    pub fn new(ty: Type, value: Value, keys: Vec<u64>, edges: Vec<Edge>) -> Self {
        Self { ty, value, keys, edges, weights: Vec::new() }
    }

    /// The index of the edge that is taken for `key`.
    pub fn edge_index(&self, key: u64) -> usize {
        self.keys.binary_search(&key).unwrap_or(self.keys.len())
    }
}

impl Terminator {
    /// A branch of which nothing is expected.
    pub const fn branch(condition: Value, edges: [Edge; 2]) -> Self {
        Terminator::Branch { condition, edges, odds: Odds::UNKNOWN }
    }

    #[inline]
    pub fn edges(&self) -> &[Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_ref(edge),
            Terminator::Branch { edges, .. } | Terminator::Invoke(edges) => edges,
            Terminator::Switch(switch) => &switch.edges,
            Terminator::Return(_)
            | Terminator::TailCall
            | Terminator::Resume(_)
            | Terminator::Trap
            | Terminator::Unreachable => &[],
        }
    }

    #[inline]
    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_mut(edge),
            Terminator::Branch { edges, .. } | Terminator::Invoke(edges) => edges,
            Terminator::Switch(switch) => &mut switch.edges,
            Terminator::Return(_)
            | Terminator::TailCall
            | Terminator::Resume(_)
            | Terminator::Trap
            | Terminator::Unreachable => &mut [],
        }
    }

    /// Its operands other than a selector and its edges' arguments.
    #[inline]
    pub fn list(&self) -> List {
        match *self {
            Terminator::Return(list) | Terminator::Resume(list) => list,
            _ => List::EMPTY,
        }
    }

    /// Whether nothing may follow the block's last instruction.
    #[inline]
    pub fn ends_in_call(&self) -> bool {
        matches!(self, Terminator::Invoke(_) | Terminator::TailCall)
    }

    /// Whether the function's caller goes on after it.
    pub fn returns(&self) -> bool {
        matches!(self, Terminator::Return(_) | Terminator::TailCall)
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
