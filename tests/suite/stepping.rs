//! Steps C, C++ and Rust programs in gdb, and holds the variables at every line to those of LLVM's own build at -O0.

use std::collections::BTreeMap;

use crate::routes::Route;
use crate::support::{Sandbox, project_path};

/// The share of variables that must be there in optimized code.
const LEAST_AVAILABLE: f64 = 0.7;
const OPTIMIZED_OUT: &str = "?";

/// A frame, a variable, and the path to a scalar in it.
type Scalar = [String; 3];

#[derive(Debug, PartialEq)]
struct Stop {
    frame: String,
    line: u32,
    depth: usize,
    values: BTreeMap<Scalar, String>,
}

impl Stop {
    fn place(&self) -> (&str, u32) {
        (&self.frame, self.line)
    }
}

fn trace(sandbox: &Sandbox, source: &str, program: &str) -> Vec<Stop> {
    let script = project_path("tests/stepping/trace.py");
    let mut gdb =
        sandbox.command("gdb", &["-batch", "-nx", "-iex", "set debuginfod enabled off", "-x", &script, program]);
    let session = sandbox.finish(gdb.env("SOURCE", source)).succeeds();
    assert!(!session.stderr.contains("Traceback"), "{}", session.stderr);
    let mut stops = Vec::new();
    for line in session.stdout.lines() {
        match line.splitn(5, ' ').collect::<Vec<_>>()[..] {
            ["stop", depth, frame, line] => {
                let (line, depth) = (line.parse().unwrap(), depth.parse().unwrap());
                stops.push(Stop { frame: frame.into(), line, depth, values: BTreeMap::new() });
            }
            [frame, variable, path, "=", value] => {
                stops.last_mut().unwrap().values.insert([frame, variable, path].map(String::from), value.into());
            }
            _ => {}
        }
    }
    assert!(stops.len() > 30, "{}", session.stdout);
    stops
}

/// The stops from one up to where its line is done, calls included.
fn during(reference: &[Stop], index: usize) -> &[Stop] {
    let (first, rest) = (&reference[index], &reference[index + 1..]);
    let is_done = |stop: &Stop| stop.depth < first.depth || stop.depth == first.depth && stop.line != first.line;
    &reference[index..=index + rest.iter().position(is_done).map_or(rest.len(), |length| length + 1)]
}

/// Finds each stop in the reference, in order: on the same line, with values that the line starts, goes on or ends with.
/// Gives how many of the variables of the innermost frames were there, and how many there are.
fn follow(stops: &[Stop], reference: &[Stop]) -> (usize, usize) {
    let (mut from, mut available, mut all, mut unknown) = (0, 0, 0, 0);
    for (number, stop) in stops.iter().enumerate() {
        let is_right = |index: usize, (scalar, value): (&Scalar, &String)| {
            let mut known = during(reference, index).iter().filter_map(|it| it.values.get(scalar)).peekable();
            value == OPTIMIZED_OUT || known.peek().is_none() || known.any(|known| known == value)
        };
        // A line whose call is still going on has not been left.
        let is_due = |index: usize| index + during(reference, index).len() > from + 1 || index >= from;
        let mut visits =
            (0..reference.len()).filter(|&index| reference[index].place() == stop.place() && is_due(index));
        let Some(first) = visits.clone().next() else {
            // gdb steps to the header of a function that has no frame pointer. Any other such stop should be rare.
            unknown += usize::from(number > 0 && stops[number - 1].depth >= stop.depth);
            continue;
        };
        let Some(found) = visits.find(|&index| stop.values.iter().all(|entry| is_right(index, entry))) else {
            let wrong: Vec<_> = stop.values.iter().filter(|&entry| !is_right(first, entry)).collect();
            let right: Vec<_> = wrong.iter().map(|(scalar, _)| reference[first].values.get(*scalar)).collect();
            panic!("{:?} shows {wrong:?} for {right:?}", stop.place());
        };
        from = from.max(found);
        let mut variables = BTreeMap::new();
        for scalar in reference[found].values.keys().filter(|scalar| scalar[0] == stop.frame) {
            *variables.entry(&scalar[1]).or_insert(true) &=
                stop.values.get(scalar).is_some_and(|it| it != OPTIMIZED_OUT);
        }
        (available, all) =
            (available + variables.values().filter(|&&is_there| is_there).count(), all + variables.len());
    }
    assert!(20 * unknown <= stops.len(), "{unknown} of {} stops are not in LLVM's build", stops.len());
    (available, all)
}

