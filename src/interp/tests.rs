//! Schedules that the planner never makes, to show that the interpreter would expose them.

use super::*;
use crate::ir::{Block, Function, Inst, Value};
use crate::opt::schedule_checks::{Merge, OnFailure, Redundant, Schedule, Span};
use crate::read;

fn checks(function: &Function) -> Vec<Value> {
    let is_check = |value: &Value| matches!(function[*value], Inst::Check { .. });
    function[Block::ENTRY].insts.iter().copied().filter(is_check).collect()
}

/// Replaces all checks by one of 8 bytes.
fn merge_all(function: &Function) -> Result<Schedule> {
    let span = Span { start: 0, size: 8 };
    let members = checks(function).into_iter().map(|check| (check, span)).collect();
    Ok(Schedule { merges: vec![Merge { members, span, on_failure: OnFailure::Trap }], redundant: Vec::new() })
}

fn drop_all(function: &Function) -> Result<Schedule> {
    let redundant = checks(function).into_iter().map(|check| Redundant { check, implied_by: None }).collect();
    Ok(Schedule { merges: Vec::new(), redundant })
}

fn ending(body: &str, scheduler: Scheduler) -> String {
    let text = format!("data $g = {{ w 0 }}\nexport function w $main() {{\n@start\n{body}\nret 0\n}}\n");
    let mut sources = Sources::default();
    let module = read::qbe::read(&sources.add("test.ssa".into(), text).unwrap(), Default::default()).unwrap();
    match run(
        &module,
        &sources,
        &Invocation { arguments: Vec::new(), environment: Vec::new(), streams: None, scheduler },
    ) {
        Ok(Ending::Exit(status)) => format!("exit {status}"),
        Ok(Ending::Signal(signal, _)) => format!("{signal:?}"),
        Err(error) => error.message.clone(),
    }
}

#[test]
fn an_early_trap_must_be_confirmed_before_any_effect() {
    assert_eq!(ending("check 0, 4, 8\ncheck 4, 4, 8", merge_all), "exit 0");
    assert_eq!(ending("check 0, 4, 6\ncheck 4, 4, 6", merge_all), "IllegalInstruction");
    assert!(ending("check 0, 4, 6\ncheck 4, 2, 6", merge_all).contains("no later access confirms"));
    assert!(ending("check 0, 4, 6\nstorew 1, $g\ncheck 4, 4, 6", merge_all).contains("no later access confirms"));
}

#[test]
fn a_dropped_check_must_not_fail() {
    assert_eq!(ending("check 0, 4, 4", drop_all), "exit 0");
    assert!(ending("check 0, 4, 3", drop_all).contains("dropped a check that fails"));
}
