//! The three ways from IL to an executable, which must all mean the same.

use crate::support::{Finished, Sandbox};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// `-c`, and then cc.
    Object,
    /// `-S`, and then cc.
    Assembly,
    /// The built-in linker.
    Direct,
}

pub const ROUTES: [Route; 3] = [Route::Object, Route::Assembly, Route::Direct];
pub const OBJECT_ROUTES: [Route; 2] = [Route::Object, Route::Assembly];

impl Route {
    /// Makes `unit.o`. The assembler must have nothing to say.
    #[track_caller]
    pub fn compile(self, sandbox: &Sandbox, arguments: &[&str]) {
        if self == Route::Assembly {
            sandbox.elfsmith(&[&["build", "-S", "-o", "unit.s"], arguments].concat()).succeeds();
            sandbox.run("as", &["--fatal-warnings", "unit.s", "-o", "unit.o"]).succeeds();
        } else {
            sandbox.elfsmith(&[&["build", "-c", "-o", "unit.o"], arguments].concat()).succeeds();
        }
    }

    /// Makes `a.out`, and runs it. The system's linker must have nothing to say.
    #[track_caller]
    pub fn run(self, sandbox: &Sandbox, arguments: &[&str]) -> Finished {
        if self == Route::Direct {
            return sandbox.build_and_run(arguments);
        }
        self.compile(sandbox, arguments);
        sandbox.run("cc", &["-pie", "-Wl,--fatal-warnings", "-Wl,-z,text", "unit.o"]).succeeds();
        let mut finished = sandbox.run("./a.out", &[]);
        finished.command = format!("the program built from {arguments:?} by the route {self:?}");
        finished
    }
}
