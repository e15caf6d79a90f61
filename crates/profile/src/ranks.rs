//! How evenly the ranks of a parallel job share its time, or its memory.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::*;

/// One amount, over all ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    sum: u64,
    /// The ranks that have any of it, and the least that one of those has.
    ranks: u32,
    least: u64,
    pub most: u64,
    /// The rank that has the most.
    pub slowest: u32,
}

impl Spread {
    fn of(rank: u32, value: u64) -> Self {
        Self { sum: value, ranks: u32::from(value > 0), least: value, most: value, slowest: rank }
    }

    fn join(&mut self, other: Self) {
        if other.ranks == 0 {
            return;
        }
        self.least = if self.ranks == 0 { other.least } else { self.least.min(other.least) };
        if other.most > self.most {
            (self.most, self.slowest) = (other.most, other.slowest);
        }
        self.sum += other.sum;
        self.ranks += other.ranks;
    }
}

/// Its size does not depend on the number of ranks. A rank counts once for each recording in which it has samples.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Imbalance {
    pub ranks: u32,
    pub whole: Spread,
    pub mpi_wait: Spread,
    /// Self and total. All that runs below a call of MPI is that call's own.
    pub functions: BTreeMap<FunctionId, [Spread; 2]>,
    /// The user's own functions, each with the libraries that it calls, but without waiting in MPI.
    pub users: BTreeMap<FunctionId, Spread>,
    /// The same for each line of those functions.
    pub users_lines: BTreeMap<(FunctionId, u32), Spread>,
}

impl Imbalance {
    pub fn least(&self, spread: &Spread) -> u64 {
        if spread.ranks < self.ranks { 0 } else { spread.least }
    }

    pub fn mean(&self, spread: &Spread) -> u64 {
        spread.sum / u64::from(self.ranks.max(1))
    }

    /// What the slowest rank would save if all had the same.
    pub fn excess(&self, spread: &Spread) -> u64 {
        spread.most.saturating_sub(self.mean(spread))
    }

    pub(crate) fn join(&mut self, other: &Self, ids: &Table<FunctionId, FunctionId>) {
        self.ranks += other.ranks;
        self.whole.join(other.whole);
        self.mpi_wait.join(other.mpi_wait);
        other.functions.iter().for_each(|(&function, &spreads)| self.join_function(ids[function], spreads));
        other.users.iter().for_each(|(&function, &spread)| self.users.entry(ids[function]).or_default().join(spread));
        for (&(function, line), &spread) in &other.users_lines {
            self.users_lines.entry((ids[function], line)).or_default().join(spread);
        }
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
        let members = self.tracks.map(|track| Some((self.processes[track.process].run, self.rank_of(track.process)?)));
        let mut ranks = BTreeMap::<(RunId, u32), Vec<&Sample>>::new();
        for sample in self.shown_samples() {
            members[sample.track].into_iter().for_each(|member| ranks.entry(member).or_default().push(sample));
        }
        let mut imbalance = Imbalance { ranks: ranks.len() as u32, ..Imbalance::default() };
        if ranks.is_empty() {
            return Cow::Owned(imbalance);
        }
        let (calls, waiting) = (mpi::calls(self), mpi::waiting(self));
        let function = |stack| calls[stack].or(Some(self.frames[self.stacks[stack].frame].function));
        let users = self.innermost(|frame| self.is_users(frame));
        for ((_, rank), samples) in ranks {
            let (mut in_mpi, mut by_user, mut by_line) = (0, BTreeMap::new(), BTreeMap::new());
            for sample in &samples {
                if waiting[sample.stack] && self.metric == Metric::Time {
                    in_mpi += sample.value;
                } else if let Some(frame) = users[sample.stack] {
                    let Frame { function, file, line, .. } = self.frames[frame];
                    *by_user.entry(function).or_default() += sample.value;
                    if line > 0 && file.is_some() && file == self.functions[function].file {
                        *by_line.entry((function, line)).or_default() += sample.value;
                    }
                }
            }
            imbalance.mpi_wait.join(Spread::of(rank, in_mpi));
            for (function, value) in by_user {
                imbalance.users.entry(function).or_default().join(Spread::of(rank, value));
            }
            for (line, value) in by_line {
                imbalance.users_lines.entry(line).or_default().join(Spread::of(rank, value));
            }
            let tree = CallTree::of_these(self, samples);
            imbalance.whole.join(Spread::of(rank, tree.whole.value));
            for (function, Cost { own, total }) in tree.by_stack(function) {
                imbalance.join_function(function, [own, total].map(|weight| Spread::of(rank, weight.value)));
            }
        }
        Cow::Owned(imbalance)
    }
}
