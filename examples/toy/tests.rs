//! Builds Toy programs at each level, and runs them.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};
use std::sync::Mutex;

use elfsmith::Level;

/// How the program ends and what it prints, which is the same at every level.
fn run(text: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let [source, executable] = ["test.toy", "test"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&source, text).unwrap();
    let [first, second, third] = [Level::O0, Level::O1, Level::O2].map(|level| {
        crate::build(&source, &executable, level).unwrap();
        Command::new(&executable).output().unwrap()
    });
    assert_eq!([&first, &first], [&second, &third]);
    first
}

/// A file that one thread is writing cannot be run while another thread forks.
static ALONE: Mutex<()> = Mutex::new(());

#[test]
fn programs_do_what_they_say() {
    let _alone = ALONE.lock();
    let primes = run(include_str!("primes.toy"));
    assert_eq!(primes.stdout, b"There are 78498 primes below a million. The last is 999983.\n");
    assert!(primes.status.success());

    assert_eq!(run(include_str!("shapes.toy")).stdout, b"25 41\n");

    let recursive = run("
        fn main() {
            let grid = array(2);
            grid[1] = array(3);
            grid[1][2] = fibonacci(20);
            let x = 1;
            if x >= 2 { print 0; } else { let x = 5; print x; }
            print grid[1][2], \" \", -7 / 2 - 1 - 2 * -(3 % 2), \" \", x != 1;
            return 3;
            print \"never\";
        }
        fn fibonacci(n) { if n <= 1 { return n; } return fibonacci(n - 1) + fibonacci(n - 2); }
    ");
    assert_eq!((recursive.status.code(), &recursive.stdout[..]), (Some(3), &b"5\n6765 -2 0\n"[..]));

    for fault in ["array(3)[3] = 1", "array(3)[-1] = 1", "array(-1)", "array(50000000000000000)"] {
        let trapped = run(&format!("fn main() {{ print 1; {fault}; print 2; }}"));
        assert_eq!((trapped.status.signal(), &trapped.stdout[..]), (Some(libc::SIGILL), &b"1\n"[..]), "{fault}");
    }
}

#[test]
#[ignore = "needs gdb"]
fn gdb_shows_the_programs_own_names_records_and_variables() {
    let _alone = ALONE.lock();
    let folder = tempfile::tempdir().unwrap();
    let executable = folder.path().join("shapes").display().to_string();
    let session = |level, commands: &[&str]| {
        crate::build(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/toy/shapes.toy"), &executable, level).unwrap();
        let mut gdb = Command::new("gdb");
        gdb.args(["-batch", "-nx", &executable]).args(commands.iter().flat_map(|command| ["-ex", command]));
        String::from_utf8(gdb.output().unwrap().stdout).unwrap()
    };
    let shows = |session: &str, texts: &[&str]| {
        texts.iter().for_each(|text| assert!(session.contains(text), "{text} in {session}"))
    };

    let in_distance = ["break distance", "run", "continue", "print *to", "next", "next", "info locals", "up"];
    let in_main = ["info locals", "print *path.start", "print *path.lengths", "ptype path"];
    let records = ["{x = 5, y = 6}", "{x = 1, y = 2}", "{length = 3, elements = {25, 0, 0}}", "*lengths;"];
    let unoptimized = session(Level::O0, &[&in_distance[..], &in_main].concat());
    shows(&unoptimized, &records);
    shows(&unoptimized, &["distance (from=0x", "up = 4\nacross = 4\n", "in main () at", "step = 1\n"]);

    let optimized = session(Level::O2, &["break shapes.toy:9", "run", "continue", "backtrace", "up", "print step"]);
    shows(&optimized, &["#0  distance (", "shapes.toy:17", "$1 = 1"]);
}

#[test]
fn errors_have_their_place() {
    let error = |text: &str| crate::parser::translate("a.toy", text).unwrap_err().to_string();
    assert_eq!(error("fn main() {\n  print y;\n}"), "a.toy:2:9: there is no variable `y`");
    assert_eq!(error("fn main() { main(1); }"), "a.toy:1:13: there is no function `main` of 1 parameters");
    assert_eq!(error("fn main() { 1 = 2; }"), "a.toy:1:13: this cannot be assigned");
    assert_eq!(error("fn main() { print 1.x; }"), "a.toy:1:21: there is no field `x`");
    assert_eq!(error("fn main(p: Point) {}"), "a.toy:1:12: there is no record `Point`");
    assert_eq!(error("fn main() { return 1"), "a.toy:1:21: expected `;`");
    assert!(error(&format!("fn main() {{ {}", "(".repeat(100_000))).ends_with("nested too deeply"));
}
