//! A program's data, and the ways in which a symbol can be bound and named.

use super::memory::{Region, RegionKind};
use super::types::Type::{self, L};
use super::variables::{Home, Variable};
use super::{Generator, MEMORY_SIZE, Operand};

impl Generator {
    pub(super) fn linkage(&mut self) -> &'static str {
        self.random.weighted(&[(10, ""), (4, "export "), (1, "export weak "), (1, "export hidden ")])
    }

    /// Another name for a symbol, or for a place in it.
    pub(super) fn alias(&mut self, target: &str, offset: usize) -> Operand {
        let name = self.name("$alias");
        let text = format!("{}alias {name} = {target} + {offset}", self.linkage());
        self.definition(&name, |generator| generator.top_line(&text));
        name
    }

    /// Nothing defines `$absent`, so its address is null.
    pub(super) fn test_weak_symbol(&mut self) {
        let symbol = self.random.pick(&["$absent", "$absent", "$noise"]);
        let result = value!(self, L, "{} {symbol}, 0", self.random.pick(&["ceql", "cnel", "cugtl"]));
        self.consume(L, &result);
    }

    pub(super) fn data_items(&mut self, size: usize) -> String {
        let items = (0..size / 8).map(|_| match self.random.below(6) {
            0 => format!("l {}", self.random.integer()),
            1 => format!("d {}", self.constant(Type::D)),
            2 => format!("w {} {}", self.random.integer(), self.random.integer()),
            _ => format!("l {}", self.random.bits() as i64),
        });
        items.collect::<Vec<_>>().join(", ")
    }

    /// Gives the operand that is its address.
    fn data(&mut self, linkage: &str, align: usize, size: usize) -> Operand {
        let name = self.name("$g");
        let is_zero = size < MEMORY_SIZE && self.random.one_in(4);
        let items = if is_zero { format!("z {size}") } else { self.data_items(size) };
        self.definition(&name, |generator| {
            generator.top_line(&format!("{linkage}data {name} = align {align} {{ {items} }}"))
        });
        if linkage.contains("thread") { format!("thread {name}") } else { name }
    }

    pub(super) fn globals(&mut self) {
        let base = self.data("", 32, MEMORY_SIZE);
        self.program.regions.push(Region::new(base.clone(), MEMORY_SIZE, 32, RegionKind::Lasting));
        if self.random.one_in(6) {
            let offset = self.random.pick(&[0, 8, 16]);
            let alias = self.alias(&base, offset);
            self.program.regions.push(Region::new(alias, MEMORY_SIZE - offset, 8, RegionKind::Pointee));
        }
        for _ in 0..self.random.below(4) {
            let linkage = &[self.linkage(), self.random.pick(&["", "", "thread "])].concat();
            let (size, align) = (self.random.pick(&[8, 16, 40]), self.random.pick(&[8, 16, 64]));
            match self.random.below(3) {
                0 => {
                    let base = self.data("section \".rodata\" ", align, size);
                    self.program.regions.push(Region::new(base, size, align, RegionKind::ReadOnly));
                }
                1 => {
                    let base = self.data(linkage, align, size);
                    self.program.regions.push(Region::new(base, size, align, RegionKind::Lasting));
                }
                _ => {
                    let (name, ty) = (self.data(linkage, 8, 8), self.any_type());
                    let cell = self.cell(ty);
                    self.program.variables.push(Variable { cell, name, home: Home::Memory });
                }
            }
        }
    }
}
