//! Why a stack could not be sent.

#[derive(Clone, Copy)]
pub enum Miss {
    /// Try again later. Another thread may be describing new modules, which must reach the recorder first.
    Busy,
    RingFull,
}
