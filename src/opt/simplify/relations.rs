//! What the branches above a block have proved about its values, and which comparisons that decides.

use super::Simplifier;
use crate::base::{Budget, IndexVec};
use crate::ir::{BinaryOp, Block, Condition, Function, Inst, Type, Value, evaluate};

/// How many of the latest facts about a value are consulted.
const MOST_FACTS: Budget<usize> = Budget::new(12, 1..=1000);
/// How many levels of arithmetic may lie between comparisons and the test of what they gave.
const DEEPEST_ORDER: u32 = 4;

/// A set of the ways in which two values can compare. Integers have a signed and an unsigned order, and floats use only
/// the first, with [`UNORDERED`] for a NaN.
type Outcomes = u8;

const EQUAL: Outcomes = 0b000001;
const LESS: Outcomes = 0b000110;
const GREATER: Outcomes = 0b011000;
const BELOW: Outcomes = 0b001010;
const ABOVE: Outcomes = 0b010100;
const UNORDERED: Outcomes = 0b100000;

fn all_outcomes(ty: Type) -> Outcomes {
    EQUAL | LESS | GREATER | if ty.is_float() { UNORDERED } else { 0 }
}

fn outcomes_of(condition: Condition, ty: Type) -> Outcomes {
    use Condition::*;
    match condition {
        Equal => EQUAL,
        NotEqual => all_outcomes(ty) & !EQUAL,
        SignedLess | FloatLess => LESS,
        SignedLessEqual | FloatLessEqual => LESS | EQUAL,
        SignedGreater | FloatGreater => GREATER,
        SignedGreaterEqual | FloatGreaterEqual => GREATER | EQUAL,
        UnsignedLess => BELOW,
        UnsignedLessEqual => BELOW | EQUAL,
        UnsignedGreater => ABOVE,
        UnsignedGreaterEqual => ABOVE | EQUAL,
        Ordered => LESS | GREATER | EQUAL,
        Unordered => UNORDERED,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Other {
    Integer(u64),
    Value(Value),
}

/// A comparison, written the same way as its mirror image.
#[derive(Clone, Copy)]
struct Relation {
    subject: Value,
    other: Other,
    outcomes: Outcomes,
}

impl Relation {
    fn new(function: &Function, mut condition: Condition, mut lhs: Value, mut rhs: Value) -> Self {
        if rhs < lhs && !function[rhs].is_leaf() || function[lhs].is_leaf() {
            (condition, lhs, rhs) = (condition.swapped(), rhs, lhs);
        }
        let ty = function.type_of(lhs);
        let other = function.as_constant(rhs).filter(|_| ty.is_integer()).map_or(Other::Value(rhs), Other::Integer);
        Self { subject: lhs, other, outcomes: outcomes_of(condition, ty) }
    }

    fn of(function: &Function, condition: Value) -> Self {
        match function[condition] {
            Inst::Compare { condition, lhs, rhs, .. } => Self::new(function, condition, lhs, rhs),
            _ => Self { subject: condition, other: Other::Integer(0), outcomes: LESS | GREATER },
        }
    }
}

/// It holds in all that `scope` dominates.
#[derive(Clone, Copy)]
struct Fact {
    scope: Block,
    other: Other,
    outcomes: Outcomes,
    /// The fact before it about the same value, whose scope holds its own.
    earlier: u32,
}

/// Facts are numbered from one.
pub struct Relations {
    facts: Vec<Fact>,
    latest: IndexVec<Value, u32>,
}

impl Relations {
    pub fn new(function: &Function) -> Self {
        Self { facts: Vec::new(), latest: IndexVec::filled(0, function.value_count()) }
    }

    fn get(&self, number: u32) -> Option<Fact> {
        self.facts.get((number as usize).wrapping_sub(1)).copied()
    }
}

/// The least and the greatest that an integer can be, in one of its two orders.
#[derive(Clone, Copy)]
struct Bounds(i128, i128);

impl Bounds {
    fn narrow(&mut self, outcomes: Outcomes, [less, greater]: [Outcomes; 2], constant: i128) {
        let gap = i128::from(outcomes & EQUAL == 0);
        if outcomes & less == 0 || constant == self.0 {
            self.0 = self.0.max(constant + gap);
        }
        if outcomes & greater == 0 || constant == self.1 {
            self.1 = self.1.min(constant - gap);
        }
    }

    fn outcomes(self, [less, greater]: [Outcomes; 2], constant: i128) -> Outcomes {
        let when = |holds: bool, outcomes: Outcomes| if holds { outcomes } else { 0 };
        when(self.0 < constant, less)
            | when(self.1 > constant, greater)
            | when((self.0..=self.1).contains(&constant), EQUAL)
    }
}

/// What a value is, given the outcome of the one `pair` of integers that it compares.
fn number_for(
    function: &Function,
    value: Value,
    outcome: Outcomes,
    pair: &mut Option<(Type, Value, Value)>,
    depth: u32,
) -> Option<u64> {
    let mut operand = |operand: Value| number_for(function, operand, outcome, pair, depth.checked_sub(1)?);
    match function[value] {
        Inst::Const { ty, bits } if ty.is_integer() => Some(bits),
        Inst::Unary { op, ty, arg } if ty.is_integer() => Some(evaluate::unary(op, ty, operand(arg)?)),
        Inst::Binary { op, ty, lhs, rhs, .. } if ty.is_integer() => {
            evaluate::binary(op, ty, operand(lhs)?, operand(rhs)?)
        }
        Inst::Select { condition, if_true, if_false, .. } => {
            let chosen = if operand(condition)? != 0 { if_true } else { if_false };
            operand(chosen)
        }
        Inst::Compare { condition, ty, lhs, rhs } if ty.is_integer() => {
            let (_, first, second) = *pair.get_or_insert((ty, lhs, rhs));
            let ways = [((lhs, rhs), condition), ((rhs, lhs), condition.swapped())];
            let (_, condition) = ways.into_iter().find(|way| way.0 == (first, second))?;
            Some(u64::from(outcomes_of(condition, ty) & outcome != 0))
        }
        _ => None,
    }
}

impl Simplifier<'_> {
    /// Notes that a condition holds, or fails, in all that the current block dominates.
    pub(super) fn learn(&mut self, condition: Value, holds: bool) {
        self.learn_alone(condition, holds);
        if let Inst::Binary { op, lhs, rhs, .. } = self.function[condition]
            && op == if holds { BinaryOp::And } else { BinaryOp::Or }
        {
            [lhs, rhs].into_iter().for_each(|part| self.learn_alone(part, holds));
        }
    }

    fn learn_alone(&mut self, condition: Value, holds: bool) {
        let mut relation = Relation::of(self.function, condition);
        if !holds {
            relation.outcomes ^= all_outcomes(self.function.type_of(relation.subject));
        }
        self.note(relation);
    }

    pub(super) fn learn_key(&mut self, subject: Value, key: u64) {
        self.note(Relation { subject, other: Other::Integer(key), outcomes: EQUAL });
    }

    fn note(&mut self, Relation { subject, other, outcomes }: Relation) {
        let earlier = self.latest_fact(subject);
        let Relations { facts, latest } = &mut self.relations;
        facts.push(Fact { scope: self.block, other, outcomes, earlier });
        if subject.index() >= latest.len() {
            latest.as_vec_mut().resize(subject.index() + 1, 0);
        }
        latest[subject] = facts.len() as u32;
    }

    /// In a preorder, a scope that has been left is never entered again.
    #[inline]
    fn latest_fact(&mut self, subject: Value) -> u32 {
        let mut number = self.relations.latest.get(subject.index()).copied().unwrap_or(0);
        while let Some(fact) = self.relations.get(number).filter(|it| !self.dominators.dominates(it.scope, self.block))
        {
            number = fact.earlier;
            self.relations.latest[subject] = number;
        }
        number
    }

    /// Whether a condition is known to hold here, or to fail.
    pub(super) fn truth(&mut self, condition: Value) -> Option<bool> {
        match self.function.as_constant(condition) {
            Some(bits) => Some(bits != 0),
            None => self.decide(Relation::of(self.function, condition)),
        }
    }

    pub(super) fn truth_of(&mut self, condition: Condition, lhs: Value, rhs: Value) -> Option<bool> {
        self.decide(Relation::new(self.function, condition, lhs, rhs))
    }

    /// A test of a number that is made of the comparisons of two integers, as one comparison of those. A three-way
    /// comparison gives such a number.
    pub(super) fn as_one_comparison(&self, condition: Condition, number: Value, constant: u64) -> Option<Inst> {
        use Condition::*;
        let (function, mut pair, mut outcomes) = (&*self.function, None, 0);
        for outcome in [EQUAL, LESS & BELOW, LESS & ABOVE, GREATER & BELOW, GREATER & ABOVE] {
            let bits = number_for(function, number, outcome, &mut pair, DEEPEST_ORDER)?;
            outcomes |=
                if evaluate::compare(condition, function.type_of(number), bits, constant) { outcome } else { 0 };
        }
        let (ty, lhs, rhs) = pair?;
        let lesser = [Equal, NotEqual, SignedLess, SignedLessEqual, UnsignedLess, UnsignedLessEqual];
        let mut all = lesser.into_iter().flat_map(|condition| [condition, condition.swapped()]);
        all.find(|&it| outcomes_of(it, ty) == outcomes).map(|condition| Inst::Compare { condition, ty, lhs, rhs })
    }

    pub(super) fn is_found_non_negative(&mut self, value: Value) -> bool {
        let latest = self.latest_fact(value);
        self.bounds(value, latest)[0].0 >= 0
    }

    /// The one number that an integer can be here.
    pub(super) fn sole_number(&mut self, value: Value) -> Option<u64> {
        self.function.as_constant(value).or_else(|| {
            let latest = self.latest_fact(value);
            let [_, Bounds(least, most)] = self.bounds(value, latest);
            (least == most).then_some(least as u64)
        })
    }

    #[inline]
    fn decide(&mut self, Relation { subject, other, outcomes }: Relation) -> Option<bool> {
        let latest = Some(self.latest_fact(subject)).filter(|&latest| latest > 0)?;
        let ty = self.function.type_of(subject);
        let alike = self.facts(latest).filter(|fact| fact.other == other);
        let mut possible = alike.fold(all_outcomes(ty), |possible, fact| possible & fact.outcomes);
        if let Other::Integer(bits) = other {
            let [signed, unsigned] = self.bounds(subject, latest);
            possible &= signed.outcomes([LESS, GREATER], ty.signed(bits).into());
            possible &= unsigned.outcomes([BELOW, ABOVE], bits.into());
        }
        (possible & outcomes == 0 || possible & !outcomes == 0).then_some(possible & outcomes != 0)
    }

    fn facts(&self, latest: u32) -> impl Iterator<Item = Fact> {
        std::iter::successors(self.relations.get(latest), |fact| self.relations.get(fact.earlier))
            .take(MOST_FACTS.get())
    }

    /// The signed bounds of an integer, and the unsigned ones.
    fn bounds(&self, value: Value, latest: u32) -> [Bounds; 2] {
        let ty = self.function.type_of(value);
        let greatest = i128::from(ty.mask() >> 1);
        let (mut signed, mut unsigned) = (Bounds(-greatest - 1, greatest), Bounds(0, self.bits(value).into()));
        for fact in self.facts(latest) {
            if let Other::Integer(bits) = fact.other {
                signed.narrow(fact.outcomes, [LESS, GREATER], ty.signed(bits).into());
                unsigned.narrow(fact.outcomes, [BELOW, ABOVE], bits.into());
            }
        }
        // Without a sign, the two orders are one.
        if signed.0 >= 0 || unsigned.1 <= greatest {
            return [Bounds(signed.0.max(unsigned.0), signed.1.min(unsigned.1)); 2];
        }
        [signed, unsigned]
    }
}
