//! `build`'s flags as the library's options. Each struct of flags is taken apart whole, so none can be left out.

use std::ffi::OsString;

use clap::Parser;

use super::{build, cc_spelling};
use crate::api::{Error, Options};

#[derive(Parser)]
#[command(name = "build", no_binary_name = true, disable_help_flag = true)]
#[command(mut_arg("paths", |inputs| inputs.required(false)))]
struct Flags {
    #[command(flatten)]
    build: build::Arguments,
}

impl Options {
    /// The options that these arguments of `elfsmith build` stand for. They may name inputs, but no output.
    ///
    /// ```
    /// let options = elfsmith::Options::from_flags(["-O2", "-shared", "-lm"])?;
    /// assert_eq!((options.level, options.product), (elfsmith::Level::O2, elfsmith::Product::SharedLibrary));
    /// # Ok::<(), elfsmith::Error>(())
    /// ```
    pub fn from_flags(flags: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self, Error> {
        let flags: Vec<OsString> = flags.into_iter().map(Into::into).collect();
        let parsed = cc_spelling::parse::<Flags>(&flags).map_err(|error| {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            Error::of_misuse(cause.split_whitespace().collect::<Vec<_>>().join(" "))
        });
        parsed?.build.into_options()
    }
}
