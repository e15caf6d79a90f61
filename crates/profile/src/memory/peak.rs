//! Choosing the instant of the heap's peak, in one pass.
//!
//! The greatest running total of sampled blocks is too high where the heap churns on a plateau: it picks the luckiest
//! draw. The total at an instant that was chosen without regard to chance has no such bias. So the peak moves on only
//!
//! - when the total exceeds that at an *anchor* instant by more than the turnover since then could explain, which also
//!   moves the anchor; or
//! - when the total is level with the anchor's, and a measure that has no noise reaches a new height: resident memory
//!   plus the blocks that are too large to be missed.

use super::Allocation;

/// In standard deviations. A long run has millions of instants, at each of which chance could pass a lower bar.
const SURELY_HIGHER: f64 = 5.0;
const STILL_LEVEL: f64 = 3.0;

#[derive(Default)]
pub struct PeakFinder {
    /// The sum of the weights of the live blocks.
    pub heap: u64,
    /// How many blocks have been allocated so far. Each has its position in that order as its serial number.
    pub allocations: u64,
    /// The part of `heap` that is in near-certain blocks.
    certain: u64,
    resident: u64,
    anchor: Anchor,
    /// The value that `allocations` had at the peak.
    peak_allocations: u64,
    /// What `certain` and `resident` came to at the peak.
    peak_without_noise: u64,
}

#[derive(Default)]
struct Anchor {
    heap: u64,
    allocations: u64,
    /// The variances of the blocks by which the heap now differs from the heap then.
    gained: f64,
    lost: f64,
}

impl PeakFinder {
    /// Returns whether the peak has moved to this instant.
    pub fn allocate(&mut self, block: &Allocation) -> bool {
        self.allocations += 1;
        self.heap += block.weight;
        self.anchor.gained += block.variance();
        if block.is_near_certain() {
            self.certain += block.weight;
        }
        // Were the heap level, as much would have been gained as lost, so their difference has twice this variance.
        if self.rise() > SURELY_HIGHER * (2.0 * self.anchor.lost).sqrt() {
            self.anchor = Anchor { heap: self.heap, allocations: self.allocations, gained: 0.0, lost: 0.0 };
            self.move_peak();
            return true;
        }
        block.is_near_certain() && self.break_tie()
    }

    /// Returns whether the block was live at the peak.
    pub fn free(&mut self, block: &Allocation, serial: u64) -> bool {
        self.heap -= block.weight;
        if block.is_near_certain() {
            self.certain -= block.weight;
        }
        if serial <= self.anchor.allocations {
            self.anchor.lost += block.variance();
        } else {
            self.anchor.gained = (self.anchor.gained - block.variance()).max(0.0);
        }
        self.was_live_at_peak(serial)
    }

    /// Returns whether the peak has moved to this instant.
    pub fn set_resident(&mut self, bytes: u64) -> bool {
        self.resident = bytes;
        self.break_tie()
    }

    /// For a block that is live now.
    fn was_live_at_peak(&self, serial: u64) -> bool {
        serial <= self.peak_allocations
    }

    fn rise(&self) -> f64 {
        self.heap as f64 - self.anchor.heap as f64
    }

    fn break_tie(&mut self) -> bool {
        let is_level = -self.rise() <= STILL_LEVEL * (2.0 * self.anchor.gained).sqrt();
        let moves = is_level && self.certain.saturating_add(self.resident) > self.peak_without_noise;
        if moves {
            self.move_peak();
        }
        moves
    }

    fn move_peak(&mut self) {
        self.peak_allocations = self.allocations;
        self.peak_without_noise = self.certain.saturating_add(self.resident);
    }
}
