//! The category of a sample, such as its layer or its kind of wait, and the totals of each track by category.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::AddAssign;

use crate::state::Wait;
use crate::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    In(Layer),
    Waiting(Wait),
    /// Memory that takes no physical pages.
    Untouched,
}

impl Category {
    const COUNT: usize = Layer::ALL.len() + Wait::ALL.len() + 1;

    pub fn all() -> impl Iterator<Item = Self> {
        Layer::ALL.into_iter().map(Self::In).chain(Wait::ALL.map(Self::Waiting)).chain([Self::Untouched])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::In(layer) => layer.name(),
            Self::Waiting(wait) => wait.name(),
            Self::Untouched => "untouched",
        }
    }

    pub fn layer(self) -> Layer {
        match self {
            Self::In(layer) => layer,
            Self::Waiting(_) => Layer::OffCpu,
            Self::Untouched => Layer::Other,
        }
    }

    fn index(self) -> usize {
        match self {
            Self::In(layer) => layer as usize,
            Self::Waiting(wait) => Layer::ALL.len() + wait as usize,
            Self::Untouched => Self::COUNT - 1,
        }
    }
}

/// An amount for each category.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Split([u64; Category::COUNT]);

impl Split {
    pub fn add(&mut self, category: Category, value: u64) {
        self.0[category.index()] += value;
    }

    /// The categories that have weight, with their shares, largest first.
    pub fn shares(&self) -> Vec<(Category, f64)> {
        let whole_value: u64 = self.0.iter().sum();
        let mut categories: Vec<_> = Category::all().zip(self.0).filter(|&(_, value)| value > 0).collect();
        categories.sort_by_key(|&(_, value)| Reverse(value));
        categories.into_iter().map(|(category, value)| (category, value as f64 / whole_value as f64)).collect()
    }

    pub fn get(&self, category: Category) -> u64 {
        self.0[category.index()]
    }
}

/// The weight of a track, or of several.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TrackTotal {
    pub weight: Weight,
    pub split: Split,
    /// The part that is in calls of MPI which wait for another rank.
    pub mpi_wait_ns: u64,
}

impl AddAssign<&TrackTotal> for TrackTotal {
    fn add_assign(&mut self, other: &Self) {
        self.weight += other.weight;
        self.split.0.iter_mut().zip(other.split.0).for_each(|(value, more)| *value += more);
        self.mpi_wait_ns += other.mpi_wait_ns;
    }
}

impl Profile {
    /// Gives the category of each sample, also where a view has taken the states out of its stack.
    pub fn categories(&self) -> impl Fn(&Sample) -> Category + use<> {
        let categories = self.frames.map(|frame| {
            let function = &self.functions[frame.function];
            let wait = Wait::of_leaf(function, frame.flags);
            [Category::In(function.layer), wait.map_or(Category::In(Layer::OffCpu), Category::Waiting)]
        });
        let categories = self.stacks.map(|stack| categories[stack.frame]);
        move |sample| match sample.activity {
            Activity::Untouched => Category::Untouched,
            activity => categories[sample.stack][usize::from(activity == Activity::OffCpu)],
        }
    }

    pub fn track_totals(&self) -> Cow<'_, Table<TrackId, TrackTotal>> {
        if let Some(pooled) = &self.pooled {
            return Cow::Borrowed(&pooled.tracks);
        }
        let (category, waiting) = (self.categories(), mpi::waiting(self));
        let mut tracks = self.tracks.map(|_| TrackTotal::default());
        for sample in self.shown_samples() {
            let total = &mut tracks[sample.track];
            total.weight += Weight::of(sample);
            total.split.add(category(sample), sample.value);
            if waiting[sample.stack] && self.metric == Metric::Time {
                total.mpi_wait_ns += sample.value;
            }
        }
        Cow::Owned(tracks)
    }

    /// For each thread, whether it has any weight.
    pub fn sampled_tracks(&self) -> Table<TrackId, bool> {
        if let Some(pooled) = &self.pooled {
            return pooled.tracks.map(|total| total.weight != Weight::default());
        }
        let mut sampled = self.tracks.map(|_| false);
        self.shown_samples().for_each(|sample| sampled[sample.track] |= sample.value > 0 || sample.count > 0);
        sampled
    }

    pub fn overall(&self) -> TrackTotal {
        let mut whole = TrackTotal::default();
        self.track_totals().rows().iter().for_each(|total| whole += total);
        whole
    }
}
