//! One program image: its modules, its threads, and the stack of each of its samples.

mod named_path;
mod namer;
mod stack_path;

use std::path::PathBuf;

use profile::{Carrier, Forget, FrameId, Layer, ProcessId, StackId, ThreadId, state};
use rustc_hash::FxHashMap;
use walk::record::{PythonEntry, RawCode, RawSample, SampleHeader};

use crate::address_space::{AddressSpace, Region};
use crate::catalog::Catalog;
use crate::cpython::{Codes, Instance, Merger};
use crate::jit::Listings;
use crate::numba;
use crate::parallel::{self, Regions};
use crate::pypy::{self, PyPy};
use crate::sources::Root;
use crate::stack_image::StackImage;
use crate::unwind::{Gap, NativeFrame, Trail, Walk};
use crate::waiting::LastSeen;
use named_path::NamedPath;
use namer::Namer;
use stack_path::StackPath;

/// Frames kept at each end of a stack, not counting the interpreter's plumbing.
const FRAMES_PER_END: usize = 5120;
const GENERATED_CODE_LIFE_NS: u64 = 1_000_000_000;

pub struct Process {
    pub id: ProcessId,
    pub pid: u32,
    pub threads: FxHashMap<u32, Thread>,
    pub space: AddressSpace,
    /// Once it has loaded a thread pool.
    pub regions: Option<Regions>,
    /// Once it has loaded Numba.
    pub numba: Option<numba::Compiler>,
    listings: Listings,
    pub pypy: PyPy,
    /// If it sees other files than we do.
    pub root: Option<Root>,
    directory: PathBuf,
    python: Option<Instance>,
    codes: Codes,
    generated_code_read_ns: u64,
}

#[derive(Default)]
pub struct Thread {
    /// Given at its first sample, so that threads which never get one cost the recording nothing.
    pub id: Option<ThreadId>,
    pub name: String,
    pub seen: LastSeen,
    stack: StackImage,
    entries: Vec<PythonEntry>,
    trail: Trail,
    named: NamedPath,
    path: StackPath,
}

/// Buffers that are kept between samples.
#[derive(Default)]
pub struct Scratch {
    walk: Walk,
    merger: Merger,
    frames: Vec<FrameId>,
}

pub struct Resolved {
    pub stack: Option<StackId>,
    /// The region and the address in its file, if the leaf is native code.
    pub leaf: Option<(Region, u64)>,
}

impl Process {
    pub fn new(id: ProcessId, pid: u32, directory: PathBuf, space: AddressSpace, listings: Listings) -> Self {
        let (threads, codes, regions, numba, pypy) = Default::default();
        Self {
            id,
            pid,
            threads,
            space,
            regions,
            numba,
            pypy,
            listings,
            root: None,
            directory,
            python: None,
            codes,
            generated_code_read_ns: 0,
        }
    }

    pub fn load(&mut self, catalog: &mut Catalog, region: Region) {
        match Instance::in_region(&region) {
            Some(Ok(python)) => _ = self.python.get_or_insert(python),
            Some(Err(note)) => catalog.note(note),
            None => {}
        }
        if parallel::is_runtime(&region.module.binary.name()) {
            self.regions.get_or_insert_with(|| Regions::new(catalog.period_ns()));
        }
        if numba::is_extension(&region.module.binary.path) {
            self.numba.get_or_insert_default();
        }
        self.pypy.load(&region);
        self.space.add(region);
    }

    pub fn add_code(&mut self, catalog: &mut Catalog, code: &RawCode) {
        self.pypy.add_code(code);
        if let Some(python) = &self.python {
            self.codes.add(catalog, python.version, &self.directory, code);
        }
    }

    pub fn carry(&mut self, carrier: &mut Carrier) {
        self.id = carrier.process(self.id);
        self.threads.values_mut().for_each(|thread| thread.carry(carrier));
        self.regions.iter_mut().for_each(|regions| regions.carry(carrier));
        self.codes.carry(carrier);
        if carrier.forgets(Forget::Code) {
            self.numba.iter_mut().for_each(|compiler| *compiler = numba::Compiler::default());
            self.pypy.forget_frames();
        }
    }

