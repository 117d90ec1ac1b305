//! The tests that use elfsmith from outside. They are one binary, so that they link once; each module is a topic.

mod abi;
mod assembly;
mod checks;
mod command_line;
mod debug_info;
mod differential;
mod evaluator;
mod il;
mod inputs;
mod interpreter;
mod layers;
mod library;
mod linking;
mod llvm;
mod machine_code;
mod network_examples;
mod passes;
mod programs;
mod reach;
mod replacement;
mod routes;
mod runtime;
mod scan;
mod sections;
mod separate_compilation;
mod support;
