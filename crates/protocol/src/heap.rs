//! What the agent and the recorder both know about sampled blocks of memory.

/// The section of the agent that has its hooks for `malloc` and its kin. Without `--memory`, the recorder installs an
/// agent in which the symbols of this section and of the next are local, so that the loader binds nothing to them.
pub const C_HOOKS: &str = "coresample_malloc";
/// The hooks for what a preloaded allocator defines beyond those, such as C++'s `new`.
pub const REPLACEMENT_HOOKS: &str = "coresample_new";

/// A smaller block is taken to be resident, since it shares its pages' fate with its neighbours.
pub const LEAST_PROBED_BYTES: u64 = 256 << 10;
pub const PAGES_PER_PROBE: usize = 256;
const PROBES: u64 = 16;

/// Estimates how many bytes of a block are not resident, from evenly spaced runs of its pages.
/// `count_absent` is given the address of a page and a number of pages.
pub fn untouched_bytes(
    address: u64,
    size: u64,
    page_bytes: u64,
    mut count_absent: impl FnMut(u64, usize) -> Option<usize>,
) -> Option<u64> {
    if size < LEAST_PROBED_BYTES {
        return Some(0);
    }
    let first = address.checked_next_multiple_of(page_bytes)?;
    let pages = (address.checked_add(size)? - first) / page_bytes;
    let step = pages.div_ceil(PROBES).max(PAGES_PER_PROBE as u64);
    let mut absent = 0.0;
    for start in (0..pages).step_by(step as usize) {
        let part = step.min(pages - start);
        let probed = part.min(PAGES_PER_PROBE as u64);
        let middle = first + (start + (part - probed) / 2) * page_bytes;
        absent += count_absent(middle, probed as usize)? as f64 * part as f64 / probed as f64;
    }
    Some((size as f64 * absent / pages as f64) as u64)
}
