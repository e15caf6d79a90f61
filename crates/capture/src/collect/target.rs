//! One program image that has an agent.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Relaxed, Release};

use rustc_hash::{FxHashMap, FxHashSet};
use walk::elf::Image;
use walk::record::{LoadHeader, Record, SampleHeader};
use walk::session::{FREE, Slot};
use zerocopy::IntoBytes;

use super::blocked::WatchedThread;
use super::jit_objects::JitList;
use super::ledger::Account;
use super::{Context, Event, Started};
use crate::perf::ThreadClock;
use crate::session::RingMapping;
use crate::{ProcessMemory, Session, sys};

/// Descriptors that perf events leave for files.
const SPARE_DESCRIPTORS: u64 = 16;
/// A lap of the ring should outlast this many rounds of the collector.
const ROUNDS_PER_LAP: u64 = 8;

pub struct Target {
    pub index: usize,
    pub pid: u32,
    account: Account,
    replaces_image: bool,
    serial: u32,
    slot: &'static Slot,
    /// Missing once it has proved corrupt.
    ring: Option<RingMapping>,
    executable_path: PathBuf,
    executable: Option<Image>,
    /// With the start of PyPy's library, until the agent has been told.
    pypy: Option<(crate::pypy::Calibration, u64)>,
    /// A thread without a clock stays on its timer.
    clocks: FxHashMap<u32, Option<ThreadClock>>,
    jit_lists: Vec<JitList>,
    /// It has a thread pool whose callers sleep while it works, and so take no samples of their own.
    has_sleeping_callers: bool,
    watched: FxHashMap<u32, WatchedThread>,
    described_code: FxHashSet<u64>,
}

/// What one emptying of the ring has brought.
#[derive(Default)]
struct Round {
    new_threads: Vec<u32>,
    /// Where its first sample is in the batch.
    first_sample: Option<usize>,
    /// Threads that were sampled without a Python frame.
    native_threads: FxHashSet<u32>,
}

impl Target {
    pub fn new(session: &Session, index: usize) -> Option<Self> {
        let slot = &session.shared.slots[index];
        Some(Self {
            index,
            pid: slot.pid.load(Relaxed),
            account: Account::default(),
            replaces_image: false,
            serial: slot.serial.load(Relaxed),
            slot,
            ring: Some(session.map_ring(index)?),
            executable_path: PathBuf::new(),
            executable: None,
            pypy: None,
            clocks: FxHashMap::default(),
            jit_lists: Vec::new(),
            has_sleeping_callers: false,
            watched: FxHashMap::default(),
            described_code: FxHashSet::default(),
        })
    }

    /// Takes over from the image that called `exec`.
    pub fn succeed(&mut self, old: &mut Self) {
        self.account = std::mem::take(&mut old.account);
        self.replaces_image = true;
    }

    pub fn is_alive(&mut self) -> bool {
        let cpu_ns = sys::process_cpu_ns(self.pid);
        self.account.cpu_ns = cpu_ns.unwrap_or(self.account.cpu_ns);
        cpu_ns.is_some() || Path::new(&format!("/proc/{}", self.pid)).exists()
    }

    pub fn drain(&mut self, context: &mut Context) {
        let Some(mapping) = self.ring.take() else { return };
        let Some(ring) = mapping.ring() else { return };
        let mut round = Round::default();
        let mut drained = 0;
        while drained < ring.capacity() {
            match ring.take(|len| vec![0; len]) {
                Ok(Some((kind, bytes))) => {
                    drained += bytes.len() as u64 + 1;
                    self.receive(context, kind, bytes, &mut round);
                }
                Ok(None) => break,
                Err(_) => return,
            }
        }
        self.slot.ring.lap_bytes.fetch_max((drained * ROUNDS_PER_LAP).min(ring.capacity() / 4), Relaxed);
        self.ring = Some(mapping);
        self.publish_pypy(context);
        // Only now, since many threads end within the round in which they began.
        round.new_threads.iter().for_each(|&tid| self.start_clock(context, tid));
        if let Some(first_sample) = round.first_sample {
            self.read_jit_objects(context, first_sample);
        }
        if self.has_sleeping_callers && !round.native_threads.is_empty() {
            self.sample_blocked(context, &round.native_threads);
        }
        self.lose(context, self.slot.lost_ns.swap(0, Relaxed));
    }

    pub fn finish(&mut self, context: &mut Context) {
        self.drain(context);
        self.stop_clocks();
        self.lose(context, context.ledger.unexplained_in(&self.account));
        self.emit(context, Event::Ended);
    }

    pub fn stop_clocks(&mut self) {
        self.clocks.values_mut().for_each(|clock| *clock = None);
    }

    /// Gives the slot to a later process.
    pub fn free(self, session: &Session) {
        self.slot.ring.reset();
        self.slot.python.set(None);
        self.slot.pypy.set(None);
        self.slot.lost_ns.store(0, Relaxed);
        let is_clean = session.clear_ring(self.index).is_ok();
        self.slot.state.store(if is_clean { FREE } else { walk::session::CLAIMED }, Release);
    }

