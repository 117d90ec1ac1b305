fn main() -> std::process::ExitCode {
    elfsmith::command_line()
}
