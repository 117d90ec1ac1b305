//! The modelled syscalls and the supplied libc do as the system's do.

use std::fs::File;

use super::{both_ways, program};
use crate::support::{ELFSMITH, Sandbox};

#[test]
fn printf_converts_as_libc_does() {
    let integers = ["l 0", "l 7", "l -1", "l 300", "l -9223372036854775808"];
    let floats = ["d d_0", "d d_-0.5", "d d_2.5", "d d_99999.96", "d d_1e-5", "d d_1.5e300", "d d_-inf", "d d_nan"];
    let conversions = [
        ("d i u o x X hhd hu ld llx zu", &integers[..]),
        ("f e g E G lf", &floats),
        ("s", &["l $text"]),
        ("c", &["w 65"]),
    ];
    let (mut definitions, mut body) = ("data $text = { b \"text\", b 0 }\n".to_owned(), String::new());
    for (letters, arguments) in conversions {
        for letter in letters.split(' ') {
            let fields = ["", "8", "-8", "08", "+", " ", "#", ".0", "#.0", ".3", "+012.4", "#010", ".17"];
            let format: String = fields.iter().map(|field| format!("[%{field}{letter}]")).collect();
            definitions += &format!("data $format.{letter} = {{ b \"{format}%%\\n\", b 0 }}\n");
            for argument in arguments {
                body += &format!("call $printf(l $format.{letter}, ..., {})\n", fields.map(|_| *argument).join(", "));
            }
        }
    }
    definitions += "data $stars = { b \"%*d|%.*s|%p\\n\", b 0 }";
    body += "%n =w call $printf(l $stars, ..., w -4, w 1, w 2, l $text, l 0); ret %n";
    both_ways(&definitions, &body).exits(14).mentions("[+000002.5000]");
}

#[test]
fn strings_and_the_heap() {
    let definitions =
        "data $a = { b \"banana\", b 0 }; data $b = { b \"nan\", b 0 }; data $format = { b \"%s-%d\", b 0 }";
    let texts = [
        "strcpy(l %p, l $a)",
        "strcat(l %p, l $b)",
        "strncat(l %p, l $a, l 2)",
        "strchr(l %p, w 110)",
        "strrchr(l %p, w 110)",
        "strstr(l %p, l $b)",
        "memchr(l %p, w 97, l 4)",
        "memset(l %p, w 120, l 2)",
        "strndup(l %p, l 5)",
        "strncpy(l %p, l $b, l 8)",
    ];
    let mut body = "%p =l call $calloc(l 4, l 2); %p =l call $realloc(l %p, l 32); ".to_owned();
    body.extend(texts.map(|call| format!("%r =l call ${call}; call $puts(l %r); ")));
    body += "%n =w call $snprintf(l %p, l 6, l $format, ..., l $b, w 1234); %out =l loadl $stdout; call $fputs(l %p, l %out); \
        %order =w call $strcmp(l $a, l $b); %less =w csltw %order, 0; %n =w add %n, %less; call $free(l %p); ret %n";
    both_ways(definitions, &body).exits(9).mentions("banananan\n").mentions("nan-1");
}

#[test]
fn the_runtime_frees_the_error_that_an_allocation_gave() {
    both_ways("", "%p =l call $rtl_alloc(l -1); call $rtl_free(l %p); %error =w neg %p; ret %error").exits(12);
}

#[test]
fn files_mappings_and_time() {
    let definitions = "data $path = { b \"file\", b 0 }; data $text = { b \"some text\" }; data $buffer = { z 144 }; \
        data $nap = { l 0, l 1000 }; data $spans = { l $text, l 2, l $buffer, l 4 }";
    let calls = [
        "2, $path, 0, 0",
        "2, $path, 578, 420",
        "1, 3, $text, 9",
        "8, 3, -4, 2",
        "0, 3, $buffer, 100",
        "20, 1, $spans, 2",
        "5, 3, $buffer",
        "17, 3, $buffer, 3, 1",
        "35, $nap, 0",
        "228, 1, $nap",
        "228, 99, $nap",
        "9, 0, 0, 3, 34, -1, 0",
        "87, $path",
        "3, 77",
        "9999",
    ];
    let mut body: String = calls.map(|call| format!("%r =l syscall {call}; call $rtl_print_int(l %r); ")).concat();
    body += "%size =l add $buffer, 48; %size =l loadl %size; %p =l syscall 9, 0, 9, 3, 2, 3, 0; \
        %p =l syscall 25, %p, 4096, 65536, 1; syscall 1, 1, %p, %size; syscall 231, 6; hlt";
    both_ways(definitions, &body).exits(6).prints("-23954sotext60300-22-220-9-38some text");
}

#[test]
fn standard_input_is_the_programs_and_a_full_disk_is_an_error() {
    let sandbox = Sandbox::new();
    let body = "%byte =w call $getchar(); call $putchar(w %byte); %p =l alloc8 8; \
        %n =l syscall 0, 0, %p, 8; syscall 1, 1, %p, %n; ret 0";
    sandbox.write("main.ssa", program("", body)).write("input", "abc");
    let mut command = sandbox.command(ELFSMITH, &["run", "main.ssa"]);
    sandbox.finish(command.stdin(File::open(sandbox.path("input")).unwrap())).succeeds().prints("abc");
    let script = "exec \"$0\" run main.ssa <input >/dev/full";
    sandbox.run("sh", &["-c", script, ELFSMITH]).exits(1).complains("cannot write the program's output");
}
