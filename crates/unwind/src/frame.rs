//! What unwinding gives for each frame.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    /// The instruction that was about to run.
    Interrupted(u64),
    Return(u64),
}

impl Address {
    pub fn pc(self) -> u64 {
        let (Self::Interrupted(pc) | Self::Return(pc)) = self;
        pc
    }

    /// A byte of the instruction that the frame is at. For a caller that is the call, and not what follows it.
    pub fn inside(self) -> u64 {
        match self {
            Self::Interrupted(pc) => pc,
            Self::Return(pc) => pc.wrapping_sub(1),
        }
    }
}

/// It covers the stack from `sp` to `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NativeFrame {
    /// Missing in the frame at which the walk started again.
    pub address: Option<Address>,
    pub sp: u64,
    pub end: u64,
    /// Frames are missing between this one and its caller.
    pub gap_above: Option<Gap>,
}

/// Why a frame's caller could not be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    UnknownCode,
    NoTable,
    BadReturnAddress,
    LostRegister,
    StackNotCopied,
    /// The function has moved to another stack, and no table says where the old one is.
    StackSwitch,
}
