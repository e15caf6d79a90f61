//! Finding the interpreter in a running process, so that its frames can be read at the instant of a sample.
//!
//! This runs on the collector's thread as each module is loaded, ahead of unwinding and naming.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use binary::{Files, OwnFiles};
use profile::Note;
use rustc_hash::FxHashSet;
use walk::{Interpreter, Memory, elf};

use crate::raw::{Code, JitLog, RawStack};

/// What a runtime may do on behalf of one process, beyond reading its files. The defaults suit one that is only replayed.
pub trait Host: Files {
    /// The output of one of the process's programs, run with its user's rights and for a limited time.
    fn run(&self, _program: &Path, _arguments: &[&str]) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The [identity](elf::Segments::identity) of a library that such a program has named.
    fn identity(&self, _library: &Path) -> Option<u64> {
        None
    }

    /// What an earlier recording has stored under this name.
    fn cached(&self, _name: &str) -> Option<String> {
        None
    }

    fn cache(&self, _name: &str, _text: &str) {}

    /// Keeps bytes for the rest of the recording, if possible outside the heap.
    fn keep(&self, bytes: Vec<u8>) -> &'static [u8] {
        bytes.leak()
    }

    /// When the process started, or else the one that it was forked from.
    fn born(&self) -> Option<SystemTime> {
        None
    }

    /// The process's working directory, as long as it lives.
    fn directory(&self) -> Option<PathBuf> {
        None
    }

    /// The files that the process has mapped.
    fn mapped_paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Whether a file belongs to the process's user.
    fn is_own(&self, _file: &Metadata) -> bool {
        false
    }
}

impl Host for OwnFiles {}

pub struct LoadedModule<'a> {
    pub path: &'a Path,
    /// See [`elf::Segments::identity`].
    pub identity: u64,
    /// Its first address in the process.
    pub start: u64,
    /// Missing if the file could not be had.
    pub image: Option<elf::Image>,
    pub executable_path: &'a Path,
    pub executable: Option<elf::Image>,
}

/// One process's interpreter, which may take a while to find.
pub trait Locator {
    /// Nothing while the search goes on.
    fn poll(&self) -> Option<Result<Interpreter, Note>>;

    /// Returns once [`Self::poll`] has an answer.
    fn wait(&self) {}

    /// For a process without an agent: reads what an agent would have sent about the compiled code in a stack.
    /// `described` has the keys of the code objects that have been sent.
    fn read_compiled(
        &mut self,
        _memory: &dyn Memory,
        _stack: &RawStack,
        _described: &FxHashSet<u64>,
    ) -> (Vec<Code>, Vec<JitLog>) {
        Default::default()
    }
}

/// An interpreter that was found at once.
impl Locator for Interpreter {
    fn poll(&self) -> Option<Result<Interpreter, Note>> {
        Some(Ok(*self))
    }
}
