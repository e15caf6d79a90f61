//! What an agent tells the recorder. Each record is a fixed header and then its variable parts, in the order listed.
//!
//! This format is private to one build: the recorder carries its own agent.

use zerocopy::FromBytes;

use crate::arch::Registers;

pub mod kind {
    pub const PROCESS: u32 = 1;
    pub const THREAD_START: u32 = 2;
    pub const THREAD_END: u32 = 3;
    pub const THREAD_NAME: u32 = 4;
    pub const LOAD: u32 = 5;
    pub const UNLOAD: u32 = 6;
    pub const CODE: u32 = 7;
    pub const SAMPLE: u32 = 8;
    pub const THREAD_PLACE: u32 = 9;
    pub const NOTE: u32 = 10;
    pub const MARK: u32 = 11;
    pub const OFF_CPU: u32 = 12;
    pub const PYPY_LOG: u32 = 32;
}

macro_rules! plain_data {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable, zerocopy::KnownLayout)]
        #[repr(C)]
        $item
    )*};
}
pub(crate) use plain_data;

plain_data! {
    /// Followed by the executable's path and the zero-terminated arguments.
    pub struct ProcessHeader {
        pub time_ns: u64,
        pub parent_pid: u32,
        pub path_len: u32,
    }

    /// Followed by the module's path, which is empty for the executable.
    pub struct LoadHeader {
        /// Added to the addresses that the file states.
        pub bias: u64,
        pub start: u64,
        pub end: u64,
        /// See [`Segments::identity`](crate::elf::Segments::identity).
        pub identity: u64,
        /// Where the agent has mapped the whole file, in case it is gone from the disk; or empty.
        pub keepsake: Span,
    }

    /// What it takes to read a thread from outside.
    pub struct ThreadPlace {
        pub tid: u64,
        pub pthread: u64,
        pub stack_top: u64,
    }

    /// One end of a region that the program has named. Followed by the name.
    pub struct MarkHeader {
        pub time_ns: u64,
        pub tid: u32,
        /// 0 where the region begins.
        pub is_end: u32,
    }

    /// Time that a thread spent off the CPU, up to `time_ns`. Its stack is that of its latest sample without weight.
    pub struct OffCpu {
        pub time_ns: u64,
        pub weight_ns: u64,
        /// The word that it waits on, if the cause is a lock.
        pub futex: u64,
        pub tid: u32,
        /// How often it was seen there.
        pub looks: u32,
        pub cause: u32,
        /// The thread that held the GIL, or 0.
        pub gil_holder: u32,
        pub flags: u64,
    }

    /// A Python code object. Followed by its name, its file name and its line table.
    pub struct CodeHeader {
        /// Names this code in [`PythonEntry::code`]. Unlike an address, it is not reused.
        pub key: u64,
        pub first_line: u32,
        pub name_len: u32,
        pub file_len: u32,
        /// Bytes for each character, or 0 for a byte string.
        pub name_width: u16,
        pub file_width: u16,
    }

    /// Followed by the new Python entries, the spans, and the bytes of `top` and then of each span.
    pub struct SampleHeader {
        /// `CLOCK_MONOTONIC`
        pub time_ns: u64,
        pub user_ns: u64,
        pub kernel_ns: u64,
        pub registers: Registers,
        /// The part of the thread's own stack that is known. The spans are what has changed since they were last sent.
        pub stack: Span,
        /// A plain copy from the stack pointer on, when that lies outside `stack`.
        pub top: Span,
        pub tid: u32,
        pub flags: u32,
        /// This many Python entries, from the root, are as in the thread's previous sample.
        pub entries_kept: u32,
        pub entries_new: u32,
        pub span_count: u64,
    }

    pub struct Span {
        pub address: u64,
        pub len: u64,
    }

    /// One step of an interpreter's own stack.
    pub struct PythonEntry {
        pub code: u64,
        /// The address of the frame, or the anchor.
        pub address: u64,
        /// Bytes into the bytecode. Negative before the first instruction.
        pub position: i32,
        pub kind: u32,
    }
}

impl Span {
    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.len)
    }
}

impl CodeHeader {
    /// An agent remembers the last key that it described for each remainder of this, and no others.
    pub const SLOTS: usize = 1 << 14;
}

impl PythonEntry {
    pub const FRAME: u32 = 0;
    /// An address in the native frame that runs the frames after it, up to the next anchor. On 3.10 the anchors come
    /// last, and say only where such native frames are.
    pub const ANCHOR: u32 = 1;
    /// Entries were left out here.
    pub const CUT: u32 = 2;
    /// How many are kept from each end of a stack that is too deep. A frame takes at most two.
    pub const PER_END: usize = 12 << 10;

    pub fn anchor(address: u64) -> Self {
        Self { address, kind: Self::ANCHOR, ..Self::default() }
    }

    pub fn cut() -> Self {
        Self { kind: Self::CUT, ..Self::default() }
    }
}

impl OffCpu {
    pub const SLEEP: u32 = 0;
    pub const IO: u32 = 1;
    pub const LOCK: u32 = 2;
    pub const CHILD: u32 = 3;
    pub const STOPPED: u32 = 4;
    /// It was ready to run. Its stack is that of its latest sample on the CPU.
    pub const PREEMPTED: u32 = 5;