    fn receive(&mut self, context: &mut Context, kind: u32, mut bytes: Vec<u8>, round: &mut Round) {
        match Record::parse(kind, &bytes) {
            Some(Record::Process { header, path, arguments }) => {
                let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
                self.executable_path = OsStr::from_bytes(path).into();
                let arguments = arguments.strip_suffix(b"\0").unwrap_or(arguments).split(|&byte| byte == 0);
                let started = Started {
                    pid: self.pid,
                    parent_pid: if self.replaces_image { self.pid } else { header.parent_pid },
                    time_ns: header.time_ns,
                    executable: self.executable_path.clone(),
                    command: arguments.map(|argument| OsStr::from_bytes(argument).into()).collect(),
                    directory: fs::read_link(format!("/proc/{}/cwd", self.pid)).ok(),
                    memory: ProcessMemory { pid: self.pid },
                };
                return self.emit(context, Event::Started(started));
            }
            Some(Record::Load { header, path }) => {
                return self.load(context, header, Path::new(OsStr::from_bytes(path)));
            }
            Some(Record::ThreadStart { tid }) => {
                self.clocks.insert(tid, None);
                round.new_threads.push(tid);
            }
            Some(Record::ThreadPlace(place)) => _ = self.watched.insert(place.tid as u32, WatchedThread::new(place)),
            Some(Record::ThreadEnd { tid }) => {
                self.clocks.remove(&tid);
                self.watched.remove(&tid);
            }
            Some(Record::Sample(sample)) => {
                let mut header = sample.header;
                round.first_sample.get_or_insert(context.batch.events.len());
                round
                    .native_threads
                    .extend((header.entries_kept == 0 && header.entries_new == 0).then_some(header.tid));
                let clock = self.clocks.entry(header.tid).or_insert_with(|| {
                    round.new_threads.push(header.tid);
                    None
                });
                if let Some(clock) = clock.as_mut().filter(|_| header.flags & SampleHeader::PERF_WEIGHT != 0) {
                    header.user_ns = clock.weigh(header.user_ns);
                    let _ = header.write_to_prefix(&mut bytes);
                }
                context.ledger.record(&mut self.account, header.user_ns.saturating_add(header.kernel_ns));
            }
            Some(_) => {}
            None => return,
        }
        context.batch.bytes += bytes.len();
        self.emit(context, Event::Record { kind, bytes });
    }

    fn load(&mut self, context: &mut Context, header: LoadHeader, path: &Path) {
        let is_executable = path.as_os_str().is_empty();
        let path = if is_executable { &self.executable_path } else { path };
        let file = context.files.find(ProcessMemory { pid: self.pid }, &header, path);
        let image = file.bytes.map(|bytes| Image { bytes, bias: header.bias });
        if is_executable {
            self.executable = image;
        }
        if let Some(image) = image.filter(|_| file.may_be_interpreter) {
            match (context.inspectors.find_runtime)(image, self.executable) {
                // With two interpreters in one process, the loader binds everything to the first.
                Some(runtime) if self.slot.python.get().is_none() => self.slot.python.set(Some(runtime)),
                Some(_) => {}
                None => file.may_be_interpreter = false,
            }
        }
        if let Some(image) = image.filter(|_| file.may_have_jit_list) {
            let list = (context.inspectors.find_jit_list)(image);
            file.may_have_jit_list = list.is_some();
            self.jit_lists.extend(list.map(JitList::new));
        }
        self.has_sleeping_callers |= path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"workqueue."));
        let event = Event::Loaded { header, path: file.path.clone(), bytes: file.bytes };
        if crate::pypy::is_library(&file.path) {
            self.pypy = Some((context.pypy.get(header.identity, &file.path, &self.executable_path), header.start));
        }
        self.emit(context, event);
        self.publish_pypy(context);
    }

    fn publish_pypy(&mut self, context: &mut Context) {
        let Some((calibration, start)) = &self.pypy else { return };
        let Some(result) = calibration.get().cloned() else { return };
        if let Ok(layout) = result {
            self.slot.pypy.set(Some(walk::pypy::Runtime { layout, start: *start }));
        }
        self.pypy = None;
        self.emit(context, Event::PyPy(result.map(Box::new)));
    }

    /// Code is registered before it runs, so what is there now goes ahead of the samples that were just taken out.
    fn read_jit_objects(&mut self, context: &mut Context, position: usize) {
        let memory = ProcessMemory { pid: self.pid };
        let images: Vec<_> = self.jit_lists.iter_mut().flat_map(|list| list.new_objects(memory)).collect();
        context.batch.bytes += images.iter().map(Vec::len).sum::<usize>();
        context
            .batch
            .events
            .splice(position..position, images.into_iter().map(|image| (self.serial, Event::JitObject(image))));
    }

    fn sample_blocked(&mut self, context: &mut Context, running: &FxHashSet<u32>) {
        let (memory, runtime) = (ProcessMemory { pid: self.pid }, self.slot.python.get());
        let others = self.watched.iter_mut().filter(|(tid, _)| !running.contains(tid));
        let records =
            others.filter_map(|(_, thread)| thread.sample(memory, runtime.as_ref(), &mut self.described_code));
        for (kind, bytes) in records.flatten() {
            context.batch.bytes += bytes.len();
            context.batch.events.push((self.serial, Event::Record { kind, bytes }));
        }
    }

    fn start_clock(&mut self, context: &mut Context, tid: u32) {
        let is_ours = || self.slot.foreign_ids.load(Relaxed) == 0 && sys::is_thread_of(self.pid, tid);
        if let Some(entry) = self.clocks.get_mut(&tid).filter(|entry| entry.is_none() && context.uses_perf && is_ours())
        {
            let limit = sys::limit(libc::RLIMIT_NOFILE).rlim_cur;
            match ThreadClock::start(tid, context.session.period_ns) {
                Ok(clock) if clock.descriptor() + SPARE_DESCRIPTORS < limit => *entry = Some(clock),
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                _ => context.threads_without_perf += 1,
            }
        }
    }

    fn lose(&mut self, context: &mut Context, weight_ns: u64) {
        if weight_ns > 0 {
            context.ledger.record(&mut self.account, weight_ns);
            self.emit(context, Event::Lost { time_ns: sys::now_ns(), weight_ns });
        }
    }

    fn emit(&self, context: &mut Context, event: Event) {
        context.batch.events.push((self.serial, event));
    }
}
