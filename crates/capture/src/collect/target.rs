//! One program image that has an agent.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use profile::LossCause;
use protocol::record::{ProcessHeader, Record, SampleHeader, note};
use protocol::session::{FREE, SIGNAL, Slot};
use rustc_hash::FxHashMap;

use super::aliasing::Window;
use super::diagnosis;
use super::heap::Heap;
use super::lifetime::Lifetime;
use super::sampled_thread::SampledThread;
use super::{Account, Context, Event, Image};
use crate::outside::Watch;
use crate::process::nested::ThreadIds;
use crate::process::procfs::{self, Status};
use crate::session::RingMapping;
use crate::{Session, sys};

/// A lap of the ring should outlast this many rounds of the collector.
const ROUNDS_PER_LAP: u64 = 4;
/// Generated code lies in no module either, so the searches for unlisted ones become this seldom.
const LONGEST_SEARCH_PAUSE_NS: u64 = 2_000_000_000;

pub struct Target {
    pub index: usize,
    pub image: Image,
    pub watch: Watch,
    account: Account,
    lifetime: Lifetime,
    heap: Heap,
    replaces_image: bool,
    is_published: bool,
    slot: &'static Slot,
    /// Missing once it has proved corrupt.
    ring: Option<RingMapping>,
    /// By their id as the process numbers them.
    threads: FxHashMap<u32, SampledThread>,
    outer_ids: ThreadIds,
    executable: PathBuf,
    /// It has become a program that does not send to us.
    has_left: bool,
    is_corrupt: bool,
    /// Whether a record has come since the last review.
    was_heard: bool,
    /// How much time was missing when its cause was last looked for.
    diagnosed_ns: u64,
    /// When unlisted modules were last looked for, and the pause before the next time.
    search_ns: (u64, u64),
}

/// What one emptying of the ring has brought.
#[derive(Default)]
struct Round {
    new_threads: Vec<u32>,
    /// Where its first sample is in the batch.
    first_sample: Option<usize>,
    /// The instruction of its last sample.
    last_address: Option<u64>,
}

impl Target {
    pub fn new(session: &Session, index: usize) -> Option<Self> {
        let (slot, pid) = (&session.shared.slots[index], session.pid_in(index));
        Some(Self {
            index,
            image: Image::new(pid, slot.serial.load(Relaxed), true),
            watch: Watch::new(pid != slot.own_pid.load(Relaxed)),
            account: Account::default(),
            lifetime: Lifetime::default(),
            heap: Heap::default(),
            replaces_image: false,
            is_published: false,
            slot,
            ring: Some(session.map_ring(index)?),
            threads: FxHashMap::default(),
            outer_ids: ThreadIds::default(),
            executable: PathBuf::new(),
            has_left: false,
            is_corrupt: false,
            was_heard: false,
            diagnosed_ns: 0,
            search_ns: (0, 0),
        })
    }

    /// Takes over from the image that called `exec`.
    pub fn succeed(&mut self, context: &mut Context, old: &mut Self) {
        old.heap.discard(context, &old.image);
        self.account = std::mem::take(&mut old.account);
        self.lifetime = old.lifetime.after_exec(old.slot);
        old.slot.exit_time_ns.store(0, Relaxed);
        self.replaces_image = true;
    }

    pub fn is_alive(&mut self, is_paused: bool) -> bool {
        let pid = self.image.pid();
        self.account.read(pid, is_paused).is_some() || Path::new(&format!("/proc/{pid}")).exists()
    }

    pub fn set_paused(&mut self, context: &mut Context, is_paused: bool) {
        self.drain(context);
        self.is_alive(context.is_paused);
        let clocks = self.threads.values_mut().filter_map(|thread| thread.clock.as_mut());
        clocks.for_each(|clock| clock.set_running(!is_paused));
        self.forget_windows();
    }

