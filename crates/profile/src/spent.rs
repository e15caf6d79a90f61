//! What time was spent on: in which layer, or waiting for what. And the same for each thread.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::AddAssign;

use crate::state::Wait;
use crate::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spent {
    In(Layer),
    Waiting(Wait),
}

impl Spent {
    const KINDS: usize = Layer::ALL.len() + Wait::ALL.len();

    pub fn all() -> impl Iterator<Item = Self> {
        Layer::ALL.into_iter().map(Self::In).chain(Wait::ALL.map(Self::Waiting))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::In(layer) => layer.name(),
            Self::Waiting(wait) => wait.name(),
        }
    }

    pub fn layer(self) -> Layer {
        match self {
            Self::In(layer) => layer,
            Self::Waiting(_) => Layer::OffCpu,
        }
    }

    fn index(self) -> usize {
        match self {
            Self::In(layer) => layer as usize,
            Self::Waiting(wait) => Layer::ALL.len() + wait as usize,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Split([u64; Spent::KINDS]);

impl Split {
    pub fn add(&mut self, spent: Spent, ns: u64) {
        self.0[spent.index()] += ns;
    }

    /// The kinds that have time, with their shares, largest first.
    pub fn shares(&self) -> Vec<(Spent, f64)> {
        let whole_ns: u64 = self.0.iter().sum();
        let mut kinds: Vec<_> = Spent::all().zip(self.0).filter(|&(_, ns)| ns > 0).collect();
        kinds.sort_by_key(|&(_, ns)| Reverse(ns));
        kinds.into_iter().map(|(spent, ns)| (spent, ns as f64 / whole_ns as f64)).collect()
    }

    pub fn ns(&self, spent: Spent) -> u64 {
        self.0[spent.index()]
    }
}

/// The time of a thread, or of several.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ThreadTime {
    pub weight: Weight,
    pub split: Split,
    /// The part that is in calls of MPI which wait for another rank.
    pub mpi_wait_ns: u64,
}

impl AddAssign<&ThreadTime> for ThreadTime {
    fn add_assign(&mut self, other: &Self) {
        self.weight += other.weight;
        self.split.0.iter_mut().zip(other.split.0).for_each(|(ns, more)| *ns += more);
        self.mpi_wait_ns += other.mpi_wait_ns;
    }
}

impl Profile {
    /// Tells what each sample was spent on, also where a view has taken the states out of its stack.
    pub fn spent(&self) -> impl Fn(&Sample) -> Spent + use<> {
        let kinds = self.functions.map(|function| {
            [Spent::In(function.layer), Wait::of(function).map_or(Spent::In(Layer::OffCpu), Spent::Waiting)]
        });
        let kinds = self.stacks.map(|stack| kinds[self.frames[stack.frame].function]);
        move |sample| kinds[sample.stack][usize::from(sample.activity == Activity::OffCpu)]
    }

    pub fn thread_times(&self) -> Cow<'_, Table<ThreadId, ThreadTime>> {
        if let Some(pooled) = &self.pooled {
            return Cow::Borrowed(&pooled.threads);
        }
        let (spent, waiting) = (self.spent(), mpi::waiting(self));
        let mut threads = self.threads.map(|_| ThreadTime::default());
        for sample in &self.samples {
            let time = &mut threads[sample.thread];
            time.weight += Weight::of(sample);
            time.split.add(spent(sample), sample.weight_ns);
            if waiting[sample.stack] {
                time.mpi_wait_ns += sample.weight_ns;
            }
        }
        Cow::Owned(threads)
    }

    /// For each thread, whether it has any time.
    pub fn sampled_threads(&self) -> Table<ThreadId, bool> {
        if let Some(pooled) = &self.pooled {
            return pooled.threads.map(|time| time.weight != Weight::default());
        }
        let mut sampled = self.threads.map(|_| false);
        self.samples.iter().for_each(|sample| sampled[sample.thread] |= sample.weight_ns > 0 || sample.count > 0);
        sampled
    }

    pub fn whole_time(&self) -> ThreadTime {
        let mut whole = ThreadTime::default();
        self.thread_times().rows().iter().for_each(|time| whole += time);
        whole
    }
}
