mod heap;
#[expect(dead_code, reason = "the library uses the rest")]
#[path = "base/prefetch.rs"]
mod prefetch;

#[global_allocator]
static HEAP: heap::Heap = heap::Heap;

fn main() -> std::process::ExitCode {
    elfsmith::command_line()
}
