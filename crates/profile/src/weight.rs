//! Sums of samples, and how far a share of them can be trusted.

use std::iter::Sum;
use std::ops::AddAssign;

use crate::Sample;

/// The half-width of a 95% interval, in standard deviations.
pub const CONFIDENCE: f64 = 1.96;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weight {
    pub ns: u64,
    pub samples: u64,
    /// The sum of the squared weights of the samples: the variance of `ns`, were they independent.
    pub variance: f64,
}

impl Weight {
    pub fn of(sample: &Sample) -> Self {
        // Lost time has no samples. It was measured, so it adds no noise.
        let variance = if sample.count == 0 { 0.0 } else { (sample.weight_ns as f64).powi(2) / sample.count as f64 };
        Self { ns: sample.weight_ns, samples: sample.count.into(), variance }
    }

    /// From 0 to 1.
    pub fn share_of(self, whole: Weight) -> f64 {
        if whole.ns == 0 { 0.0 } else { self.ns as f64 / whole.ns as f64 }
    }

    /// The 95% margin of error of [`Self::share_of`].
    ///
    /// This is the Agresti-Coull interval, extended to unequal weights. Its two imagined samples on either side keep
    /// five samples out of five from reading as a certain 100%.
    pub fn margin_in(self, whole: Weight) -> f64 {
        if whole.samples == 0 || whole.ns == 0 {
            return 0.0;
        }
        let typical_ns = whole.ns as f64 / whole.samples as f64;
        let whole_ns = whole.ns as f64 + 4.0 * typical_ns;
        let share = (self.ns as f64 + 2.0 * typical_ns) / whole_ns;
        let imagined = 2.0 * typical_ns.powi(2);
        let (inside, outside) = (self.variance + imagined, (whole.variance - self.variance).max(0.0) + imagined);
        CONFIDENCE * ((1.0 - share).powi(2) * inside + share.powi(2) * outside).sqrt() / whole_ns
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.ns += other.ns;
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

/// The time of one function, line, module or call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Self time: it was the leaf.
    pub own: Weight,
    /// It was anywhere on the stack. A sample counts once, however deep the recursion.
    pub total: Weight,
}