    pub fn resolve(&mut self, catalog: &mut Catalog, scratch: &mut Scratch, sample: &RawSample) -> Resolved {
        let header = &sample.header;
        if header.time_ns.abs_diff(self.generated_code_read_ns) > GENERATED_CODE_LIFE_NS {
            self.generated_code_read_ns = header.time_ns;
            self.space.forget_generated_code();
        }
        let (own, mut apart) = (self.threads.entry(header.tid).or_default(), Thread::default());
        let Thread { stack, entries, trail, named, path, .. } =
            if header.flags & SampleHeader::FROM_OUTSIDE == 0 { own } else { &mut apart };
        let (stack, changed_end) = stack.update(sample, trail.read_end());
        trail.forget_changed(changed_end, self.space.generation());
        entries.truncate(header.entries_kept as usize);
        entries.extend(sample.new_entries());
        if header.flags & SampleHeader::FROM_OUTSIDE != 0 {
            for entry in &*entries {
                self.codes.pin(entry.code);
                self.pypy.pin_code(entry.code);
            }
        }

        let (space, python) = (&self.space, self.python.as_ref());
        let mut restarts = python.map(|python| python.restarts(space, &stack, entries));
        let for_pypy = pypy::Sample { header, entries, stack: &stack, space, directory: &self.directory };
        let pypy_steps = self.pypy.steps(catalog, &for_pypy, &mut scratch.walk.frames);
        if pypy_steps.is_none() {
            scratch.walk.unwind(space, &stack, header.registers, |sp| restarts.as_mut()?(sp), trail);
        }
        let native = &scratch.walk.frames;
        python.inspect(|python| python.learn(native, entries));
        let is_eval = |frame: &NativeFrame| python.is_some_and(|python| python.is_eval(frame));
        let version = python.map(|python| python.version);
        let steps = pypy_steps.unwrap_or_else(|| scratch.merger.merge(version, native, entries, &stack, is_eval));

        let (codes, listings, frames) = (&self.codes, &mut self.listings, &mut scratch.frames);
        let mut namer = Namer {
            catalog,
            space,
            python,
            codes,
            listings,
            header,
            frames,
            leaf: None,
            under_eval: false,
            is_lasting: true,
        };
        namer.frames.clear();
        if header.flags & SampleHeader::PYTHON_UNREADABLE != 0 {
            namer.gap(Gap::PythonUnreadable);
        } else if header.flags & SampleHeader::PYTHON_UNKNOWN != 0 && native.iter().any(is_eval) {
            namer.gap(Gap::PythonUnknown);
        }
        namer.steps(steps, native, named);
        let leaf = namer.leaf;
        self.numba.iter_mut().for_each(|compiler| compiler.mark(catalog, &mut scratch.frames));
        shorten(catalog, &mut scratch.frames);
        Resolved { stack: path.intern(&mut catalog.builder, &scratch.frames), leaf }
    }
}

impl Thread {
    fn carry(&mut self, carrier: &mut Carrier) {
        self.id = self.id.map(|id| carrier.thread(id));
        for stack in [&mut self.seen.running, &mut self.seen.blocked].into_iter().flatten() {
            *stack = carrier.stack(*stack);
        }
        if carrier.forgets(Forget::Stacks) {
            self.path = StackPath::default();
        }
        if carrier.forgets(Forget::Code) {
            self.named = NamedPath::default();
        }
    }
}

/// Keeps both ends of a very deep stack.
fn shorten(catalog: &mut Catalog, frames: &mut Vec<FrameId>) {
    if frames.len() <= 2 * FRAMES_PER_END {
        return;
    }
    let profile = &catalog.builder.profile;
    let counted: Vec<_> =
        (0..frames.len()).filter(|&n| profile.function_of(frames[n]).layer != Layer::Interpreter).collect();
    if counted.len() > 2 * FRAMES_PER_END {
        let middle = counted[FRAMES_PER_END - 1] + 1..counted[counted.len() - FRAMES_PER_END];
        frames.splice(middle, [catalog.builder.state(state::TRUNCATED)]);
    }
}
