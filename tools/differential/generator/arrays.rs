//! Functions that loop over arrays, as the vectorizer and the unroller want them, and near misses.
//!
//! Each is called several times, with pointers into `$arrays` that may overlap, and with counters that start anywhere.

use super::types::Type::{self, D, L, S, W};
use super::{Generator, Operand};

/// Each pointer is at least this far from both ends of `$arrays`, which is room for the most rounds in either direction.
const MARGIN: usize = 640;
/// That of `$arrays`.
const SIZE: usize = 2048;
const ROUNDS: &[i64] = &[0, 1, 3, 4, 7, 8, 9, 15, 16, 17, 23, 31, 32, 33, 48, 63, 64, 65, 70];

#[derive(Clone, Copy)]
pub struct Element {
    pub ty: Type,
    size: i64,
    /// The ending of its load.
    load: &'static str,
}

const ELEMENTS: &[Element] = &[
    Element { ty: W, size: 1, load: "ub" },
    Element { ty: W, size: 1, load: "ub" },
    Element { ty: W, size: 1, load: "sb" },
    Element { ty: W, size: 2, load: "uh" },
    Element { ty: W, size: 2, load: "sh" },
    Element { ty: W, size: 4, load: "w" },
    Element { ty: L, size: 4, load: "sw" },
    Element { ty: L, size: 4, load: "uw" },
    Element { ty: L, size: 8, load: "l" },
    Element { ty: S, size: 4, load: "s" },
    Element { ty: D, size: 8, load: "d" },
];

#[derive(Clone)]
pub struct Array {
    pub element: Element,
    pointer: &'static str,
    /// It goes up in memory, or down.
    direction: i64,
    /// How many elements each round passes over, as with the channels of a pixel.
    fields: i64,
    /// The pointer itself moves. Otherwise the counter is its index.
    is_bumped: bool,
}

impl Array {
    fn stride(&self) -> i64 {
        self.element.size * self.fields * self.direction
    }
}

/// The loop that is being written.
pub struct Kernel {
    pub arrays: Vec<Array>,
    /// What the round has computed so far, on every path.
    pub values: Vec<(Type, Operand)>,
    /// The type of the counter `%i`.
    pub counter: Type,
    step: i64,
    /// `s` or `u`.
    sign: &'static str,
    /// It also reads memory in steps that no vector can.
    has_strides: bool,
    /// The variables that it carries from round to round.
    pub carried: Vec<(Type, Operand)>,
}

impl Generator {
    /// Gives the name of a function without parameters that calls the new one.
    pub(super) fn array_function(&mut self) -> Operand {
        let (counter, step) = (self.random.pick(&[W, L]), self.random.pick(&[1, 1, 1, 1, -1, -1, 2, -3]));
        let (usual, direction) = (self.random.pick(ELEMENTS), self.random.pick(&[step, step, step, -step]));
        let has_fields = self.random.one_in(4);
        let arrays = ["%a", "%b", "%c"].map(|pointer| {
            let element = if self.random.one_in(3) { self.random.pick(ELEMENTS) } else { usual };
            let fields = if has_fields { self.random.pick(&[1, 2, 2, 4]).min(8 / element.size) } else { 1 };
            Array {
                element,
                fields,
                pointer,
                direction: i64::signum(if self.random.one_in(10) { -direction } else { direction }),
                is_bumped: step.abs() > 1 || self.random.one_in(4),
            }
        });
        let carried = (0..self.random.pick(&[0, 0, 1, 1, 2])).map(|_| (self.random.pick(&[W, W, L]), self.name("%r")));
        let (carried, sign) = (carried.collect(), self.random.pick(&["s", "s", "u"]));
        let has_strides = self.random.one_in(6);
        let mut kernel =
            Kernel { arrays: arrays.into(), values: Vec::new(), counter, step, sign, has_strides, carried };

        // The counter may come close to either end of its range, or cross that of the other signedness.
        let least = if sign == "s" { -1 << (counter.bits() - 1) } else { 0i64 };
        let middle = least.wrapping_add(1 << (counter.bits() - 1));
        let starts = [0, 0, 1, 300, middle.wrapping_sub(20), least + 230, least.wrapping_sub(230)];
        let start = self.random.pick_where(&starts, |&start| sign == "s" || step > 0 || !(0..230).contains(&start));
        let (start, name) = (start.expect("some are far from zero"), self.name("$k"));
        let fixed_rounds = self.random.one_in(3).then(|| self.random.pick(&[2, 3, 4, 4, 5, 8, 16, 19, 32, 64]));
        self.definition(&name, |it| it.kernel(&name, &mut kernel, start, fixed_rounds));

        let caller = self.name("$k");
        self.top_line(&format!("function {caller}(){} {{\n@start", self.extensions()));
        emit!(self, "call $scramble(l {})", self.random.bits() as i64);
        (0..3).for_each(|_| self.removable(|it| it.call_kernel(&name, &kernel, start)));
        emit!(self, "ret\n}}");
        caller
    }

