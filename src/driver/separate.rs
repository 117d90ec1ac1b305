//! Compiles some of a link's bitcode apart from the rest, one object for each file, so that later links can reuse it.
//!
//! That is done to the members of archives, which are a program's dependencies, and at `-O0`, where nothing is gained
//! from seeing files together, to all. Which files those are never depends on the cache, so neither does the output.

use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::{env, fs};

use super::cache::{Cache, Key};
use super::input::{Files, Form, Opened};
use super::{Input, Inputs, Options, Product, Report, SyscallMode, Teardown, Threads, build};
use crate::base::{Budgets, Contents, SourceFile, Sources, parallel};
use crate::opt::Level;

/// A file's own name is often a temporary one, and must not show in what is cached.
const NAME: &str = "dependency.bc";

#[derive(Clone, Debug, Default)]
pub enum Separation {
    /// All bitcode is one program.
    #[default]
    None,
    Uncached,
    Cached(Arc<Cache>),
}

pub struct SeparateCompiler {
    /// For each object.
    options: Options,
    threads: Threads,
    /// With the key of the compiler and the options.
    cache: Option<(Arc<Cache>, Key)>,
}

impl SeparateCompiler {
    /// `link` says how the whole is built.
    pub fn new(link: &Options, is_shared: bool) -> Option<Self> {
        let cache = match &link.separation {
            // A dump is to show all of the program, and libc's wrappers are chosen for all of it.
            _ if !link.dump_after.is_empty() || link.syscall_mode == SyscallMode::Named => return None,
            Separation::None => return None,
            Separation::Uncached => None,
            Separation::Cached(cache) => Some(Arc::clone(cache)),
        };
        let options = Options {
            product: Product::Object,
            pic: is_shared,
            confine: false,
            separation: Separation::None,
            threads: Threads::default(),
            time_passes: false,
            teardown: Teardown::Free,
            ..link.clone()
        };
        Some(Self { cache: cache.zip(key_of(&options)), options, threads: link.threads })
    }

    /// Puts objects in place of bitcode. A file with an error or a warning stays, and draws that when it is read again.
    pub fn compile<'a>(&self, opened: &mut [Opened<'a>], files: &'a Files) {
        let is_chosen = |file: &Opened| file.is_member || self.options.level == Level::O0;
        let bitcode = |(index, file): (usize, &Opened)| match &file.form {
            Form::Text(source) if source.is_bitcode() && is_chosen(file) => Some((index, Arc::clone(source))),
            _ => None,
        };
        let chosen: Vec<_> = opened.iter().enumerate().filter_map(bitcode).collect();
        let size = |file: &SourceFile| file.text().len();
        let threads = self.threads.for_text(chosen.iter().map(|(_, file)| size(file)).sum());

        let mut objects = parallel::each(threads, &chosen, |(_, file)| {
            let (cache, key) = self.cache.as_ref()?;
            cache.get(key.and(file.text()))
        });
        let missing = chosen.iter().zip(&mut objects).filter(|(_, object)| object.is_none());
        let mut missing: Vec<_> = missing.map(|((_, file), object)| (&**file, object)).collect();
        missing.sort_by_key(|(file, _)| size(file));
        // A file that is a large part of the work is split among the threads. The others each go to one.
        let share = missing.iter().map(|(file, _)| size(file)).sum::<usize>() / threads;
        let large = missing.split_off(missing.partition_point(|(file, _)| size(file) <= share));
        let one = Threads(Some(NonZeroUsize::MIN));
        parallel::each(threads, missing.into_iter().rev(), |(file, object)| *object = self.object(file, one));
        large.into_iter().for_each(|(file, object)| *object = self.object(file, self.threads));
        self.cache.iter().for_each(|(cache, _)| cache.trim());

        for ((index, _), object) in chosen.into_iter().zip(objects) {
            if let Some(bytes) = object {
                opened[index].form = Form::Object(files.keep(Contents::Read(bytes)));
            }
        }
    }

    fn object(&self, file: &SourceFile, threads: Threads) -> Option<Vec<u8>> {
        let list = vec![Input::Bytes { name: NAME.into(), bytes: file.text().to_vec() }];
        let (options, mut report) = (Options { threads, ..self.options.clone() }, Report::default());
        let object = build(Inputs { list, ..Inputs::default() }, &options, &mut Sources::default(), &mut report);
        let object = object.ok().filter(|_| report.warnings.is_empty())?;
        self.cache.iter().for_each(|(cache, key)| cache.put(key.and(file.text()), &object));
        Some(object)
    }
}

/// All that an object depends on, but for its bitcode. The compiler is known by its file, as `make` knows one.
fn key_of(options: &Options) -> Option<Key> {
    let file = fs::metadata(env::current_exe().ok()?).ok()?;
    let compiler = (file.dev(), file.ino(), file.size(), file.mtime(), file.mtime_nsec());
    let budgets = Budgets::current();
    Some(Key::default().and(format!("{compiler:?} {budgets:?} {options:?}").as_bytes()))
}
