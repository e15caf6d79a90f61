//! Why time was spent, from the evidence of the samples: their stacks and their instructions, never the source text.
//!
//! [`label`] gives each sample its [`Cause`], [`Operations`] names what a library was doing, and [`cure`] says what
//! would help.

#![forbid(unsafe_code)]

mod cures;
mod evidence;
mod instructions;
mod names;
mod operations;

use profile::{Activity, Cause, Metric, Profile};

pub use cures::{Setting, cure};
pub use operations::{Operation, OperationId, Operations, Step, is_internal, steps};

/// Gives each sample of time on a CPU its cause, if it has one. The profile must be as it was recorded, with every
/// frame, and with addresses for the causes that only an instruction shows.
pub fn label(profile: &mut Profile) {
    let findings = evidence::of_stacks(profile);
    let mut instructions = instructions::Instructions::new(profile);
    let causes: Vec<Option<Cause>> = (profile.samples.iter())
        .map(|sample| match sample.activity {
            _ if sample.metric != Metric::Time => None,
            Activity::User => findings[sample.stack].cause().or_else(|| instructions.cause(sample)),
            Activity::Kernel => findings[sample.stack].cause(),
            _ => None,
        })
        .collect();
    profile.samples.iter_mut().zip(causes).for_each(|(sample, cause)| sample.cause = cause);
}
