//! Builds Lisp programs at each level and in both syscall modes, and runs them.

use std::fs;
use std::process::Command;

/// The exit status and the output, which must be the same with each set of flags.
fn run(text: &str, configurations: &[&str]) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    let [source, executable] = ["test.lisp", "test"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&source, text).unwrap();
    let mut outcomes: Vec<_> = Vec::new();
    for flags in configurations {
        crate::build(&source, &executable, &Vec::from_iter(flags.split(' ').map(String::from))).unwrap();
        // The stack has 8 MB, and the whole address space little more than the heap.
        let limited = "ulimit -s 8192 -v 100000; exec $0";
        let output = Command::new("bash").args(["-c", limited, &executable]).output().unwrap();
        outcomes.push((output.status.code(), String::from_utf8(output.stdout).unwrap()));
    }
    outcomes.dedup();
    assert_eq!(outcomes.len(), 1, "{outcomes:?}");
    outcomes.remove(0)
}

/// They are one test because a file that one thread is writing cannot be run while another thread forks.
#[test]
fn programs_do_what_they_say() {
    let tour = run(include_str!("tour.lisp"), &["-O0", "-O1", "-O2", "-O2 --rtl-libc"]);
    assert_eq!(tour, (Some(0), "1\n40\n1498500\n86\n8\n()\n-2\n499500\n".into()));

    let all = ["-O0 --rtl-libc", "-O1 --rtl-libc", "-O2 -g"];
    let faults = "
        (define (hoard list) (hoard (cons (vector 1000 0) list)))
        (define (litter n) (if (= n 0) n (begin (next (generator (lambda () (yield (vector 100000 n))))) (litter (- n 1)))))
        (define (main)
          (print (try (hoard ()) error error))
          (print (litter 2000))
          (print (try ((lambda (a) a) 1 2) error error))
          (print (try (at (vector 2 5) 2) error (at (vector 2 5) 1)))
          (car 1))";
    assert_eq!(run(faults, &all), (Some(1), "-3\n0\n-1\n5\nuncaught: -1\n".into()));
}

#[test]
fn errors_have_their_place() {
    let error = |text: &str| crate::translate("a.lisp", text).unwrap_err().to_string();
    assert_eq!(error("(define (main)\n  (print y))"), "a.lisp:2: there is no `y`");
    assert_eq!(error("(define (main) (main 1))"), "a.lisp:1: `main` takes 0 arguments");
    assert_eq!(error("(define (main)"), "a.lisp:1: this `(` is never closed");
    assert!(error(&"(".repeat(100_000)).ends_with("nested too deeply"));
}
