//! Each file of `tests/passes` is named after a pass. A snapshot shows what that pass did to the functions before
//! `$main`, and `$main` then checks what they compute. It is compiled apart, so that it folds nothing away.

use std::fmt::Write;
use std::fs;

use crate::support::{Sandbox, project_path};

const FLAGS: [&str; 4] = ["-O2", "--verify", "--checks=schedule", "-c"];

#[test]
fn each_does_what_its_file_says() {
    insta::glob!("../passes", "*.ssa", |path| {
        let pass = path.file_name().unwrap().to_str().unwrap().split('.').next().unwrap();
        let text = fs::read_to_string(path).unwrap();
        let (subject, driver) = text.split_at(text.find("\ndata ").or(text.find("\nexport function w $main")).unwrap());
        let sandbox = Sandbox::new();
        sandbox.write("subject.ssa", subject).write("main.ssa", driver);
        let arguments = [&["build", "subject.ssa", "-o", "subject.o", "--dump-after", pass][..], &FLAGS].concat();
        let dumps = sandbox.elfsmith(&arguments).succeeds().stderr;
        let first = dumps.split(&format!("# after {pass}\n")).nth(1).unwrap();
        insta::with_settings!({ snapshot_path => "../passes", prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!("after", first);
        });
        sandbox
            .build_and_run(&["subject.o", "main.ssa", &project_path("tests/programs/support/expect.ssa"), "-lm"])
            .succeeds();
    });
}

#[test]
fn each_has_a_file() {
    let refusal = Sandbox::new().elfsmith(&["build", "a.ssa", "--dump-after", "?"]).exits(2).stderr;
    let names = refusal.split_once("possible values: ").unwrap().1.split_once(']').unwrap().0;
    let files: Vec<_> = fs::read_dir(project_path("tests/passes")).unwrap().map(|it| it.unwrap().file_name()).collect();
    for name in names.split(", ").filter(|&name| !["read", "allocate", "generate"].contains(&name)) {
        assert!(files.iter().any(|file| file.to_str().unwrap().starts_with(&format!("{name}."))), "{name}");
    }
}

#[test]
fn a_constant_that_threading_exposes_is_folded() {
    let program = "export function w $main(w %count) {
@start
	jnz %count, @some, @none
@none
	call $putchar(w 45)
	jmp @join
@some
	call $putchar(w 43)
@join
	%size =w phi @some 12, @none 0
	jnz %size, @used, @end
@used
	call $putchar(w 10)
	%square =w mul %size, %size
	%is_wrong =w cnew %square, 144
	jnz %is_wrong, @wrong, @end
@wrong
	call $undefined()
@end
	ret 0
}";
    Sandbox::new().write("a.ssa", program).build_and_run(&["a.ssa", "-O2"]).succeeds().prints("+\n");
}

/// The processor divides by the same number, which the optimizer cannot see.
#[test]
fn division_by_a_constant_agrees_with_the_processor() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut numbers: Vec<i64> = (2..=14).chain([25, 100, 641, 1000, 6_700_417, 1_000_000_007]).collect();
    numbers.extend(
        [7, 30, 31, 32, 62, 63].into_iter().flat_map(|bit| [-1, 0, 1].map(|by| (1i64 << bit).wrapping_add(by))),
    );
    numbers.extend((0..12).map(|_| random.i64(..) >> random.u32(..60)));
    numbers.extend(numbers.clone().into_iter().map(i64::wrapping_neg));

    let mut body = String::new();
    for (ty, expect) in [('w', "expect_word"), ('l', "expect")] {
        for &divisor in
            numbers.iter().filter(|&&it| if ty == 'w' { !(-1..=0).contains(&(it as i32)) } else { it != -1 })
        {
            writeln!(body, "storel {divisor}, $hidden\n%d =l volatile loadl $hidden").unwrap();
            // Just below a multiple is where a reciprocal that is too coarse shows.
            writeln!(
                body,
                "%r{ty} ={ty} urem %x, %d\n%m{ty} ={ty} sub %x, %r{ty}\n%edge{ty} ={ty} sub %m{ty}, 1\n%small{ty} ={ty} and %x, 65535\n%any{ty} ={ty} copy %x"
            )
            .unwrap();
            for (op, dividend) in
                ["div", "rem", "udiv", "urem"].into_iter().flat_map(|op| ["%any", "%edge", "%small"].map(|it| (op, it)))
            {
                writeln!(body, "%a{ty} ={ty} {op} {dividend}{ty}, {divisor}\n%b{ty} ={ty} {op} {dividend}{ty}, %d\ncall ${expect}({ty} %a{ty}, {ty} %b{ty})").unwrap();
            }
        }
    }
    let calls: String = numbers.iter().chain(&[0, 1, -1]).map(|number| format!("call $divide(l {number})\n")).collect();
    let program = format!(
        "data $hidden = {{ l 0 }}\nfunction $divide(l %x) {{\n@start\n{body}ret\n}}\n\
         export function w $main() {{\n@start\n{calls}ret 0\n}}\n"
    );
    let sandbox = Sandbox::new();
    sandbox
        .write("a.ssa", program)
        .build_and_run(&["a.ssa", &project_path("tests/programs/support/expect.ssa")])
        .succeeds();
}

/// Whatever else defines the name may be the very function that the loop is in.
#[test]
fn a_loop_calls_memset_only_if_that_is_libcs() {
    let sandbox = Sandbox::new();
    let fill = "@start\n%end =l add %at, %size\n@body\nstoreb %byte, %at\n%at =l add %at, 1\n\
                %more =w cnel %at, %end\njnz %more, @body, @done\n@done\nret\n}\n";
    let main = "data $bytes = { z 1001 }\nexport function w $main(w %count) {\n@start\n%size =l extuw %count\n\
                call $memset(l $bytes, w 1, l %size)\ncall $fill(l $bytes, w 7, l 999)\n\
                %at =l add $bytes, 998\n%edge =w loaduh %at\nret %edge\n}\n";
    sandbox.write("a.ssa", format!("export function $fill(l %at, w %byte, l %size) noinline {{\n{fill}{main}"));
    sandbox.write("own.ssa", format!("export function $memset(l %at, w %byte, l %size) noinline {{\n{fill}"));
    let calls = |flags: &[&str]| {
        let arguments = [&["build", "-O2", "a.ssa", "-o", "a", "--dump-after", "vectorize"][..], flags].concat();
        sandbox.elfsmith(&arguments).succeeds().stderr.matches("call $memset").count() - 1
    };
    assert_eq!(calls(&["-c"]), 0);
    for (flags, wanted) in [(&["--rtl-libc"][..], 1), (&["--rtl-libc", "own.ssa"], 0), (&[], 0)] {
        assert_eq!(calls(flags), wanted, "{flags:?}");
        sandbox.run("./a", &[]).exits(7);
    }
}
