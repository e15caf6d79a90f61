//! PyPy's data structures. They differ from build to build, so a [`Layout`] is measured and not looked up.
//!
//! A thread is described by two lists. Its *calls* are what PyPy keeps for vmprof: always complete, but without lines.
//! Its *frames* have the lines, but live in the moving heap, and compiled code leaves holes in their chain.

mod code_map;
mod entries;
mod frames;
mod heap;
mod layout;
pub mod lines;

pub use code_map::{MappedCode, MappedFrame};
pub(crate) use entries::entries;
pub use frames::{Step, Thread};
pub use layout::{Layout, Runtime};
pub use protocol::record::LogHeader;

/// Further values of [`PythonEntry::kind`](protocol::record::PythonEntry::kind). A sample has the frames, then the calls.
pub mod entry {
    /// A call that the interpreter made, with its code.
    pub const INTERPRETED_CALL: u32 = 16;
    /// A call of compiled code, with the address of its native frame.
    pub const COMPILED_CALL: u32 = 17;
    /// A frame in the chain that the interpreter's own code is holding on to.
    pub const HELD_FRAME: u32 = 18;
    /// A frame that is only known from the chain. It may be running as compiled code.
    pub const CHAINED_FRAME: u32 = 19;
    /// A frame that is held but not in the chain: about to start, just finished, or a mere argument.
    pub const LOOSE_FRAME: u32 = 20;
}

/// The sections of `PYPYLOG` that map machine code to source lines. The shorter `jit-backend` would put counters into
/// the generated code.
pub const LOG_SECTIONS: &[u8] = b"jit-log-opt,jit-backend-addr";

/// The hexadecimal number after a label, in a line such as `  gc table: 0x7f00`.
pub fn labelled_address(line: &[u8], label: &[u8]) -> Option<u64> {
    let digits = line.trim_ascii().strip_prefix(label)?.strip_prefix(b": 0x")?;
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// A line of the log that is not part of a section's text.
#[derive(Debug, PartialEq, Eq)]
pub enum Marker<'a> {
    Start(&'a [u8]),
    End,
}

impl<'a> Marker<'a> {
    /// `[1f3a] {name` or `[1f3a] name}`
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let rest = line.strip_prefix(b"[")?;
        let (time, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_hexdigit()).count());
        let rest = rest.strip_prefix(b"] ").filter(|_| !time.is_empty())?.trim_ascii_end();
        rest.strip_prefix(b"{").map(Self::Start).or(rest.ends_with(b"}").then_some(Self::End))
    }
}
