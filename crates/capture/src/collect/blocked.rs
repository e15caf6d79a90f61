//! Samples of threads that are blocked, read from outside. Such a thread is never signalled or stopped: the kernel tells
//! its stack pointer and program counter, and its frames hold still.

use std::fs;

use rustc_hash::FxHashSet;
use walk::Memory;
use walk::arch::{PC, Registers, SP};
use walk::cpython::{self, CodeObject, Runtime, Step, ThreadStates};
use walk::record::{PythonEntry, SampleHeader, Span, ThreadPlace, kind};
use zerocopy::IntoBytes;

use crate::{ProcessMemory, sys};

const MAX_STACK_BYTES: u64 = 16 << 20;

/// A kind and its bytes, as an agent would send them.
pub type OwnedRecord = (u32, Vec<u8>);

/// With its key.
type CodeRecord = (u64, Vec<u8>);

pub struct WatchedThread {
    place: ThreadPlace,
    states: ThreadStates,
    /// Its scheduler statistics at the last sample. While they stand, so does its stack.
    statistics: Vec<u8>,
}

impl WatchedThread {
    pub fn new(place: ThreadPlace) -> Self {
        Self { place, states: ThreadStates::default(), statistics: Vec::new() }
    }

    /// A sample without weight, after the code objects that are new to `described`. Nothing if the thread is running,
    /// or has not run since the last one.
    pub fn sample(
        &mut self,
        memory: ProcessMemory,
        runtime: Option<&Runtime>,
        described: &mut FxHashSet<u64>,
    ) -> Option<Vec<OwnedRecord>> {
        let folder = format!("/proc/{}/task/{}", memory.pid, self.place.tid);
        let read_statistics = || fs::read(format!("{folder}/schedstat")).ok();
        let statistics = read_statistics().filter(|now| *now != self.statistics)?;
        let call = fs::read_to_string(format!("{folder}/syscall")).ok()?;
        let time_ns = sys::now_ns();
        let registers = registers_in(&call)?;

        let len = self.place.stack_top.checked_sub(registers.sp()).filter(|&len| len <= MAX_STACK_BYTES)?;
        let stack = memory.read_up_to(registers.sp(), len as usize);
        let (entries, codes) = match runtime {
            Some(runtime) => self.python_frames(&memory.snapshot()?, runtime, described)?,
            None => Default::default(),
        };
        // If it has run meanwhile, what was read may never have existed.
        if read_statistics()? != statistics || fs::read_to_string(format!("{folder}/syscall")).ok()? != call {
            return None;
        }
        self.statistics = statistics;
        described.extend(codes.iter().map(|&(key, _)| key));

        let header = SampleHeader {
            time_ns,
            registers,
            top: Span { address: registers.sp(), len: stack.len() as u64 },
            tid: self.place.tid as u32,
            flags: SampleHeader::FROM_OUTSIDE,
            entries_new: entries.len() as u32,
            ..SampleHeader::default()
        };
        let sample = (kind::SAMPLE, [header.as_bytes(), entries.as_bytes(), &stack].concat());
        Some(codes.into_iter().map(|(_, record)| (kind::CODE, record)).chain([sample]).collect())
    }

    fn python_frames(
        &mut self,
        memory: &impl Memory,
        runtime: &Runtime,
        described: &FxHashSet<u64>,
    ) -> Option<(Vec<PythonEntry>, Vec<CodeRecord>)> {
        let (mut entries, mut codes, mut new) = (Vec::new(), Vec::new(), FxHashSet::default());
        self.states.each(memory, runtime, self.place.pthread, |state| {
            cpython::walk(memory, runtime, state, |step| {
                entries.push(match step {
                    Step::Anchor(address) => PythonEntry::anchor(address),
                    Step::Frame { address, code, position } => {
                        let key = CodeObject::key(memory, &runtime.layout, code)?;
                        if !described.contains(&key) && new.insert(key) {
                            codes.push((key, describe(memory, key, CodeObject::read(memory, &runtime.layout, code)?)?));
                        }
                        PythonEntry { code: key, address, position, kind: PythonEntry::FRAME }
                    }
                });
                Some(())
            })
        })?;
        entries.reverse();
        Some((entries, codes))
    }
}

/// The line ends with the stack pointer and the program counter, unless it says `running`.
fn registers_in(call: &str) -> Option<Registers> {
    let mut numbers = call.split_whitespace().rev().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let mut registers = Registers::default();
    registers.set(PC, Some(numbers.next()??));
    registers.set(SP, Some(numbers.next()??));
    Some(registers)
}

fn describe(memory: &impl Memory, key: u64, code: CodeObject) -> Option<Vec<u8>> {
    let (header, parts) = code.record(key);
    let mut record = header.as_bytes().to_vec();
    for part in parts {
        let start = record.len();
        record.resize(start + part.len as usize, 0);
        memory.read(part.address, &mut record[start..])?;
    }
    Some(record)
}
