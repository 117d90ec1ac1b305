//! The tests that use elfsmith from outside. They are one binary, so that they link once; each module is a topic.

mod command_line;
mod inputs;
mod layers;
mod programs;
mod runtime;
mod scan;
mod support;
