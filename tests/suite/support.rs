//! Runs elfsmith, and what it builds, in a temporary folder.
#![allow(dead_code)]

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub const ELFSMITH: &str = env!("CARGO_BIN_EXE_elfsmith");
pub const LEVELS: [&str; 3] = ["-O0", "-O1", "-O2"];
/// The flags for each syscall mode.
pub const MODES: [&[&str]; 2] = [&[], &["--rtl-libc"]];
/// Links with musl in place of glibc.
pub const MUSL: &str = "-L/usr/lib/x86_64-linux-musl";

/// Far more than any test needs: it only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

/// The absolute path of a file of the project.
pub fn project_path(relative: &str) -> String {
    format!("{}/{relative}", env!("CARGO_MANIFEST_DIR"))
}

/// A temporary folder, which is the working folder of the commands that it runs.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// A command to adjust and give to [`Sandbox::finish`]. `./name` is a program in the folder.
    pub fn command(&self, program: &str, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(program.strip_prefix("./").map_or(program.into(), |name| self.path(name)));
        command.args(arguments).current_dir(self.0.path()).stdin(File::open("/dev/null").unwrap());
        command
    }

    /// Runs a command to its end.
    pub fn finish(&self, command: &mut Command) -> Finished {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let start = Instant::now();
        let status = loop {
            match child.try_wait().unwrap() {
                Some(status) => break status,
                None if start.elapsed() > PATIENCE => child.kill().unwrap(),
                None => std::thread::sleep(start.elapsed() / 8 + Duration::from_micros(500)),
            }
        };
        let [stdout, stderr] = [stdout, stderr].map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into());
        Finished { command: format!("{command:?}"), status, stdout, stderr }
    }

    pub fn run(&self, program: &str, arguments: &[&str]) -> Finished {
        self.finish(&mut self.command(program, arguments))
    }

    pub fn elfsmith(&self, arguments: &[&str]) -> Finished {
        self.run(ELFSMITH, arguments)
    }

    /// Runs elfsmith with its budgets at `tiny`, `huge` or a seed. Under `tiny`, any input is worth every thread.
    pub fn elfsmith_with_budgets(&self, budgets: &str, arguments: &[&str]) -> Finished {
        self.finish(self.command(ELFSMITH, arguments).env("ELFSMITH_BUDGETS", budgets))
    }

    /// Builds `a.out` with these inputs and flags, which must succeed, and runs it.
    #[track_caller]
    pub fn build_and_run(&self, arguments: &[&str]) -> Finished {
        self.elfsmith(&[&["build"], arguments].concat()).succeeds();
        let mut finished = self.run("./a.out", &[]);
        finished.command = format!("the program built from {arguments:?}");
        finished
    }
}

/// How a command ended. Each assertion gives it back, so that they chain.
#[derive(Debug)]
pub struct Finished {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    fn require(self, holds: bool, wanted: std::fmt::Arguments<'_>) -> Self {
        let Self { command, status, stdout, stderr } = &self;
        assert!(holds, "expected {wanted}\n{command}\n{status}\n--- stdout\n{stdout}\n--- stderr\n{stderr}");
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        let holds = self.status.code() == Some(status);
        self.require(holds, format_args!("exit status {status}"))
    }

    #[track_caller]
    pub fn dies_of(self, signal: i32) -> Self {
        let holds = self.status.signal() == Some(signal);
        self.require(holds, format_args!("death by signal {signal}"))
    }

    /// Standard output is exactly `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        let holds = self.stdout == text;
        self.require(holds, format_args!("the output {text:?}"))
    }

    /// Standard output holds `text`.
    #[track_caller]
    pub fn mentions(self, text: &str) -> Self {
        let holds = self.stdout.contains(text);
        self.require(holds, format_args!("{text:?} in the output"))
    }

    /// Standard error holds `text`.
    #[track_caller]
    pub fn complains(self, text: &str) -> Self {
        let holds = self.stderr.contains(text);
        self.require(holds, format_args!("{text:?} on standard error"))
    }
}