    fn extensions(&self) -> &'static str {
        if self.program.has_long_vectors { " target \"avx2\"" } else { "" }
    }

    fn call_kernel(&mut self, name: &str, kernel: &Kernel, start: i64) {
        let first = self.random.within(MARGIN + 70..=SIZE - MARGIN - 70) as i64;
        let is_near = self.random.one_in(2);
        let pointers = kernel.arrays.iter().zip([0, 1, 1]).map(|(array, is_other)| {
            let distance = match self.random.below(3) {
                0 => self.random.within(0..=140) as i64 - 70,
                1 => (self.random.within(0..=16) as i64 - 8) * array.element.size,
                _ => self.random.pick(&[0, 0, 15, 16, 17, 31, 32, 33, 63, 64]) * self.random.pick(&[1, -1]),
            };
            let far = self.random.pick(&[MARGIN, SIZE / 2, SIZE - MARGIN]) as i64;
            let offset = if is_near { first + is_other * distance } else { far };
            let index = match kernel.counter {
                _ if array.is_bumped => 0,
                W if kernel.sign == "s" => (start as i32).into(),
                W => (start as u32).into(),
                _ => start,
            };
            let bias = index.wrapping_mul(array.stride() * kernel.step);
            format!("l {}", value!(self, L, "add $arrays, {}", offset.wrapping_sub(bias)))
        });
        let pointers = pointers.collect::<Vec<_>>().join(", ");
        let (ty, rounds, other) = (kernel.counter, self.random.pick(ROUNDS), self.random.pick(ROUNDS));
        let fixed = value!(self, L, "add $arrays, {}", if is_near { first + self.random.below(40) as i64 } else { 8 });
        let wrapping = self.random.pick(&[0i64, -20, (1 << 31) - 20, 20 - (1 << 31), 20]);
        let (x, y) = (self.random.integer() as i32, self.random.integer());
        let rest = format!("l {fixed}, {ty} {start}, {ty} {rounds}, w {other}, w {wrapping}, w {x}, l {y}");
        let result = value!(self, L, "call {name}({pointers}, {rest})");
        emit!(self, "call $digest_arrays(l {result})");
    }

    fn kernel(&mut self, name: &str, kernel: &mut Kernel, start: i64, fixed_rounds: Option<i64>) {
        let (ty, step, sign) = (kernel.counter, kernel.step, kernel.sign);
        let params = format!("l %a, l %b, l %c, l %fixed, {ty} %i, {ty} %rounds, w %other, w %j, w %x, l %y");
        let attribute = if self.random.one_in(4) { "" } else { " noinline" };
        self.top_line(&format!("export function l {name}({params}){attribute}{} {{\n@start", self.extensions()));
        fixed_rounds.into_iter().for_each(|rounds| emit!(self, "%rounds ={ty} copy {rounds}"));
        if fixed_rounds.is_some() || self.random.one_in(2) {
            emit!(self, "%i ={ty} copy {start}");
        }
        for (ty, name) in &kernel.carried {
            emit!(self, "{name} ={ty} copy {}", if self.random.one_in(2) { "%y".into() } else { self.constant(*ty) });
        }
        emit!(self, "%first ={ty} copy %i\n\t%first_j =w copy %j\n\t%done =w copy 0\n\t%last =l copy 0");

        let is_tested_first = fixed_rounds.is_none() || self.random.one_in(2);
        let order = match (self.random.below(4), step > 0) {
            (0, _) => "ne",
            (1, is_upward) => ["ge", "le"][usize::from(is_upward)],
            (_, is_upward) => ["gt", "lt"][usize::from(is_upward)],
        };
        let test = |it: &mut Self| {
            // A count in memory may be overwritten. It then stays within the arrays, and cannot be stepped over.
            let is_in_memory = order != "ne" && it.random.one_in(8);
            let rounds = if is_in_memory {
                value!(it, ty, "and {}, 63", value!(it, ty, "loadub %fixed"))
            } else {
                "%rounds".into()
            };
            let mut limit = value!(it, ty, "add %first, {}", value!(it, ty, "mul {rounds}, {step}"));
            if order.ends_with('e') && order != "ne" && (sign == "s" || !(0..2).contains(&start)) {
                limit = value!(it, ty, "sub {limit}, {step}");
            }
            let goes_on = value!(it, W, "c{}{order}{ty} %i, {limit}", if order == "ne" { "" } else { sign });
            emit!(it, "jnz {goes_on}, @body, @exit");
        };
        if is_tested_first {
            self.top_line("@test");
            test(self);
        }
        self.top_line("@body");
        for _ in
            0..self.random.pick(&[0, 1, 1, 1, 2, 3]).max(usize::from(kernel.carried.is_empty())) + kernel.carried.len()
        {
            self.array_statement(kernel);
        }
        for array in kernel.arrays.iter().filter(|array| array.is_bumped) {
            emit!(self, "{0} =l add {0}, {1}", array.pointer, array.stride());
        }
        emit!(self, "%done =w {}add %done, 1", self.random.pick(&["", "nsw "]));
        emit!(self, "%j =w add %j, {}", self.random.pick(&[1, 1, -1, 3]));
        let promise = self.random.pick(&[
            "",
            if sign == "s" {
                "nsw "
            } else if step > 0 {
                "nuw "
            } else {
                ""
            },
        ]);
        emit!(self, "%i ={ty} {promise}add %i, {step}");
        if is_tested_first {
            emit!(self, "jmp @test")
        } else {
            test(self)
        }

        self.top_line("@exit");
        let others = [(ty, "%i"), (W, "%j"), (W, "%done")].map(|(ty, name)| (ty, name.to_string()));
        let others: Vec<_> = others.into_iter().filter(|_| self.random.one_in(3)).collect();
        for (ty, name) in kernel.carried.iter().chain(&others) {
            let wide = if *ty == W { value!(self, L, "extsw {name}") } else { name.clone() };
            emit!(self, "%last =l xor {}, {wide}", value!(self, L, "mul %last, 1000003"));
        }
        emit!(self, "ret %last\n}}");
    }

    pub(super) fn array_statement(&mut self, kernel: &mut Kernel) {
        let [yes, no, join] = self.labels();
        match self.random.below(if kernel.carried.is_empty() { 16 } else { 40 }) {
            0 => {
                let leaves = match self.random.below(4) {
                    0 => value!(self, W, "ceqw {}, 7", self.element_expression(kernel, W, 1)),
                    1 => value!(self, W, "csgtl {}, 2147483640", value!(self, L, "extsw %j")),
                    _ => value!(self, W, "{} %done, %other", self.random.pick(&["ceqw", "cugew", "csgtw"])),
                };
                emit!(self, "jnz {leaves}, @exit, {no}\n{no}");
            }
            1 => match self.random.below(3) {
                0 => emit!(self, "%last =l copy {}", self.element_expression(kernel, L, 1)),
                _ => emit!(self, "%last =l {} %j", self.random.pick(&["extsw", "extuw"])),
            },
            2..5 => {
                let (array, shift) = (self.random.pick(&kernel.arrays), self.random.pick(&[0, 0, 1]));
                if self.random.one_in(3) {
                    self.store_element(kernel, &array, shift);
                }
                emit!(self, "jnz {}, {yes}, {no}", self.element_condition(kernel, 1));
                for label in [yes, no] {
                    self.top_line(&label);
                    let known = kernel.values.len();
                    if !self.random.one_in(6) {
                        self.store_element(kernel, &array, shift);
                    }
                    kernel.values.truncate(known);
                    emit!(self, "jmp {join}");
                }
                self.top_line(&join);
            }
            5 => self.use_memory_as_variable(kernel),
            6..16 => {
                let (array, shift) = (self.random.pick(&kernel.arrays), self.random.pick(&[0, 0, 0, 0, 1, -1, 4]));
                (0..array.fields).for_each(|field| self.store_element(kernel, &array, shift + field));
            }
            _ => self.reduce(kernel),
        }
    }

    /// Adds to a sum in memory, or to the element of the round before.
    fn use_memory_as_variable(&mut self, kernel: &mut Kernel) {
        let array = self.random.pick(&kernel.arrays);
        let (Element { ty, load, size }, is_fixed) = (array.element, self.random.one_in(2));
        let (ty, load) = if ty.is_float() { (W, "w") } else { (ty, load) };
        let to = if is_fixed { "%fixed".into() } else { self.element_address(kernel, &array, 0) };
        let back = if self.random.one_in(5) {
            size
        } else if is_fixed {
            0
        } else {
            array.stride()
        };
        let old = value!(self, ty, "load{load} {}", value!(self, L, "sub {to}, {back}"));
        let new = value!(self, ty, "add {old}, {}", self.element_expression(kernel, ty, 0));
        emit!(self, "store{} {new}, {to}", &load[load.len() - 1..]);
    }

    /// The address of the element that is `shift` after the round's own.
    fn element_address(&mut self, kernel: &Kernel, array: &Array, shift: i64) -> Operand {
        let (pointer, size) = (array.pointer, array.element.size);
        if array.is_bumped {
            return value!(self, L, "add {pointer}, {}", shift * size);
        }
        // An unsigned counter may start at zero.
        let early =
            if array.fields == 1 && (shift > 0 || kernel.sign == "s") && self.random.one_in(2) { shift } else { 0 };
        let mut index = value!(self, kernel.counter, "add %i, {early}");
        if kernel.counter == W {
            index = value!(self, L, "ext{}w {index}", kernel.sign);
        }
        let element =
            value!(self, L, "add {pointer}, {}", value!(self, L, "mul {index}, {}", array.stride() * kernel.step));
        value!(self, L, "add {element}, {}", (shift - early) * size)
    }

    /// An address as in a column of a matrix, or with an index of two parts that each may wrap.
    fn strided_address(&mut self) -> Operand {
        let promise = self.random.pick(&["", "nsw ", "nsw "]);
        let (index, scale) = match self.random.below(4) {
            0 => (value!(self, W, "add {}, 71", value!(self, W, "sub %j, %first_j")), 2),
            1 => (value!(self, W, "{promise}add %other, %done"), self.random.pick(&[1, 3, 4])),
            _ => {
                let stride = if self.random.one_in(2) { value!(self, W, "and %x, 3") } else { "3".into() };
                let row = value!(self, W, "{promise}mul {}, {stride}", value!(self, W, "{promise}sub %done, 2"));
                (value!(self, W, "{promise}add {row}, {}", value!(self, W, "add %other, 6")), 2)
            }
        };
        let offset = value!(self, L, "mul {}, {scale}", value!(self, L, "extsw {index}"));
        value!(self, L, "add %fixed, {offset}")
    }

    pub(super) fn load_element(&mut self, kernel: &Kernel) -> (Type, Operand) {
        let (array, shift) = (self.random.pick(&kernel.arrays), self.random.pick(&[0, 0, 0, 0, 0, 1, -1, 3, -4]));
        let address = match self.random.below(if kernel.has_strides { 4 } else { 16 }) {
            0 | 1 if kernel.has_strides => self.strided_address(),
            0 => "%fixed".into(),
            _ => self.element_address(kernel, &array, shift),
        };
        let Element { ty, load, .. } = array.element;
        (ty, value!(self, ty, "{}load{load} {address}", if self.random.one_in(60) { "volatile " } else { "" }))
    }

    fn store_element(&mut self, kernel: &mut Kernel, array: &Array, shift: i64) {
        let (Element { ty, load, .. }, depth) = (array.element, self.random.pick(&[0, 1, 1, 2, 2, 3]));
        let mut stored = if self.random.one_in(12) { "0".into() } else { self.element_expression(kernel, ty, depth) };
        if ty.is_float() {
            stored = value!(self, ty, "select {}, {stored}, {ty}_1.5", value!(self, W, "co{ty} {stored}, {stored}"));
        }
        emit!(self, "store{} {stored}, {}", &load[load.len() - 1..], self.element_address(kernel, array, shift));
    }
}
