//! What asks for samples. Each trigger works out a sample's value, and has [`crate::sampler::Sampler`] take the stack.

mod call;
mod clock;

pub use call::capture_caller;
pub use clock::{Clock, CutWait, on_clock};
