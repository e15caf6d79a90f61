//! One traced program image.

use rustc_hash::FxHashMap;

use super::ptrace::{self, Change};
use super::restart::{self, Restarted};
use super::thread::Thread;
use crate::arch::SavedRegisters;
use crate::collect::{Account, Context, Event, Image};
use crate::outside::Watch;
use crate::process::procfs;
use crate::sys;

pub struct Tracee {
    pub image: Image,
    pub watch: Watch,
    pub threads: FxHashMap<u32, Thread>,
    account: Account,
    /// The process's CPU time when its threads were last reviewed.
    reviewed_cpu_ns: u64,
}

impl Tracee {
    /// Its first thread must have been seized.
    pub fn new(context: &mut Context, pid: u32, parent_pid: u32, key: u32) -> Self {
        let mut image = Image::new(pid, key, false);
        let executable = procfs::executable(pid).unwrap_or_else(|| "[unknown]".into());
        image.start(context, parent_pid, sys::now_ns(), executable, procfs::command(pid));
        image.find_modules(context);
        Self {
            image,
            watch: Watch::default(),
            threads: FxHashMap::default(),
            account: Account::default(),
            reviewed_cpu_ns: 0,
        }
    }

    /// Time before this is not missed.
    pub fn begin(&mut self, context: &mut Context) {
        self.add_thread(context, self.image.pid());
        self.seize_new_threads(context);
        self.account.read(self.image.pid(), true);
    }

    pub fn seize_new_threads(&mut self, context: &mut Context) {
        procfs::threads(self.image.pid()).into_iter().for_each(|tid| self.seize(context, tid));
    }

    pub fn seize(&mut self, context: &mut Context, tid: u32) {
        if !self.threads.contains_key(&tid) && ptrace::seize(tid).is_ok() {
            self.add_thread(context, tid);
        }
    }

    fn add_thread(&mut self, context: &mut Context, tid: u32) {
        let mut thread = Thread::new(context, self.image.pid(), tid);
        thread.choose_signal(context);
        self.image.emit(context, Event::ThreadStarted { tid });
        if let Some((reader, (_, name))) =
            self.watch.add(self.image.pid(), tid).zip(thread.take_kernel_ns(self.image.pid()))
        {
            reader.send_name(context, &self.image, name);
        }
        self.threads.insert(tid, thread);
    }

    pub fn remove_thread(&mut self, context: &mut Context, tid: u32) {
        self.threads.remove(&tid);
        self.watch.remove(context, &self.image, tid);
        self.image.emit(context, Event::ThreadEnded { tid });
    }

    /// Lets a stopped thread go on as if it were not traced, and takes a sample if the stop was for that.
    pub fn handle(&mut self, context: &mut Context, tid: u32, change: Change) {
        let Some((thread, registers)) = self.threads.get_mut(&tid).zip(SavedRegisters::of(tid)) else {
            return super::pass_on(tid, change);
        };
        self.watch.set_held(tid, matches!(change, Change::JobStop(_)));
        let (mut weight_ns, mut delivered) = (thread.weigh_interruption(), 0);
        match change {
            Change::Signal(signal) => match thread.weigh_signal(signal, context.period_ns) {
                Some(weight) => {
                    thread.mend(registers);
                    ptrace::take_stop(tid);
                    weight_ns = Some(weight);
                }
                None if restart::is_ignored(tid, signal) => {
                    thread.mend(registers);
                    delivered = signal;
                }
                None => {
                    thread.let_call_end(&registers);
                    delivered = signal;
                }
            },
            Change::Interrupted | Change::Call => {
                if change == Change::Call {
                    thread.follow_call(&registers);
                }
                if weight_ns.is_some() || thread.restarted.as_ref().is_some_and(Restarted::has_expired) {
                    thread.mend(registers);
                }
            }
            Change::JobStop(_) => return ptrace::listen(tid),
            _ => {}
        }
        let stops_at_calls = thread.stops_at_calls();
        let resume = || ptrace::resume(tid, delivered, stops_at_calls);
        match weight_ns.filter(|_| !context.is_paused && !context.is_behind).and_then(|weight| thread.settle(weight)) {
            Some(weight_ns) => self.sample(context, tid, registers, weight_ns, resume),
            None => resume(),
        }
    }

    /// The thread waits only for what will not keep.
    fn sample(
        &mut self,
        context: &mut Context,
        tid: u32,
        registers: SavedRegisters,
        weight_ns: u64,
        resume: impl FnOnce(),
    ) {
        if self.image.interpreter.is_none() {
            self.image.find_modules(context);
        }
        let start_ns = sys::now_ns();
        let reading = self.watch.add(self.image.pid(), tid).map(|reader| {
            reader.pthread_bounds = registers.pthread();
            reader.read(&mut self.image, registers.general())
        });
        let cost_ns = sys::now_ns() - start_ns;
        resume();
        self.threads.get_mut(&tid).into_iter().for_each(|thread| thread.charge(cost_ns));
        let Some(reading) = reading else { return };
        self.image.find_modules(context);
        let in_kernel = !context.uses_perf && registers.is_in_call();
        let (user_ns, kernel_ns) = if in_kernel { (0, weight_ns) } else { (weight_ns, 0) };
        reading.send(context, &mut self.image, user_ns, kernel_ns);
        context.accounting.record(&mut self.account, weight_ns);
    }

    /// Books kernel time, which the clocks pass over, and catches up with the threads' names and masks.
    pub fn review(&mut self, context: &mut Context) {
        let pid = self.image.pid();
        self.account.read(pid, context.is_paused);
        if std::mem::replace(&mut self.reviewed_cpu_ns, self.account.cpu_ns) == self.account.cpu_ns || context.is_paused
        {
            return;
        }
        let mut gains = Vec::new();
        for (&tid, thread) in self.threads.iter_mut() {
            if !thread.has_run() {
                continue;
            }
            thread.choose_signal(context);
            if let Some((reader, (gain_ns, name))) = self.watch.add(pid, tid).zip(thread.take_kernel_ns(pid)) {
                reader.send_name(context, &self.image, name);
                // An interruption finds a thread in the kernel too.
                gains.extend(context.uses_perf.then_some((tid, gain_ns)));
            }
        }
        // Our own stops are kernel time too, but lie within periods that their samples stand for.
        let missing_ns = self.account.cpu_ns.saturating_sub(self.account.recorded_ns);
        let share = (missing_ns as f64 / gains.iter().map(|(_, gain_ns)| gain_ns).sum::<u64>().max(1) as f64).min(1.0);
        for (tid, gain_ns) in gains.into_iter().filter(|&(_, gain_ns)| gain_ns > 0) {
            let weight_ns = (gain_ns as f64 * share) as u64;
            context.accounting.record(&mut self.account, weight_ns);
            self.image.emit(context, Event::Kernel { tid, time_ns: sys::now_ns(), weight_ns });
        }
    }

    pub fn set_paused(&mut self, context: &mut Context, is_paused: bool) {
        self.review(context);
        for thread in self.threads.values_mut() {
            thread.set_running(!is_paused);
            // Kernel time during a pause is not booked.
            thread.take_kernel_ns(self.image.pid());
        }
    }

    pub fn finish(mut self, context: &mut Context) {
        self.review(context);
        self.watch.end(context, &self.image);
        if self.image.end(context, &mut self.account) {
            context.outcome.deaf_threads += self.threads.values().filter(|thread| thread.is_deaf).count() as u32;
        }
    }
}
