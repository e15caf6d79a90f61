//! What can be learnt of another process without disturbing it.

pub mod birth;
pub mod cgroup;
pub mod memory;
pub mod nested;
pub mod owner;
pub mod procfs;
pub mod rank;
