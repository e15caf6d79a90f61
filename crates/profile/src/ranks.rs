//! How evenly the ranks of a parallel job share its time.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::*;

/// One time, over all ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    sum_ns: u64,
    /// The ranks that have any of this time, and the least that one of those has.
    ranks: u32,
    least_ns: u64,
    pub most_ns: u64,
    /// The rank that has the most.
    pub slowest: u32,
}

impl Spread {
    fn of(rank: u32, ns: u64) -> Self {
        Self { sum_ns: ns, ranks: u32::from(ns > 0), least_ns: ns, most_ns: ns, slowest: rank }
    }

    fn join(&mut self, other: Self) {
        if other.ranks == 0 {
            return;
        }
        self.least_ns = if self.ranks == 0 { other.least_ns } else { self.least_ns.min(other.least_ns) };
        if other.most_ns > self.most_ns {
            (self.most_ns, self.slowest) = (other.most_ns, other.slowest);
        }
        self.sum_ns += other.sum_ns;
        self.ranks += other.ranks;
    }
}

/// Its size does not depend on the number of ranks. A rank counts once for each recording in which it has time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Imbalance {
    pub ranks: u32,
    pub whole: Spread,
    pub mpi_wait: Spread,
    /// Self and total time. All that runs below a call of MPI is that call's own.
    pub functions: BTreeMap<FunctionId, [Spread; 2]>,
    /// The user's own functions, each with the libraries that it calls, but without waiting in MPI.
    pub users: BTreeMap<FunctionId, Spread>,
}

impl Imbalance {
    pub fn least_ns(&self, spread: &Spread) -> u64 {
        if spread.ranks < self.ranks { 0 } else { spread.least_ns }
    }

    pub fn mean_ns(&self, spread: &Spread) -> u64 {
        spread.sum_ns / u64::from(self.ranks.max(1))
    }

    /// What the slowest rank would save if all had the same.
    pub fn excess_ns(&self, spread: &Spread) -> u64 {
        spread.most_ns.saturating_sub(self.mean_ns(spread))
    }

    pub(crate) fn join(&mut self, other: &Self, ids: &Table<FunctionId, FunctionId>) {
        self.ranks += other.ranks;
        self.whole.join(other.whole);
        self.mpi_wait.join(other.mpi_wait);
        other.functions.iter().for_each(|(&function, &spreads)| self.join_function(ids[function], spreads));
        other.users.iter().for_each(|(&function, &spread)| self.users.entry(ids[function]).or_default().join(spread));
    }

    fn join_function(&mut self, function: FunctionId, spreads: [Spread; 2]) {
        self.functions.entry(function).or_default().iter_mut().zip(spreads).for_each(|(sum, more)| sum.join(more));
    }
}

impl Profile {
    pub fn imbalance(&self) -> Cow<'_, Imbalance> {
        if let Some(pooled) = &self.pooled {
            return Cow::Borrowed(&pooled.imbalance);
        }
        let members =
            self.threads.map(|thread| Some((self.processes[thread.process].run, self.rank_of(thread.process)?)));
        let mut ranks = BTreeMap::<(RunId, u32), Vec<&Sample>>::new();
        for sample in &self.samples {
            members[sample.thread].into_iter().for_each(|member| ranks.entry(member).or_default().push(sample));
        }
        let mut imbalance = Imbalance { ranks: ranks.len() as u32, ..Imbalance::default() };
        if ranks.is_empty() {
            return Cow::Owned(imbalance);
        }
        let (calls, waiting) = (mpi::calls(self), mpi::waiting(self));
        let function = |stack| calls[stack].or(Some(self.frames[self.stacks[stack].frame].function));
        let users = self.innermost(|frame| self.is_users(frame));
        for ((_, rank), samples) in ranks {
            let (mut waiting_ns, mut users_ns) = (0, BTreeMap::new());
            for sample in &samples {
                if waiting[sample.stack] {
                    waiting_ns += sample.weight_ns;
                } else if let Some(frame) = users[sample.stack] {
                    *users_ns.entry(self.frames[frame].function).or_default() += sample.weight_ns;
                }
            }
            imbalance.mpi_wait.join(Spread::of(rank, waiting_ns));
            for (function, ns) in users_ns {
                imbalance.users.entry(function).or_default().join(Spread::of(rank, ns));
            }
            let tree = CallTree::of_these(self, samples);
            imbalance.whole.join(Spread::of(rank, tree.whole.ns));
            for (function, Cost { own, total }) in tree.by_stack(function) {
                imbalance.join_function(function, [own, total].map(|weight| Spread::of(rank, weight.ns)));
            }
        }
        Cow::Owned(imbalance)
    }
}
