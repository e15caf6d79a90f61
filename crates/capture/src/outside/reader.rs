//! One sample of a thread that holds still.

use rustc_hash::{FxHashMap, FxHashSet};
use walk::arch::{RED_ZONE, Registers};
use walk::cpython::{self, CodeObject, ThreadStates};
use walk::record::{PythonEntry, SampleHeader, Span, kind};
use walk::{Memory, pypy};
use zerocopy::IntoBytes;

use crate::arch::TID_OFFSETS;
use crate::collect::{Context, Image};
use crate::process::procfs::Status;
use crate::pypy::CodeMap;
use crate::sys;

const MAX_STACK_BYTES: u64 = 16 << 20;
const ENTRIES_PER_END: usize = PythonEntry::PER_END;

pub struct Reader {
    /// The thread's id in records.
    pub label: u32,
    pub pthread: Option<u64>,
    pub stack_top: Option<u64>,
    tid: u32,
    states: ThreadStates,
    pypy_state: u64,
    /// Those that its last frames were read from.
    pages: Vec<u64>,
    name: Vec<u8>,
}

pub struct Reading {
    header: SampleHeader,
    entries: Vec<PythonEntry>,
    stack: Vec<u8>,
    /// Records of the code objects that the recorder lacks, by their key.
    codes: FxHashMap<u64, Vec<u8>>,
}

impl Reader {
    pub fn new(tid: u32, label: u32) -> Self {
        let (pthread, stack_top, states, name) = Default::default();
        Self { label, pthread, stack_top, tid, states, pypy_state: 0, pages: Vec::new(), name }
    }

    pub fn read(&mut self, image: &mut Image, registers: Registers) -> Reading {
        let (time_ns, memory) = (sys::now_ns(), image.memory.snapshot_expecting(std::mem::take(&mut self.pages)));
        self.pthread = self.pthread.or_else(|| self.find_pthread(&memory, image));
        let mut frames = Frames {
            memory: &memory,
            described: &image.described_code,
            entries: Vec::new(),
            codes: FxHashMap::default(),
        };
        let mut flags = SampleHeader::FROM_OUTSIDE;
        let walked = match (self.pthread, &image.pypy, &image.python) {
            (Some(pthread), Some(runtime), _) => frames.of_pypy(runtime, pthread, &mut self.pypy_state),
            (Some(pthread), _, Some(runtime)) => frames.of_cpython(runtime, pthread, &mut self.states),
            (_, None, None) => {
                flags |= SampleHeader::PYTHON_UNKNOWN;
                Some(())
            }
            (None, ..) => Some(()),
        };
        let (mut entries, codes) = walked.map(|()| (frames.entries, frames.codes)).unwrap_or_default();
        flags |= if walked.is_none() { SampleHeader::PYTHON_UNREADABLE } else { 0 };
        entries.reverse();
        self.pages = memory.used_pages();

        let (address, len) = self.stack_span(image, registers.sp());
        flags |= if len > MAX_STACK_BYTES { SampleHeader::STACK_CUT } else { 0 };
        let stack = image.memory.read_up_to(address, len.min(MAX_STACK_BYTES) as usize);
        let header = SampleHeader {
            time_ns,
            registers,
            stack: Span { address, len: stack.len() as u64 },
            tid: self.label,
            flags,
            entries_new: entries.len() as u32,
            span_count: 1,
            ..SampleHeader::default()
        };
        Reading { header, entries, stack, codes }
    }

    pub fn send_name(&mut self, context: &mut Context, image: &Image, name: Vec<u8>) {
        if name != self.name {
            image.send(context, kind::THREAD_NAME, [self.label.as_bytes(), &name].concat());
            self.name = name;
        }
    }

    /// Its start and length.
    fn stack_span(&self, image: &mut Image, sp: u64) -> (u64, u64) {
        let is_near = |top: &u64| top.checked_sub(sp).is_some_and(|len| len <= MAX_STACK_BYTES);
        let top = self.stack_top.filter(is_near).or_else(|| {
            // A thread's descriptor lies just above its stack, unless it is the first thread.
            let end = image.end_of_mapping(sp)?;
            Some(self.pthread.filter(|pthread| (sp..end).contains(pthread)).unwrap_or(end))
        });
        let below = sp.saturating_sub(RED_ZONE);
        let is_readable = below / walk::arch::PAGE == sp / walk::arch::PAGE || image.memory.word(below).is_some();
        let start = if is_readable { below } else { sp };
        (start, top.map_or(0, |top| top - start))
    }

