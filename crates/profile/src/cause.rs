//! Why time was spent. The `causes` crate finds that out from a sample's stack and instruction.

use std::cmp::Reverse;

use crate::Sample;

/// Of several that hold for a sample, it has the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Compiling,
    Importing,
    GarbageCollection,
    Spinning,
    PageFaults,
    SystemCalls,
    CallOverhead,
    PythonObjects,
    LinearSearch,
    Exceptions,
    Allocation,
    ReferenceCounting,
    Copying,
    Casting,
    MathLibrary,
    BoundsChecks,
    ScalarMath,
    Bytecode,
}

impl Cause {
    /// In order, each with its name in JSON.
    pub const NAMED: [(&str, Self); 18] = [
        ("compiling", Self::Compiling),
        ("importing", Self::Importing),
        ("garbage_collection", Self::GarbageCollection),
        ("spinning", Self::Spinning),
        ("page_faults", Self::PageFaults),
        ("system_calls", Self::SystemCalls),
        ("call_overhead", Self::CallOverhead),
        ("python_objects", Self::PythonObjects),
        ("linear_search", Self::LinearSearch),
        ("exceptions", Self::Exceptions),
        ("allocation", Self::Allocation),
        ("reference_counting", Self::ReferenceCounting),
        ("copying", Self::Copying),
        ("casting", Self::Casting),
        ("math_library", Self::MathLibrary),
        ("bounds_checks", Self::BoundsChecks),
        ("scalar_math", Self::ScalarMath),
        ("bytecode", Self::Bytecode),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    /// As it stands in a sentence: `page faults`.
    pub fn words(self) -> String {
        self.name().replace('_', " ").replace("python", "Python")
    }
}

/// An amount for each cause.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Causes([u64; Cause::NAMED.len()]);

impl Causes {
    /// A sample without a cause adds nothing.
    pub fn add(&mut self, sample: &Sample) {
        sample.cause.into_iter().for_each(|cause| self.0[cause as usize] += sample.value);
    }

    pub fn get(&self, cause: Cause) -> u64 {
        self.0[cause as usize]
    }

    /// Those that have any, the largest first.
    pub fn largest(&self) -> Vec<(Cause, u64)> {
        let all = Cause::NAMED.into_iter().map(|(_, cause)| (cause, self.get(cause)));
        let mut causes: Vec<_> = all.filter(|&(_, value)| value > 0).collect();
        causes.sort_by_key(|&(_, value)| Reverse(value));
        causes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_is_listed_at_its_own_position() {
        assert!(Cause::NAMED.iter().enumerate().all(|(position, &(_, cause))| cause as usize == position));
    }
}
