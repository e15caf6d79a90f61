//! The profile model and the file that stores it.
//!
//! A [`Profile`] is a set of interned tables and a list of weighted samples. A [`Builder`] makes one, [`recording`]
//! writes and reads it, a [`Merger`] joins several, and every view is again a `Profile`, so that all outputs agree on
//! the totals.

#![forbid(unsafe_code)]

mod aggregate;
mod builder;
mod carry;
mod code;
pub mod compare;
pub mod filter;
mod fold;
mod generated;
mod marks;
mod merge;
mod model;
mod mpi;
pub mod notes;
pub mod origin;
mod outline;
mod ranks;
pub mod recording;
mod restack;
mod run;
mod spent;
pub mod state;
mod table;
mod totals;
mod weight;

pub use aggregate::{Call, CallTree};
pub use builder::Builder;
pub use carry::{Carrier, Forget, Origins};
pub use code::*;
pub use fold::fold_plumbing;
pub use generated::place_generated;
pub use merge::{Merger, Pooled, TooMuch};
pub use model::*;
pub use outline::{Branch, Direction};
pub use ranks::{Imbalance, Spread};
pub use restack::NewStacks;
pub use run::*;
pub use spent::{Spent, Split, ThreadTime};
pub use table::*;
pub use weight::{CONFIDENCE, Cost, Weight};
