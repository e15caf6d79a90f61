//! The model, its views and its file, on hand-made and on generated profiles.

mod aggregate;
mod compare;
mod filter;
mod fold;
mod marks;
mod memory;
mod merge;
mod profiles;
mod recording;
mod thinning;
mod tracks;
