//! Generates well-defined random programs as IL text, many to a file, each of which prints a hash of what it computed.
//!
//! Nothing that the IL leaves open reaches the hash: every variable and byte is set before it is read, divisors and
//! float conversions are guarded, a NaN becomes a number before its bits are seen, padding is never read, addresses are
//! only compared within one object, and every loop has a counter.

/// Appends an instruction without a result, or a jump.
macro_rules! emit {
    ($generator:expr, $($text:tt)*) => {{
        let text = format!($($text)*);
        $generator.line(&text)
    }};
}

/// Appends an instruction, and gives the new temporary that holds its result.
macro_rules! value {
    ($generator:expr, $ty:expr, $($text:tt)*) => {{
        let text = format!($($text)*);
        $generator.define($ty, &text)
    }};
}

mod arrays;
mod calls;
mod control;
mod effects;
mod elements;
mod expressions;
mod functions;
mod idioms;
mod listing;
mod loops;
mod machine;
mod memory;
mod pointers;
mod random;
mod records;
mod switches;
mod symbols;
mod types;
mod unwinding;
mod variables;
mod vectors;

use std::fmt::Display;
use std::ops::Range;

use self::functions::{Body, Callee};
pub use self::listing::{Cut, CutKind, Listing};
use self::memory::Region;
use self::random::Random;
use self::types::{Aggregate, Type};
use self::variables::Variable;

/// A temporary, a constant or a symbol, as the IL spells it.
type Operand = String;
type Label = String;

/// The size of the memory that each program has for itself, and of `$noise`.
const MEMORY_SIZE: usize = 128;

struct Generator {
    random: Random,
    listing: Listing,
    /// Every name in a listing is unique.
    names: usize,
    /// Most files import nothing, so that they make static executables.
    imports_libc: bool,
    /// The one way in which a seed's programs depend on the machine.
    has_avx2: bool,
    program: Program,
    body: Body,
}

/// What the functions of one program share.
#[derive(Default)]
struct Program {
    statements: Vec<(usize, control::Statement)>,
    expressions: Vec<(usize, expressions::Expression)>,
    types: Vec<(usize, Type)>,
    aggregates: Vec<Aggregate>,
    /// The first is writable, fully aligned and [`MEMORY_SIZE`] bytes long.
    regions: Vec<Region>,
    variables: Vec<Variable>,
    functions: Vec<Callee>,
    /// It uses memory as a frontend uses structs: whole, aligned cells at constant offsets.
    is_orderly: bool,
    /// How many addresses in a hundred take a detour.
    disguises: usize,
    /// Its functions may use AVX2.
    has_long_vectors: bool,
    /// Its calls may name roots.
    has_roots: bool,
    /// Its checks may fail, so no program can follow it.
    may_trap: bool,
}

/// A file of `count` programs, whose `main` runs them in turn.
pub fn generate(seed: u64, count: usize) -> Listing {
    let (listing, program, body) = Default::default();
    let mut generator = Generator {
        random: Random(seed),
        listing,
        names: 0,
        imports_libc: seed % 7 == 6,
        has_avx2: is_x86_feature_detected!("avx2"),
        program,
        body,
    };
    generator.file(count);
    generator.listing
}

impl Generator {
    fn file(&mut self, count: usize) {
        for paragraph in include_str!("prelude.ssa").split("\n\n").skip(1) {
            let name =
                paragraph.split([' ', '(', '\n']).find(|word| word.starts_with(['$', ':'])).expect("it defines a name");
            self.definition(name, |generator| generator.top_line(paragraph.trim_end()));
        }
        let noise = self.data_items(MEMORY_SIZE);
        self.definition("$noise", |generator| generator.top_line(&format!("data $noise = align 16 {{ {noise} }}")));
        let programs: Vec<_> = (1..=count).map(|number| self.spanned(|it| it.program(number == count))).collect();
        self.top_line("export function w $main() {\n@start");
        for (definitions, call) in programs {
            let (call, ()) = self.spanned(|generator| generator.line(&call));
            self.cut(vec![definitions, call], CutKind::Statement);
        }
        let hash = value!(self, Type::W, "loadub $hash");
        emit!(self, "ret {hash}\n}}");
    }

    /// Gives the call that runs it.
    fn program(&mut self, is_last: bool) -> String {
        let floats = self.random.pick(&[0, 0, 1, 2, 8]);
        let words = self.random.pick(&[1, 4, 4, 12]);
        self.program = Program {
            statements: self.random.skew(control::STATEMENTS),
            expressions: self.random.skew(expressions::EXPRESSIONS),
            types: vec![(words, Type::W), (4, Type::L), (floats, Type::S), (floats, Type::D)],
            is_orderly: self.random.one_in(4),
            disguises: self.random.pick(&[0, 0, 0, 3, 15]),
            has_long_vectors: self.random.one_in(3) && self.has_avx2,
            may_trap: is_last && !self.random.one_in(3),
            ..Program::default()
        };
        if self.program.may_trap {
            self.program.statements.push((20, Self::checks));
        }
        if self.imports_libc && self.random.one_in(2) {
            self.program.statements.push((8, Self::long_jump));
        }
        if self.random.one_in(4) {
            self.program.statements.extend([(6, Self::throw as control::Statement), (8, Self::catch), (6, Self::call)]);
        }
        if self.random.one_in(5) {
            self.program.has_roots = true;
            self.program.statements.extend([(8, Self::collect as control::Statement), (6, Self::call)]);
        }
        self.globals();
        for _ in 0..self.random.pick(&[0, 0, 1, 2, 3]) {
            self.aggregate();
        }
        for _ in 0..self.random.pick(&[0, 0, 1, 1, 2, 3]) {
            self.helper_function();
        }
        let entry = self.entry_function();
        let arrays =
            if self.random.one_in(2) { format!("call {}()\n\t", self.array_function()) } else { String::new() };
        format!("{arrays}call $run(l {entry}, l {}, l {})", self.program.regions[0].base, self.random.bits() as i64)
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn labels<const COUNT: usize>(&mut self) -> [Label; COUNT] {
        std::array::from_fn(|_| self.name("@b"))
    }

    fn top_line(&mut self, text: &str) {
        self.listing.text.extend([text, "\n"]);
    }

    fn line(&mut self, text: &str) {
        self.body.cost += self.body.repeats;
        self.listing.text.extend(["\t", text, "\n"]);
    }

    fn define(&mut self, ty: impl Display, text: &str) -> Operand {
        let name = self.name("%t");
        emit!(self, "{name} ={ty} {text}");
        name
    }

    /// Starts a block. A phi names only such a block, whose label no cut can take from under it.
    fn fresh_block(&mut self) -> Label {
        let [label] = self.labels();
        self.top_line(&label);
        label
    }

    fn spanned<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (Range<usize>, T) {
        let start = self.listing.text.len();
        let result = write(self);
        (start..self.listing.text.len(), result)
    }

    fn cut(&mut self, mut spans: Vec<Range<usize>>, kind: CutKind) {
        spans.retain(|span| !span.is_empty());
        if !spans.is_empty() {
            self.listing.cuts.push(Cut { spans, kind });
        }
    }

    /// Writes lines that the rest does not depend on.
    fn removable(&mut self, write: impl FnOnce(&mut Self)) {
        let (span, ()) = self.spanned(write);
        self.cut(vec![span], CutKind::Statement);
    }

    /// Writes lines that only the users of `name` depend on.
    fn definition(&mut self, name: &str, write: impl FnOnce(&mut Self)) {
        let (span, ()) = self.spanned(write);
        self.cut(vec![span], CutKind::Definition(name.into()));
    }
}
