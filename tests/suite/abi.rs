//! Random signatures, called from C to IL, from IL to C and from IL to IL, with the system's C compiler as the judge.
//!
//! Every argument and result lives in a C global of random bytes. A callee copies what it received to other globals, and
//! C then compares the two, leaving out padding. `ABI_SEED` picks other signatures.

use std::fmt::Write;

use fastrand::Rng;

use crate::support::{LEVELS, Sandbox};

const SIGNATURES: usize = 200;

#[derive(Clone, Copy)]
struct Scalar {
    c: &'static str,
    /// As a parameter.
    il: &'static str,
    cell: char,
    size: usize,
}

const SCALARS: [Scalar; 10] = [
    Scalar { c: "signed char", il: "sb", cell: 'b', size: 1 },
    Scalar { c: "unsigned char", il: "ub", cell: 'b', size: 1 },
    Scalar { c: "short", il: "sh", cell: 'h', size: 2 },
    Scalar { c: "unsigned short", il: "uh", cell: 'h', size: 2 },
    Scalar { c: "float", il: "s", cell: 's', size: 4 },
    Scalar { c: "int", il: "w", cell: 'w', size: 4 },
    Scalar { c: "long", il: "l", cell: 'l', size: 8 },
    Scalar { c: "double", il: "d", cell: 'd', size: 8 },
    Scalar { c: "v128", il: "x", cell: 'x', size: 16 },
    Scalar { c: "v256", il: "y", cell: 'y', size: 32 },
];
/// From here on, C passes them unchanged after `...`.
const FIRST_PROMOTED: usize = 5;

#[derive(Clone)]
struct Type {
    c: String,
    il: String,
    /// `None` for an aggregate.
    cell: Option<char>,
    align: usize,
    /// For each byte, whether it is more than padding.
    bytes: Vec<bool>,
}

impl From<Scalar> for Type {
    fn from(Scalar { c, il, cell, size }: Scalar) -> Self {
        Type { c: c.into(), il: il.into(), cell: Some(cell), align: size, bytes: vec![true; size] }
    }
}

impl Type {
    fn is_narrow(&self) -> bool {
        matches!(self.cell, Some('b' | 'h'))
    }

    /// Sets `value` from `global`. A narrow value gets wrong upper bits, which whoever passes it on must mend.
    fn load(&self, value: &str, global: &str) -> String {
        match self.cell {
            None => format!("{value} =l copy {global}\n"),
            Some(_) if self.is_narrow() => {
                format!("{value} =w load{} {global}\n{value} =w xor {value}, 65536\n", self.il)
            }
            Some(cell) => format!("{value} ={cell} load{cell} {global}\n"),
        }
    }

    fn store(&self, value: &str, global: &str) -> String {
        match self.cell {
            None => format!("blit {value}, {global}, {}\n", self.bytes.len()),
            Some(cell) => format!("store{cell} {value}, {global}\n"),
        }
    }
}

struct Signature {
    name: String,
    params: Vec<Type>,
    /// How many of them come before `...`, if there is one.
    fixed: Option<usize>,
    result: Type,
}

impl Signature {
    fn fixed_params(&self) -> &[Type] {
        &self.params[..self.fixed.unwrap_or(self.params.len())]
    }

    fn variable_params(&self) -> impl Iterator<Item = (usize, &Type)> {
        self.params.iter().enumerate().skip(self.fixed_params().len())
    }

    /// `vaarg` reads only scalars.
    fn suits_il_callee(&self) -> bool {
        self.variable_params().all(|(_, ty)| ty.cell.is_some())
    }

    fn c_prototype(&self, language: &str, spell: fn(&Type) -> &str) -> String {
        let params = self.fixed_params().iter().enumerate().map(|(index, ty)| format!("{} p{index}", spell(ty)));
        let params: Vec<_> = params.chain(self.fixed.map(|_| "...".into())).collect();
        format!("{} {language}_{}({})", self.result.c, self.name, params.join(", "))
    }
}

