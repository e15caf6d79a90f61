use coresample_profile::*;
use proptest::prelude::*;

use crate::profiles::*;

fn outline(profile: &Profile, direction: Direction, least: u64, levels: usize) -> Vec<String> {
    let describe = |branch: Branch| {
        let (name, Cost { own, total }) = (&profile.functions[branch.function].name, branch.cost);
        let mark = if branch.recursive { "*" } else { "" };
        format!("{}{name}{mark} {}/{}", " ".repeat(branch.depth), own.samples, total.samples)
    };
    CallTree::new(profile).pruned_tree(direction, least, levels).into_iter().map(describe).collect()
}

fn equal_samples(count: u32) -> Weight {
    Weight::of(&sample(StackId(0), count))
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn functions_agree_with_counting_sample_by_sample(profile in any_profile()) {
        let tree = CallTree::new(&profile);
        let functions = tree.functions();
        for (id, cost) in &functions {
            let name = profile.functions[*id].name.as_str();
            prop_assert_eq!(cost.own.value, weight_where(&profile, |names| names.last() == Some(&name)));
            prop_assert_eq!(cost.total.value, weight_where(&profile, |names| names.contains(&name)));
        }
        prop_assert_eq!(functions.len(), profile.functions.len());
        prop_assert_eq!(tree.whole.value, profile.total());
        prop_assert!(functions.is_sorted_by(|a, b| a.1.own.value >= b.1.own.value));
    }

    #[test]
    fn calls_agree_with_counting_sample_by_sample(profile in any_profile()) {
        for (call, cost) in CallTree::new(&profile).calls() {
            let pair = [call.caller, call.callee].map(|id| profile.functions[id].name.as_str());
            prop_assert_eq!(cost.total.value, weight_where(&profile, |names| names.windows(2).any(|two| two == pair)));
        }
    }

    #[test]
    fn each_branch_has_the_time_of_its_path(profile in any_profile(), top_down: bool) {
        let direction = if top_down { Direction::TopDown } else { Direction::BottomUp };
        let branches = CallTree::new(&profile).pruned_tree(direction, 0, usize::MAX);
        let mut path = Vec::new();
        for branch in &branches {
            path.truncate(branch.depth);
            path.push(profile.functions[branch.function].name.as_str());
            let expected_ns = weight_where(&profile, |names| {
                let mut names = names.to_vec();
                names.dedup();
                if !top_down {
                    names.reverse();
                }
                names.starts_with(&path)
            });
            prop_assert_eq!(branch.cost.total.value, expected_ns);
        }
        prop_assert_eq!(branches.iter().map(|branch| branch.cost.own.value).sum::<u64>(), profile.total());
    }
}

#[test]
fn outlines_merge_direct_recursion_and_are_pruned() {
    let profile = profile_of(&[("py_a;py_b;py_b;c_a", 50), ("py_a;py_b", 10), ("py_a;c_a", 30), ("py_a;c_b", 1)]);
    assert_eq!(
        outline(&profile, Direction::TopDown, 2 * MS, 9),
        ["py_a 0/91", " py_b* 10/60", "  c_a 50/50", " c_a 30/30"]
    );
    assert_eq!(
        outline(&profile, Direction::BottomUp, 2 * MS, 2),
        ["c_a 80/80", " py_b* 0/50", " py_a 0/30", "py_b* 10/10", " py_a 0/10"]
    );
}

#[test]
fn a_stack_of_100_000_frames_counts_once() {
    let profile = deep_profile(100_000);
    let tree = CallTree::new(&profile);
    assert_eq!(tree.functions().iter().map(|(_, cost)| cost.total.value).collect::<Vec<_>>(), [10 * MS; 2]);
    assert_eq!(tree.calls().iter().map(|(_, cost)| cost.total.value).collect::<Vec<_>>(), [10 * MS; 2]);
    assert_eq!(tree.pruned_tree(Direction::BottomUp, 0, usize::MAX).len(), 100_000);
}

#[test]
fn margins_follow_the_binomial_law() {
    let margin = |part, whole| equal_samples(part).margin_in(equal_samples(whole), Metric::Time);
    assert!((margin(500, 1000) - 0.031).abs() < 0.0005);
    assert!((margin(5000, 100_000) - 0.00135).abs() < 0.00005);
    assert!(margin(5, 5) > 0.2 && margin(0, 5) > 0.2);
    assert_eq!(margin(0, 0), 0.0);
}

#[test]
fn few_heavy_samples_are_less_certain_than_many_light_ones() {
    let heavy = Weight::of(&Sample { count: 125, ..sample(StackId(0), 500) });
    let whole = |part: Weight| [part, equal_samples(500)].into_iter().sum();
    let ratio = heavy.margin_in(whole(heavy), Metric::Time)
        / equal_samples(500).margin_in(whole(equal_samples(500)), Metric::Time);
    assert!((ratio - 2.5f64.sqrt()).abs() < 0.02, "{ratio}");
}
