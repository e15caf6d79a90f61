//! One program image: its modules, its runtimes, and the named stack of each of its samples.

mod named_path;
mod namer;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use profile::{Layer, state};
use protocol::arch::Processor;
use protocol::record::PythonEntry;
use rustc_hash::FxHashMap;
use unwind::{StackImage, UnwindCache, Walk};
use walk::Memory;

use crate::context::{Context, Shared};
use crate::frame::Frame;
use crate::jit::{self, Listings, Object, Objects};
use crate::locate::Host;
use crate::merge::{self, Step};
use crate::module::{AddressSpace, Module, Region};
use crate::raw::{self, Code, JitLog, RawStack};
use crate::runtime::{Compiler, Instance, Interpreter, Sample, Unwinder};
use named_path::NamedPath;
use namer::Namer;

/// Frames kept at each end of a stack, not counting the interpreter's plumbing.
const FRAMES_PER_END: usize = 5120;
const GENERATED_CODE_LIFE_NS: u64 = 1_000_000_000;

/// The ways into one process.
pub struct Target {
    pub pid: u32,
    pub started: SystemTime,
    pub directory: PathBuf,
    pub processor: Processor,
    /// Code outside any module is read from here, as long as the process lives.
    pub memory: Box<dyn Memory>,
    pub host: Arc<dyn Host>,
}

pub struct Process {
    context: Context,
    space: AddressSpace,
    interpreter: Option<Box<dyn Interpreter>>,
    /// A forked child's log begins before its modules are told.
    early_log: Option<JitLog>,
    compilers: Vec<Box<dyn Compiler>>,
    jit_objects: Objects,
    listings: Listings,
    threads: FxHashMap<u32, Thread>,
    generated_code_read_ns: u64,
    /// These three are buffers, kept between samples.
    walk: Walk,
    steps: Vec<Step>,
    frames: Vec<Rc<Frame>>,
}

/// What is kept of a thread's previous sample. The next one sends only what has changed, and mostly starts alike.
#[derive(Default)]
struct Thread {
    stack: StackImage,
    entries: Vec<PythonEntry>,
    cache: UnwindCache,
    named: NamedPath,
}

pub struct NamedStack<'a> {
    /// Root first.
    pub frames: &'a [Rc<Frame>],
    /// The module and the SVMA of the running instruction, if the leaf is machine code in a module.
    pub leaf: Option<(Rc<Module>, u64)>,
}

