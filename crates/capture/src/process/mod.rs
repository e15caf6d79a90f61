//! What can be learnt of another process without disturbing it.

pub mod memory;
pub mod owner;
pub mod procfs;
pub mod rank;
