//! Random programs mean the same interpreted, compiled, and printed and read again. `tools/differential` runs more.

#[path = "../../tools/differential/compare.rs"]
mod compare;
#[path = "../../tools/differential/generator/mod.rs"]
mod generator;
#[path = "../../tools/differential/shrink.rs"]
mod shrink;

use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::compare::{Pairs, Tester, configurations};
use crate::support::{ELFSMITH, Sandbox};

/// A nearby seed gives no simpler program, so shrinking is ours.
fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn native_code_does_as_the_interpreter_does(seed: u64) {
        let (tester, listing) = (Tester::new(ELFSMITH.as_ref())?, generator::generate(seed, 12));
        if let Some(failure) = tester.compare(&listing.text, &configurations(seed, Pairs::All))? {
            prop_assert!(false, "{}", shrink::shrink(&tester, &listing, failure)?);
        }
    }

    #[test]
    fn printing_and_reading_again_keeps_the_behaviour(seed: u64) {
        let sandbox = Sandbox::new();
        sandbox.write("0.ssa", generator::generate(seed, 12).text);
        sandbox.elfsmith(&["link", "0.ssa", "-o", "1.ssa"]).succeeds();
        sandbox.elfsmith(&["link", "1.ssa", "-o", "2.ssa"]).succeeds();
        let outcome = |file| sandbox.command(ELFSMITH, &["run", file]).output().map(|it| (it.stdout, it.status));
        let original = outcome("0.ssa")?;
        prop_assert!(original.0.len() >= 8 * 11);
        prop_assert_eq!(&outcome("1.ssa")?, &original);
        prop_assert_eq!(&outcome("2.ssa")?, &original);
    }
}

#[test]
fn a_miscompile_is_caught_and_shrunk() {
    let sandbox = Sandbox::new();
    let script = format!("#!/bin/sh\n[ $1 = build ] && sed -i 's/ sar / shr /' input.ssa\nexec '{ELFSMITH}' \"$@\"\n");
    // Another process makes the file, so that no other test's child inherits it while it is open for writing.
    sandbox.write("text", script).run("cp", &["text", "faulty"]).succeeds();
    std::fs::set_permissions(sandbox.path("faulty"), PermissionsExt::from_mode(0o755)).unwrap();
    let (tester, listing) = (Tester::new(&sandbox.path("faulty")).unwrap(), generator::generate(5, 2));
    let failure = tester.compare(&listing.text, &[vec!["-O0"]]).unwrap().expect("the fault shows");
    let small = shrink::shrink(&tester, &listing, failure).unwrap();
    assert!(small.contains(" sar ") && small.lines().count() < listing.text.lines().count() / 3, "{small}");
}
