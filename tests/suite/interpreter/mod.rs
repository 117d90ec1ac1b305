//! `elfsmith run`: what it runs, what it supplies, and what it stops.

mod faults;
mod musl;
mod supplied;

use crate::support::{Finished, Sandbox};

/// A `main` of these lines, which `; ` may separate, after some definitions. Its first line is the third after them.
fn program(definitions: &str, body: &str) -> String {
    format!("{definitions}\nexport function w $main(w %count, l %vector) {{\n@start\n{body}\n}}\n").replace("; ", "\n")
}

fn interpret(definitions: &str, body: &str) -> Finished {
    Sandbox::new().write("main.ssa", program(definitions, body)).elfsmith(&["run", "main.ssa"])
}

/// Runs a program both ways, which must agree, and gives the interpreter's run.
#[track_caller]
fn both_ways(definitions: &str, body: &str) -> Finished {
    let sandbox = Sandbox::new();
    let interpreted = sandbox.write("main.ssa", program(definitions, body)).elfsmith(&["run", "main.ssa"]);
    let native = sandbox.build_and_run(&["main.ssa"]);
    assert_eq!(interpreted.status, native.status, "{interpreted:?}");
    interpreted.prints(&native.stdout)
}

#[test]
fn main_returns_what_a_preloaded_archive_stored_on_the_heap() {
    let sandbox = Sandbox::new();
    let make =
        "export function l $make() {\n@start\n%cell =l call $rtl_alloc(l 4)\ncall $fill(l %cell)\nret %cell\n}\n";
    sandbox
        .write("make.ssa", make)
        .write("fill.ssa", "export function $fill(l %cell) {\n@start\nstorew 42, %cell\nret\n}\n");
    sandbox.write("main.ssa", program("", "%cell =l call $make(); %value =w loadw %cell; ret %value"));
    sandbox.run("ar", &["rcS", "libcell.a", "fill.ssa", "make.ssa"]).succeeds();
    sandbox.elfsmith(&["run", "main.ssa", "--preload", "libcell.a"]).exits(42);
    sandbox.elfsmith(&["run", "main.ssa", "--preload", "make.ssa", "--preload", "fill.ssa"]).exits(42);
    sandbox.elfsmith(&["run", "main.ssa"]).exits(1).complains("`$make` is undefined");
}

#[test]
fn arguments_reach_main_and_the_runtime() {
    let body = "%p =l add %vector, 8; %first =l loadl %p; call $puts(l %first); \
        %second =l call $rtl_argument(w 2); call $rtl_print(l %second); call $rtl_print_int(l -12); ret %count";
    let sandbox = Sandbox::new();
    sandbox.write("main.ssa", program("", body));
    sandbox.elfsmith(&["run", "main.ssa", "--", "-x", "two words"]).exits(3).prints("-x\ntwo words-12");
}

#[test]
fn deep_recursion_runs_and_endless_recursion_stops() {
    let down = "function w $down(w %n) {; @start; jnz %n, @more, @done; @more; %m =w sub %n, 1; \
        %r =w call $down(w %m); %r =w add %r, 1; ret %r; @done; ret 0; }";
    interpret(down, "%r =w call $down(w 200007); %r =w sub %r, 200000; ret %r").exits(7);
    interpret("", "call $main(); ret 0").exits(1).complains("stack overflow").complains(" more");
}

#[test]
fn a_call_that_disagrees_with_its_callee_goes_by_registers() {
    let definitions = "type :pair = { l, d }; \
        function w $sum(:pair %p, w %k) {; @start; %a =w loadw %p; %q =l add %p, 8; %d =d loadd %q; \
        %b =w dtosi %d; %s =w add %a, %b; %s =w add %s, %k; ret %s; }";
    both_ways(definitions, "%r =w call $sum(d d_20, l 1, l 4294967301, w 9); ret %r").exits(26);
}

#[test]
fn constructors_exit_handlers_and_destructors_run_in_order() {
    let say = |name, letter| format!("function ${name}() {{; @start; call $putchar(w {letter}); ret; }}; ");
    let definitions = [say("a", 97), say("b", 98), say("c", 99), say("d", 100)].concat()
        + "section \".init_array\" data $second = { l $b }; section \".init_array.00200\" data $first = { l $a }; \
        section \".fini_array\" data $last = { l $d }";
    both_ways(&definitions, "call $atexit(l $c); call $exit(w 3); hlt").exits(3).prints("abcd");
}

#[test]
fn longjmp_returns_to_its_setjmp() {
    let definitions =
        "data $buffer = align 16 { z 256 }; function $throw() {; @start; call $longjmp(l $buffer, w 9); hlt; }";
    both_ways(
        definitions,
        "%r =w call $_setjmp(l $buffer); jnz %r, @back, @go; @go; call $throw(); hlt; @back; ret %r",
    )
    .exits(9);
}

#[test]
fn a_defined_death_is_the_same_signal() {
    both_ways("", "hlt").dies_of(4).complains("main.ssa:4");
    both_ways("", "call $abort(); ret 0").dies_of(6);
    both_ways("", "%zero =w sub %count, 1; %r =w div 1, %zero; ret %r").dies_of(8).complains("division by zero");
}

#[test]
fn an_error_passes_through_the_heaps_functions() {
    let body = "%e =l call $rtl_realloc(l -2, l 8); call $rtl_free(l %e); %n =w neg %e; ret %n";
    both_ways("", body).exits(2);
}

#[test]
fn a_section_is_writable_if_its_name_or_any_definition_says_so() {
    for sections in [[r#"".data.x" "R""#; 2], [r#"".rodata_x""#; 2], [r#""own" "a""#, r#""own" "aw""#]] {
        let definitions =
            format!("section {} data $x = {{ w 1 }}; section {} data $y = {{ w 2 }}", sections[0], sections[1]);
        both_ways(&definitions, "%y =w loadw $y; storew %y, $x; %x =w volatile loadw $x; ret %x").exits(2);
    }
}
