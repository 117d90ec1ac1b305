//! What the reader refuses: each message names the construct, its line and the way round it.

use std::fs;

use crate::support::{Finished, Sandbox};

fn build(text: impl AsRef<[u8]>) -> Finished {
    Sandbox::new().write("in.ll", text).elfsmith(&["build", "in.ll", "-c", "--verify"])
}

/// Each case is text whose second line is at fault, and what the error must say.
fn refuses(cases: &[(&str, &[&str])], wrap: impl Fn(&str) -> String) {
    for (text, phrases) in cases {
        let finished = build(wrap(text)).exits(1).complains("in.ll:2:");
        phrases.iter().fold(finished, |finished, phrase| finished.complains(phrase));
    }
}

fn in_function(code: &str) -> String {
    let (code, declarations) = code.split_once(" | ").unwrap_or((code, ""));
    format!("define void @f(ptr %p, i32 %n) {{\n{code}\nret void\n}}\n{declarations}")
}

#[test]
fn unsupported_instructions() {
    let object = "give the object to elfsmith";
    let cases: &[(&str, &[&str])] = &[
        ("%x = fptosi x86_fp80 0xK00000000000000000000 to i256", &["`x86_fp80` and `i256`"]),
        ("%x = sitofp i256 1 to fp128", &["between `fp128` and `i256`", "go through `i128`"]),
        ("%x = load atomic i24, ptr %p seq_cst, align 4", &["an atomic access to `i24`", "a lock"]),
        ("%x = load i32, ptr addrspace(256) null", &["address space 256", object]),
        ("%x = load i32, i32* %p", &["a typed pointer", "LLVM 15"]),
        ("call win64cc void %p()", &["the calling convention `win64cc`", object]),
        ("call void %p(ptr nest %p)", &["the attribute `nest`"]),
        (
            "call void @llvm.x86.mmx.emms() | declare void @llvm.x86.mmx.emms()",
            &["`llvm.x86.mmx.emms`", "as an object"],
        ),
        ("%x = call i32 @llvm.x86.sse.movmsk.ps(i32 1) | declare i32 @llvm.x86.sse.movmsk.ps(i32)", &["not the types"]),
        ("call void @llvm.x86.avx.vzeroall() | declare void @llvm.x86.avx.vzeroall()", &["needs `+avx`"]),
        ("call void @g(<6 x i8> poison) | declare void @g(<6 x i8>)", &["`<6 x i8>`", "through a pointer"]),
        (r#"call void %p() [ "kcfi"(i32 1) ]"#, &["the operand bundle `kcfi`"]),
        (r#"call void %p() "trap-func-name"="stop""#, &["the attribute `trap-func-name`"]),
        ("%x = call [3 x double] %p()", &["exchanging `[3 x double]` with a function pointer"]),
    ];
    refuses(cases, in_function);
}

#[test]
fn invalid_instructions() {
    let cases: &[(&str, &[&str])] = &[
        ("%x = frobnicate i32 %n", &["`frobnicate` is not an instruction"]),
        ("%x = add i32 %n 1", &["expected `,`, found `1`"]),
        ("%x = add i32 %n, %y", &["`%y` is not defined"]),
        ("%n = add i32 1, 1", &["`%n` is defined twice", "the first is here"]),
        ("%x = add i16 %n, 1", &["expected a value of type `i16`, found `i32`"]),
        ("%x = fadd i32 %n, %n", &["expected a float"]),
        ("%x = add i32 %x, 1", &["`%x` does not have a value on every path"]),
        ("br i1 true, label %a, label %b a: %x = add i32 1, 1 br label %b b: store i32 %x, ptr %p", &["every path"]),
        ("br label %a a: %x = phi i32 [1, %a]", &["a phi has no entry"]),
        ("br label %0", &["nothing may jump to a function's first block"]),
        ("br label %n", &["`%n` is not a label"]),
        ("switch i32 %n, label %a [i32 1, label %a i32 1, label %a] a:", &["two cases for 1"]),
        ("call void @missing()", &["`@missing` is neither defined nor declared"]),
        ("%x = extractvalue { i32 } poison, 1", &["`{ i32 }` has no member 1"]),
        ("%x = bitcast i32 %n to double", &["must keep the size"]),
        ("ret i32 0", &["expected a value of type `void`"]),
        ("%x = zext i32 %n to i4097", &["limited to 4096 bits"]),
        ("%x = load [99999999999 x i8], ptr %p", &["limited to 1024 scalars"]),
        ("%x = alloca i8, i64 99999999999", &["the size of a stack frame"]),
    ];
    refuses(cases, in_function);
}

#[test]
fn faults_at_the_top_level() {
    let cases: &[(&str, &[&str])] = &[
        (r#"target triple = "aarch64-unknown-linux-gnu""#, &["`aarch64-unknown-linux-gnu`", "x86_64"]),
        (r#"target triple = "x86_64-pc-windows-msvc""#, &["the target"]),
        ("@f = ifunc void (), ptr null", &["an `ifunc` must name its resolver"]),
        ("define float @fmodf(float %x) { %y = frem float %x, %x ret float %y }", &["defining `@fmodf` by"]),
        ("int main() {}", &["expected a definition or a declaration, found `int`"]),
        ("define void @f() { ret void", &["this brace is never closed"]),
        (r#"@s = constant [1 x i8] c"a"#, &["this quote is never closed"]),
        (r#"@s = constant [2 x i8] c"a""#, &["`[2 x i8]`, found `[1 x i8]`"]),
        ("@a = global [2 x i8] [i8 1]", &["needs 2 members, not 1"]),
        ("@a = global i32 1 2", &["expected the end of the definition"]),
        ("@a = global i64 mul (i64 ptrtoint (ptr @a to i64), i64 3)", &["no relocation can express"]),
        ("@a = alias i8, ptr @a", &["the nesting depth"]),
        ("%t = type { %t }", &["the nesting depth"]),
        ("%t = type { %u }", &["the type `%u` is not defined"]),
    ];
    refuses(cases, |text| format!("; a comment\n{text}\n"));
}

#[test]
fn deep_nesting_and_swelling_code_meet_a_limit() {
    build(format!("@a = global {}", "[1 x ".repeat(100_000))).exits(1).complains("the nesting depth");
    let casts = "ptrtoint (ptr inttoptr (i64 ".repeat(100_000);
    build(format!("@a = global i64 {casts}")).exits(1).complains("the nesting depth");
    let products = "mul i4096 %x, %x\n".repeat(1000);
    build(in_function(&format!("%x = load i4096, ptr %p\n{products}"))).exits(1).complains("too many instructions");
}

#[test]
fn an_attribute_that_is_neither_obeyed_nor_advice_is_refused() {
    let cases: &[(&str, &[&str])] = &[
        (r#"define void @f() "stackrealign" { ret void }"#, &["the attribute `stackrealign`"]),
        ("define void @f() attribute_of_tomorrow { ret void }", &["`attribute_of_tomorrow`"]),
        ("define void @f(ptr attribute_of_tomorrow %p) { ret void }", &["`attribute_of_tomorrow`"]),
        (r#"define void @f() "probe-stack"="mine" { ret void }"#, &["`probe-stack`"]),
        (r#"define void @f() "target-features"="+sse,+retpoline-indirect-calls" { ret void }"#, &["`+retpoline-"]),
        ("define coldcc void @f() { ret void }", &["a `coldcc` function that other code can call"]),
        ("define [3 x float] @f() { unreachable }", &["exchanging `[3 x float]` with other code"]),
        (r#"@f = global i8 0, section ".rodata.x""#, &["not `constant`"]),
    ];
    refuses(cases, |text| format!("; a comment\n{text}\n"));
    let flag =
        |value| build(format!("!llvm.module.flags = !{{!0}}\n!0 = !{{i32 8, !\"cf-protection-branch\", i32 {value}}}"));
    flag(0).succeeds();
    flag(1).exits(1).complains("-fcf-protection=none");
}

#[test]
fn invalid_exceptions_and_tail_calls() {
    let cases: &[(&str, &[&str])] = &[
        ("invoke void %p() to label %a unwind label %a a:", &["must unwind to a `landingpad`"]),
        ("br label %a a: landingpad { ptr, i32 } cleanup", &["only an `invoke` that unwinds"]),
        ("landingpad { ptr, i32 } cleanup", &["cannot start with a `landingpad`"]),
        ("invoke void %p() to label %a unwind label %b a: unreachable b: landingpad i8 cleanup", &["of type `i8`"]),
        (
            "invoke void %p() to label %a unwind label %b a: unreachable b: landingpad { ptr, i32 } catch ptr %p",
            &["a clause must name symbols"],
        ),
        (
            "%x = invoke ptr %p() to label %a unwind label %b b: landingpad { ptr, i32 } cleanup store i8 0, ptr %x \
             unreachable a:",
            &["`%x` does not have a value on every path"],
        ),
        ("musttail call void %p() store i8 0, ptr %p", &["must follow a `musttail` call"]),
        ("musttail call tailcc void %p()", &["must both be `tailcc`"]),
    ];
    refuses(cases, |code| in_function(code).replacen('{', "personality ptr @f {", 1));
    refuses(&[("resume { ptr, i32 } poison a:", &["a `personality`"])], in_function);
}

#[test]
fn a_local_function_may_keep_to_a_convention_of_its_own_unless_its_address_is_taken() {
    let local = "define internal preserve_mostcc void @rare() { ret void }";
    let with = |code| build(in_function(&format!("{code} | {local}")));
    assert_eq!(with("call preserve_mostcc void @rare()").succeeds().stderr, "");
    with("call void %p(ptr @rare)").exits(1).complains("that other code can call");
    build(format!("{local}\n@table = global ptr @rare")).exits(1).complains("that other code can call");
}

#[test]
fn damaged_text_gives_an_error_with_its_place_or_valid_code() {
    let mut random = fastrand::Rng::with_seed(1);
    for path in super::programs() {
        let text = fs::read_to_string(path).unwrap();
        let words: Vec<&str> = text.split_inclusive([' ', '\n']).collect();
        for _ in 0..25 {
            let mut damaged = words.clone();
            damaged[random.usize(..words.len())] = random.choice(&words).unwrap();
            let Finished { status, stderr, .. } = build(damaged.concat());
            let is_placed =
                status.code() == Some(1) && stderr.contains("in.ll:") && !stderr.contains("bug in elfsmith");
            assert!(status.success() || is_placed, "{stderr}\n{}", damaged.concat());
        }
    }
}

#[test]
fn invalid_sections() {
    let cases: &[(&str, &[&str])] = &[
        (r#"@x = global i8 1, section "a\00b""#, &["zero byte"]),
        ("@x = common constant i8 0", &["`common`"]),
        ("@x = common thread_local global i8 0", &["`common`"]),
        (r#"@x = common global i8 0, section "a""#, &["`common`"]),
        ("@x = global i8 1, align 1 #0\nattributes #0 = { \"data-section\"=\"a\" }", &["`#pragma clang section`"]),
        (r#"@x = global i8 1, section ".tdata""#, &["thread-local section"]),
        (r#"define void @f() section ".tbss.f" { ret void }"#, &["thread-local section"]),
    ];
    refuses(cases, |line| format!("\n{line}\n"));
}

#[test]
fn a_variable_is_no_constructor() {
    let list = "@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] \
        [{ i32, ptr, ptr } { i32 101, ptr @x, ptr null }]";
    let fault: &[&str] = &["must be a function"];
    let cases = [("@x = external thread_local global i32", fault), ("@x = global i32 1", fault)];
    refuses(&cases, |line| format!("{list}\n{line}\n"));
}
