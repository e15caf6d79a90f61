//! The stream that PyPy writes its log to. It hands each line to the recorder, to the user's own log, or to both.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use libc::FILE;
use protocol::record::{Span, kind};
use walk::hash;
use walk::pypy::{LOG_SECTIONS, LogHeader, Marker, labelled_address};
use zerocopy::IntoBytes;

use super::users_log::{MAX_SECTIONS_BYTES, Setting, UsersLog};
use crate::channel::Channel;
use crate::guard::Guarded;
use crate::process;
use crate::sys;
use crate::text::join;

const PIECE_BYTES: usize = 32 << 10;
const MAX_CODE_BYTES: u64 = 4 << 20;

static LOG: Global = Global(UnsafeCell::new(Log::CLOSED));

struct Global(UnsafeCell<Log>);

// SAFETY: it is used under the stream's lock, before the stream exists, and in the single thread of a forked child.
unsafe impl Sync for Global {}

struct Log {
    header: LogHeader,
    /// One bit for each open section, the innermost lowest: whether we asked for it, and whether the user did not.
    ours: u64,
    not_users: u64,
    is_mid_line: bool,
    code_start: u64,
    users: UsersLog,
    answer: [u8; MAX_SECTIONS_BYTES + 64],
    pending_len: usize,
    pending: [u8; PIECE_BYTES],
}

#[repr(C)]
struct Functions {
    read: usize,
    write: unsafe extern "C" fn(*mut c_void, *const c_char, usize) -> isize,
    seek: usize,
    close: extern "C" fn(*mut c_void) -> c_int,
}

unsafe extern "C" {
    fn fopencookie(cookie: *mut c_void, mode: *const c_char, functions: Functions) -> *mut FILE;
}

/// The stream, and the value of `PYPYLOG` that makes PyPy use it.
///
/// # Safety
/// No earlier stream may still be open.
pub unsafe fn open(setting: &Setting) -> Option<(*mut FILE, &'static CStr)> {
    // SAFETY: see `Global`; the functions live as long as the process.
    let (log, stream) = unsafe {
        let stream = fopencookie(ptr::null_mut(), c"w".as_ptr(), Functions { read: 0, write, seek: 0, close });
        // Line by line, so that no marker is ever split, and text for standard error is not held back.
        libc::setvbuf(stream.as_mut()?, ptr::null_mut(), libc::_IOLBF, 0);
        (&mut *LOG.0.get(), stream)
    };
    log.users.open(setting);
    if log.header.log == 0 {
        log.begin();
    }
    let [users, comma] = log.users.sections().map_or([&[][..]; 2], |sections| [sections, b","]);
    Some((stream, join(&mut log.answer, &[users, comma, LOG_SECTIONS, b":-"])?))
}

/// A child runs the code that its parent has compiled.
pub fn after_fork() {
    // SAFETY: see `Global`.
    let log = unsafe { &mut *LOG.0.get() };
    if log.header.log != 0 {
        log.begin();
    }
}

unsafe extern "C" fn write(_: *mut c_void, text: *const c_char, len: usize) -> isize {
    let errno = sys::errno();
    // SAFETY: see `Global`; the C library passes this many bytes.
    let (log, text) = unsafe { (&mut *LOG.0.get(), core::slice::from_raw_parts(text.cast::<u8>(), len)) };
    text.split_inclusive(|&byte| byte == b'\n').for_each(|line| log.take(line));
    sys::set_errno(errno);
    len as isize
}

extern "C" fn close(_: *mut c_void) -> c_int {
    // SAFETY: see `Global`.
    unsafe { &mut *LOG.0.get() }.users.close();
    0
}

fn is_among(name: &[u8], prefixes: &[u8]) -> bool {
    prefixes.split(|&byte| byte == b',').any(|prefix| name.starts_with(prefix))
}

fn channel() -> Option<&'static Channel> {
    process::channel().filter(|channel| channel.header.closed.load(Relaxed) == 0)
}

impl Log {
    const CLOSED: Self = Self {
        header: LogHeader { log: 0, parent: 0, code_address: 0, follows_loss: 0 },
        ours: 0,
        not_users: 0,
        is_mid_line: false,
        code_start: 0,
        users: UsersLog::NONE,
        answer: [0; MAX_SECTIONS_BYTES + 64],
        pending_len: 0,
        pending: [0; PIECE_BYTES],
    };

    fn begin(&mut self) {
        let log = hash::mix(sys::now_ns(), sys::pid().into()) | 1;
        (self.header, self.pending_len) = (LogHeader { log, parent: self.header.log, ..LogHeader::default() }, 0);
        self.send_text();
    }

    /// `line` may be only a part of a long one.
    fn take(&mut self, line: &[u8]) {
        let starts_line = !core::mem::replace(&mut self.is_mid_line, !line.ends_with(b"\n"));
        let marker = Marker::parse(line).filter(|_| starts_line);
        if let Some(Marker::Start(name)) = marker {
            let is_users = self.users.sections().is_some_and(|sections| is_among(name, sections));
            self.ours = self.ours << 1 | u64::from(is_among(name, LOG_SECTIONS));
            self.not_users = self.not_users << 1 | u64::from(!is_users);
        }
        let ends_section = marker == Some(Marker::End);
        if self.not_users & 1 == 0 {
            self.users.write(line, ends_section || self.not_users == 0);
        }
        if self.ours & 1 == 1 {
            self.keep(line);
            if ends_section {
                self.send_text();
            } else if let Some(start) = labelled_address(line, b"gc table") {
                self.code_start = start;
            } else if let Some(end) = labelled_address(line, b"end") {
                self.send_code(end);
            }
        }
        if ends_section {
            (self.ours, self.not_users) = (self.ours >> 1, self.not_users >> 1);
        }
    }

    fn keep(&mut self, text: &[u8]) {
        for piece in text.chunks(PIECE_BYTES) {
            if self.pending_len + piece.len() > PIECE_BYTES {
                self.send_text();
            }
            self.pending[self.pending_len..][..piece.len()].copy_from_slice(piece);
            self.pending_len += piece.len();
        }
    }

    fn send_text(&mut self) {
        let parts = [self.header.as_bytes(), &self.pending[..core::mem::take(&mut self.pending_len)]];
        let sent = channel().and_then(|channel| channel.send(kind::JIT_LOG, &parts));
        self.header.follows_loss = sent.is_none().into();
    }

    /// Only the instructions tell which guard leads to which stub, and they may be gone before the recorder looks.
    fn send_code(&mut self, end: u64) -> Option<()> {
        self.send_text();
        let header = LogHeader { code_address: self.code_start, follows_loss: 0, ..self.header };
        let len = end.checked_sub(self.code_start).filter(|&len| len <= MAX_CODE_BYTES)?;
        let (channel, code) = (channel()?, Span { address: self.code_start, len });
        let mask = sys::change_mask(libc::SIG_BLOCK, 0);
        let sent = channel.send_with(kind::JIT_LOG, &[header.as_bytes()], &Guarded::new(mask), [code].into_iter());
        sys::change_mask(libc::SIG_SETMASK, mask);
        sent.ok()
    }
}
