//! Horizontal positions. Links pull like springs, and each row in turn settles as near to their pull as its order and
//! widths allow.

use super::Slot;

const SWEEPS: usize = 300;
const GAP: f32 = 16.0;
/// Links that are further from upright than this pull no harder, so that a far one cannot bend the near ones.
const SLACK: f32 = 20.0;

/// Slots that touch, and so move as one.
struct Block {
    slots: usize,
    pull: f32,
    /// Where the row's first slot would be if the whole row were packed against this block.
    origin: f32,
}

pub fn horizontally(slots: &[Slot], rows: &[Vec<usize>]) -> Vec<f32> {
    let mut xs = vec![0.0; slots.len()];
    for sweep in 0..SWEEPS {
        let slack = if sweep < SWEEPS / 2 { f32::MAX } else { SLACK };
        rows.iter().chain(rows.iter().rev()).for_each(|row| settle(slots, row, slack, &mut xs));
    }
    xs
}

/// With the packed offsets taken out, this is isotonic regression: neighbours that collide are pooled.
fn settle(slots: &[Slot], row: &[usize], slack: f32, xs: &mut [f32]) {
    let mut offsets = Vec::with_capacity(row.len());
    let mut blocks = Vec::<Block>::new();
    let mut edge = 0.0;
    for &index in row {
        let slot = &slots[index];
        let offset = edge + slot.extent.left;
        edge = offset + slot.extent.right + GAP;
        offsets.push(offset);

        let (mut pull, mut moment) = (f32::EPSILON, 0.0);
        for &(other, weight) in slot.above.iter().chain(&slot.below) {
            let weight = weight / ((xs[other] - xs[index]).abs() / slack).max(1.0);
            pull += weight;
            moment += weight * xs[other];
        }
        let mut block = Block { slots: 1, pull, origin: moment / pull - offset };
        while let Some(left) = blocks.pop_if(|left| left.origin > block.origin) {
            let pull = left.pull + block.pull;
            let origin = (left.origin * left.pull + block.origin * block.pull) / pull;
            block = Block { slots: left.slots + block.slots, pull, origin };
        }
        blocks.push(block);
    }
    let origins = blocks.iter().flat_map(|block| std::iter::repeat_n(block.origin, block.slots));
    for ((&index, offset), origin) in row.iter().zip(offsets).zip(origins) {
        xs[index] = origin + offset;
    }
}
