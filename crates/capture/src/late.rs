//! Recording a process that is running already and loads the agent by itself, as the Python package makes it do.

use std::ffi::OsString;
use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;

use crate::process::procfs;
use crate::{Error, Session, pypy, sys};

pub struct Invitation {
    /// What leads an agent to the session.
    pub session: String,
    pub command: Vec<OsString>,
}

/// Makes the calling process the recorder of one that is not its child.
pub fn invite(pid: u32, session: &Session) -> Result<Invitation, Error> {
    sys::allow_all_descriptors();
    procfs::executable(pid).iter().for_each(|executable| pypy::prepare(executable.as_os_str()));
    // A process can give leave to only one other, or to all, as MPI libraries do. That must not be replaced needlessly.
    let is_denied = File::open(format!("/proc/{pid}/mem")).is_err();
    session.shared.header.needs_leave_to_read.store(is_denied.into(), Relaxed);
    Ok(Invitation { session: session.publish()?, command: procfs::command(pid) })
}