    /// A flag: it woke before its stack could be read.
    pub const UNREAD: u64 = 1;
    /// A flag: the holder of the GIL was off the CPU too.
    pub const HOLDER_BLOCKED: u64 = 1 << 1;
}

impl SampleHeader {
    /// `user_ns` counts nominal periods of a perf event, whose true period the recorder knows.
    pub const PERF_WEIGHT: u32 = 1;
    /// The interpreter's frames were being changed, and could not be read.
    pub const PYTHON_UNREADABLE: u32 = 1 << 1;
    /// The kernel time was not spent at this stack, but somewhere since the previous sample.
    pub const KERNEL_UNPLACED: u32 = 1 << 2;
    /// The stack was too large to copy, so its middle is missing.
    pub const STACK_CUT: u32 = 1 << 3;
    /// The agent had not been told where the interpreter's frames are.
    pub const PYTHON_UNKNOWN: u32 = 1 << 4;
    /// Read from outside. It is complete in itself, and the thread's next sample does not build on it.
    pub const FROM_OUTSIDE: u32 = 1 << 5;
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every record is a sample, and there is no heap here")]
pub enum Record<'a> {
    Process {
        header: ProcessHeader,
        path: &'a [u8],
        arguments: &'a [u8],
    },
    ThreadStart {
        tid: u32,
    },
    ThreadEnd {
        tid: u32,
    },
    ThreadName {
        tid: u32,
        name: &'a [u8],
    },
    Load {
        header: LoadHeader,
        path: &'a [u8],
    },
    Unload {
        start: u64,
    },
    ThreadPlace(ThreadPlace),
    Mark {
        header: MarkHeader,
        name: &'a [u8],
    },
    OffCpu(OffCpu),
    /// A sentence for the user.
    Note(&'a [u8]),
    Code(RawCode<'a>),
    Sample(RawSample<'a>),
    PyPyLog {
        header: crate::pypy::LogHeader,
        bytes: &'a [u8],
    },
}

#[derive(Debug)]
pub struct RawCode<'a> {
    pub header: CodeHeader,
    pub name: &'a [u8],
    pub file: &'a [u8],
    pub line_table: &'a [u8],
}

/// Registers, the native stack and the interpreter's frames, at one instant.
#[derive(Debug)]
pub struct RawSample<'a> {
    pub header: SampleHeader,
    entries: &'a [u8],
    spans: &'a [u8],
    pub top: &'a [u8],
    changed: &'a [u8],
}

impl<'a> RawSample<'a> {
    /// Root first.
    pub fn new_entries(&self) -> impl Iterator<Item = PythonEntry> + 'a {
        values(self.entries)
    }

    /// The addresses and bytes of the changed parts of the stack.
    pub fn changes(&self) -> impl Iterator<Item = (u64, &'a [u8])> + 'a {
        let mut bytes = self.changed;
        values(self.spans).map_while(move |span: Span| Some((span.address, bytes.split_off(..span.len as usize)?)))
    }
}

impl<'a> Record<'a> {
    pub fn parse(kind: u32, mut bytes: &'a [u8]) -> Option<Self> {
        let rest = &mut bytes;
        Some(match kind {
            kind::PROCESS => {
                let header: ProcessHeader = value(rest)?;
                Self::Process { header, path: rest.split_off(..header.path_len as usize)?, arguments: rest }
            }
            kind::THREAD_START => Self::ThreadStart { tid: value(rest)? },
            kind::THREAD_END => Self::ThreadEnd { tid: value(rest)? },
            kind::THREAD_NAME => Self::ThreadName { tid: value(rest)?, name: rest },
            kind::THREAD_PLACE => Self::ThreadPlace(value(rest)?),
            kind::MARK => Self::Mark { header: value(rest)?, name: rest },
            kind::OFF_CPU => Self::OffCpu(value(rest)?),
            kind::NOTE => Self::Note(rest),
            kind::LOAD => Self::Load { header: value(rest)?, path: rest },
            kind::PYPY_LOG => Self::PyPyLog { header: value(rest)?, bytes: rest },
            kind::UNLOAD => Self::Unload { start: value(rest)? },
            kind::CODE => {
                let header: CodeHeader = value(rest)?;
                let name = rest.split_off(..header.name_len as usize)?;
                let file = rest.split_off(..header.file_len as usize)?;
                Self::Code(RawCode { header, name, file, line_table: rest })
            }
            kind::SAMPLE => {
                let header: SampleHeader = value(rest)?;
                let entries = rest.split_off(..header.entries_new as usize * size_of::<PythonEntry>())?;
                let spans = rest.split_off(..(header.span_count as usize).checked_mul(size_of::<Span>())?)?;
                let top = rest.split_off(..header.top.len as usize)?;
                Self::Sample(RawSample { header, entries, spans, top, changed: rest })
            }
            _ => return None,
        })
    }
}

fn value<T: FromBytes>(bytes: &mut &[u8]) -> Option<T> {
    T::read_from_bytes(bytes.split_off(..size_of::<T>())?).ok()
}

fn values<T: FromBytes>(mut bytes: &[u8]) -> impl Iterator<Item = T> {
    core::iter::from_fn(move || value(&mut bytes))
}