impl Process {
    pub(crate) fn new(target: Target, shared: Rc<Shared>) -> Self {
        Self {
            context: Context {
                files: target.host.clone(),
                host: target.host.clone(),
                directory: target.directory.into(),
                born: target.host.born().unwrap_or(target.started),
                python: Rc::default(),
                shared,
            },
            space: AddressSpace::new(target.processor, target.memory),
            interpreter: None,
            early_log: None,
            compilers: Vec::new(),
            jit_objects: Objects::default(),
            listings: Listings::new(target.pid, target.started, target.host),
            threads: FxHashMap::default(),
            generated_code_read_ns: 0,
            walk: Walk::default(),
            steps: Vec::new(),
            frames: Vec::new(),
        }
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    pub(crate) fn add_jit_object(&mut self, object: &Rc<Object>) -> Vec<Region> {
        let regions = object.regions(&self.context, compiler(&self.compilers));
        self.jit_objects.register(object);
        self.jit_objects.parse(object, &regions, &mut self.space);
        self.jit_objects.trim(&mut self.space);
        regions
    }

    pub(crate) fn add_region(&mut self, region: Region) {
        for data in &region.module.runtimes {
            match data.clone().attach(&self.context, &region) {
                // With two interpreters in one process, the loader binds everything to the first.
                Some(Instance::Interpreter(interpreter)) => _ = self.interpreter.get_or_insert(interpreter),
                Some(Instance::Compiler(new))
                    if self.compilers.iter().all(|old| old.module_name() != new.module_name()) =>
                {
                    self.compilers.push(new)
                }
                _ => {}
            }
        }
        self.early_log.take().into_iter().for_each(|log| self.add_jit_log(log));
        self.jit_objects.forget(&region.extent);
        self.space.add(region);
    }

    pub(crate) fn unload(&mut self, start: u64) {
        self.space.remove(start);
    }

    pub fn module_at(&self, address: u64) -> Option<&Module> {
        self.space.find(address).map(|region| &*region.module)
    }

    /// Tells what the search for its interpreter has found, which is nothing if that has failed.
    pub fn set_located(&mut self, found: Option<&walk::Interpreter>) {
        self.interpreter.iter_mut().for_each(|interpreter| interpreter.set_located(found));
    }

    pub fn add_code(&mut self, code: &Code) {
        self.interpreter.iter_mut().for_each(|interpreter| interpreter.add_code(code));
    }

    pub fn add_jit_log(&mut self, log: JitLog) {
        match (&mut self.interpreter, &mut self.early_log) {
            (Some(interpreter), _) => interpreter.add_jit_log(&log),
            (None, early @ None) => *early = Some(log),
            // Text that has no place is missing, and the log must not go on as if it were whole.
            (None, Some(first)) => first.header.follows_loss = 1,
        }
    }

    /// A frame that was read from outside, and is on no thread's stack.
    pub fn python_frame(&mut self, code: u64, position: i32) -> Option<Rc<Frame>> {
        let interpreter = self.interpreter.as_mut()?;
        interpreter.pin_code(code);
        interpreter.frame(code, position)
    }

    /// All the interpreter's entries of the stack that was named last, root first.
    pub fn entries<'a>(&'a self, raw: &'a RawStack) -> &'a [PythonEntry] {
        self.threads.get(&raw.tid).filter(|_| !raw.is_standalone).map_or(&raw.entries, |thread| &thread.entries)
    }

    /// The thread has ended, or a new one has its id.
    pub fn reset_thread(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }

    /// Unwinds, merges and names. Every raw stack of a thread must come here, in order.
    pub fn name(&mut self, raw: &RawStack) -> NamedStack<'_> {
        if raw.time_ns.abs_diff(self.generated_code_read_ns) > GENERATED_CODE_LIFE_NS {
            self.generated_code_read_ns = raw.time_ns;
            self.space.forget_generated_code();
        }
        let mut standalone = Thread::default();
        let Thread { stack, entries, cache, named } =
            if raw.is_standalone { &mut standalone } else { self.threads.entry(raw.tid).or_default() };
        let (stack, changed_end) = stack.update(&raw.native, cache.read_end());
        entries.truncate(raw.entries_kept);
        entries.extend(&raw.entries);
        self.jit_objects.trim(&mut self.space);
        self.space.take_misses();
        loop {
            cache.invalidate(changed_end, self.space.generation());
            let sample = Sample { raw, entries, stack: &stack, space: &self.space };
            let unwinder = Unwinder { walk: &mut self.walk, cache };
            find_steps(&sample, self.interpreter.as_deref_mut(), unwinder, &mut self.steps);
            // An address in no module may be in an object that is no longer parsed.
            let Some(object) = self
                .space
                .take_misses()
                .into_iter()
                .find_map(|address| self.jit_objects.at(address).filter(|_| self.space.find(address).is_none()))
            else {
                break;
            };
            let regions = object.regions(&self.context, compiler(&self.compilers));
            self.jit_objects.parse(&object, &regions, &mut self.space);
        }

        let (sample, steps) = (Sample { raw, entries, stack: &stack, space: &self.space }, &self.steps);
        let (context, interpreter, frames) = (&self.context, self.interpreter.as_deref(), &mut self.frames);
        let namer = Namer::new(context, &sample, interpreter, &mut self.listings, frames);
        let leaf = namer.name(steps, &self.walk.frames, named);
        self.compilers.iter_mut().for_each(|compiler| compiler.mark_compiling(frames));
        shorten(frames);
        NamedStack { frames, leaf }
    }
}

/// The one that the objects which a process registers are taken to come from.
fn compiler(compilers: &[Box<dyn Compiler>]) -> &dyn Compiler {
    compilers.first().map_or(&jit::AnyCompiler, Box::as_ref)
}

/// Unwinds and merges.
fn find_steps(
    sample: &Sample,
    interpreter: Option<&mut (dyn Interpreter + 'static)>,
    mut unwinder: Unwinder,
    steps: &mut Vec<Step>,
) {
    let Sample { raw, entries, stack, .. } = sample;
    steps.clear();
    steps.extend((raw.walk == raw::Walk::Unreadable).then_some(Step::Gap(merge::PYTHON_UNREADABLE)));
    match interpreter {
        Some(interpreter) => {
            // A reader from outside describes each code object only once.
            entries.iter().filter(|_| raw.is_standalone).for_each(|entry| interpreter.pin_code(entry.code));
            interpreter.merge(sample, &mut unwinder, steps);
        }
        None => merge::interleave(unwinder.unwind(sample, &mut ()), entries, |at| stack.is_own(at), steps),
    }
}

/// Keeps both ends of a very deep stack.
fn shorten(frames: &mut Vec<Rc<Frame>>) {
    if frames.len() <= 2 * FRAMES_PER_END {
        return;
    }
    let counted: Vec<_> = (0..frames.len()).filter(|&n| frames[n].function.layer != Layer::Interpreter).collect();
    if counted.len() > 2 * FRAMES_PER_END {
        let middle = counted[FRAMES_PER_END - 1] + 1..counted[counted.len() - FRAMES_PER_END];
        frames.splice(middle, [Frame::state(state::TRUNCATED)]);
    }
}
