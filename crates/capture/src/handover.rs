//! Handing the session's file to processes that cannot open it through `/proc`, as from another namespace.
//!
//! Whoever connects gets the descriptor and its own pid as we number it, if it belongs to our user and descends from
//! the process that is being recorded.

use std::ffi::c_int;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{io, iter, thread};

use crate::control::peer;
use crate::process::procfs::Status;
use crate::sys;

pub struct Handover {
    file: Arc<File>,
    name: String,
    ancestor: u32,
    /// Until it is served.
    listener: Option<UnixListener>,
    socket_file: Option<PathBuf>,
}

impl Handover {
    /// Clients can connect from now on. It starts no thread yet.
    pub fn bind(file: Arc<File>, name: &str, ancestor: u32) -> Self {
        let listener = SocketAddr::from_abstract_name(name).and_then(|address| UnixListener::bind_addr(&address));
        let listener = listener.inspect_err(|error| log::debug!("no socket for other namespaces: {error}")).ok();
        Self { file, name: name.to_owned(), ancestor, listener, socket_file: None }
    }

    pub fn serve(&mut self) {
        if let Some(Err(error)) = self.listener.take().map(|listener| self.spawn(listener)) {
            log::debug!("no thread to answer other namespaces: {error}");
        }
    }

    /// Listens in this folder too, for processes in another network namespace.
    pub fn serve_in(&mut self, folder: &Path) -> io::Result<()> {
        // An address has room for only 107 bytes.
        let handle = File::open(folder)?;
        let listener = UnixListener::bind(format!("/proc/self/fd/{}/{}", handle.as_raw_fd(), self.name))?;
        self.socket_file = Some(folder.join(&self.name));
        self.spawn(listener)
    }

    fn spawn(&self, listener: UnixListener) -> io::Result<()> {
        let (file, ancestor) = (self.file.clone(), self.ancestor);
        let accept = move || {
            for client in listener.incoming() {
                // Out of descriptors.
                let client = client.inspect_err(|_| thread::sleep(Duration::from_millis(100)));
                if let Err(error) = client.and_then(|client| answer(&client, &file, ancestor)) {
                    log::debug!("the session was not handed over: {error}");
                }
            }
        };
        thread::Builder::new().name("handover".into()).spawn(accept).map(drop)
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.socket_file.take().map(fs::remove_file) {
            log::debug!("the socket beside the agent was not removed: {error}");
        }
    }
}

fn answer(client: &UnixStream, file: &File, ancestor: u32) -> io::Result<()> {
    let peer = peer(client)?;
    let mut lineage = iter::successors(Some(peer.pid as u32), |&pid| Some(Status::of(pid)?.number("PPid")));
    if peer.uid != sys::user_id() || !lineage.any(|pid| pid == ancestor) {
        return Err(io::Error::other(format!("process {} of user {} is not being recorded", peer.pid, peer.uid)));
    }
    send(client, file, peer.pid as u32)
}

fn send(client: &UnixStream, file: &File, mut number: u32) -> io::Result<()> {
    #[repr(C)]
    struct Rights(libc::cmsghdr, c_int);

    let cmsg_len = size_of::<libc::cmsghdr>() + size_of::<c_int>();
    let header = libc::cmsghdr { cmsg_len, cmsg_level: libc::SOL_SOCKET, cmsg_type: libc::SCM_RIGHTS };
    let mut rights = Rights(header, file.as_raw_fd());
    let mut data = libc::iovec { iov_base: (&raw mut number).cast(), iov_len: size_of::<u32>() };
    // SAFETY: all zeros is a valid message, and the kernel reads only what it points to, within the stated lengths.
    unsafe {
        let mut message: libc::msghdr = std::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
        (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), size_of::<Rights>());
        sys::checked(libc::sendmsg(client.as_raw_fd(), &message, libc::MSG_NOSIGNAL) as c_int).map(drop)
    }
}
