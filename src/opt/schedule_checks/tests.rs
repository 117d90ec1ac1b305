use super::justify::justify;
use super::*;
use crate::base::Sources;
use crate::{ir, read};

/// A function of `%p` and `%n`, in which `%pN` is `%p` plus N.
fn function(body: &str) -> Function {
    let sums: String = (1..=8).map(|distance| format!("%p{distance} =l add %p, {distance}\n")).collect();
    let text = format!("function $f(l %p, l %n) {{\n@start\n{sums}{}\nret\n}}\n", body.replace("; ", "\n"));
    let module =
        read::qbe::read(&Sources::default().add("test.ssa".into(), text).unwrap(), Default::default()).unwrap();
    module.functions().next().unwrap().1.clone()
}

/// The sizes of the checks that are left, in the order of their blocks.
fn sizes_after(body: &str) -> Vec<u64> {
    let mut function = function(body);
    run(&mut function).unwrap();
    let values = function.blocks.iter().flat_map(|block| &block.insts);
    let size = |&value: &Value| match function[value] {
        Inst::Check { size, .. } => Some(function.as_constant(size).unwrap_or(u64::MAX)),
        _ => None,
    };
    values.filter_map(size).collect()
}

#[test]
fn neighbours_merge_in_either_order() {
    assert_eq!(sizes_after("check %p, 1, %n; %x =w loadub %p; check %p1, 2, %n; @next; check %p3, 4, %n"), [7]);
    assert_eq!(sizes_after("check %p4, 4, %n; check %p, 4, %n"), [8]);
}

#[test]
fn a_gap_merges_outright_only_where_offsets_cannot_wrap() {
    assert_eq!(sizes_after("%m =l extuw %n; check %p, 1, %m; check %p8, 2, %m"), [10]);
    assert_eq!(sizes_after("check 0, 1, %n; check 8, 2, %n"), [10]);
    let schedule = Schedule::new(&function("check %p, 1, %n; check %p8, 2, %n")).unwrap();
    assert_eq!(schedule.merges[0].on_failure, OnFailure::Recheck);
}

#[test]
fn effects_branches_and_setjmp_keep_checks_apart() {
    let between = ["storeb 0, %p", "call $g()", "syscall 39", "%x =w volatile loadub %p", "%x =l div 1, %n"];
    for between in between.into_iter().chain(["jnz %n, @on, @off; @off; ret; @on"]) {
        assert_eq!(sizes_after(&format!("check %p, 1, %n; {between}; check %p1, 1, %n")), [1, 1], "{between}");
    }
    assert_eq!(sizes_after("%x =w call $setjmp(l %p); check %p, 1, %n; check %p1, 1, %n; check %p, 1, %n"), [1, 1, 1]);
}

#[test]
fn implied_checks_go() {
    assert_eq!(sizes_after("check %p, 4, %n; check %p4, 4, %n; call $g(); check %p2, 4, %n; check 1, 2, 3"), [8]);
    assert_eq!(sizes_after("check %p, %n, %n; call $g(); check %p, %n, %n"), [u64::MAX]);
    assert_eq!(sizes_after("jnz %n, @some, @all; @some; check %p, 4, %n; @all; check %p, 2, %n"), [4, 2]);
    assert_eq!(sizes_after("check %p, 4, %n; call $g(); check %p1, 4, %n; check 2, 2, 3"), [4, 4, 2]);
}

#[test]
fn the_verifier_refuses_each_kind_of_wrong_schedule() {
    let function = function("check %p, 1, %n; check %p4, 2, %n; call $g(); check %p6, 2, %n; check %p, 1, %p");
    let is_check = |value: &&Value| matches!(function[**value], Inst::Check { .. });
    let checks: Vec<Value> = function[ir::Block::ENTRY].insts.iter().filter(is_check).copied().collect();
    let refusal = |spoil: &dyn Fn(&mut Schedule)| {
        let mut schedule = Schedule::new(&function).unwrap();
        spoil(&mut schedule);
        justify(&function, &schedule).unwrap_err().message.clone()
    };
    assert!(refusal(&|it| it.merges[0].span.size += 1).contains("not exactly as wide"));
    assert!(refusal(&|it| it.merges[0].span.size -= 1).contains("not exactly as wide"));
    assert!(refusal(&|it| it.merges[0].on_failure = OnFailure::Trap).contains("may wrap"));
    assert!(refusal(&|it| it.merges[0].members[1].1.start = 3).contains("other bytes"));
    assert!(refusal(&|it| it.merges[0].members.push((checks[2], Span { start: 6, size: 2 }))).contains("an effect"));
    for (check, implied_by) in [(checks[2], Some(checks[0])), (checks[3], Some(checks[0])), (checks[3], None)] {
        assert!(refusal(&|it| it.redundant.push(Redundant { check, implied_by })).contains("nothing implies"));
    }
}
