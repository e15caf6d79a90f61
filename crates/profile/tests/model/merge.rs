use coresample_profile::recording::Detail;
use coresample_profile::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::profiles::*;

fn job(ranks: &[Profile], max_rows: usize) -> Profile {
    let mut merger = Merger::with_limit(Detail::Stacks, max_rows);
    for (rank, profile) in (0..).zip(ranks) {
        let runs = profile.runs.map(|run| Run { rank: Some(rank), ..run.clone() });
        merger.add(&Profile { runs, ..profile.clone() }).unwrap();
    }
    merger.finish()
}

#[test]
fn imbalance_counts_a_rank_that_lacks_a_function_as_zero() {
    let ranks = [
        profile_of(&[("py_a;c_solve", 10), ("py_a;PMPI_Barrier;c_poll", 50), ("py_a;PMPI_Init", 3)]),
        profile_of(&[("py_a;c_solve", 60), ("py_a;PMPI_Init", 3)]),
        profile_of(&[("py_a;c_solve", 20), ("py_a;MPI_Allreduce;PMPI_Send", 40), ("py_a;MPI_Send_init", 3)]),
    ];
    let profile = job(&ranks, usize::MAX);
    let found = profile.imbalance();
    let ms =
        |spread: &Spread| ([found.least(spread), found.mean(spread), spread.most].map(|ns| ns / MS), spread.slowest);
    let own =
        |name| found.functions.iter().find(|(id, _)| profile.functions[**id].name == name).map(|(_, s)| ms(&s[0]));
    assert_eq!(own("c_solve"), Some(([10, 30, 60], 1)));
    assert_eq!(own("PMPI_Barrier"), Some(([0, 16, 50], 0)));
    assert_eq!(own("c_poll"), None);
    assert_eq!(found.users.values().map(ms).max(), Some(([10, 30, 60], 1)));
    assert_eq!(ms(&found.mpi_wait), ([0, 30, 50], 0));
    assert_eq!(ms(&found.whole).0, [63; 3]);
}

#[test]
fn waiting_in_mpi_outlasts_the_frames_of_its_calls() {
    let rank = profile_of(&[("py_a;lib_a;PMPI_Barrier;c_poll", 50), ("py_a;lib_a;PMPI_Init", 3), ("py_a", 10)]);
    let without_calls = filter::hide(rank.clone(), &["PMPI_*".parse().unwrap()]);
    let python = filter::python_only(rank);
    for view in [filter::fold_libraries(python.clone()), python, without_calls] {
        let profile = job(&[view.clone(), view], usize::MAX);
        assert!(stacks(&profile).iter().all(|stack| !stack.contains("MPI")));
        assert_eq!(profile.overall().mpi_wait_ns, 100 * MS);
        let found = profile.imbalance();
        assert_eq!(found.mean(&found.mpi_wait), 50 * MS);
        assert_eq!(found.users.values().map(|spread| spread.most).sum::<u64>(), 13 * MS);
    }
}

#[test]
fn rows_stop_growing_with_the_number_of_recordings() {
    let rank = profile_of(&[("py_a;c_a", 1), ("py_a;c_b", u32::MAX / 400)]);
    let profile = job(&vec![rank; 1000], 10);
    assert_eq!(profile.samples.len(), 4);
    assert_eq!(CallTree::new(&profile).whole.samples, 1000 * u64::from(1 + u32::MAX / 400));
}

#[test]
fn a_long_timeline_gets_coarser_and_keeps_its_phases_and_totals() {
    let mut rank = profile_of(&[("py_a", 1), ("py_b", 1)]);
    let phases = rank.samples.clone();
    rank.samples = (0..5120).map(|ms| Sample { time_ns: ms * MS, ..phases[usize::from(ms >= 2560)] }).collect();
    let mut merger = Merger::with_limit(Detail::Samples, 10_000);
    (0..100).for_each(|_| merger.add(&rank).unwrap());
    let profile = merger.finish();
    assert!((500..=10_000).contains(&profile.samples.len()), "{}", profile.samples.len());
    assert_eq!(weights_by_stack(&profile).into_values().collect::<Vec<_>>(), [256_000 * MS; 2]);
    assert!(profile.samples.iter().all(|sample| (sample.time_ns >= 2560 * MS) == (sample.stack == StackId(1))));
    assert_eq!(profile.runs[RunId(0)].notes.len(), 1);
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn pooling_changes_no_figure(ranks in vec(any_profile(), 1..5), max_rows in 0..40usize) {
        let (apart, pooled) = (job(&ranks, usize::MAX), job(&ranks, max_rows));
        prop_assert_eq!(pooled.pooled.is_some(), apart.samples.len() > max_rows);
        prop_assert_eq!(weights_by_stack(&pooled), weights_by_stack(&apart));
        prop_assert_eq!(pooled.imbalance(), apart.imbalance());
        let times = |profile: &Profile| profile.track_totals().map(|time| (time.weight.value, time.weight.samples, time.split));
        prop_assert_eq!(times(&pooled), times(&apart));
    }
}
