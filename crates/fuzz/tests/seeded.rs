//! Every fuzz target, on seeded mutations of its examples. `PROPTEST_CASES` runs more.

use coresample_fuzz::TARGETS;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

fn mutate(bytes: &mut Vec<u8>, (way, place, other, value): (u8, Index, Index, u8)) {
    let (at, from) = (place.index(bytes.len() + 1), other.index(bytes.len() + 1));
    let stretch = |start: usize, len: usize| start..(start + len).min(bytes.len());
    let (here, word, elsewhere) = (stretch(at, 1), stretch(at & !7, 8), stretch(from, usize::from(value % 32)));
    match way {
        0 => bytes.truncate(at),
        1 => _ = bytes.drain(elsewhere),
        2 => _ = bytes.splice(at..at, bytes[elsewhere].to_vec()),
        3 | 4 => bytes[word].fill(0xff),
        5 => bytes[word].fill(0),
        6 | 7 => bytes[here].fill(b'0' + value % 10),
        _ => bytes[here].fill(value),
    }
}

#[test]
fn every_example_gives_a_result() {
    for target in TARGETS {
        assert!((target.examples)().iter().all(|example| (target.run)(example)), "{}", target.name);
    }
}

#[test]
fn no_mutation_breaks_a_target() {
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 50, ..Config::default() };
    let inputs = (any::<Index>(), vec((0..16u8, any::<Index>(), any::<Index>(), any::<u8>()), 1..12));
    let failures: Vec<_> = TARGETS
        .iter()
        .filter_map(|target| {
            let examples = (target.examples)();
            let outcome = TestRunner::new(config.clone()).run(&inputs, |(example, mutations)| {
                let mut bytes = example.get(&examples).clone();
                mutations.into_iter().for_each(|mutation| mutate(&mut bytes, mutation));
                (target.run)(&bytes);
                Ok(())
            });
            outcome.err().map(|failure| format!("{}: {failure}", target.name))
        })
        .collect();
    assert!(failures.is_empty(), "{failures:#?}");
}