    /// Samples are missing, so the ticks cannot be held against the clocks.
    fn forget_windows(&mut self) {
        self.threads.values_mut().for_each(|thread| thread.window = Window::default());
    }

    /// Looks for the cause of missing time, whenever that has grown by half. Call it just after [`Self::is_alive`].
    pub fn review(&mut self, context: &mut Context) {
        let missing_ns = context.accounting.unexplained_in(&self.account);
        let has_backlog = self.ring.as_ref().and_then(RingMapping::ring).is_some_and(|ring| ring.has_backlog());
        let is_known = self.has_left || self.ring.is_none();
        if missing_ns > self.diagnosed_ns.saturating_add(self.diagnosed_ns / 2) && !is_known && !context.is_behind {
            let heard = |tid| self.threads.get(&tid).map(|thread| thread.heard);
            let cause = match (has_backlog, self.was_heard) {
                // The reader cannot get past a record whose stamp was overwritten.
                (true, false) => Some(LossCause::CorruptRing),
                _ => diagnosis::cause(self.image.pid(), &self.executable, &self.account, SIGNAL, heard),
            };
            let cause = cause.or((self.was_heard && context.signals_may_overlap()).then_some(LossCause::RateTooHigh));
            log::debug!("process {} lacks {missing_ns} ns of samples: {cause:?}", self.image.pid());
            (self.account.cause, self.diagnosed_ns) = (cause.or(self.account.cause), missing_ns);
        }
        self.was_heard = false;
        self.threads.values_mut().for_each(|thread| thread.heard.is_recent = false);
    }

    pub fn drain(&mut self, context: &mut Context) {
        let requested = self.slot.flushes_requested.load(Acquire);
        if self.slot.declines_perf.load(Relaxed) != 0 {
            self.threads.values_mut().for_each(|thread| thread.clock = None);
        }
        self.heap.begin_round(context, self.slot);
        self.empty_ring(context);
        self.heap.end_round(context, self.slot, &mut self.image);
        self.follow_departure(context);
        let lost_ns = self.slot.lost_ns.swap(0, Relaxed);
        if lost_ns > 0 {
            self.forget_windows();
        }
        let is_stuck = self.ring.is_none() || self.account.cause == Some(LossCause::CorruptRing);
        context.accounting.blame(if is_stuck { LossCause::CorruptRing } else { LossCause::RecorderBehind }, lost_ns);
        self.image.lose(context, &mut self.account, lost_ns);
        if self.slot.flushes_served.swap(requested, Release) != requested {
            sys::futex_wake_all(&self.slot.flushes_served);
        }
    }

    fn empty_ring(&mut self, context: &mut Context) {
        let Some(mapping) = self.ring.take() else { return };
        let Some(ring) = mapping.ring() else { return };
        let mut round = Round::default();
        let (mut drained, mut buffer) = (0, Vec::new());
        while drained < ring.capacity() {
            let room = |len| {
                buffer.resize(len, 0);
                std::mem::take(&mut buffer)
            };
            match ring.take(room) {
                Ok(Some((kind, bytes))) => {
                    drained += bytes.len() as u64 + 1;
                    self.receive(context, kind, &bytes, &mut round);
                    buffer = bytes;
                }
                Ok(None) => break,
                Err(_) => {
                    self.account.cause = Some(LossCause::CorruptRing);
                    return self.note_corruption(context);
                }
            }
        }
        self.slot.ring.lap_bytes.fetch_max((drained * ROUNDS_PER_LAP).min(ring.capacity() / 4), Relaxed);
        self.ring = Some(mapping);
        self.was_heard |= drained > 0;
        self.image.poll_locator(context);
        self.publish();
        // Only now, since many threads end within the round in which they began.
        let clocks = self.threads.values_mut().filter_map(|thread| thread.clock.as_mut());
        clocks.for_each(|clock| clock.follow(context.period_ns));
        round.new_threads.iter().for_each(|&tid| self.start_clock(context, tid));
        if let Some(first_sample) = round.first_sample {
            self.image.read_jit_objects(context, first_sample);
        }
        round.last_address.into_iter().for_each(|address| self.find_unlisted_module(context, address));
        self.account.exempt_ns = self.account.exempt_ns.saturating_add(self.slot.exempt_ns.swap(0, Relaxed));
        self.watch.ignore(self.slot.discovery_tid.load(Relaxed));
    }

