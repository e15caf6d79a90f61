//! The one way into the walkers, for the agent and for a reader outside the process alike.

use protocol::record::PythonEntry;
use protocol::session::Description;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::cpython::{self, CodeObject, ThreadStates};
use crate::{Memory, pypy};

const PER_END: usize = PythonEntry::PER_END;

/// Room for both ends of a stack that is too deep, and for the cut between them.
pub type Entries = [PythonEntry; 2 * PER_END + 1];

/// Room for as much of a thread's name as is kept.
pub type NameBuffer = [u8; 128];

/// An interpreter as one process has loaded it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpreter {
    CPython(cpython::Runtime),
    PyPy(pypy::Runtime),
}

/// Where one thread's state was last found, since a list of hundreds is slow to search. All zeros is an empty cache.
#[derive(Clone, Copy, Default)]
pub struct ThreadCache {
    cpython: ThreadStates,
    pypy: u64,
}

/// Receives the code objects of a walk, while their frames keep them alive.
pub trait Codes {
    /// Makes sure that the code with this key is known, and calls `read` only if it is not.
    fn describe(&mut self, key: u64, read: impl FnOnce() -> Option<CodeObject>) -> Option<()>;
}

impl Interpreter {
    const CPYTHON: u64 = 1;
    const PYPY: u64 = 2;

    pub fn description(&self) -> Description {
        const _: () = assert!(size_of::<Interpreter>() < size_of::<Description>());
        let mut words = Description::new_zeroed();
        let [kind, rest @ ..] = &mut words;
        let bytes;
        (*kind, bytes) = match self {
            Self::CPython(runtime) => (Self::CPYTHON, runtime.as_bytes()),
            Self::PyPy(runtime) => (Self::PYPY, runtime.as_bytes()),
        };
        rest.as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
        words
    }

    pub fn from_description([kind, rest @ ..]: &Description) -> Option<Self> {
        match *kind {
            Self::CPYTHON => Some(Self::CPython(FromBytes::read_from_prefix(rest.as_bytes()).ok()?.0)),
            Self::PYPY => Some(Self::PyPy(FromBytes::read_from_prefix(rest.as_bytes()).ok()?.0)),
            _ => None,
        }
    }

    /// Fills `entries` with the frames of a thread, root first, and returns their number. It fails if the frames were
    /// being changed.
    pub fn walk(
        &self,
        memory: &impl Memory,
        pthread: u64,
        cache: &mut ThreadCache,
        codes: &mut impl Codes,
        entries: &mut Entries,
    ) -> Option<usize> {
        let len = match self {
            Self::CPython(runtime) => cpython::entries(memory, runtime, pthread, &mut cache.cpython, codes, entries),
            Self::PyPy(runtime) => pypy::entries(memory, runtime, pthread, &mut cache.pypy, codes, entries),
        }?;
        entries[..len].reverse();
        Some(len)
    }

    /// The name that the program has given to the thread with these entries, in UTF-8.
    pub fn thread_name<'a>(
        &self,
        memory: &impl Memory,
        entries: &[PythonEntry],
        buffer: &'a mut NameBuffer,
    ) -> Option<&'a [u8]> {
        let Self::CPython(runtime) = self else { return None };
        let root = entries.iter().find(|entry| entry.kind == PythonEntry::FRAME)?;
        cpython::thread_name(memory, &runtime.layout, root.address, buffer)
    }

    /// The `pthread_t` of the first of the interpreter's threads that passes the test.
    pub fn find_thread(&self, memory: &impl Memory, test: impl FnMut(&u64) -> bool) -> Option<u64> {
        match self {
            Self::CPython(runtime) => cpython::threads(memory, runtime).find(test),
            Self::PyPy(runtime) => runtime.threads(memory).find(test),
        }
    }

    /// The `pthread_t` that holds the GIL, for a thread that waits on `futex`.
    pub fn gil_holder(&self, memory: &impl Memory, futex: u64, is_thread: impl Fn(u64) -> bool) -> Option<u64> {
        match self {
            Self::CPython(runtime) => cpython::gil_holder(memory, runtime, futex, is_thread),
            Self::PyPy(runtime) => runtime.gil_holder(memory),
        }
    }
}
