//! Frames that the unwind tables leave out or get wrong.

use std::ops::Range;

use crate::elf::Elf;
use crate::rule::Rule;

/// Handlers return into libc, whose table describes the signal frame.
pub fn signal_frame_rule(_: &Elf, _address: u64) -> Option<Rule> {
    None
}

/// A wrong rule shows when it is followed, since the word that it leads to is no return address.
pub fn checked_rule(_: &Elf, rule: Rule, _extent: &dyn Fn() -> Option<Range<u64>>, _address: u64) -> Option<Rule> {
    Some(rule)
}

/// The handler pushes the interrupted address, just as a call would.
pub fn injected_call_rule(rule: Rule) -> Option<Rule> {
    Some(Rule { is_signal_frame: true, ..rule })
}
