//! Reading asyncio's loops and tasks out of a running process, in which nothing is run or changed for it.
//!
//! The process does not hold still. So every object is known by its type before it is used, and a reading that does not
//! hold together fails as a whole.

mod containers;
mod links;
mod objects;
mod registry;
mod task;
mod threads;

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;
use walk::Memory;
use walk::cpython::{ObjectLayout, Runtime};

pub use objects::Objects;
pub use registry::WeakSet;
pub use task::{Activity, Name, Position, Task};

/// What is known of one process's interpreter.
pub struct Asyncio {
    runtime: Runtime,
    layout: ObjectLayout,
    /// By the address of the type.
    kinds: RefCell<FxHashMap<u64, objects::Kind>>,
    /// By the address of a code object, whether it is the one with which a pool's thread runs a job.
    job_runners: RefCell<FxHashMap<u64, bool>>,
    /// From 3.14, the offsets of a thread's list of tasks and of a task's node in it, once they are found.
    thread_tasks: Cell<Option<u64>>,
    task_node: Cell<Option<u64>>,
}

impl Asyncio {
    /// Nothing if the tasks of this interpreter cannot be read.
    pub fn of(interpreter: &walk::Interpreter) -> Option<Self> {
        let walk::Interpreter::CPython(runtime) = *interpreter else { return None };
        let (kinds, job_runners, thread_tasks, task_node) = Default::default();
        Some(Self { runtime, layout: ObjectLayout::of(&runtime.layout)?, kinds, job_runners, thread_tasks, task_node })
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// How far a coroutine's frame is from the address by which the Python package names it.
    pub fn frame_offset(&self) -> u64 {
        self.layout.coroutine_frame.into()
    }

    /// For one round of reading.
    pub fn objects<'a, M: Memory>(&'a self, memory: &'a M) -> Objects<'a, M> {
        Objects::new(self, memory)
    }

    /// Call it now and then: classes and code can be freed, and their addresses go to others.
    pub fn forget(&mut self) {
        self.kinds.get_mut().clear();
        self.job_runners.get_mut().clear();
    }
}