    fn find_unlisted_module(&mut self, context: &mut Context, address: u64) {
        let (searched_ns, pause_ns) = self.search_ns;
        let is_due = self.slot.hides_modules.load(Relaxed) != 0 && sys::now_ns() >= searched_ns + pause_ns;
        if is_due && !self.image.has_module_at(address) {
            self.image.find_modules(context);
            let pause_ns = (pause_ns * 2)
                .clamp(context.accounting.grain_ns().min(LONGEST_SEARCH_PAUSE_NS), LONGEST_SEARCH_PAUSE_NS);
            self.search_ns = (sys::now_ns(), if self.image.has_module_at(address) { 0 } else { pause_ns });
        }
    }

    /// No perf event of ours may signal the program that takes its place. If `exec` fails, they are needed again.
    fn follow_departure(&mut self, context: &mut Context) {
        let has_left = self.slot.has_left.load(Acquire) != 0;
        if std::mem::replace(&mut self.has_left, has_left) != has_left {
            self.account.cause = has_left.then_some(LossCause::UnsampledProgram);
            self.threads.values_mut().for_each(|thread| thread.clock = None);
            self.threads.keys().copied().collect::<Vec<_>>().into_iter().for_each(|tid| self.start_clock(context, tid));
        }
    }

    fn note_corruption(&mut self, context: &mut Context) {
        if !std::mem::replace(&mut self.is_corrupt, true) {
            log::debug!("the ring of process {} is corrupt", self.image.pid());
            context.accounting.corrupt_rings += 1;
        }
    }

    pub fn finish(&mut self, context: &mut Context) {
        self.drain(context);
        if self.account.cause == Some(LossCause::CorruptRing) && context.accounting.unexplained_in(&self.account) > 0 {
            self.note_corruption(context);
        }
        // Frees may have been among what could not be read.
        if self.is_corrupt {
            self.heap.discard(context, &self.image);
        }
        self.threads.clear();
        self.watch.end(context, &self.image);
        self.lifetime.end(context, &self.image, &mut self.account, self.slot);
        self.image.end(context, &mut self.account);
    }

    /// Gives the slot to a later process.
    pub fn free(self, session: &Session) {
        self.slot.ring.reset();
        self.slot.interpreter.set(None);
        self.slot.lost_ns.store(0, Relaxed);
        self.slot.lost_bytes.store(0, Relaxed);
        self.slot.has_lost_frees.store(0, Relaxed);
        self.slot.has_left.store(0, Relaxed);
        self.slot.exec_cpu_ns.store(0, Relaxed);
        self.slot.exit_time_ns.store(0, Relaxed);
        self.slot.exempt_ns.store(0, Relaxed);
        self.slot.discovery_tid.store(0, Relaxed);
        self.slot.declines_perf.store(0, Relaxed);
        let is_clean =
            session.clear_ring(self.index).inspect_err(|error| log::debug!("a slot is given up: {error}")).is_ok();
        self.slot.state.store(if is_clean { FREE } else { protocol::session::CLAIMED }, Release);
    }

