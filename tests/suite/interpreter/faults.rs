//! Each invalid thing that a program can do stops it, with the place and the call stack.

use super::interpret;

#[track_caller]
fn stops(definitions: &str, body: &str, message: &str) {
    interpret(definitions, &format!("{body}; ret 0")).exits(1).complains(message).complains("$main at main.ssa:");
}

#[test]
fn an_error_has_its_line_and_the_call_stack() {
    let peek = "function w $peek(l %p) {; @start; %v =w loadw %p; ret %v; }";
    let run = interpret(peek, "%p =l alloc4 4; %p =l add %p, 1; %v =w call $peek(l %p); ret %v").exits(1);
    let run = run.complains("invalid read of 4 bytes: out of bounds, at offset 1 of a stack object of 4 bytes");
    run.complains("--> main.ssa:3:").complains("$peek at main.ssa:3:").complains("$main at main.ssa:10:");
}

#[test]
fn out_of_bounds() {
    let data = "data $a = { w 1 }; data $b = { w 2 }";
    for object in ["copy $a", "alloc4 4", "call $malloc(l 4)", "call $rtl_alloc(l 4)"] {
        for distance in [4, -1, 100_000] {
            stops(data, &format!("%p =l {object}; %p =l add %p, {distance}; storeb 0, %p"), "out of bounds");
        }
    }
    stops("", "%v =w loadw 8", "null pointer");
    stops(data, "blit $a, $b, 5", "out of bounds");
    stops(data, "call $memset(l $a, w 0, l 5)", "in a call of `$memset`");
    stops("data $text = { b \"no end\" }", "call $puts(l $text)", "out of bounds");
    stops("section \".rodata\" data $a = { w 1 }", "storew 2, $a", "read-only");
}

#[test]
fn after_free() {
    stops("", "%p =l call $malloc(l 8); call $free(l %p); storeb 0, %p", "after free");
    stops("", "%p =l call $rtl_alloc(l 8); call $rtl_free(l %p); storeb 0, %p", "after free");
    stops("", "%p =l call $malloc(l 8); call $realloc(l %p, l 9); storeb 0, %p", "after free");
    stops("", "%p =l call $malloc(l 8); call $free(l %p); call $free(l %p)", "invalid free");
    stops("", "%p =l alloc8 8; call $free(l %p)", "invalid free");
    let churn = "%n =w copy 10000; @again; %q =l call $malloc(l 8); call $free(l %q); %n =w sub %n, 1; jnz %n, @again, @done; @done";
    stops("", &format!("%p =l call $malloc(l 8); call $free(l %p); {churn}; storeb 0, %p"), "after free");
}

#[test]
fn after_return() {
    stops(
        "function l $leak() {; @start; %p =l alloc8 8; ret %p; }",
        "%p =l call $leak(); storeb 0, %p",
        "after return",
    );
    stops("", "%s =l stacksave; %n =l extuw %count; %p =l alloc8 %n; stackrestore %s; storeb 0, %p", "stackrestore");
    let arm = "data $buffer = { z 256 }; function $arm() {; @start; call $_setjmp(l $buffer); ret; }";
    stops(arm, "call $arm(); call $longjmp(l $buffer, w 1)", "after return");
}

#[test]
fn bad_call_targets() {
    for target in ["copy 0", "copy $data", "add $main, 1", "call $malloc(l 8)"] {
        stops("data $data = { w 0 }", &format!("%f =l {target}; call %f()"), "bad call target");
    }
}

#[test]
fn pages_keep_their_protection() {
    let map = "%p =l syscall 9, 0, 8192, 3, 34, -1, 0; %q =l add %p, 4096";
    stops("", &format!("{map}; syscall 10, %q, 4096, 1; storeb 0, %p; %v =w loadub %q; storeb 0, %q"), "read-only");
    stops("", &format!("{map}; syscall 11, %p, 4096; storeb 0, %q; storeb 0, %p"), "unmapped");
}

#[test]
fn a_syscall_checks_its_pointers_first() {
    let run = interpret("data $text = { b \"abc\" }", "syscall 1, 1, $text, 4; ret 0");
    run.exits(1).prints("").complains("out of bounds").complains("`write`");
    stops("", "syscall 0, 99, 0, 1", "null pointer");
}

#[test]
fn what_is_not_modelled_is_named_only_when_it_is_reached() {
    let cases = [
        ("syscall 41, 1, 1, 0", "`socket`"),
        ("call $rtl_fork()", "`fork`"),
        ("call $rtl_spawn(l $main, l 0)", "threads"),
        ("call $rtl_signal(w 10, l $main)", "signals"),
        ("call $qsort()", "`$qsort`"),
        ("%v =l loadl $optarg", "`$optarg`"),
    ];
    for (line, name) in cases {
        stops("", line, name);
        interpret("", &format!("jnz %count, @skip, @reach; @reach; {line}; @skip; ret 5")).exits(5);
    }
}

#[test]
fn other_undefined_behaviour() {
    stops("", "%p =l alloc8 16; %q =l add %p, 1; blit %p, %q, 8", "overlap");
    stops("", "unreachable; @after", "unreachable");
    stops("data $format = { b \"%d%d%d%d%d%d\", b 0 }", "call $printf(l $format, ...)", "was not passed");
}