/// Where both builds stop, they must show exactly the same. A line that is only a jump may have code in just one.
fn count_shared_stops(stops: &[Stop], mut reference: &[Stop]) -> usize {
    let mut count = 0;
    for stop in stops {
        let Some(index) = reference.iter().take(3).position(|theirs| theirs.place() == stop.place()) else { continue };
        let theirs = &reference[index].values;
        let values = stop.values.keys().chain(theirs.keys()).map(|it| (it, stop.values.get(it), theirs.get(it)));
        assert_eq!(values.filter(|(_, ours, theirs)| ours != theirs).collect::<Vec<_>>(), [], "{:?}", stop.place());
        (count, reference) = (count + 1, &reference[index + 1..]);
    }
    count
}

/// `plain.ll` is what made the program `reference`, and `optimizable.ll` has no attribute against optimizing.
fn compare(sandbox: &Sandbox, source: &str, libraries: &[&str]) {
    let reference = trace(sandbox, source, "reference");
    let build = |route: Route, arguments: &[&str]| {
        route.compile(sandbox, &[arguments, &["-g", "--verify"]].concat());
        sandbox.run("llvm-dwarfdump-19", &["--verify", "unit.o"]).succeeds();
        sandbox.run("cc", &[&["unit.o"], libraries].concat()).succeeds();
        trace(sandbox, source, "a.out")
    };
    let unoptimized = build(Route::Object, &["-O0", "plain.ll"]);
    let (available, all) = follow(&unoptimized, &reference);
    let shared = count_shared_stops(&unoptimized, &reference);
    println!("{source} at -O0: {available} of {all} variables, and {shared} of {} stops", reference.len());
    assert!(available == all && 10 * shared >= 9 * reference.len());

    let optimized = build(Route::Object, &["-O2", "optimizable.ll"]);
    let code = || sandbox.run("objdump", &["-dr", "unit.o"]).succeeds().stdout;
    let with_debug_info = code();
    Route::Object.compile(sandbox, &["-O2", "optimizable.ll"]);
    assert!(with_debug_info == code(), "-g changes the code");
    assert!(
        build(Route::Assembly, &["-O2", "optimizable.ll"]) == optimized,
        "assembly tells a debugger something else"
    );
    sandbox.elfsmith(&["link", "optimizable.ll", "-o", "printed.ssa"]).succeeds();
    for (name, stops) in [("-O2", optimized), ("-O1, through IL", build(Route::Object, &["-O1", "printed.ssa"]))] {
        let (available, all) = follow(&stops, &reference);
        println!("{source} at {name}: {available} of {all} variables at {} stops", stops.len());
        assert!(available as f64 >= LEAST_AVAILABLE * all as f64 && all > 100);
    }
}

fn with_clang(driver: &str, source: &str, libraries: &[&str]) {
    let (sandbox, path) = (Sandbox::new(), project_path(&format!("tests/stepping/{source}")));
    let clang = |arguments: &[&str]| sandbox.run(driver, &[&["-g", &path], arguments].concat()).succeeds();
    clang(&["-o", "reference"]);
    clang(&["-S", "-emit-llvm", "-o", "plain.ll"]);
    clang(&["-O2", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-o", "optimizable.ll"]);
    compare(&sandbox, source, libraries);
}

#[test]
#[ignore = "needs gdb, clang-19 and llvm-19"]
fn c() {
    with_clang("clang-19", "steps.c", &[]);
}

#[test]
#[ignore = "needs gdb, clang-19 and llvm-19"]
fn cxx() {
    with_clang("clang++-19", "steps.cc", &["-lstdc++"]);
}

#[test]
#[ignore = "needs gdb, llvm-19, and a rustc that writes the IR of LLVM 22, as 1.95 does"]
fn rust() {
    let (sandbox, path) = (Sandbox::new(), project_path("tests/stepping/steps.rs"));
    let flags = ["--edition=2024", "-g", "-Cpanic=abort", "-Cdebug-assertions=off", "-Ccodegen-units=1", &path];
    sandbox.run("rustc", &[&flags[..], &["--emit=llvm-ir=plain.ll,obj=reference.o"]].concat()).succeeds();
    sandbox.run("cc", &["reference.o", "-o", "reference"]).succeeds();
    sandbox.write("optimizable.ll", sandbox.read("plain.ll"));
    compare(&sandbox, "steps.rs", &[]);
}
