//! The threads of any native library: they work for the Python thread that is inside that library.
//!
//! A thread belongs to the library that it started in, its *home*. No library is known by name.

use std::rc::Rc;

use profile::{FrameFlags, FunctionFlags, Module, state};
use runtimes::{Frame, Function};

use super::lineage::{Lineage, is_library, is_support};
use super::trail::{self, Sighting, Trail};
use crate::interner::Stack;

const MAX_WRAPPERS: usize = 2;
/// Parts of the names with which the C library waits for another thread. Rust makes the system call itself.
const THREAD_WAITS: [&str; 6] = ["cond", "sem_", "join", "barrier", "futex", "syscall"];
/// Parts of the names with which a library only passes such a wait on.
const WAIT_WORDS: [&str; 8] = ["wait", "Wait", "park", "Park", "futex", "sleep", "latch", "Latch"];

/// A Python thread's call into native code.
pub struct Call {
    /// Those that it passes through, innermost first. It is never empty.
    modules: Vec<Rc<Module>>,
    /// Set if the thread is itself a library's.
    home: Option<Rc<Module>>,
    sleeps_for_threads: bool,
}

impl Call {
    pub fn of(stack: &Stack, is_blocked: bool) -> Option<Self> {
        stack.frames_up().find(|frame| frame.function.layer.is_python())?;
        let functions = || below_python(stack).map(|stack| &*stack.frame().function);
        let mut modules: Vec<_> = functions().filter(|it| is_library(it)).filter_map(|it| it.module.clone()).collect();
        modules.dedup_by(|one, other| Rc::ptr_eq(one, other));
        let waits_in = |part: &&str| functions().take_while(|it| is_support(it)).any(|it| it.name.contains(part));
        let sleeps_for_threads = is_blocked && THREAD_WAITS.iter().any(waits_in) && !waits_in(&"mutex");
        (!modules.is_empty()).then(|| Self { modules, home: Work::of(stack).map(|work| work.home), sleeps_for_threads })
    }
}

/// Leaf first.
fn below_python(stack: &Stack) -> impl Iterator<Item = &Stack> {
    stack.ancestors().take_while(|stack| !stack.frame().function.layer.is_python())
}

/// What a library's thread is doing.
#[derive(Clone)]
pub struct Work {
    pub home: Rc<Module>,
    /// From its first frame in a library, or from a gap above that.
    frames: Vec<Rc<Frame>>,
}

pub enum Asker {
    Nobody,
    Several,
    /// With the work below it.
    One(Stack),
}

impl Work {
    /// Nothing for other threads, and for one that is [known](super::parallel) only to spin.
    pub fn of(stack: &Stack) -> Option<Self> {
        (Lineage::of(stack) == Lineage::Native).then_some(())?;
        let starts_thread = |it: &Function| is_support(it) && !it.flags.contains(FunctionFlags::STATE);
        let frames = stack.path().into_iter().map(Stack::frame).skip_while(|frame| starts_thread(&frame.function));
        let frames: Vec<_> = frames.cloned().collect();
        let spins = frames.iter().rev().any(|frame| frame.function.name == state::SPIN_WAIT);
        let home =
            frames.iter().find(|frame| !is_support(&frame.function))?.function.module.clone().filter(|_| !spins)?;
        Some(Self { home, frames })
    }

    pub fn has_caller<'a>(&self, trails: impl Iterator<Item = &'a Trail>, time_ns: u64) -> bool {
        !trail::callers(trails, time_ns, |sighting| self.is_for(sighting)).is_empty()
    }

    pub fn asker<'a>(&self, trails: impl Iterator<Item = &'a Trail>, time_ns: u64) -> Asker {
        let mut callers = trail::callers(trails, time_ns, |sighting| self.is_for(sighting));
        // One that is blocked on a file or a socket has other business there.
        let is_involved = |it: &&Sighting| !it.is_blocked || it.call().is_some_and(|call| call.sleeps_for_threads);
        if callers.iter().any(is_involved) {
            callers.retain(is_involved);
        }
        let grafted = match callers[..] {
            [] => return Asker::Nobody,
            [caller] => self.graft(caller),
            _ => {
                let stacks: Vec<_> = callers.iter().filter_map(|caller| caller.stack.clone()).collect();
                trail::shared_lines(&stacks).and_then(|lines| Stack::extend(Some(lines), self.frames.iter().cloned()))
            }
        };
        grafted.map_or(Asker::Several, Asker::One)
    }

    /// The caller is in the worker's home; or it sleeps in code that has handed its own functions to another's pool.
    fn is_for(&self, sighting: &Sighting) -> bool {
        let runs = |module| self.frames.iter().any(|frame| is_in(&frame.function, module));
        sighting.call().is_some_and(|call| {
            !call.home.as_ref().is_some_and(|home| Rc::ptr_eq(home, &self.home))
                && (call.modules.iter().any(|module| Rc::ptr_eq(module, &self.home))
                    || call.sleeps_for_threads && runs(&call.modules[0]))
        })
    }

    /// Below the function in which the caller sleeps. A caller that works may be deep in its own part of the job, so then
    /// it is the function through which that has entered the library.
    fn graft(&self, caller: &Sighting) -> Option<Stack> {
        let call: Vec<_> = below_python(caller.stack.as_ref()?).collect();
        let inward = || call.iter().rev().copied().filter(|stack| is_library(&stack.frame().function));
        let is_whole = |frame: &Frame| !frame.flags.contains(FrameFlags::INLINED);
        let is_wait = |function: &Function| WAIT_WORDS.iter().any(|word| function.name.contains(word));
        let sleeper = inward().rfind(|stack| is_whole(stack.frame()) && !is_wait(&stack.frame().function));
        let is_entry = |stack: &&Stack| {
            let function = &stack.frame().function;
            !function.flags.contains(FunctionFlags::GLUE) && is_in(function, &self.home)
        };
        let mut entries = inward().filter(is_entry);
        let first = entries.clone().next();
        // A binding's wrappers may have no names. What they call is the entry, unless it is a part of the job already.
        let named = entries
            .by_ref()
            .take(MAX_WRAPPERS + 1)
            .find(|it| !it.frame().function.flags.contains(FunctionFlags::UNNAMED));
        let is_job = |named: &&Stack| self.frames.iter().any(|frame| frame.function == named.frame().function);
        let entry = named.filter(|named| !is_job(named) && entries.next().is_some()).or(first);
        // The entry stays even if it is the wait itself.
        let sleeper = sleeper.filter(|sleeper| {
            caller.is_blocked && entry.is_none_or(|entry| sleeper.ancestors().any(|above| above.is_same(entry)))
        });
        Stack::extend(sleeper.or(entry).or(inward().next_back()).cloned(), self.frames.iter().cloned())
    }
}

fn is_in(function: &Function, module: &Rc<Module>) -> bool {
    function.module.as_ref().is_some_and(|own| Rc::ptr_eq(own, module))
}

/// The same stack, with a root that tells readers why it has no caller.
pub fn with_several_callers(stack: &Stack) -> Stack {
    let mut frames = stack.path().into_iter().map(|stack| stack.frame().clone());
    let root =
        frames.next().map(|root| Frame { flags: root.flags | FrameFlags::SEVERAL_CALLERS, ..Frame::clone(&root) });
    Stack::extend(None, root.map(Rc::new).into_iter().chain(frames)).unwrap_or_else(|| stack.clone())
}
