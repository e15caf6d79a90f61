//! The ways to the session's file: the recorder's `/proc` entry, and from another namespace one of its sockets.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use protocol::session::{Header, Obstacle, socket_file};
use walk::Memory;

use crate::sys::{self, File};
use crate::text::{self, decimal};

/// A recorder answers at once, unless it has been stopped.
const PATIENCE_S: i64 = 3;

/// The parts of the session's environment variable.
pub struct Address<'a> {
    path: &'a [u8],
    name: &'a [u8],
    key: u64,
}

pub struct Connection {
    pub file: File,
    /// Ours, as the recorder numbers it.
    pub pid: Option<u32>,
}

impl<'a> Address<'a> {
    pub fn parse(variable: &'a [u8]) -> Option<Self> {
        let mut parts = variable.split(|&byte| byte == b'=');
        Some(Self { path: parts.next()?, name: parts.next()?, key: number(parts.next()?)? })
    }

    pub fn connect(&self, agent: &CStr) -> Option<Connection> {
        self.through_proc().or_else(|| self.through_abstract_socket()).or_else(|| self.through_socket_file(agent))
    }

    /// If this works, `/proc` is that of the recorder's PID namespace.
    pub fn through_proc(&self) -> Option<Connection> {
        let file = File::open(libc::AT_FDCWD, self.checked_path(&mut [0; 64])?, libc::O_RDWR)?;
        Some(Connection { file, pid: sys::read_link(c"/proc/self", &mut [0; 16]).and_then(number) })
    }

    /// Sees to it that a program which is started now can [connect](Self::connect), or tells why it cannot.
    pub fn prepare(&self, header: &Header, agent: &CStr) -> Result<(), Obstacle> {
        if self.checked_path(&mut [0; 64]).is_some() {
            return Ok(());
        }
        if header.is_filtered.load(Relaxed) == 0 && sys::has_seccomp_filter() {
            return Err(Obstacle::Filtered);
        }
        let connection = self.through_abstract_socket().or_else(|| {
            ask_for_socket_file(header);
            self.through_socket_file(agent)
        });
        connection.map(drop).ok_or(Obstacle::NoConnection)
    }

    /// The recorder's pid may have gone to another process since, so the file's name is checked before it is opened.
    fn checked_path<'b>(&self, buffer: &'b mut [u8]) -> Option<&'b CStr> {
        let path = text::join(buffer, &[self.path])?;
        sys::read_link(path, &mut [0; 128])?.strip_prefix(b"/memfd:")?.starts_with(self.name).then_some(path)
    }

    fn through_abstract_socket(&self) -> Option<Connection> {
        self.receive(&[b"\0", self.name])
    }

    fn through_socket_file(&self, agent: &CStr) -> Option<Connection> {
        let agent = agent.to_bytes();
        let folder = &agent[..=agent.iter().rposition(|&byte| byte == b'/')?];
        self.receive(&[folder, self.name]).or_else(|| {
            // An address has room for only 107 bytes.
            let folder = File::open(libc::AT_FDCWD, text::join(&mut [0; 1024], &[folder])?, libc::O_PATH)?;
            self.receive(&[b"/proc/self/fd/", decimal(folder.descriptor(), &mut [0; 10]), b"/", self.name])
        })
    }

    fn receive(&self, socket: &[&[u8]]) -> Option<Connection> {
        let (file, pid) = sys::receive_file(socket, PATIENCE_S)?;
        let is_ours = file.word(core::mem::offset_of!(Header, key) as u64) == Some(self.key);
        is_ours.then_some(Connection { file, pid: Some(pid) })
    }
}

/// If the recorder has been killed, only the first process that asks waits in vain.
fn ask_for_socket_file(header: &Header) {
    let change = |from, to| _ = header.socket_file.compare_exchange(from, to, AcqRel, Acquire);
    change(socket_file::ABSENT, socket_file::WANTED);
    sys::notify(&header.wakeups);
    sys::wait_while(&header.socket_file, Some(PATIENCE_S as u64 * 1_000_000_000), |state| state == socket_file::WANTED);
    change(socket_file::WANTED, socket_file::FAILED);
}

fn number<T: core::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}
