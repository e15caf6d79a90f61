//! One program image that has an agent.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::{Relaxed, Release};

use rustc_hash::{FxHashMap, FxHashSet};
use walk::record::{Record, SampleHeader};
use walk::session::{FREE, SIGNAL, Slot};
use zerocopy::IntoBytes;

use super::{Account, Context, Image};
use crate::outside::Watch;
use crate::perf::ThreadClock;
use crate::process::procfs;
use crate::session::RingMapping;
use crate::{Session, sys};

/// A lap of the ring should outlast this many rounds of the collector.
const ROUNDS_PER_LAP: u64 = 8;

pub struct Target {
    pub index: usize,
    pub image: Image,
    pub watch: Watch,
    account: Account,
    replaces_image: bool,
    is_published: bool,
    slot: &'static Slot,
    /// Missing once it has proved corrupt.
    ring: Option<RingMapping>,
    /// A thread without a clock stays on its timer.
    clocks: FxHashMap<u32, Option<ThreadClock>>,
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
            image: Image::new(slot.pid.load(Relaxed), slot.serial.load(Relaxed), true),
            watch: Watch::new(slot.foreign_ids.load(Relaxed) != 0),
            account: Account::default(),
            replaces_image: false,
            is_published: false,
            slot,
            ring: Some(session.map_ring(index)?),
            clocks: FxHashMap::default(),
        })
    }

    /// Takes over from the image that called `exec`.
    pub fn succeed(&mut self, old: &mut Self) {
        self.account = std::mem::take(&mut old.account);
        self.replaces_image = true;
    }

    pub fn is_alive(&mut self, is_paused: bool) -> bool {
        let pid = self.image.pid();
        self.account.read(pid, is_paused).is_some() || Path::new(&format!("/proc/{pid}")).exists()
    }

    pub fn set_paused(&mut self, context: &mut Context, is_paused: bool) {
        self.drain(context);
        self.is_alive(context.is_paused);
        self.clocks.values_mut().flatten().for_each(|clock| clock.set_running(!is_paused));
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
        self.image.take_calibration(context);
        self.publish();
        // Only now, since many threads end within the round in which they began.
        round.new_threads.iter().for_each(|&tid| self.start_clock(context, tid));
        if let Some(first_sample) = round.first_sample {
            self.image.read_jit_objects(context, first_sample);
        }
        if self.image.has_sleeping_callers && !round.native_threads.is_empty() && !context.books_waits() {
            self.watch.sight(context, &mut self.image, &round.native_threads);
        }
        self.account.exempt_ns = self.account.exempt_ns.saturating_add(self.slot.exempt_ns.swap(0, Relaxed));
        self.watch.ignore(self.slot.scout_tid.load(Relaxed));
        self.image.lose(context, &mut self.account, self.slot.lost_ns.swap(0, Relaxed));
    }

    pub fn finish(&mut self, context: &mut Context) {
        self.drain(context);
        self.clocks.clear();
        self.watch.end(context, &self.image);
        self.image.end(context, &mut self.account);
    }

    /// Gives the slot to a later process.
    pub fn free(self, session: &Session) {
        self.slot.ring.reset();
        self.slot.python.set(None);
        self.slot.pypy.set(None);
        self.slot.lost_ns.store(0, Relaxed);
        self.slot.exempt_ns.store(0, Relaxed);
        self.slot.scout_tid.store(0, Relaxed);
        let is_clean = session.clear_ring(self.index).is_ok();
        self.slot.state.store(if is_clean { FREE } else { walk::session::CLAIMED }, Release);
    }

    fn receive(&mut self, context: &mut Context, kind: u32, mut bytes: Vec<u8>, round: &mut Round) {
        match Record::parse(kind, &bytes) {
            Some(Record::Process { header, path, arguments }) => {
                let parent_pid = if self.replaces_image { self.image.pid() } else { header.parent_pid };
                let (path, command) = (procfs::without_deleted(path), procfs::arguments(arguments));
                return self.image.start(context, parent_pid, header.time_ns, path, command);
            }
            Some(Record::Load { header, path }) => {
                self.image.load(context, header, Path::new(OsStr::from_bytes(path)));
                return self.publish();
            }
            Some(Record::Unload { start }) => return self.image.unload(context, start),
            Some(Record::ThreadStart { tid }) => {
                self.clocks.insert(tid, None);
                round.new_threads.push(tid);
                // A look from outside can overtake this record, which would then wipe the stack of a whole wait.
                if self.watch.has_described(tid) {
                    return;
                }
            }
            Some(Record::ThreadPlace(place)) => {
                if let Some(reader) = self.watch.add(self.image.pid(), place.tid as u32) {
                    (reader.pthread, reader.stack_top) = (Some(place.pthread), Some(place.stack_top));
                }
            }
            Some(Record::ThreadEnd { tid }) => {
                self.clocks.remove(&tid);
                self.watch.remove(context, &self.image, tid);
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
        self.image.send(context, kind, bytes);
    }

    /// Tells the agent where the interpreter keeps its frames, as soon as that is known.
    fn publish(&mut self) {
        if !self.is_published && (self.image.python.is_some() || self.image.pypy.is_some()) {
            self.slot.python.set(self.image.python);
            self.slot.pypy.set(self.image.pypy);
            self.is_published = true;
        }
    }

    fn start_clock(&mut self, context: &mut Context, tid: u32) {
        let is_ours = || !self.watch.has_foreign_ids && sys::is_thread_of(self.image.pid(), tid);
        if let Some(entry) = self.clocks.get_mut(&tid).filter(|entry| entry.is_none() && context.uses_perf && is_ours())
        {
            *entry = context.start_clock(tid, SIGNAL);
        }
    }
}
