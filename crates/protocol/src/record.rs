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
    pub const STARTUP: u32 = 12;
    pub const REAPING: u32 = 13;
    pub const PYTHON_THREAD_NAME: u32 = 20;
    pub const ALLOCATION: u32 = 16;
    pub const BLOCK_STATE: u32 = 17;
    pub const FINALIZE: u32 = 18;
    pub const JIT_LOG: u32 = 32;
}

/// The codes of [`Record::Note`]. The agent's hook for Numba repeats its own.
pub mod note {
    /// With Numba's version and the exception.
    pub const NUMBA_HOOK_FAILED: u32 = 1;
    pub const NUMBA_CACHE_RECOMPILED: u32 = 2;
    pub const SIGNAL_LEFT_TO_PROGRAM: u32 = 3;
    pub const IO_URING_WAITS: u32 = 4;
    pub const SMALL_OBJECTS_UNSEEN: u32 = 5;
    pub const IO_URING_WAIT_CUT: u32 = 16;
}

/// Declares structures that may be read from any bytes, and written as bytes.
#[macro_export]
macro_rules! plain_data {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable, zerocopy::KnownLayout)]
        #[repr(C)]
        $item
    )*};
}

plain_data! {
    /// Followed by the executable's path and the zero-terminated arguments.
    pub struct ProcessHeader {
        pub time_ns: u64,
        pub parent_pid: u32,
        pub path_len: u32,
    }

    /// The first clock of a program image has begun to run.
    pub struct Startup {
        pub time_ns: u64,
        /// What the process had used by then.
        pub cpu_ns: u64,
        /// 0 after an `exec`.
        pub is_fork: u64,
    }

    /// A wait for a child has returned.
    pub struct Reaping {
        pub time_ns: u64,
        /// The CPU time of all children that have been reaped so far.
        pub children_ns: u64,
        /// 0 if it is not known.
        pub pid: u64,
    }

    /// Followed by the module's path, which is empty for the executable.
    pub struct LoadHeader {
        /// Added to the addresses that the file states.
        pub bias: u64,
        pub start: u64,
        pub end: u64,
        /// See `walk::elf::Segments::identity`.
        pub identity: u64,
        /// Where the agent has mapped the whole file, in case it is gone from the disk; or empty.
        pub backup_mapping: Span,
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
        /// In a task, the address of its coroutine, or before 3.11 of that coroutine's frame. Otherwise 0.
        pub coroutine: u64,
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
        /// The thread's exact CPU time, or 0 if it was not read.
        pub clock_ns: u64,
        /// How many the thread has had so far, if allocations are sampled.
        pub page_faults: u64,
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

    /// A sampled block of memory.
    pub struct AllocationHeader {
        pub time_ns: u64,
        pub address: u64,
        pub size: u64,
        /// The size of the block that `realloc` has replaced with it.
        pub reused: u64,
        pub id: u32,
        pub tid: u32,
        /// For how many samples it counts in what was allocated.
        pub repeats: u32,
        /// Not 0 if its stack is the thread's latest [allocating](SampleHeader::ALLOCATING) one.
        pub has_stack: u32,
    }

    pub struct BlockState {
        pub time_ns: u64,
        /// The bytes of the block that are not resident.
        pub untouched: u64,
        pub id: u32,
        pub is_freed: u32,
    }

    /// A piece of a JIT compiler's log. Followed by its bytes.
    pub struct LogHeader {
        /// Names one process's log. If it is 0 there is none, and the bytes stand in for it, in a form that
        /// the runtime defines.
        pub log: u64,
        /// The log that this one continues, after a `fork`.
        pub parent: u64,
        /// Not 0 if the bytes are not text, but the machine code at this address.
        pub code_address: u64,
        /// Not 0 if text is missing before this piece.
        pub follows_loss: u64,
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
    pub const SLOTS: usize = 1 << 12;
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
    /// It has no time, and is the stack of the allocation that follows.
    pub const ALLOCATING: u32 = 1 << 5;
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
        /// It is the interpreter's name for the thread, and not the kernel's.
        is_pythons: bool,
    },
    Load {
        header: LoadHeader,
        path: &'a [u8],
    },
    Unload {
        start: u64,
    },
    Startup(Startup),
    Reaping(Reaping),
    ThreadPlace(ThreadPlace),
    Mark {
        header: MarkHeader,
        name: &'a [u8],
    },
    /// Something to tell the user: one of the codes in [`note`], and its details, one on each line.
    Note {
        code: u32,
        details: &'a [u8],
    },
    Allocation(AllocationHeader),
    BlockState(BlockState),
    /// The interpreter is about to free all that the program has left.
    Finalize {
        time_ns: u64,
    },
    Code(RawCode<'a>),
    Sample(RawSample<'a>),
    JitLog {
        header: LogHeader,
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
            kind::THREAD_NAME | kind::PYTHON_THREAD_NAME => {
                Self::ThreadName { tid: value(rest)?, name: rest, is_pythons: kind == kind::PYTHON_THREAD_NAME }
            }
            kind::STARTUP => Self::Startup(value(rest)?),
            kind::REAPING => Self::Reaping(value(rest)?),
            kind::THREAD_PLACE => Self::ThreadPlace(value(rest)?),
            kind::MARK => Self::Mark { header: value(rest)?, name: rest },
            kind::NOTE => Self::Note { code: value(rest)?, details: rest },
            kind::LOAD => Self::Load { header: value(rest)?, path: rest },
            kind::JIT_LOG => Self::JitLog { header: value(rest)?, bytes: rest },
            kind::ALLOCATION => Self::Allocation(value(rest)?),
            kind::BLOCK_STATE => Self::BlockState(value(rest)?),
            kind::FINALIZE => Self::Finalize { time_ns: value(rest)? },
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
