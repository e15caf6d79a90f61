//! Which temporaries get a stack, and what that does to the sums.

#[path = "../src/heap/thinning.rs"]
#[allow(dead_code)]
mod thinning;

use proptest::prelude::*;
use thinning::{Classes, MOST_HIDDEN_BYTES};

const SIZE: u64 = 400_000;
const ROUND_NS: u64 = 15_000;
const ROUNDS: u64 = 40_000;

/// For each round of a loop, for how many samples its block counts. `is_kept` says which are never freed.
fn repeats(seed: u64, is_kept: impl Fn(u64) -> bool) -> Vec<u64> {
    let classes = Classes::new();
    let round = |round: u64| {
        let admitted = classes.admit(SIZE, SIZE, round * ROUND_NS, walk::hash::mix(walk::hash::mix(seed, round), 0));
        if !is_kept(round) {
            classes.retire(SIZE, admitted.birth, if admitted.repeats == 0 { SIZE } else { 0 });
        }
        admitted.repeats.into()
    };
    (0..ROUNDS).map(round).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn few_temporaries_stand_for_all_and_two_lines_share_them(seed: u64) {
        let repeats = repeats(seed, |_| false);
        prop_assert!(repeats.iter().filter(|&&count| count > 0).count() < ROUNDS as usize / 25);
        prop_assert!(repeats.iter().sum::<u64>().abs_diff(ROUNDS) < 100);
        prop_assert!(repeats.iter().step_by(2).sum::<u64>().abs_diff(ROUNDS / 2) < ROUNDS / 8);
    }

    #[test]
    fn little_of_what_is_kept_stays_hidden(seed: u64, every in 1..500u64) {
        let repeats = repeats(seed, |round| round % every == 0);
        let hidden = repeats.iter().step_by(every as usize).filter(|&&count| count == 0).count() as u64;
        prop_assert!(hidden * SIZE <= MOST_HIDDEN_BYTES);
        prop_assert!(repeats.iter().sum::<u64>().abs_diff(ROUNDS) < ROUNDS / 50);
    }
}
