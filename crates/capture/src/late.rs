//! Recording a process that is running already and loads the agent by itself, as the Python package makes it do.

use std::ffi::OsString;
use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;

use runtimes::Locators;

use crate::process::procfs;
use crate::{Error, Session, sys, trace};

pub struct Invitation {
    /// What leads an agent to the session.
    pub session: String,
    pub command: Vec<OsString>,
}

/// Makes the calling process the recorder of one that is not its child.
pub fn invite(pid: u32, session: &mut Session) -> Result<Invitation, Error> {
    sys::allow_all_descriptors();
    procfs::executable(pid).iter().for_each(|executable| crate::prepare_runtimes(executable.as_os_str()));
    // A process can give leave to only one other, or to all, as MPI libraries do. That must not be replaced needlessly.
    let is_denied = File::open(format!("/proc/{pid}/mem")).is_err();
    session.shared.header.needs_leave_to_read.store(is_denied.into(), Relaxed);
    Ok(Invitation { session: session.publish(pid)?, command: procfs::command(pid) })
}

/// The Python processes that descend from this one, parents first. If there are any, the caller is made ready to trace
/// them, for which it must still have a single thread.
pub fn earlier_workers(pid: u32) -> Vec<u32> {
    let mut workers = procfs::descendants(pid);
    let own_executable = procfs::executable(std::process::id());
    workers.retain(|&pid| procfs::executable(pid) != own_executable);
    if !workers.is_empty() {
        trace::prepare();
    }
    let (locators, mut interpreters) = (Locators::default(), Default::default());
    workers.retain(|&pid| trace::is_python(pid, &locators, &mut interpreters));
    workers
}
