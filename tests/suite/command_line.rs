//! The command line's manners.

use crate::support::Sandbox;

#[test]
fn a_wrong_call_exits_2() {
    let sandbox = Sandbox::new();
    sandbox.elfsmith(&[]).exits(2).complains("Usage:");
    sandbox.elfsmith(&["bild"]).exits(2).complains("bild");
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        Sandbox::new().elfsmith(&["completions", shell]).succeeds().mentions("completions");
    }
}
