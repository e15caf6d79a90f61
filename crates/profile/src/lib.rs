//! The profile model and the file that stores it.
//!
//! A [`Profile`] is a set of interned tables and a list of samples. A [`Sample`] has a stack, a [`Track`], a [`Metric`]
//! and a value. A [`Builder`] makes a profile, [`recording`] writes and reads it, a [`Merger`] joins several, and every
//! view is again a `Profile`, so that all outputs agree on the totals.

#![forbid(unsafe_code)]

mod aggregate;
mod builder;
mod category;
mod cause;
mod code;
pub mod compare;
pub mod figures;
pub mod filter;
mod fold;
mod generated;
mod loss;
mod marks;
pub mod memory;
mod merge;
mod metric;
mod model;
mod mpi;
mod note;
pub mod origin;
mod pruned_tree;
mod ranks;
pub mod recording;
mod regions;
mod remap;
mod restack;
mod run;
mod sample;
mod shipped;
pub mod state;
mod table;
mod tasks;
mod totals;
mod weight;

pub use aggregate::{Call, CallTree};
pub use builder::Builder;
pub use category::{Category, Split, TrackTotal};
pub use cause::{Cause, Causes};
pub use code::*;
pub use fold::fold_plumbing;
pub use generated::place_generated;
pub use loss::{Barrier, Loss, LossCause};
pub use merge::{Merger, Pooled, TooMuch};
pub use metric::{Metric, Unit};
pub use model::*;
pub use note::Note;
pub use pruned_tree::{Branch, Direction};
pub use ranks::{Imbalance, Spread};
pub use regions::Regions;
pub use remap::{Compaction, OldIds, Remapper};
pub use restack::NewStacks;
pub use run::*;
pub use sample::{Activity, Estimate, Sample};
pub use shipped::place_shipped;
pub use table::*;
pub use weight::{CONFIDENCE, Cost, Weight};
