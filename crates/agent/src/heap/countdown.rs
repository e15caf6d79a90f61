//! Which allocations are sampled. Each thread counts bytes down from an exponential draw, so that a block of `n` bytes
//! is sampled with probability `1 - exp(-n / interval)`, whatever came before it.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use walk::hash;

use crate::{arch, sys};

/// The mean number of bytes between samples, or 0 while none are wanted.
static INTERVAL: AtomicU64 = AtomicU64::new(0);

/// One thread's. It starts as all zeros.
#[repr(C)]
struct Countdown {
    /// 0 if it has not been drawn.
    left: Cell<u64>,
    random: Cell<u64>,
    /// Not 0 if the next allocation is sampled for certain, and stands in for one of this size.
    stands_for: Cell<u64>,
}

const _: () = assert!(size_of::<Countdown>() == size_of::<arch::HeapWords>());

#[inline(always)]
fn with<T>(work: impl FnOnce(&Countdown) -> T) -> T {
    // SAFETY: it is this thread's, and the reference does not outlast the call.
    work(unsafe { &*arch::countdown_slot().cast() })
}

pub fn interval() -> u64 {
    INTERVAL.load(Relaxed)
}

pub fn set_interval(bytes: u64) {
    INTERVAL.store(bytes, Relaxed);
}

#[inline(always)]
pub fn left() -> u64 {
    with(|own| own.left.get())
}

/// Counts an allocation, unless that takes [`expire`].
#[inline(always)]
pub fn passes(size: usize) -> bool {
    with(|own| {
        let passes = (size as u64) < own.left.get();
        if passes {
            own.left.set(own.left.get() - size as u64);
        }
        passes
    })
}

/// Counts an allocation that has not [passed](passes). If it is sampled, this gives the size to record.
/// While `is_watching`, every allocation is made to come here.
pub fn expire(size: usize, is_watching: impl FnOnce() -> bool) -> Option<u64> {
    with(|own| {
        let (was_drawn, stands_for) = (own.left.take() != 0, own.stands_for.take());
        let interval = Some(interval()).filter(|&interval| interval != 0)?;
        let is_sampled = was_drawn || size as u64 >= draw(interval);
        // The distribution has no memory, so drawing anew for each allocation changes nothing but the cost.
        if !is_watching() {
            own.left.set(draw(interval));
        }
        if stands_for != 0 { Some(stands_for) } else { (is_sampled && size > 0).then_some(size as u64) }
    })
}

/// Has the first allocation within `call` sampled, as if it were of this size.
pub fn standing_for<T>(size: u64, call: impl FnOnce() -> T) -> T {
    with(|own| {
        own.left.set(0);
        own.stands_for.set(size);
        let result = call();
        own.stands_for.set(0);
        result
    })
}

/// How many bytes the hooks count within `call`. None of them are sampled.
pub fn measure(call: impl FnOnce()) -> u64 {
    with(|own| {
        own.left.set(u64::MAX);
        call();
        u64::MAX - own.left.take()
    })
}

pub fn reseed() {
    with(|own| [&own.random, &own.left].into_iter().for_each(|field| field.set(0)));
}

/// Uniform over all numbers.
pub fn random() -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    with(|own| {
        let seed = || hash::mix(sys::now_ns(), sys::tid().into());
        let state = Some(own.random.get()).filter(|&state| state != 0).unwrap_or_else(seed).wrapping_add(GOLDEN_RATIO);
        own.random.set(state);
        hash::mix(hash::mix(state, state), 0)
    })
}

fn draw(interval: u64) -> u64 {
    let uniform = ((random() >> 11) + 1) as f64 / (1u64 << 53) as f64;
    (-libm::log(uniform) * interval as f64) as u64 + 1
}
