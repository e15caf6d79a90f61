use coresample_profile::recording::{Detail, Writer, has_more_stacks, read};
use coresample_profile::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::profiles::*;

const NAMES: [&str; 9] = ["py_a", "py_b", "py_c", "lib_d", "lib_e", "vm_call", "solve", "[gc]", "import_load"];

fn file_of(stacks: &[Vec<usize>]) -> Vec<u8> {
    let mut builder = builder();
    for (index, names) in stacks.iter().enumerate() {
        let frames: Vec<_> = names.iter().map(|&name| frame(&mut builder, NAMES[name], 1)).collect();
        let stack = builder.stack_of(frames).unwrap();
        // The address keeps samples apart whose stacks become equal.
        builder.profile.samples.push(Sample { address: index as u64, ..sample(stack, 1) });
    }
    let mut writer = Writer::new(Vec::new()).unwrap();
    writer.append(&mut builder.profile).unwrap();
    writer.into_inner()
}

/// For each sample, the innermost frame of each kind that a summary names.
fn essentials(profile: &Profile) -> Vec<[Option<String>; 6]> {
    let kinds: [&[&str]; 6] = [&[""], &["py_"], &["py_", "lib_"], &["py_", "solve"], &["[gc]"], &["import_"]];
    let of_sample = |sample: &Sample| {
        let names = || profile.frames_up(sample.stack).map(|frame| profile.function_of(frame).name.clone());
        kinds.map(|starts| names().find(|name| starts.iter().any(|start| name.starts_with(start))))
    };
    profile.samples.iter().map(of_sample).collect()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn an_outline_keeps_the_leaf_the_users_line_and_the_states(stacks in vec(vec(0..NAMES.len(), 1..30), 1..10)) {
        let file = file_of(&stacks);
        let [whole, outline] = [Detail::Causes, Detail::Outline].map(|detail| read(&file[..], detail).unwrap());
        prop_assert_eq!(essentials(&outline), essentials(&whole));
    }
}

#[test]
fn the_outline_of_a_deep_recursion_is_small() {
    let path = |seed: usize| (1..200).map(|depth| (seed * depth * depth / 7 + seed / depth) % 3).collect();
    let file = file_of(&(0..200).map(path).collect::<Vec<_>>());
    assert!(has_more_stacks(&file[..], 10_000) && !has_more_stacks(&file[..], 40_000));
    assert!(read(&file[..], Detail::Outline).unwrap().stacks.len() < 100);
}
