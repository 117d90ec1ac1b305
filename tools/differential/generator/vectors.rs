//! Vectors that live across other statements, loops and calls, and that meet scalars in memory.
//!
//! Each operation by itself is held to the processor elsewhere, so the lanes here are integers, which have no NaNs.

use super::memory::Use;
use super::types::Type::{self, L, W};
use super::{Generator, Operand};

/// Variables of one vector type.
struct Group {
    letter: char,
    size: usize,
    names: Vec<Operand>,
}

struct Lanes {
    /// Such as `4w`.
    suffix: String,
    letter: char,
    count: usize,
    scalar: Type,
}

impl Generator {
    pub(super) fn vectors(&mut self) {
        let (letter, size) = if self.program.has_long_vectors && self.random.one_in(2) { ('y', 32) } else { ('x', 16) };
        let mut group = Group { letter, size, names: Vec::new() };
        for _ in 0..self.random.pick(&[1, 2, 3, 3, 5, 16]) {
            let (lanes, name) = (self.lanes(&group), self.name("%v"));
            match self.random.below(3) {
                0 => emit!(self, "{name} ={letter} splat.{} {}", lanes.suffix, self.leaf(lanes.scalar)),
                1 => emit!(self, "{name} ={letter} copy {}", self.vector_constant(&group)),
                _ => emit!(self, "{name} ={letter} load {}", self.address(size, 1, Use::Read, 0)),
            }
            group.names.push(name);
        }
        self.vector_steps(&group);
        if self.random.one_in(2) {
            let (counter, [again, done]) = (self.name("%v"), self.labels());
            emit!(self, "{counter} =w copy 3\n{again}");
            self.body.repeats *= 3;
            self.scoped(|generator| generator.vector_steps(&group));
            self.body.repeats /= 3;
            emit!(self, "{counter} =w sub {counter}, 1\n\tjnz {counter}, {again}, {done}\n{done}");
        }
        for name in &group.names {
            self.removable(|generator| {
                let spread = value!(generator, letter, "mul.{}h {name}, {}", size / 2, generator.odd_factors(size / 2));
                let folded = value!(generator, L, "reduce.add.{}l {spread}", size / 8);
                generator.observe(L, &folded);
            });
        }
    }

    fn odd_factors(&mut self, count: usize) -> String {
        format!("h({})", (0..count).map(|lane| (2 * lane + 1).to_string()).collect::<Vec<_>>().join(", "))
    }

    fn lanes(&mut self, group: &Group) -> Lanes {
        let (letter, bytes, scalar) = self.random.pick(&[('b', 1, W), ('h', 2, W), ('w', 4, W), ('l', 8, L)]);
        let count = group.size / bytes;
        Lanes { suffix: format!("{count}{letter}"), letter, count, scalar }
    }

    fn vector_constant(&mut self, group: &Group) -> Operand {
        let Lanes { letter, count, .. } = self.lanes(group);
        let numbers: Vec<_> =
            (0..self.random.pick(&[1, 1, count])).map(|_| self.random.integer().to_string()).collect();
        format!("{letter}({})", numbers.join(", "))
    }

    fn vector_operand(&mut self, group: &Group) -> Operand {
        if self.random.one_in(5) { self.vector_constant(group) } else { self.random.pick(&group.names) }
    }

    fn vector_steps(&mut self, group: &Group) {
        (0..self.random.within(1..=6)).for_each(|_| self.removable(|generator| generator.vector_step(group)));
    }

    fn vector_step(&mut self, group: &Group) {
        let (&Group { letter, size, .. }, lanes) = (group, self.lanes(group));
        let Lanes { suffix, count, scalar, .. } = &lanes;
        let (target, [a, b]) = (self.random.pick(&group.names), [(); 2].map(|()| self.vector_operand(group)));
        let instruction = match self.random.below(14) {
            0 => return self.scoped(Self::statement),
            1 => return emit!(self, "store{letter} {a}, {}", self.address(size, 1, Use::Write, 0)),
            2 => return emit!(self, "maskstore.{suffix} {a}, {b}, {}", self.address(size, 1, Use::Write, 0)),
            3 => {
                let lane = value!(self, scalar, "extract.{suffix} {a}, {}", self.random.below(*count));
                return self.consume(*scalar, &lane);
            }
            4 => {
                let (other, saved) = (self.random.pick(&group.names), value!(self, letter, "copy {target}"));
                return emit!(self, "{target} ={letter} copy {other}\n\t{other} ={letter} copy {saved}");
            }
            5 if self.random.one_in(4) => format!("maskload.{suffix} {a}, {}", self.address(size, 1, Use::Read, 0)),
            5 => format!("load {}", self.address(size, 1, Use::Read, 0)),
            6 => format!("insert.{suffix} {a}, {}, {}", self.leaf(*scalar), self.random.below(*count)),
            7 => {
                let indices: Vec<_> = (0..*count).map(|_| self.random.below(2 * count).to_string()).collect();
                format!("shuffle.{suffix} {a}, {b}, {}({})", lanes.letter, indices.join(", "))
            }
            8 => format!("select {}, {a}, {b}", self.condition(0)),
            9 => {
                let mask =
                    value!(self, letter, "{}.{suffix} {a}, {b}", self.random.pick(&["cgt", "cgt", "ceq", "cuge"]));
                let choices = self.random.pick(&[[&a, &b], [&b, &a], [&target, &a]]);
                format!("blend.{suffix} {mask}, {}, {}", choices[0], choices[1])
            }
            10 => format!(
                "{}.{suffix} {a}, {}",
                self.random.pick(&["shl", "shr", "sar"]),
                value!(self, W, "and {}, 15", self.leaf(W))
            ),
            11 => format!(
                "call ${letter}_through_memory({letter} {a}, {letter} {b}, l {})",
                8 * self.random.below(size / 8)
            ),
            _ => format!(
                "{}.{suffix} {a}, {b}",
                self.random.pick(&["add", "sub", "mul", "and", "or", "xor", "xor", "umin", "max"])
            ),
        };
        emit!(self, "{target} ={letter} {instruction}");
    }
}
