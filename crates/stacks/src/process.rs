//! One program image: its modules, its threads, and the stack of each of its samples.

use std::path::PathBuf;
use std::rc::Rc;

use profile::{FrameFlags, FrameId, Layer, ProcessId, StackId, ThreadId, state};
use rustc_hash::FxHashMap;
use walk::record::{PythonEntry, RawCode, RawSample, SampleHeader};

use crate::address_space::{AddressSpace, Region};
use crate::catalog::Catalog;
use crate::cpython::{Codes, Instance, Merger, Step};
use crate::native::{self, NativeModule};
use crate::stack_image::StackImage;
use crate::unwind::{self, Address, Gap, NativeFrame};

/// Frames kept at each end of a stack, not counting the interpreter's plumbing.
const FRAMES_PER_END: usize = 5120;
const GENERATED_CODE_LIFE_NS: u64 = 1_000_000_000;

pub struct Process {
    pub id: ProcessId,
    pub threads: FxHashMap<u32, Thread>,
    pub space: AddressSpace,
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
    stack: StackImage,
    entries: Vec<PythonEntry>,
    /// The previous sample's frames and their stacks, root first. The next one mostly starts alike.
    path: Vec<(FrameId, StackId)>,
}

/// Buffers that are kept between samples.
#[derive(Default)]
pub struct Scratch {
    native: Vec<NativeFrame>,
    merger: Merger,
    frames: Vec<FrameId>,
}

pub struct Resolved {
    pub stack: Option<StackId>,
    /// The module and the address in its file, if the leaf is native code.
    pub leaf: Option<(Rc<NativeModule>, u64)>,
}

impl Process {
    pub fn new(id: ProcessId, directory: PathBuf, space: AddressSpace) -> Self {
        let (threads, codes) = Default::default();
        Self { id, threads, space, directory, python: None, codes, generated_code_read_ns: 0 }
    }

    pub fn load(&mut self, catalog: &mut Catalog, region: Region) {
        match Instance::in_region(&region) {
            Some(Ok(python)) => _ = self.python.get_or_insert(python),
            Some(Err(note)) => catalog.note(note),
            None => {}
        }
        self.space.add(region);
    }

    pub fn add_code(&mut self, catalog: &mut Catalog, code: &RawCode) {
        if let Some(python) = &self.python {
            self.codes.add(catalog, python.version, &self.directory, code);
        }
    }

    pub fn resolve(&mut self, catalog: &mut Catalog, scratch: &mut Scratch, sample: &RawSample) -> Resolved {
        let header = &sample.header;
        if header.time_ns.abs_diff(self.generated_code_read_ns) > GENERATED_CODE_LIFE_NS {
            self.generated_code_read_ns = header.time_ns;
            self.space.forget_generated_code();
        }
        let Thread { stack, entries, path, .. } = self.threads.entry(header.tid).or_default();
        let stack = stack.update(sample);
        entries.truncate(header.entries_kept as usize);
        entries.extend(sample.new_entries());

        let (space, python) = (&self.space, self.python.as_ref());
        let mut restarts = python.map(|python| python.restarts(space, &stack, entries));
        unwind::unwind(space, &stack, header.registers, |sp| restarts.as_mut()?(sp), &mut scratch.native);
        let native = &scratch.native;
        python.inspect(|python| python.learn(native, entries));
        let is_eval = |frame: &NativeFrame| python.is_some_and(|python| python.is_eval(frame));
        let steps = scratch.merger.merge(python.map(|python| python.version), native, entries, &stack, is_eval);

        let mut namer =
            Namer { catalog, space, codes: &mut self.codes, header, frames: &mut scratch.frames, leaf: None };
        namer.frames.clear();
        if header.flags & SampleHeader::PYTHON_UNREADABLE != 0 {
            namer.gap(Gap::PythonUnreadable);
        } else if header.flags & SampleHeader::PYTHON_UNKNOWN != 0 && native.iter().any(is_eval) {
            namer.gap(Gap::PythonUnknown);
        }
        steps.iter().for_each(|&step| namer.step(step, native));
        let leaf = namer.leaf;
        shorten(catalog, &mut scratch.frames);
        Resolved { stack: intern(catalog, &scratch.frames, path), leaf }
    }
}

/// Turns the steps of one merged stack into frames.
struct Namer<'a> {
    catalog: &'a mut Catalog,
    space: &'a AddressSpace,
    codes: &'a mut Codes,
    header: &'a SampleHeader,
    frames: &'a mut Vec<FrameId>,
    leaf: Option<(Rc<NativeModule>, u64)>,
}

impl Namer<'_> {
    fn step(&mut self, step: Step, native: &[NativeFrame]) {
        match step {
            Step::Native(index) => self.native(native[index].address, index == 0, false),
            Step::Eval(index) => self.native(native[index].address, index == 0, true),
            Step::Python { code, position } => {
                match self.codes.frame(self.catalog, code, position, FrameFlags::empty()) {
                    Some(frame) => self.frames.push(frame),
                    None => self.gap(Gap::PythonUnreadable),
                }
            }
            Step::Gap(Gap::StackNotCopied) if self.header.flags & SampleHeader::STACK_CUT != 0 => {
                self.state(state::TRUNCATED)
            }
            Step::Gap(gap) => self.gap(gap),
            Step::Cut => self.state(state::TRUNCATED),
        }
    }

    fn native(&mut self, address: Option<Address>, is_leaf: bool, runs_python: bool) {
        let Some(address) = address else { return };
        let Some(region) = self.space.find(address.inside()) else {
            return self.frames.push(native::unknown_frame(self.catalog));
        };
        let mut stated = region.stated(address.inside());
        // Kernel time ends at the very instruction that faulted, or just after the call, with no delay.
        if is_leaf && self.header.user_ns > 0 {
            stated = region.module.blamed_byte(stated);
        }
        let is_replaced = runs_python && region.module.interpreter.is_some();
        self.frames.extend(&region.module.frames(self.catalog, stated)[usize::from(is_replaced)..]);
        if is_leaf && !is_replaced {
            self.leaf = Some((region.module.clone(), stated));
        }
    }

    fn gap(&mut self, gap: Gap) {
        self.state(state::UNWIND_FAILED);
        self.state(gap.reason());
    }

    fn state(&mut self, name: &str) {
        self.frames.push(self.catalog.builder.state(name));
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

fn intern(catalog: &mut Catalog, frames: &[FrameId], path: &mut Vec<(FrameId, StackId)>) -> Option<StackId> {
    path.truncate(frames.iter().zip(&*path).take_while(|(frame, (before, _))| *frame == before).count());
    for &frame in &frames[path.len()..] {
        let parent = path.last().map(|&(_, stack)| stack);
        path.push((frame, catalog.builder.stack(parent, frame)));
    }
    path.last().map(|&(_, stack)| stack)
}
