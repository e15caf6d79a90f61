//! What a thread does for asyncio: it runs a loop, or a job for one of a loop's tasks.

use walk::Memory;
use walk::cpython::{CodeObject, Step};

use super::objects::{Kind, Objects};
use super::task::{Activity, Position, Task};

/// Up to 3.12, its key in the thread's dictionary.
const RUNNING_LOOP: &str = "__asyncio_running_event_loop__";
/// In 3.13 the running loop follows the public part of a thread's state, which patch releases have made longer.
const LOOP_OFFSETS: [u64; 4] = [304, 312, 320, 328];

/// The files whose method `run` does a job on a pool's thread, and how many of its variables can lead to the future.
const JOB_FILES: [&str; 2] = ["/concurrent/futures/thread.py", "/anyio/_backends/_asyncio.py"];
const JOB_VARIABLES: u64 = 6;
const POINTER_TAGS: u64 = 3;

impl<M: Memory> Objects<'_, M> {
    /// `pid` is the process's own. A forked child has its parent's loop, which does not run there.
    pub fn running_loop(&self, thread: u64, pid: impl FnOnce() -> u32) -> Option<u64> {
        let layout = &self.asyncio.layout;
        let is_loop = |object: &u64| self.kind(*object) == Kind::Loop;
        if self.since(14) {
            let place = self.task_list(thread)?.wrapping_sub(layout.loop_before_tasks.into());
            return self.memory.word(place).filter(is_loop);
        }
        if self.since(13) {
            return LOOP_OFFSETS.into_iter().filter_map(|offset| self.word(thread, offset)).find(is_loop);
        }
        let held = self.lookup(self.word(thread, layout.thread_dict)?, RUNNING_LOOP)?;
        match self.kind(held) {
            Kind::LoopHolder => self
                .field(held, 0)
                .filter(is_loop)
                .filter(|_| self.field(held, 1).is_some_and(|its| its as u32 == pid())),
            _ => Some(held).filter(is_loop),
        }
    }

    /// The deque through which every step of every task goes.
    pub fn ready_queue(&self, event_loop: u64) -> Option<u64> {
        self.attributes(event_loop)?.into_iter().find(|&value| self.kind(value) == Kind::Deque)
    }

    /// What a thread runs for `to_thread`, `run_in_executor` or AnyIO, as a task of its own. It fails as
    /// [`Self::task`] does.
    pub fn job(&self, thread: u64) -> Option<Option<Task>> {
        let mut runner = None;
        walk::cpython::walk(self.memory, &self.asyncio.runtime, thread, |step| {
            if let Step::Frame { address, code, .. } = step
                && self.runs_jobs(code)
            {
                runner = Some((address, code));
            }
            Some(())
        })?;
        let Some((root, code)) = runner else { return Some(None) };
        let variables = self.words(root.wrapping_add(self.asyncio.layout.frame_locals.into()), JOB_VARIABLES)?;
        let mut variables = variables.into_iter().map(|value| value & !POINTER_TAGS);
        let futures = match variables.next().filter(|&item| self.kind(item) == Kind::Relay) {
            Some(item) => self.futures_in(item),
            None => variables.find(|&value| self.kind(value) == Kind::Future).into_iter().collect(),
        };
        let settles = self.links_from(futures).futures;
        let frames = vec![Position { code, offset: -1 }];
        Some((!settles.is_empty()).then(|| Task {
            activity: Activity::Running,
            root,
            frames,
            settles,
            ..Task::default()
        }))
    }

    fn runs_jobs(&self, code: u64) -> bool {
        let is_runner = || {
            let code = CodeObject::read(self.memory, &self.asyncio.runtime.layout, code)?;
            let (name, file) = (self.text(code.name)?, self.text(code.file)?);
            let is_run = ["run", "_WorkItem.run", "WorkerThread.run"].contains(&name.as_str());
            Some(is_run && JOB_FILES.iter().any(|ending| file.ends_with(ending)))
        };
        *self.asyncio.job_runners.borrow_mut().entry(code).or_insert_with(|| is_runner() == Some(true))
    }
}
