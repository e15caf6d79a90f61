//! What an engine has copied out of a process, before anything is unwound or named.

use protocol::arch::Registers;
use protocol::record::{CodeHeader, LogHeader, PythonEntry, RawCode, RawSample, SampleHeader};
use unwind::StackUpdate;
use walk::Memory;
use walk::cpython::CodeObject;

/// The registers, the native stack and the interpreter's frames of one thread, at one instant.
#[derive(Debug, Default)]
pub struct RawStack {
    pub time_ns: u64,
    pub tid: u32,
    pub registers: Registers,
    /// A clock interrupted user code, and so the instruction that took the time is the one before.
    pub has_skid: bool,
    /// It was read from outside, and neither builds on the thread's previous stack nor is built on.
    pub is_standalone: bool,
    /// The stack was too large to copy, so its middle is missing.
    pub is_cut: bool,
    pub native: StackUpdate,
    pub walk: Walk,
    /// This many entries, from the root, are as in the thread's previous stack.
    pub entries_kept: usize,
    /// The entries after those, root first.
    pub entries: Vec<PythonEntry>,
}

impl RawStack {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let copied: usize = self.native.changes.iter().chain([&self.native.top]).map(|(_, bytes)| bytes.len()).sum();
        size_of::<Self>() + copied + size_of_val(&*self.entries)
    }
}

/// How reading the interpreter's frames went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Walk {
    #[default]
    Done,
    /// They were being changed.
    Unreadable,
    /// No interpreter had been found.
    NoInterpreter,
}

impl From<&RawSample<'_>> for RawStack {
    fn from(sample: &RawSample) -> Self {
        let header = &sample.header;
        let has = |flag: u32| header.flags & flag != 0;
        let walk = match () {
            _ if has(SampleHeader::PYTHON_UNREADABLE) => Walk::Unreadable,
            _ if has(SampleHeader::PYTHON_UNKNOWN) => Walk::NoInterpreter,
            _ => Walk::Done,
        };
        let changes = sample.changes().map(|(address, bytes)| (address, bytes.to_vec())).collect();
        Self {
            time_ns: header.time_ns,
            tid: header.tid,
            registers: header.registers,
            has_skid: header.user_ns > 0,
            is_standalone: false,
            is_cut: has(SampleHeader::STACK_CUT),
            native: StackUpdate { extent: header.stack, changes, top: (header.top.address, sample.top.to_vec()) },
            walk,
            entries_kept: header.entries_kept as usize,
            entries: sample.new_entries().collect(),
        }
    }
}

/// A Python code object.
#[derive(Debug)]
pub struct Code {
    pub header: CodeHeader,
    pub name: Vec<u8>,
    pub file: Vec<u8>,
    pub line_table: Vec<u8>,
}

impl Code {
    /// Copies one out of a process.
    pub fn read(memory: &impl Memory, key: u64, object: &CodeObject) -> Option<Self> {
        let (header, parts) = object.record(key);
        let [name, file, line_table] = parts.map(|part| {
            let mut bytes = vec![0; part.len as usize];
            memory.read(part.address, &mut bytes).map(|()| bytes)
        });
        Some(Self { header, name: name?, file: file?, line_table: line_table? })
    }
}

impl From<&RawCode<'_>> for Code {
    fn from(code: &RawCode) -> Self {
        Self { header: code.header, name: code.name.into(), file: code.file.into(), line_table: code.line_table.into() }
    }
}

/// A piece of what an interpreter's JIT compiler tells about its code.
#[derive(Debug)]
pub struct JitLog {
    pub header: LogHeader,
    pub bytes: Vec<u8>,
}
