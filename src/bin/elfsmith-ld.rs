//! The command under a name that makes it `elfsmith ld`, and that rustc takes for GNU ld.

#[path = "../heap.rs"]
mod heap;

#[global_allocator]
static HEAP: heap::Heap = heap::Heap;

fn main() -> std::process::ExitCode {
    elfsmith::command_line()
}
