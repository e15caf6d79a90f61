use coresample_profile::compare::{Comparison, compare};
use coresample_profile::*;
use proptest::prelude::*;

use crate::profiles::*;

/// Python functions, each a name, a path, a first line and a number of samples.
fn functions(rows: &[(&str, &str, u32, u32)]) -> Profile {
    let mut builder = builder();
    for &(name, path, line, count) in rows {
        let file = Some(builder.file(SourceFile { path: path.into(), source: Source::Bytes(Vec::new()) }));
        let function = builder.function(Function { file, line, ..Function::new(name, Layer::Python) });
        let frame = builder.frame(Frame::of(function));
        let stack = builder.stack(None, frame);
        builder.profile.samples.push(sample(stack, count));
    }
    builder.profile
}

fn compared(old: &Profile, new: &Profile) -> Comparison {
    compare(&CallTree::new(old), &CallTree::new(new))
}

/// The samples of each function before and after, and whether that is beyond the noise.
fn changes(old: &Profile, new: &Profile) -> Vec<(u64, u64, bool)> {
    let changes = compared(old, new).functions.into_iter().map(|function| function.own);
    let mut changes: Vec<_> = changes.map(|own| (own.old.samples, own.new.samples, own.is_significant())).collect();
    changes.sort();
    changes
}

#[test]
fn functions_pair_across_moved_lines_and_renamed_files() {
    let old = functions(&[("step", "/a/before.py", 3, 1000), ("load", "/a/before.py", 9, 400)]);
    let new = functions(&[("step", "/b/after.py", 40, 1050), ("load", "/b/after.py", 2, 800)]);
    assert_eq!(changes(&old, &new), [(400, 800, true), (1000, 1050, false)]);
}

#[test]
fn namesakes_stay_apart() {
    let old =
        functions(&[("run", "/a/x/tasks.py", 1, 100), ("run", "/a/y/tasks.py", 1, 900), ("run", "/a/z.py", 1, 5)]);
    let new = functions(&[("run", "/b/y/tasks.py", 7, 100), ("run", "/b/z.py", 1, 6)]);
    assert_eq!(changes(&old, &new), [(5, 6, false), (100, 0, true), (900, 100, true)]);
}

#[test]
fn a_few_samples_prove_nothing() {
    assert_eq!(changes(&functions(&[]), &functions(&[("new", "/a.py", 1, 8)])), [(0, 8, false)]);
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_changes_of_all_functions_add_up(old in any_profile(), new in any_profile()) {
        let comparison = compared(&old, &new);
        let growth: i64 = comparison.functions.iter().map(|function| function.own.growth()).sum();
        prop_assert_eq!(growth, new.total() as i64 - old.total() as i64);
        prop_assert_eq!(growth, comparison.whole.growth());
        prop_assert!(compared(&old, &old).functions.iter().all(|function| function.total.growth() == 0));
    }
}
