//! What the checker knows of the stack slots: a persistent radix tree.
//!
//! Every block keeps a copy, and differs from its predecessor in a few slots. Copies share the rest, so neither memory nor
//! time is the product of blocks and live values.

use std::rc::Rc;

use smallvec::SmallVec;

use super::VReg;

/// The virtual registers whose current value a location holds.
pub type Contents = SmallVec<[VReg; 4]>;

const DIGIT_BITS: u32 = 3;

/// `None` knows nothing.
type Tree = Option<Rc<Node>>;

#[derive(Clone)]
enum Node {
    Leaf(Contents),
    Branch([Tree; 1 << DIGIT_BITS]),
}

#[derive(Clone)]
pub struct SlotFacts {
    root: Tree,
    levels: u32,
}

impl SlotFacts {
    pub fn new(slot_count: u32) -> Self {
        Self { root: None, levels: (u32::BITS - slot_count.leading_zeros()).div_ceil(DIGIT_BITS) }
    }

    fn digits(&self, slot: u32) -> impl Iterator<Item = usize> + use<> {
        assert!(u64::from(slot) >> (self.levels * DIGIT_BITS) == 0, "slot {slot} is outside the frame");
        (0..self.levels).rev().map(move |level| (slot >> (level * DIGIT_BITS)) as usize % (1 << DIGIT_BITS))
    }

    pub fn get(&self, slot: u32) -> &[VReg] {
        fn child(node: &Node, digit: usize) -> Option<&Node> {
            if let Node::Branch(children) = node { children[digit].as_deref() } else { None }
        }
        match self.root.as_deref().and_then(|root| self.digits(slot).try_fold(root, child)) {
            Some(Node::Leaf(contents)) => contents,
            _ => &[],
        }
    }

    pub fn set(&mut self, slot: u32, contents: &[VReg]) {
        if self.get(slot) == contents {
            return;
        }
        let leaf = self.digits(slot).fold(&mut self.root, |tree, digit| {
            match Rc::make_mut(tree.get_or_insert_with(|| Rc::new(Node::Branch(Default::default())))) {
                Node::Branch(children) => &mut children[digit],
                Node::Leaf(_) => unreachable!("all leaves are at one depth"),
            }
        });
        *leaf = Some(Rc::new(Node::Leaf(contents.into())));
    }

    /// Keeps what `other` has too, and says whether anything was lost.
    pub fn meet(&mut self, other: &Self) -> bool {
        reduced(&self.root, &other.root).map(|root| self.root = root).is_some()
    }
}

/// What is left of `own` once it has only what `other` has too, if that is less than all of it.
fn reduced(own: &Tree, other: &Tree) -> Option<Tree> {
    let (own, Some(other)) = (own.as_ref()?, other) else { return Some(None) };
    let node = match (&**own, &**other) {
        _ if Rc::ptr_eq(own, other) => return None,
        (Node::Leaf(own), Node::Leaf(other)) => {
            let shared: Contents = own.iter().copied().filter(|vreg| other.contains(vreg)).collect();
            (shared.len() < own.len()).then_some(Node::Leaf(shared))?
        }
        (Node::Branch(own), Node::Branch(other)) => {
            let mut children = None;
            for (digit, child) in (0..own.len()).filter_map(|digit| Some((digit, reduced(&own[digit], &other[digit])?)))
            {
                children.get_or_insert_with(|| own.clone())[digit] = child;
            }
            Node::Branch(children?)
        }
        _ => unreachable!("all leaves are at one depth"),
    };
    Some(Some(Rc::new(node)))
}
