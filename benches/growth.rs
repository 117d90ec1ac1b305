//! Compile time and memory must grow in step with one function's size, whatever its shape.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::Bench;
use crate::measure::{self, Job, megabytes, milliseconds};

const REPEATS: [usize; 2] = [4_000, 40_000];
const MOST_GROWTH: f64 = 15.0;

/// The body of a function that turns `%x` into a result, and may use the 8 cells at `%p`.
struct Shape {
    name: &'static str,
    /// Each is repeated in turn. `{i}` is the number of the repeat, `{next}` one more, and `{cell}` an offset from `%p`.
    parts: &'static [&'static str],
    /// What follows them. `{next}` is the number of repeats.
    end: &'static str,
}

const SHAPES: &[Shape] = &[
    Shape {
        name: "straight",
        parts: &["%a{i} =l add %p, {cell}
            %v{i} =l loadl %a{i}
            %m{i} =l mul %x, 31
            %x =l xor %m{i}, %v{i}
            %s{i} =l add %x, {i}
            storel %s{i}, %a{i}"],
        end: "",
    },
    Shape {
        name: "diamonds",
        parts: &["%c{i} =w and %x, 4
            jnz %c{i}, @then{i}, @else{i}
            @then{i}
            %x =l mul %x, 5
            storel %x, %p
            jmp @join{i}
            @else{i}
            %x =l add %x, {i}
            @join{i}"],
        end: "",
    },
    Shape {
        name: "live-values",
        parts: &["%v{i} =l call $mix(l %x, l {i})", "%x =l mul %x, 3\n%x =l add %x, %v{i}"],
        end: "",
    },
    Shape {
        name: "slots",
        parts: &[
            "%kept{i} =l alloc8 8\n%seen{i} =l alloc8 8",
            "%v{i} =l add %x, {i}\nstorel %v{i}, %kept{i}\nstorel %v{i}, %seen{i}\nstorel %seen{i}, %p",
            "%k{i} =l loadl %kept{i}\n%s{i} =l loadl %seen{i}\n%x =l mul %x, %k{i}\n%x =l xor %x, %s{i}",
        ],
        end: "storel 0, %p",
    },
    Shape {
        name: "loops",
        parts: &["%n{i} =l and %x, 7
            @test{i}
            jnz %n{i}, @body{i}, @done{i}
            @body{i}
            %v{i} =l loadl %p
            %x =l mul %x, 3
            %x =l add %x, %v{i}
            %n{i} =l sub %n{i}, 1
            jmp @test{i}
            @done{i}
            %x =l add %x, {i}"],
        end: "",
    },
    Shape {
        name: "compare-chain",
        parts: &["@test{i}
            %c{i} =w ceql %x, {i}
            jnz %c{i}, @case{i}, @test{next}
            @case{i}
            %v{i} =l loadl %p
            %x =l add %v{i}, {i}
            jmp @end"],
        end: "@test{next}\n@end",
    },
];

const HEAD: &str = r#"
data $cells = { l 1 2 3 4 5 6 7 8 }
data $format = { b "%lx\n", b 0 }
export data $inputs = { l 1234, l $cells }
export function w $main() {
@start
	%x =l loadl $inputs
	%at =l add $inputs, 8
	%p =l loadl %at
	%x =l call $grown(l %x, l %p)
	call $printf(l $format, ..., l %x)
	ret 0
}
function l $mix(l %x, l %y) {
@start
	%sum =l loadl $inputs
	%sum =l add %sum, %x
	storel %sum, $inputs
	%sum =l xor %sum, %y
	ret %sum
}
export function l $grown(l %x, l %p) {
@start
"#;

pub fn run(bench: &Bench, names: &[String]) -> Result<()> {
    let known: Vec<_> = SHAPES.iter().map(|shape| shape.name).collect();
    ensure!(names.iter().all(|name| known.contains(&name.as_str())), "the shapes are {}", known.join(", "));
    println!("\n{:<22}{:>28}{:>28}", format!("{} to {}", REPEATS[0], REPEATS[1]), "CPU ms", "peak MB");
    let mut failures = Vec::new();
    for shape in SHAPES.iter().filter(|shape| names.is_empty() || names.iter().any(|name| name == shape.name)) {
        let sources = [write_source(bench, shape, REPEATS[0])?, write_source(bench, shape, REPEATS[1])?];
        let mut results = Vec::new();
        for level in &bench.levels {
            let program = bench.path("grown");
            let jobs = sources.clone().map(|source| bench.build(&[source], &[level, "-j1"], &program));
            let costs = measure::least(bench.rounds, &jobs)?;
            results.push(Job::new(&program).run()?.printed);
            ensure!(results.last() == results.first(), "{}: the result at {level} differs", shape.name);

            print!("  {:<16}{level:<4}", shape.name);
            let times = [0, 1].map(|size| milliseconds(costs[size].cpu));
            let peaks = [0, 1].map(|size| megabytes(costs[size].peak_bytes));
            for (what, [small, large]) in [("time", times), ("memory", peaks)] {
                print!("{small:11.1}{large:9.1}{:7.1}x", large / small);
                if large / small > MOST_GROWTH {
                    failures.push(format!("{what} for {} at {level}", shape.name));
                }
            }
            println!();
        }
    }
    ensure!(failures.is_empty(), "more than {MOST_GROWTH}-fold growth in {}", failures.join(", "));
    Ok(())
}

fn write_source(bench: &Bench, shape: &Shape, repeats: usize) -> Result<PathBuf> {
    let fill = |text: &str, index: usize| {
        let fields = [("{i}", index), ("{next}", index + 1), ("{cell}", index % 8 * 8)];
        fields.iter().fold(text.to_owned(), |text, (field, value)| text.replace(field, &value.to_string()))
    };
    let path = bench.path(&format!("{}-{repeats}.ssa", shape.name));
    let mut file = BufWriter::new(File::create(&path)?);
    file.write_all(HEAD.as_bytes())?;
    for part in shape.parts {
        let part = part.lines().map(str::trim).collect::<Vec<_>>().join("\n");
        (0..repeats).try_for_each(|index| writeln!(file, "{}", fill(&part, index)))?;
    }
    writeln!(file, "{}\nret %x\n}}", fill(shape.end, repeats - 1))?;
    file.flush()?;
    Ok(path)
}
