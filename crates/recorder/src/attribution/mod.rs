//! Charging time to the code that asked for it, whichever thread spent it, and saying what a thread waited for.

pub mod delegation;
mod duty;
mod executors;
mod family;
mod libraries;
mod lineage;
pub mod parallel;
mod pools;
mod trail;
pub mod waiting;
