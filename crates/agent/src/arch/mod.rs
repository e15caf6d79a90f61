//! What needs assembly language, or knowledge of the signal context. Each processor's folder has the same items.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

pub const COMPARED_BYTES: usize = 512;

/// Words for each thread's allocations.
pub type HeapWords = [u64; 3];

/// A system call from which the interrupted code has just returned.
pub struct FinishedCall {
    /// Missing if the result has taken its place.
    pub first_argument: Option<u64>,
    pub other_arguments: [u64; 5],
    pub result: i64,
}

unsafe extern "C" {
    static __ehdr_start: u8;
    static _etext: u8;
    fn coresample_guarded();
    fn coresample_fault();
    /// `theirs` must be aligned to 16 bytes. A fault counts as a difference.
    #[link_name = "coresample_compare"]
    pub fn guarded_compare(ours: &[u8; COMPARED_BYTES], theirs: u64) -> bool;
    #[link_name = "coresample_copy"]
    pub fn guarded_copy(to: *mut u8, from: u64, len: usize) -> u64;
}

/// Where to go on after a fault at `pc`, if that is in one of the two functions above. The code there returns failure.
fn after_guarded_function(pc: u64) -> Option<u64> {
    let [start, fault] = [coresample_guarded as *const (), coresample_fault as *const ()].map(|label| label as u64);
    (start..fault).contains(&pc).then_some(fault)
}

fn is_own_code<const N: usize>(pc: u64, bytes: [u8; N]) -> bool {
    let own_code = &raw const __ehdr_start as u64..&raw const _etext as u64 - N as u64;
    // SAFETY: the bytes are in our own code, all of which can be read.
    own_code.contains(&pc) && unsafe { *(pc as *const [u8; N]) } == bytes
}
