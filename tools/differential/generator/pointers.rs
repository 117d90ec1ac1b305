//! What makes pointers hard to follow: variables that hold them, escapes, detours and comparisons.

use super::memory::Use;
use super::types::Passed;
use super::types::Type::{D, L, W};
use super::{Generator, Operand};

impl Generator {
    /// Points a pointer variable somewhere else.
    pub(super) fn redirect(&mut self) {
        let Some(pointer) = self.random.pick_where(&self.body.pointers, |_| true) else { return self.store() };
        let target = self.address(Passed::POINTEE, 1, Use::Keep, 1);
        let instruction = match self.random.one_in(2) {
            true => format!("select {}, {target}, {}", self.condition(0), self.read(&pointer)),
            false => format!("copy {target}"),
        };
        self.write(&pointer, &instruction);
    }

    /// Lets a callee write through an address that it finds in a global.
    pub(super) fn escape(&mut self) {
        emit!(self, "storel {}, $escaped", self.address(8, 1, Use::Write, 0));
        self.removable(Self::store);
        emit!(self, "call $poke()");
    }

    pub(super) fn compare_pointers(&mut self) {
        match self.random.below(8) {
            0 => self.test_weak_symbol(),
            1..4 => self.compare_objects(),
            _ => self.compare_within_object(),
        }
    }

    fn compare_within_object(&mut self) {
        let region = self.region(1, 1, Use::Read);
        let [left, right] = [(); 2].map(|()| match self.random.one_in(2) {
            true => {
                value!(self, L, "add {}, {}", region.base, value!(self, L, "and {}, {}", self.leaf(L), region.size - 1))
            }
            false => value!(self, L, "add {}, {}", region.base, self.random.within(0..=region.size)),
        });
        let result =
            value!(self, L, "{} {left}, {right}", self.random.pick(&["sub", "ceql", "cnel", "cultl", "cugel"]));
        self.consume(L, &result);
    }

    /// Asks whether two addresses are the same, which may lie in different objects.
    fn compare_objects(&mut self) {
        let [left, right] = [(); 2].map(|()| self.address(8, 1, Use::Read, 0));
        let result = value!(self, L, "{} {left}, {right}", self.random.pick(&["ceql", "cnel"]));
        self.consume(L, &result);
    }

    /// The same address, by a way that does not show where it points.
    pub(super) fn disguise(&mut self, address: &str) -> Operand {
        match self.random.below(8) {
            0 => {
                let key = value!(self, L, "copy {}", self.leaf(L));
                value!(self, L, "xor {}, {key}", value!(self, L, "xor {address}, {key}"))
            }
            1 => value!(self, L, "and {address}, {}", value!(self, L, "loadl $ones")),
            2 => value!(self, L, "cast {}", value!(self, D, "cast {address}")),
            3 => value!(self, L, "call $same(l {address})"),
            4 => {
                let (low, high) = (value!(self, L, "extuw {address}"), value!(self, L, "shr {address}, 32"));
                value!(self, L, "add {low}, {}", value!(self, L, "shl {high}, 32"))
            }
            5 => {
                emit!(self, "storel {address}, $parked");
                value!(self, L, "loadl $parked")
            }
            6 => {
                emit!(self, "xchgl {address}, $parked");
                emit!(self, "blit $parked, $copied, 8");
                value!(self, L, "loadl $copied")
            }
            _ => {
                let never = value!(self, W, "ceql {}, 0", value!(self, L, "loadl $ones"));
                let other = self.program.regions[0].base.clone();
                self.choose(L, &never, |_| other, |_| address.into())
            }
        }
    }
}