struct Generator {
    random: Rng,
    /// How many of `SCALARS` it may use.
    scalars: usize,
    aggregates: usize,
    c: String,
    il: String,
}

const C_PRELUDE: &str = r#"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
typedef int v128 __attribute__((vector_size(16)));
typedef float v256 __attribute__((vector_size(32)));
struct pair { void *sent, *seen; const char *mask; };
static int calls;
static void attempt(const char *what, void (*call)(void), const struct pair *pairs) {
    for (const struct pair *pair = pairs; pair->mask; pair++)
        for (int i = 0; pair->mask[i]; i++)
            ((char *)pair->seen)[i] = ~(((char *)pair->sent)[i] = rand());
    call();
    for (const struct pair *pair = pairs; pair->mask; pair++)
        for (int i = 0; pair->mask[i]; i++)
            if (pair->mask[i] == 'x' && ((char *)pair->seen)[i] != ((char *)pair->sent)[i])
                printf("%s: byte %d of value %d\n", what, i, (int)(pair - pairs));
    calls++;
}
#define REQUIRE(condition) if (!(condition)) printf("%s: not %s\n", __func__, #condition)
"#;

impl Generator {
    fn target(&self) -> &'static str {
        if self.scalars == SCALARS.len() { "target \"avx\"" } else { "" }
    }

    fn promoted(&mut self) -> Type {
        SCALARS[self.random.usize(FIRST_PROMOTED..self.scalars)].into()
    }

    /// A field is no vector.
    fn scalar(&mut self, is_field: bool) -> Type {
        // Floats are two of the eight, but decide most of the classification.
        let index = if self.random.u8(..4) == 0 {
            [4, 7][self.random.usize(..2)]
        } else {
            self.random.usize(..if is_field { 8 } else { self.scalars })
        };
        SCALARS[index].into()
    }

    fn any_type(&mut self, depth: u32) -> Type {
        if depth < 3 && self.random.u32(..3 + 2 * depth) == 0 { self.aggregate(depth) } else { self.scalar(depth > 0) }
    }

    fn aggregate(&mut self, depth: u32) -> Type {
        let is_union = self.random.u8(..4) == 0;
        let (mut c_fields, mut il_fields, mut bytes, mut align) = (String::new(), Vec::new(), Vec::new(), 1);
        for index in 0..self.random.usize(1..=4) {
            let field = self.any_type(depth + 1);
            let count = [1, 1, 1, 1, 1, 1, 1, 2, 3, 7][self.random.usize(..10)];
            let offset = if is_union { 0 } else { bytes.len().next_multiple_of(field.align) };
            bytes.resize(bytes.len().max(offset + count * field.bytes.len()), false);
            bytes[offset..].iter_mut().zip(field.bytes.repeat(count)).for_each(|(byte, is_used)| *byte |= is_used);
            align = align.max(field.align);
            write!(c_fields, "{} f{index}[{count}]; ", field.c).unwrap();
            let spelled = format!("{} {count}", field.cell.map_or(field.il, String::from));
            il_fields.push(if is_union { format!("{{ {spelled} }}") } else { spelled });
        }
        let (mut c_align, mut il_align) = (String::new(), String::new());
        if self.random.u8(..12) == 0 {
            align = align.max([8, 16, 16, 32][self.random.usize(..4)]);
            (c_align, il_align) = (format!("__attribute__((aligned({align})))"), format!("align {align}"));
        }
        bytes.resize(bytes.len().next_multiple_of(align), false);

        self.aggregates += 1;
        let name = format!("t{}", self.aggregates);
        let (keyword, separator) = if is_union { ("union", " ") } else { ("struct", ", ") };
        writeln!(self.c, "typedef {keyword} {c_align} {{ {c_fields}}} {name};").unwrap();
        writeln!(self.c, "_Static_assert(sizeof({name}) == {}, \"the test's own layout\");", bytes.len()).unwrap();
        writeln!(self.il, "type :{name} = {il_align} {{ {} }}", il_fields.join(separator)).unwrap();
        Type { il: format!(":{name}"), c: name, cell: None, align, bytes }
    }

    fn signature(&mut self, number: usize) -> Signature {
        let most = [3, 10, 30][self.random.usize(..3)];
        let mut params: Vec<_> = (0..self.random.usize(1..=most)).map(|_| self.any_type(0)).collect();
        let mut fixed = None;
        if self.random.u8(..3) == 0 {
            // `va_start` needs a last fixed parameter that is promoted.
            let last = self.promoted();
            params.push(last);
            fixed = Some(params.len());
            let has_aggregates = self.random.u8(..3) == 0;
            for _ in 0..self.random.usize(..=most) {
                let is_aggregate = has_aggregates && self.random.bool();
                params.push(if is_aggregate { self.aggregate(0) } else { self.promoted() });
            }
        }
        let result = if self.random.bool() { self.aggregate(0) } else { self.scalar(false) };
        Signature { name: format!("f{number}"), params, fixed, result }
    }

    /// The result's globals come after the parameters'.
    fn globals(&mut self, Signature { name, params, result, .. }: &Signature) {
        let mut pairs = String::new();
        for (index, ty) in params.iter().chain([result]).enumerate() {
            let mask: String = ty.bytes.iter().map(|&is_used| if is_used { 'x' } else { '.' }).collect();
            writeln!(self.c, "{} {name}_sent{index}, {name}_seen{index};", ty.c).unwrap();
            write!(pairs, "{{&{name}_sent{index}, &{name}_seen{index}, \"{mask}\"}}, ").unwrap();
        }
        writeln!(self.c, "const struct pair {name}_pairs[] = {{{pairs}{{0}}}};").unwrap();
    }

    /// It takes narrow parameters as `int`, to see that the caller extended them.
    fn c_callee(&mut self, signature: &Signature) {
        let Signature { name, params, .. } = signature;
        writeln!(self.c, "{} {{", signature.c_prototype("c", |ty| if ty.is_narrow() { "int" } else { &ty.c })).unwrap();
        self.c += "REQUIRE((long)__builtin_frame_address(0) % 16 == 0);\n";
        for (index, ty) in signature.fixed_params().iter().enumerate() {
            writeln!(self.c, "{name}_seen{index} = p{index};").unwrap();
            if ty.is_narrow() {
                writeln!(self.c, "REQUIRE({name}_seen{index} == p{index});").unwrap();
            }
        }
        if let Some(fixed) = signature.fixed {
            writeln!(self.c, "va_list rest; va_start(rest, p{});", fixed - 1).unwrap();
        }
        for (index, ty) in signature.variable_params() {
            writeln!(self.c, "{name}_seen{index} = va_arg(rest, {});", ty.c).unwrap();
        }
        writeln!(self.c, "return {name}_sent{};\n}}", params.len()).unwrap();
    }

    /// It spoils its aggregates afterwards, to see that they were its own copies.
    fn il_callee(&mut self, signature: &Signature) {
        let Signature { name, params, fixed, result } = signature;
        let listed = signature.fixed_params().iter().enumerate().map(|(index, ty)| format!("{} %p{index}", ty.il));
        let listed: Vec<_> = listed.chain(fixed.map(|_| "...".into())).collect();
        let target = self.target();
        writeln!(self.il, "export function {} $il_{name}({}) {} {{\n@start", result.il, listed.join(", "), target)
            .unwrap();
        if fixed.is_some() {
            self.il += "%rest =l alloc8 24\nvastart %rest\n";
        }
        for (index, ty) in signature.variable_params() {
            writeln!(self.il, "%p{index} ={} vaarg %rest", ty.il).unwrap();
        }
        for (index, ty) in params.iter().enumerate() {
            self.il += &ty.store(&format!("%p{index}"), &format!("${name}_seen{index}"));
            if ty.cell.is_none() {
                writeln!(self.il, "storeb 0, %p{index}").unwrap();
            }
        }
        self.il += &result.load("%result", &format!("${name}_sent{}", params.len()));
        self.il += "ret %result\n}\n";
    }

    fn c_caller(&mut self, signature: &Signature) {
        let (name, count) = (&signature.name, signature.params.len());
        let arguments: Vec<_> = (0..count).map(|index| format!("{name}_sent{index}")).collect();
        writeln!(self.c, "{};", signature.c_prototype("il", |ty| &ty.c)).unwrap();
        writeln!(self.c, "void c_to_il_{name}(void) {{ {name}_seen{count} = il_{name}({}); }}", arguments.join(", "))
            .unwrap();
    }

    fn il_caller(&mut self, Signature { name, params, fixed, result }: &Signature, language: &str) {
        writeln!(self.c, "void il_to_{language}_{name}(void);").unwrap();
        let target = self.target();
        writeln!(self.il, "export function $il_to_{language}_{name}() {} {{\n@start", target).unwrap();
        let mut arguments = Vec::new();
        for (index, ty) in params.iter().enumerate() {
            self.il += &ty.load(&format!("%a{index}"), &format!("${name}_sent{index}"));
            arguments.push(format!("{} %a{index}", ty.il));
            arguments.extend((*fixed == Some(index + 1)).then(|| "...".into()));
        }
        writeln!(self.il, "%result ={} call ${language}_{name}({})", result.il, arguments.join(", ")).unwrap();
        self.il += &result.store("%result", &format!("${name}_seen{}", params.len()));
        self.il += "ret\n}\n";
    }

    /// Writes both programs, and gives the number of calls that they make.
    fn programs(&mut self) -> usize {
        let mut attempts = Vec::new();
        for number in 0..SIGNATURES {
            let signature = self.signature(number);
            self.globals(&signature);
            self.c_callee(&signature);
            self.il_caller(&signature, "c");
            let mut directions = vec!["il_to_c"];
            if signature.suits_il_callee() {
                self.il_callee(&signature);
                self.c_caller(&signature);
                self.il_caller(&signature, "il");
                directions.extend(["c_to_il", "il_to_il"]);
            }
            let name = signature.name;
            attempts.extend(
                directions.iter().map(|way| format!("attempt(\"{way}_{name}\", {way}_{name}, {name}_pairs);\n")),
            );
        }
        write!(self.c, "int main(void) {{\n{}printf(\"%d calls\\n\", calls);\n}}\n", attempts.concat()).unwrap();
        attempts.len()
    }
}

#[test]
fn random_signatures_agree_with_the_c_compiler() {
    agree_with_the_c_compiler(SCALARS.len() - 1, "-msse2");
}

#[test]
#[ignore = "needs a processor with AVX"]
fn so_do_those_with_long_vectors() {
    agree_with_the_c_compiler(SCALARS.len(), "-mavx");
}

fn agree_with_the_c_compiler(scalars: usize, extension: &str) {
    let seed = std::env::var("ABI_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut generator =
        Generator { random: Rng::with_seed(seed), scalars, aggregates: 0, c: C_PRELUDE.into(), il: String::new() };
    let calls = generator.programs();
    let sandbox = Sandbox::new();
    sandbox.write("judge.c", generator.c).write("calls.ssa", generator.il);
    sandbox.run("cc", &["-Wno-psabi", extension, "-c", "judge.c"]).succeeds();
    for level in LEVELS {
        sandbox.elfsmith(&["build", level, "-c", "calls.ssa", "-o", "calls.o"]).succeeds();
        sandbox.run("cc", &["judge.o", "calls.o", "-o", &format!("calls{level}")]).succeeds();
        sandbox.run(&format!("./calls{level}"), &[]).succeeds().prints(&format!("{calls} calls\n"));
    }
}
