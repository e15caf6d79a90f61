//! The order within each row, chosen so that few edges cross.

use super::Slot;

const SWEEPS: usize = 12;

type Links = [(usize, f32)];

/// The slots of each row, from the left.
pub fn rows(slots: &[Slot]) -> Vec<Vec<usize>> {
    let mut order = Order::depth_first(slots);
    let mut best = (order.crossings(), order.rows.clone());
    for sweep in 0..SWEEPS {
        if best.0 == 0 {
            break;
        }
        for step in 0..order.rows.len() {
            match sweep % 2 {
                0 => order.follow(step, |slot| &slot.above),
                _ => order.follow(order.rows.len() - 1 - step, |slot| &slot.below),
            }
        }
        (0..order.rows.len()).for_each(|row| order.swap_neighbours(row));
        let crossings = order.crossings();
        if crossings < best.0 {
            best = (crossings, order.rows.clone());
        }
    }
    best.1
}

struct Order<'a> {
    slots: &'a [Slot],
    rows: Vec<Vec<usize>>,
    positions: Vec<usize>,
}

impl<'a> Order<'a> {
    /// An order in which a tree has no crossings.
    fn depth_first(slots: &'a [Slot]) -> Self {
        let mut rows = vec![Vec::new(); slots.iter().map(|slot| slot.row + 1).max().unwrap_or(0)];
        let mut positions = vec![None; slots.len()];
        let mut pending: Vec<_> = (0..slots.len()).rev().collect();
        while let Some(slot) = pending.pop() {
            if positions[slot].is_none() {
                let row = &mut rows[slots[slot].row];
                positions[slot] = Some(row.len());
                row.push(slot);
                pending.extend(slots[slot].below.iter().rev().map(|link| link.0));
            }
        }
        Self { slots, rows, positions: positions.into_iter().flatten().collect() }
    }

    /// Sorts a row by the mean position of each slot's links on one side.
    fn follow(&mut self, row: usize, side: fn(&Slot) -> &Links) {
        let mean = |&slot: &usize| {
            let links = side(&self.slots[slot]);
            links.iter().map(|link| self.positions[link.0] as f32).sum::<f32>() / links.len() as f32
        };
        // A slot with no link on that side stays where it is.
        let mut linked: Vec<_> = self.rows[row].iter().map(|slot| (mean(slot), *slot)).collect();
        linked.retain(|(mean, _)| !mean.is_nan());
        linked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let places = self.rows[row].iter_mut().enumerate().filter(|(_, slot)| !side(&self.slots[**slot]).is_empty());
        for ((position, place), (_, slot)) in places.zip(linked) {
            (*place, self.positions[slot]) = (slot, position);
        }
    }

    fn swap_neighbours(&mut self, row: usize) {
        let mut position = 1;
        while position < self.rows[row].len() {
            let (left, right) = (self.rows[row][position - 1], self.rows[row][position]);
            if self.crossings_of(right, left) < self.crossings_of(left, right) {
                self.rows[row].swap(position - 1, position);
                self.positions.swap(left, right);
                position = (position - 1).max(1);
            } else {
                position += 1;
            }
        }
    }

    /// How many links of two slots cross if they stand in this order.
    fn crossings_of(&self, left: usize, right: usize) -> usize {
        let count = |left: &Links, right: &Links| -> usize {
            left.iter().map(|a| right.iter().filter(|b| self.positions[a.0] > self.positions[b.0]).count()).sum()
        };
        let (left, right) = (&self.slots[left], &self.slots[right]);
        count(&left.above, &right.above) + count(&left.below, &right.below)
    }

    /// Twice the number of crossings.
    fn crossings(&self) -> usize {
        let pairs =
            self.rows.iter().flat_map(|row| (0..row.len()).flat_map(move |i| (0..i).map(move |j| (row[j], row[i]))));
        pairs.map(|(left, right)| self.crossings_of(left, right)).sum()
    }
}
