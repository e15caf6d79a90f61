//! Call frame information: the rules that lead from a frame's registers to its caller's.

mod tables;

pub use crate::rule::{Base, Formula, Lack, Rule, Value};
pub use tables::UnwindTables;
