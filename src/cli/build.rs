//! `elfsmith build`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, ValueHint};

use super::compile::{self, CompileArguments};
use super::inputs::InputArguments;
use super::{Outcome, Status, output};
use crate::api;
use crate::base::Sources;
use crate::driver::{DefaultLibraries, Input, Inputs, Options, Product, read_file};
use crate::link::{self, Output, Strip};
use crate::symbols::Rules;

const EXAMPLES: &str = "Examples:
  elfsmith build hello.ssa -o hello           a static executable, if it imports nothing
  elfsmith build -O2 *.ssa main.o -lm         IL, an object and a library
  elfsmith build --rtl-libc server.ssa        no kernel entry of its own
  elfsmith build -c unit.ssa                  unit.o, for any linker";

#[derive(Args)]
#[command(after_help = EXAMPLES, args_override_self = true, group = ArgGroup::new("product"))]
pub struct Arguments {
    #[command(flatten)]
    inputs: InputArguments,

    /// Where to write; `-` is standard output [default: a.out, or the first input's stem with .o or .s]
    #[arg(short, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,

    /// Write one relocatable object
    #[arg(short = 'c', group = "product")]
    object: bool,

    /// Write GNU assembly
    #[arg(short = 'S', group = "product")]
    assembly: bool,

    /// With -c or -S, write code that can also go into a shared library
    #[arg(long, aliases = ["fPIC", "fpic"])]
    pic: bool,

    /// Write a shared library
    #[arg(long, group = "product")]
    shared: bool,

    /// The name that programs will ask the loader for
    #[arg(long, value_name = "NAME", requires = "shared")]
    soname: Option<OsString>,

    /// Make even a static executable position-independent
    #[arg(long, overrides_with = "no_pie", conflicts_with = "shared")]
    pie: bool,

    /// Link even a dynamic executable at a fixed address
    #[arg(long, conflicts_with = "shared")]
    no_pie: bool,

    /// Use only archives, libc's and libgcc's among them
    #[arg(long = "static", conflicts_with = "shared")]
    is_static: bool,

    /// The same as --static --pie
    #[arg(long, conflicts_with_all = ["shared", "no_pie"])]
    static_pie: bool,

    /// Choose what is exported, and under which versions
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    version_script: Option<PathBuf>,

    /// The loader of a dynamic executable [default: that of the libc it is linked with]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    dynamic_linker: Option<PathBuf>,

    /// Have the loader look for libraries in DIR, where `$ORIGIN` is the output's own folder; may be repeated
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    rpath: Vec<PathBuf>,

    /// Let the libraries that an executable loads with dlopen use all of its exported symbols
    #[arg(long)]
    export_dynamic: bool,

    /// Leave out the symbol table and debug information
    #[arg(short)]
    strip: bool,

    #[command(flatten)]
    compile: CompileArguments,
}

impl Arguments {
    pub fn run(self, sources: &mut Sources) -> Outcome {
        if output::refuses(&self.output_path(), &self.inputs.paths, sources) {
            return Ok(Status::USAGE);
        }
        let (inputs, options, path) = self.plan()?;
        compile::run(inputs, &options, &path, sources)
    }

    /// What to build, how, and where to write it.
    pub fn plan(self) -> anyhow::Result<(Inputs, Options, PathBuf)> {
        let (mut product, path, is_static) = (self.product(), self.output_path(), self.is_static || self.static_pie);
        let mut inputs = self.inputs.open()?;
        if let Product::Linked(options) = &mut product {
            options.file_name = path.file_name().unwrap_or_default().as_encoded_bytes().into();
            if let Some(script) = &self.version_script {
                options.rules.version_script.read(&script.to_string_lossy(), read_file(script)?.as_ref())?;
            }
        } else {
            // As with cc, one set of flags serves both compiling and linking.
            inputs.list.retain(|input| !matches!(input, Input::Library(_)));
        }
        if is_static {
            inputs.make_static();
        }
        let default_libraries = if is_static { DefaultLibraries::Static } else { DefaultLibraries::Shared };
        Ok((inputs, Options { pic: self.pic, default_libraries, ..self.compile.options(product) }, path))
    }

    pub fn into_options(self) -> Result<api::Options, api::Error> {
        let Self {
            inputs,
            output,
            object,
            assembly,
            pic,
            shared,
            soname,
            pie,
            no_pie,
            is_static,
            static_pie,
            version_script,
            dynamic_linker,
            rpath,
            export_dynamic,
            strip,
            compile,
        } = self;
        if output.is_some() {
            return Err(api::Error::of_misuse("`-o` has no meaning here: the library writes no file"));
        }
        let (inputs, library_folders) = inputs.into_options();
        let products =
            [(object, api::Product::Object), (assembly, api::Product::Assembly), (shared, api::Product::SharedLibrary)];
        Ok(api::Options {
            product: products
                .into_iter()
                .find_map(|(is_chosen, product)| is_chosen.then_some(product))
                .unwrap_or_default(),
            inputs,
            library_folders,
            pic,
            soname: soname.map(|name| name.to_string_lossy().into()),
            pie: (pie || no_pie || static_pie).then_some(pie || static_pie),
            link_statically: is_static || static_pie,
            version_script,
            dynamic_linker,
            run_paths: rpath,
            export_dynamic,
            strip,
            ..compile.into_options()
        })
    }

    fn output_path(&self) -> PathBuf {
        self.output.clone().unwrap_or_else(|| default_output(&self.inputs.paths[0], &self.product()))
    }

    fn product(&self) -> Product {
        let output = match self {
            Self { object: true, .. } => return Product::Object,
            Self { assembly: true, .. } => return Product::Assembly,
            Self { shared: true, .. } => Output::SharedLibrary { soname: self.soname.clone().map(OsString::into_vec) },
            Self { pie: true, .. } | Self { static_pie: true, .. } => Output::PositionIndependentExecutable,
            Self { no_pie: true, .. } => Output::FixedAddressExecutable,
            _ => Output::Executable,
        };
        Product::Linked(link::Options {
            output,
            strip: if self.strip { Strip::All } else { Strip::Nothing },
            dynamic_linker: self.dynamic_linker.clone(),
            run_paths: self.rpath.clone(),
            rules: Rules { exports_all: self.export_dynamic, ..Rules::default() },
            ..link::Options::default()
        })
    }
}

fn default_output(first_input: &Path, product: &Product) -> PathBuf {
    let name = Path::new(first_input.file_name().filter(|&name| name != "-").unwrap_or("a".as_ref()));
    match product {
        Product::Linked(_) => "a.out".into(),
        Product::Object => name.with_extension("o"),
        Product::Assembly => name.with_extension("s"),
    }
}