    /// The interpreter knows its threads by their descriptors, and each descriptor holds its thread's id.
    fn find_pthread(&self, memory: &impl Memory, image: &Image) -> Option<u64> {
        let own_tid = Status::of(self.tid)?.numbers("NSpid").last().unwrap_or(self.tid);
        let is_it = |&pthread: &u64| {
            TID_OFFSETS.iter().any(|&offset| memory.value(pthread.wrapping_add(offset)) == Some(own_tid))
        };
        match (&image.pypy, &image.python) {
            (Some(runtime), _) => runtime.threads(memory).find(is_it),
            (_, runtime) => cpython::threads(memory, runtime.as_ref()?).find(is_it),
        }
    }
}

impl Reading {
    /// Of where the thread is, in native and in Python code.
    pub fn fingerprint(&self) -> u64 {
        walk::hash::bytes(walk::hash::bytes(0, self.header.registers.as_bytes()), self.entries.as_bytes())
    }

    /// A sample without weight only tells where the thread is.
    pub fn send(self, context: &mut Context, image: &mut Image, user_ns: u64, kernel_ns: u64) {
        for (key, record) in self.codes {
            image.described_code.insert(key);
            image.send(context, kind::CODE, record);
        }
        image.read_jit_objects(context, context.batch.events.len());
        let stack_word = |address: u64| self.stack.as_slice().word(address.checked_sub(self.header.stack.address)?);
        CodeMap::send_news(context, image, self.header.registers.pc(), &self.entries, stack_word);
        let header = SampleHeader { user_ns, kernel_ns, ..self.header };
        let parts = [header.as_bytes(), self.entries.as_bytes(), header.stack.as_bytes(), &self.stack];
        image.send(context, kind::SAMPLE, parts.concat());
    }
}

/// One walk of an interpreter's frames.
struct Frames<'a, M> {
    memory: &'a M,
    described: &'a FxHashSet<u64>,
    /// Innermost first.
    entries: Vec<PythonEntry>,
    codes: FxHashMap<u64, Vec<u8>>,
}

impl<M: Memory> Frames<'_, M> {
    fn of_cpython(&mut self, runtime: &cpython::Runtime, pthread: u64, states: &mut ThreadStates) -> Option<()> {
        let (memory, layout) = (self.memory, &runtime.layout);
        states.each(memory, runtime, pthread, |state| {
            cpython::walk(memory, runtime, state, |step| {
                let entry = match step {
                    cpython::Step::Anchor(address) => PythonEntry::anchor(address),
                    cpython::Step::Frame { address, code, position } => {
                        let key = CodeObject::key(memory, layout, code)?;
                        self.describe(key, || CodeObject::read(memory, layout, code))?;
                        PythonEntry { code: key, address, position, kind: PythonEntry::FRAME }
                    }
                };
                self.entries.push(entry);
                Some(())
            })
        })?;
        let entries = &mut self.entries;
        if entries.len() > 2 * ENTRIES_PER_END {
            entries.splice(ENTRIES_PER_END..entries.len() - ENTRIES_PER_END, [PythonEntry::cut()]);
        }
        Some(())
    }

    fn of_pypy(&mut self, runtime: &pypy::Runtime, pthread: u64, state: &mut u64) -> Option<()> {
        let Some(thread) = pypy::Thread::find(self.memory, runtime, pthread, *state) else { return Some(()) };
        *state = thread.address;
        let add = |frames: &mut Self, step: pypy::Step, limit: usize| {
            (frames.entries.len() < limit).then(|| frames.entries.push(step.into()))?;
            if let pypy::Step::Frame { code_id, code, .. } = step {
                // Code that could not be read this time leaves its frame unknown.
                frames.describe(code_id, || thread.code(code));
            }
            Some(())
        };
        if thread.calls(|step| add(self, step, ENTRIES_PER_END)).is_none() {
            (self.entries.len() == ENTRIES_PER_END).then(|| self.entries.push(PythonEntry::cut()))?;
        }
        thread.frames(|step| add(self, step, 2 * ENTRIES_PER_END));
        Some(())
    }

    fn describe(&mut self, key: u64, read: impl FnOnce() -> Option<CodeObject>) -> Option<()> {
        if !self.described.contains(&key) && !self.codes.contains_key(&key) {
            self.codes.insert(key, code_record(self.memory, key, &read()?)?);
        }
        Some(())
    }
}

pub fn code_record(memory: &impl Memory, key: u64, code: &CodeObject) -> Option<Vec<u8>> {
    let (header, parts) = code.record(key);
    let mut record = header.as_bytes().to_vec();
    for part in parts {
        let start = record.len();
        record.resize(start + part.len as usize, 0);
        memory.read(part.address, &mut record[start..])?;
    }
    Some(record)
}
