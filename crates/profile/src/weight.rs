//! Sums of samples, and how far a share of them can be trusted.

use std::iter::Sum;
use std::ops::AddAssign;

use crate::{Metric, Sample};

/// The half-width of a 95% interval, in standard deviations.
pub const CONFIDENCE: f64 = 1.96;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weight {
    /// In the unit of the samples' metric.
    pub value: u64,
    pub samples: u64,
    /// The variance of `value`, were the samples independent.
    pub variance: f64,
}

impl Weight {
    pub fn of(sample: &Sample) -> Self {
        Self { value: sample.value, samples: sample.count.into(), variance: sample.variance() }
    }

    /// The 95% margin of error of the value.
    pub fn margin(self) -> u64 {
        (CONFIDENCE * self.variance.sqrt()) as u64
    }

    /// What one more sample would add, if this is the whole. Blocks that are too large to be missed are no guide to it.
    pub fn typical_sample(self, metric: Metric) -> f64 {
        match metric.is_heap() {
            true => self.variance / self.value.max(1) as f64,
            false => self.value as f64 / self.samples.max(1) as f64,
        }
    }

    /// From 0 to 1.
    pub fn share_of(self, whole: Weight) -> f64 {
        if whole.value == 0 { 0.0 } else { self.value as f64 / whole.value as f64 }
    }

    /// The 95% margin of error of [`Self::share_of`].
    ///
    /// This is the Agresti-Coull interval, extended to unequal weights. Its two imagined samples on either side keep
    /// five samples out of five from reading as a certain 100%.
    pub fn margin_in(self, whole: Weight, metric: Metric) -> f64 {
        if whole.samples == 0 || whole.value == 0 {
            return 0.0;
        }
        let typical = whole.typical_sample(metric);
        let whole_value = whole.value as f64 + 4.0 * typical;
        let share = (self.value as f64 + 2.0 * typical) / whole_value;
        let imagined = 2.0 * typical.powi(2);
        let (inside, outside) = (self.variance + imagined, (whole.variance - self.variance).max(0.0) + imagined);
        CONFIDENCE * ((1.0 - share).powi(2) * inside + share.powi(2) * outside).sqrt() / whole_value
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.value += other.value;
        self.samples += other.samples;
        self.variance += other.variance;
    }
}

impl Sum for Weight {
    fn sum<W: Iterator<Item = Self>>(weights: W) -> Self {
        let mut sum = Self::default();
        weights.for_each(|weight| sum += weight);
        sum
    }
}

/// The weight of one function, line, module or call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Self: it was the leaf.
    pub own: Weight,
    /// It was anywhere on the stack. A sample counts once, however deep the recursion.
    pub total: Weight,
}
