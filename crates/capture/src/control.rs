//! Steering a recorder from another process of the same user.
//!
//! A recorder listens on an abstract Unix socket, which leaves nothing behind. The client sends one word. The answer is
//! a line with `sampling` or `paused`, a length and the recording's file id, and then that many bytes of the recording.

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{iter, process, thread};

use crate::debuginfod::Hurry;
use crate::process::procfs::Status;
use crate::sys;

/// Followed by the user, the recorder, the process for which it records, and a number that others cannot foresee.
const NAME: &str = "coresample";
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_LINE_BYTES: u64 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Start,
    Stop,
    Reset,
    Dump,
    Status,
}

const WORDS: [(Command, &str); 5] = [
    (Command::Start, "start"),
    (Command::Stop, "stop"),
    (Command::Reset, "reset"),
    (Command::Dump, "dump"),
    (Command::Status, "status"),
];

pub struct Request {
    pub command: Command,
    answer: Sender<(bool, Option<(File, u64)>)>,
    /// The program itself may be waiting for the answer.
    _hurry: Hurry,
}

impl Request {
    pub fn unanswered(command: Command) -> Self {
        Self { command, answer: mpsc::channel().0, _hurry: Hurry::new() }
    }

    /// `recording` is a file and how much of it to send.
    pub fn answer(self, is_paused: bool, recording: Option<(File, u64)>) {
        let _ = self.answer.send((is_paused, recording));
    }
}

/// The way to the collector.
#[derive(Clone)]
pub struct Requests {
    pub(crate) sender: Sender<Request>,
    /// The futex on which it sleeps, if it may do so for long.
    pub(crate) wakeups: Option<&'static AtomicU32>,
}

impl Requests {
    /// Fails once the recording has ended.
    pub fn send(&self, request: Request) -> Option<()> {
        self.sender.send(request).ok().map(|()| self.wakeups.into_iter().for_each(sys::notify))
    }
}

/// Clients can connect as soon as it exists.
pub struct Listener(UnixListener);

impl Listener {
    /// Besides the recorder's own pid, `pid` and those of their descendants lead to it.
    pub fn bind(pid: u32) -> io::Result<Self> {
        let unforeseen = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), pid);
        let name = format!("{NAME}/{}/{}/{pid}/{unforeseen:x}", sys::user_id(), process::id());
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?).map(Self)
    }

    pub fn serve(self, requests: Requests) {
        let accept = move || {
            let is_own = |client: &UnixStream| peer(client).is_ok_and(|peer| peer.uid == sys::user_id());
            for client in self.0.incoming() {
                match client {
                    Ok(client) if is_own(&client) => {
                        let requests = requests.clone();
                        let spawned = thread::Builder::new().spawn(move || serve(&client, &requests));
                        let _ = spawned.inspect_err(|error| log::debug!("no thread for a request: {error}"));
                    }
                    Ok(_) => log::debug!("refused another user's request"),
                    Err(error) => {
                        // Out of descriptors.
                        log::debug!("cannot accept a request: {error}");
                        thread::sleep(Duration::from_millis(100));
                    }
                }
            }
        };
        if let Err(error) = thread::Builder::new().name("control".into()).spawn(accept) {
            log::debug!("no thread to answer `ctl`: {error}");
        }
    }
}

fn serve(mut client: &UnixStream, requests: &Requests) -> Option<()> {
    client.set_read_timeout(Some(PATIENCE)).ok()?;
    let line = read_line(&mut BufReader::new(client)).ok()?;
    let &(command, _) = WORDS.iter().find(|(_, word)| *word == line.trim())?;
    let (answer, answered) = mpsc::channel();
    requests.send(Request { command, answer, _hurry: Hurry::new() })?;
    let (is_paused, recording) = answered.recv().ok()?;
    let len = recording.as_ref().map_or(0, |(_, len)| *len);
    let id = recording.as_ref().and_then(|(file, _)| file.metadata().ok()).map_or(0, file_id);
    client.write_all(format!("{} {len} {id}\n", if is_paused { "paused" } else { "sampling" }).as_bytes()).ok()?;
    let ((file, _), mut piece, mut sent) = (recording?, vec![0; 1 << 16], 0);
    while sent < len {
        let gained = file.read_at(&mut piece, sent).ok().filter(|&gained| gained > 0)?.min((len - sent) as usize);
        client.write_all(&piece[..gained]).ok()?;
        sent += gained as u64;
    }
    Some(())
}

