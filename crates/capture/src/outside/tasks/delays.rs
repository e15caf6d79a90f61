//! Telling the user when tasks were looked at so seldom that it shows.

use profile::Note;

/// The time between looks is averaged over this long.
const WINDOW_NS: u64 = 2_000_000_000;
const NOTABLE_GAP_NS: u64 = 20_000_000;
/// A low rate is no delay.
const NOTABLE_PERIODS: u64 = 3;
/// For the tasks that only wait, and are read in turn.
const NOTABLE_LAP_NS: u64 = 200_000_000;

/// Each note is given once.
#[derive(Default)]
pub struct Delays {
    looks: u64,
    elapsed_ns: u64,
    has_noted_gap: bool,
    has_noted_lap: bool,
}

impl Delays {
    /// Call it after each look. `lap` is the number of tasks, and the time that it took to read them all.
    pub fn notes(
        &mut self,
        gap_ns: u64,
        period_ns: u64,
        lap: Option<(u64, u64)>,
    ) -> impl Iterator<Item = Note> + use<> {
        (self.looks, self.elapsed_ns) = (self.looks + 1, self.elapsed_ns + gap_ns);
        let gap = (self.elapsed_ns >= WINDOW_NS)
            .then(|| std::mem::take(&mut self.elapsed_ns) / std::mem::take(&mut self.looks));
        let gap = gap.filter(|&ns| {
            ns > NOTABLE_GAP_NS.max(NOTABLE_PERIODS * period_ns) && !std::mem::replace(&mut self.has_noted_gap, true)
        });
        let lap = lap.filter(|&(_, ns)| ns > NOTABLE_LAP_NS && !std::mem::replace(&mut self.has_noted_lap, true));
        let in_turn = lap.map(|(count, every_ns)| Note::TasksInTurn { count, every_ns });
        gap.map(|every_ns| Note::TasksSeldom { every_ns }).into_iter().chain(in_turn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_late_look_is_no_news_and_many_are_told_once() {
        let mut delays = Delays::default();
        let gaps = [300_000_000].into_iter().chain([1_000_000; 1700]).chain([50_000_000; 100]);
        let notes: Vec<_> = gaps.flat_map(|gap_ns| delays.notes(gap_ns, 1_000_000, Some((9, 1000)))).collect();
        assert_eq!(notes, [Note::TasksSeldom { every_ns: 50_000_000 }]);
    }
}
