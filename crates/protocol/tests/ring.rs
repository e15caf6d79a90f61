use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread;

use coresample_protocol::ring::{Control, Corrupt, Ring};
use proptest::prelude::*;

fn words(count: usize) -> Vec<AtomicU64> {
    (0..count).map(|_| AtomicU64::new(0)).collect()
}

fn ring<'a>(control: &'a Control, words: &'a [AtomicU64]) -> Ring<'a> {
    // SAFETY: the tests write to the words only between two uses of the ring.
    unsafe { Ring::new(control, words) }.unwrap()
}

fn send(ring: &Ring, kind: u32, bytes: &[u8]) -> bool {
    ring.reserve(kind, bytes.len()).is_some_and(|mut record| {
        record.copy_from_slice(bytes);
        record.commit();
        true
    })
}

fn take(ring: &Ring) -> Option<(u32, Vec<u8>)> {
    ring.take(|len| vec![0; len]).unwrap()
}

#[test]
fn an_unfinished_record_holds_back_later_ones_and_a_dropped_one_is_skipped() {
    let (control, words) = (Control::default(), words(64));
    let ring = ring(&control, &words);
    let unfinished = ring.reserve(1, 5).unwrap();
    assert!(send(&ring, 2, b"later"));
    assert_eq!(take(&ring), None);
    drop(unfinished);
    assert_eq!(take(&ring), Some((2, b"later".to_vec())));
}

#[test]
fn a_reader_that_keeps_up_leaves_most_pages_untouched() {
    let (control, words) = (Control::default(), words(1 << 14));
    control.lap_bytes.store(4096, Relaxed);
    let ring = ring(&control, &words);
    for _ in 0..10_000 {
        assert!(send(&ring, 1, &[0xff; 100]) && take(&ring).is_some());
    }
    assert!(words[1024..].iter().all(|word| word.load(Relaxed) == 0));
    assert!(send(&ring, 1, &vec![0; 100_000]), "the rest is still there for a deep stack");
}

#[test]
fn a_second_reader_gets_nothing_while_the_first_is_at_work() {
    let (control, words) = (Control::default(), words(64));
    let ring = ring(&control, &words);
    assert!(send(&ring, 1, b"once"));
    let first = ring.take(|len| {
        assert_eq!(take(&ring), None);
        vec![0; len]
    });
    assert_eq!((first, take(&ring)), (Ok(Some((1, b"once".to_vec()))), None));
}

#[test]
fn a_length_beyond_the_ring_is_refused() {
    let (control, words) = (Control::default(), words(64));
    let ring = ring(&control, &words);
    assert!(send(&ring, 1, b"x"));
    words[1].store(1 << 32 | 0xffff_fff0, Relaxed);
    assert_eq!(ring.take(|len| vec![0; len]), Err(Corrupt));
}

#[test]
fn writers_on_many_threads_lose_and_mix_nothing() {
    const EACH: u32 = 5000;
    let (control, words, finished) = (Control::default(), words(1 << 10), AtomicUsize::new(0));
    control.lap_bytes.store(1024, Relaxed);
    let ring = ring(&control, &words);
    let payload = |n: u32| n.to_ne_bytes().repeat(n as usize % 40 + 1);
    let mut counts = [0; 4];
    thread::scope(|scope| {
        for writer in 1..=4 {
            let finished = &finished;
            scope.spawn(move || {
                for n in 0..EACH {
                    while !send(&ring, writer, &payload(n)) {
                        thread::yield_now();
                    }
                }
                finished.fetch_add(1, Relaxed);
            });
        }
        while counts != [EACH; 4] {
            let Some((writer, bytes)) = take(&ring) else {
                thread::yield_now();
                continue;
            };
            let count = &mut counts[writer as usize - 1];
            assert_eq!(bytes, payload(*count));
            *count += 1;
        }
    });
    assert_eq!((finished.load(Relaxed), take(&ring)), (4, None));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn it_behaves_as_a_queue(
        lap in 0..1024u64,
        actions in prop::collection::vec(prop::option::of(prop::collection::vec(any::<u8>(), 0..300)), 0..300),
    ) {
        let (control, words, mut queue) = (Control::default(), words(128), VecDeque::new());
        control.lap_bytes.store(lap, Relaxed);
        let ring = ring(&control, &words);
        for action in actions {
            match action {
                Some(bytes) if send(&ring, 7, &bytes) => queue.push_back((7, bytes)),
                Some(_) => prop_assert!(!queue.is_empty(), "an empty ring refused a small record"),
                None => prop_assert_eq!(take(&ring), queue.pop_front()),
            }
        }
    }
}

/// Seeded, so that a failure can be repeated.
fn config() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