/// Each message completes "cannot steer PID: ".
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("there is no such process; check the number")]
    NoProcess,
    #[error("no recording covers it; start one with `coresample run` or `coresample attach`")]
    NoRecorder,
    #[error("its recording belongs to user {0}, and only that user can steer it")]
    OtherUser(u32),
    #[error("its recorder did not answer ({}); it may have just ended, or be stopped", .0.kind())]
    Silent(#[from] io::Error),
}

pub struct Answer {
    pub is_paused: bool,
    /// Of the file that the recorder writes, after a dump.
    pub file_id: Option<u64>,
    /// It fails if the recorder ends before all has been read.
    pub recording: Download,
}

pub struct Download(io::Take<BufReader<UnixStream>>);

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            len => Ok(len),
        }
    }
}

/// `pid` is a recorder, the `coresample` that started it, or one of the processes that it records.
pub fn ask(pid: u32, command: Command) -> Result<Answer, Refusal> {
    let mut recorder = connect(pid)?;
    recorder.set_read_timeout(Some(PATIENCE))?;
    let word = WORDS.iter().find(|(known, _)| *known == command).map_or("", |(_, word)| word);
    recorder.write_all(format!("{word}\n").as_bytes())?;
    let mut recorder = BufReader::new(recorder);
    let line = read_line(&mut recorder)?;
    let mut numbers = line.split_whitespace().skip(1).map_while(|word| word.parse().ok());
    let len = numbers.next().ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
    Ok(Answer {
        is_paused: line.starts_with("paused"),
        file_id: numbers.next(),
        recording: Download(recorder.take(len)),
    })
}

pub fn file_id_at(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(file_id)
}

fn file_id(file: Metadata) -> u64 {
    walk::loadable::file_id(file.dev(), file.ino())
}

/// To the nearest recorder. Anyone can bind any name, so only the kernel's word on who listens counts.
fn connect(pid: u32) -> Result<UnixStream, Refusal> {
    let status = Status::of(pid).ok_or(Refusal::NoProcess)?;
    let tracer = Status::of(status.number("TracerPid")).map(|tracer| tracer.number("Tgid"));
    let ancestors = iter::successors(Some(status.number("PPid")), |&pid| Some(Status::of(pid)?.number("PPid")));
    let sockets = String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap_or_default()).into_owned();
    let names = sockets.lines().filter_map(|line| line.rsplit_once(" @")).map(|(_, name)| name);
    let recorders: Vec<_> = names.filter_map(|name| Some((name, numbers_in(name)?))).collect();

    let mut refusal = Refusal::NoRecorder;
    for near in iter::once(status.number("Tgid")).chain(tracer).chain(ancestors) {
        for &(name, [_, recorder, _]) in recorders.iter().filter(|(_, [_, pids @ ..])| pids.contains(&near)) {
            let Ok(stream) = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?) else { continue };
            match peer(&stream)? {
                peer if peer.pid as u32 != recorder => {}
                peer if peer.uid == sys::user_id() => return Ok(stream),
                peer => refusal = Refusal::OtherUser(peer.uid),
            }
        }
    }
    Err(refusal)
}

fn numbers_in(name: &str) -> Option<[u32; 3]> {
    let mut parts = name.strip_prefix(NAME)?.strip_prefix('/')?.split('/').map(|part| part.parse().ok());
    Some([parts.next()??, parts.next()??, parts.next()??])
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.take(MAX_LINE_BYTES).read_line(&mut line).map(|_| line)
}

pub(crate) fn peer(stream: &UnixStream) -> io::Result<libc::ucred> {
    let mut len = size_of::<libc::ucred>() as libc::socklen_t;
    let socket = stream.as_raw_fd();
    // SAFETY: it writes one `ucred`.
    unsafe {
        sys::filled(|peer: *mut libc::ucred| {
            libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, peer.cast(), &mut len)
        })
    }
}
