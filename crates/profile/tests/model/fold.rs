use coresample_profile::*;
use proptest::prelude::*;

use crate::profiles::*;

fn folded(stack: &str) -> String {
    stacks(&fold_plumbing(profile_of(&[(stack, 1)]))).remove(0)
}

#[test]
fn plumbing_between_frames_goes() {
    assert_eq!(folded("py_a;vm_call;vm_eval;py_b;vm_call;glue_wrap;c_a"), "py_a;py_b;c_a");
}

#[test]
fn the_interpreters_work_at_the_leaf_stays() {
    assert_eq!(folded("py_a;vm_sort;vm_compare"), "py_a;vm_sort;vm_compare");
    assert_eq!(folded("py_a;vm_alloc;libc_mmap;[kernel]"), "py_a;vm_alloc;libc_mmap;[kernel]");
    assert_eq!(folded("py_a;glue_wrap"), "py_a;glue_wrap");
}

#[test]
fn inlined_accessors_count_for_their_caller() {
    assert_eq!(folded("py_a;inline_incref;inline_immortal"), "py_a");
    assert_eq!(folded("py_a;inline_decref;vm_free;inline_type"), "py_a;vm_free");
    assert_eq!(folded("py_a;inline_incref;[kernel]"), "py_a;[kernel]");
    assert_eq!(folded("inline_incref"), "inline_incref");
    assert_eq!(folded("py_a;c_a;inlined_decref;vm_free"), "py_a;c_a;vm_free");
}

#[test]
fn an_import_is_one_frame_until_it_does_work() {
    let import = "import_find;vm_call;import_load;vm_exec";
    assert_eq!(folded(&format!("py_a;{import};py_b;{import};c_a")), "py_a;import_find;py_b;import_find;c_a");
    assert_eq!(folded("py_a;import_find;import_load;vm_compile"), "py_a;import_find;import_load;vm_compile");
    assert_eq!(folded(&format!("libc_start;vm_main;{import};py_a")), "import_find;py_a");
}

#[test]
fn bridges_to_c_are_plumbing() {
    assert_eq!(folded("py_a;ffi_call;c_a;ffi_closure;py_b;ffi_prepare"), "py_a;c_a;py_b;ffi_prepare");
}

#[test]
fn startup_goes_once_python_follows() {
    assert_eq!(folded("libc_start;vm_main;py_a"), "py_a");
    assert_eq!(folded("libc_start;vm_main;vm_init"), "libc_start;vm_main;vm_init");
    assert_eq!(folded("libc_start;c_host;vm_run;py_a"), "libc_start;c_host;py_a");
}

#[test]
fn a_stack_of_100_000_frames_folds() {
    let profile = deep_profile(100_000);
    assert_eq!(stacks(&fold_plumbing(profile.clone())), stacks(&profile));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn only_plumbing_goes_and_the_leaf_stays(recorded in any_profile()) {
        let view = fold_plumbing(recorded.clone());
        prop_assert_eq!(view.samples.len(), recorded.samples.len());
        for (before, after) in recorded.samples.iter().zip(&view.samples) {
            prop_assert_eq!(*before, Sample { stack: before.stack, ..*after });
            let (before, after) = (names(&recorded, before.stack), names(&view, after.stack));
            prop_assert_eq!(before.last(), after.last());
            let mut rest = before.iter();
            prop_assert!(after.iter().all(|name| rest.any(|other| other == name)), "{after:?} is not within {before:?}");
            let is_lasting = |name: &&&str| !["vm_", "glue_", "libc_"].iter().any(|prefix| name.starts_with(prefix));
            prop_assert!(before.iter().filter(is_lasting).eq(after.iter().filter(is_lasting)));
        }
        prop_assert!(view.stacks.iter().all(|(id, stack)| stack.parent < Some(id)));
    }

    #[test]
    fn folding_twice_changes_nothing(recorded in any_profile()) {
        let once = fold_plumbing(recorded);
        prop_assert_eq!(stacks(&fold_plumbing(once.clone())), stacks(&once));
    }
}

#[test]
fn generated_code_gets_the_file_of_its_lines_only_if_they_agree() {
    let mut builder = builder();
    let [one, other] = ["a.py", "b.py"]
        .map(|path| Some(builder.file(SourceFile { path: path.into(), source: Source::Bytes(Vec::new()) })));
    for (name, layer, files) in [
        ("step", Layer::Numba, [None, one, one]),
        ("mixed", Layer::Numba, [one, other, one]),
        ("in_a_library", Layer::Native, [one, one, one]),
    ] {
        let function = builder.function(Function::new(name, layer));
        (1..).zip(files).for_each(|(line, file)| _ = builder.frame(Frame { file, line, ..Frame::of(function) }));
    }
    assert_eq!(place_generated(builder.profile).functions.map(|function| function.file).rows(), [one, None, None]);
}
