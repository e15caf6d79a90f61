//! What a sample measures, and in which unit.

use serde::{Deserialize, Serialize};

use crate::figures;

/// Stored by its position. See [`crate::recording`] before changing the order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Metric {
    /// On the run's [clock](crate::Clock).
    #[default]
    Time,
    /// Growth of resident memory, charged to the stack that was running.
    Resident,
    /// The blocks that were live when the heap was largest.
    Peak,
    /// All blocks that were asked for.
    Allocated,
    /// The blocks that were live when their process ended, before its interpreter was finalized.
    Retained,
    /// The blocks that were live at each of a few evenly spaced instants. Only samples of one instant may be added up.
    Live,
    /// The time for which one turn held an event loop, if that was long. The samples of one stall have one time.
    Stall,
    /// The wall time of threads, for a reader that keeps it beside the time of tasks. Not stored.
    #[serde(skip)]
    ThreadTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Unit {
    Nanoseconds,
    Bytes,
}

impl Metric {
    /// Those that a user can choose.
    pub const NAMED: &[(&str, Self)] = &[
        ("time", Self::Time),
        ("peak", Self::Peak),
        ("allocated", Self::Allocated),
        ("retained", Self::Retained),
        ("resident", Self::Resident),
    ];

    pub const ALL: [Self; 8] = [
        Self::Time,
        Self::Peak,
        Self::Allocated,
        Self::Retained,
        Self::Resident,
        Self::Live,
        Self::Stall,
        Self::ThreadTime,
    ];

    pub fn name(self) -> &'static str {
        let unnamed = match self {
            Self::Stall => "stall",
            Self::ThreadTime => "wall",
            _ => "live",
        };
        Self::NAMED.iter().find(|&&(_, metric)| metric == self).map_or(unnamed, |&(name, _)| name)
    }

    pub fn unit(self) -> Unit {
        if matches!(self, Self::Time | Self::Stall | Self::ThreadTime) { Unit::Nanoseconds } else { Unit::Bytes }
    }

    /// Whether its samples come from replaying [allocations](crate::memory), and are not stored themselves.
    pub fn is_heap(self) -> bool {
        !matches!(self, Self::Time | Self::Resident | Self::Stall | Self::ThreadTime)
    }
}

impl Unit {
    /// `1.25 s`, `120 MB`
    pub fn format(self, value: u64) -> String {
        match self {
            Self::Nanoseconds => figures::duration(value),
            Self::Bytes => figures::bytes(value),
        }
    }

    /// What it is a unit of, for sentences such as "5% of the time".
    pub fn quantity(self) -> &'static str {
        match self {
            Self::Nanoseconds => "time",
            Self::Bytes => "memory",
        }
    }

    /// As pprof and speedscope spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nanoseconds => "nanoseconds",
            Self::Bytes => "bytes",
        }
    }

    /// For the names of fields and columns.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Nanoseconds => "ns",
            Self::Bytes => "bytes",
        }
    }
}