    fn receive(&mut self, context: &mut Context, kind: u32, bytes: &[u8], round: &mut Round) {
        let Some(mut record) = Record::parse(kind, bytes) else { return self.note_corruption(context) };
        self.heap.notice(&mut record);
        match record {
            Record::Process { header, path, arguments } => return self.start(context, header, path, arguments),
            Record::Load { header, path } => {
                self.image.load(context, header, Path::new(OsStr::from_bytes(path)));
                return self.publish();
            }
            Record::Startup(startup) => self.lifetime.start(context, &self.image, &mut self.account, startup),
            Record::Reaping(reaping) => self.lifetime.reap(context, &self.image, reaping, !self.watch.has_foreign_ids),
            Record::Unload { start } => return self.image.unload(context, start),
            Record::ThreadStart { tid } => {
                self.threads.entry(tid).or_default().clock = None;
                round.new_threads.push(tid);
                // A look from outside can overtake this record, which would then wipe the stack of a whole wait.
                if self.watch.has_described(tid) {
                    return;
                }
            }
            Record::ThreadPlace(place) => {
                if let Some(reader) = self.watch.add(self.image.pid(), place.tid as u32) {
                    (reader.pthread, reader.stack_top) = (Some(place.pthread), Some(place.stack_top));
                }
            }
            Record::ThreadEnd { tid } => {
                self.threads.remove(&tid);
                self.outer_ids.forget(tid);
                self.watch.remove(context, &self.image, tid);
            }
            Record::Note { code: note::IO_URING_WAITS, .. } => {
                self.account.cause.get_or_insert(LossCause::IoUringThreads);
            }
            Record::Sample(ref sample) if sample.header.flags & SampleHeader::ALLOCATING != 0 => {
                round.first_sample.get_or_insert(context.batch.events.len());
            }
            Record::Sample(ref mut sample) => {
                let header = &mut sample.header;
                round.last_address = Some(header.registers.pc());
                round.first_sample.get_or_insert(context.batch.events.len());
                let thread = self.threads.entry(header.tid).or_insert_with(|| {
                    round.new_threads.push(header.tid);
                    SampledThread::default()
                });
                thread.weigh(context, header);
                context.accounting.record(&mut self.account, header.user_ns.saturating_add(header.kernel_ns));
            }
            _ => {}
        }
        Event::from_record(&record).into_iter().for_each(|event| self.image.emit(context, event));
    }

    /// A process in a chroot or a namespace may have no `/proc` to learn its executable from, and other ids.
    fn start(&mut self, context: &mut Context, header: ProcessHeader, path: &[u8], arguments: &[u8]) {
        let pid = self.image.pid();
        let parent_pid = match (self.replaces_image, self.watch.has_foreign_ids) {
            (true, _) => pid,
            (false, true) => Status::of(pid).map_or(u32::MAX, |status| status.number("PPid")),
            (false, false) => header.parent_pid,
        };
        self.lifetime.parent_pid = header.parent_pid;
        let command = if arguments.is_empty() { procfs::command(pid) } else { procfs::arguments(arguments) };
        self.executable = match path {
            [] => procfs::executable(pid).unwrap_or_else(|| format!("/proc/{pid}/exe").into()),
            _ => procfs::without_deleted(path),
        };
        self.image.start(context, parent_pid, header.time_ns, self.executable.clone(), command);
    }

    /// Tells the agent where the interpreter keeps its frames, as soon as that is known.
    fn publish(&mut self) {
        if let Some(interpreter) = self.image.interpreter.filter(|_| !self.is_published) {
            self.slot.interpreter.set(Some(interpreter.description()));
            sys::futex_wake_all(self.slot.interpreter.futex());
            self.is_published = true;
        }
    }

    fn start_clock(&mut self, context: &mut Context, tid: u32) {
        let is_wanted =
            context.uses_perf && self.slot.has_left.load(Acquire) == 0 && self.slot.declines_perf.load(Relaxed) == 0;
        let Some(thread) = self.threads.get_mut(&tid).filter(|thread| is_wanted && thread.clock.is_none()) else {
            return;
        };
        let pid = self.image.pid();
        let outer = if self.watch.has_foreign_ids { self.outer_ids.outer(pid, tid) } else { Some(tid) };
        thread.clock =
            outer.filter(|&tid| sys::is_thread_of(pid, tid)).and_then(|tid| context.start_clock(tid, SIGNAL));
    }
}
