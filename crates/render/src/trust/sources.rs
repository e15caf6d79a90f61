//! Notes on hot code whose text is not shown.

use std::collections::BTreeMap;

use profile::{CallTree, FileId, Frame, FrameFlags, Layer, Note, Source, Table, Weight};

use crate::figures::percent;

/// A file gets a note when this share of the whole ends in it, or in the libraries that it calls.
const HOT_SHARE: f64 = 0.02;
const NAMED_FILES: usize = 3;

/// One sentence for each reason.
pub fn without_text(tree: &CallTree) -> Vec<String> {
    let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
    for (file, _) in hot_files(tree).iter().filter(|&(_, &is_hot)| is_hot) {
        let file = &tree.profile.files[file];
        if let Source::Unavailable(reason) = &file.source
            && reason != profile::NO_SOURCE
            && !file.path.starts_with('<')
            && !file.path.is_empty()
        {
            by_reason.entry(reason).or_default().push(file.name());
        }
    }
    let sentence = |(reason, mut names): (&str, Vec<&str>)| {
        names.sort_unstable();
        names.dedup();
        let more = names.split_off(names.len().min(NAMED_FILES)).len();
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        format!("No text is shown for {}{more}: {reason}.", names.join(", "))
    };
    by_reason.into_iter().map(sentence).collect()
}

/// For the user's Python that was compiled ahead of time.
pub fn compiled_without_lines(tree: &CallTree) -> Option<String> {
    let profile = tree.profile;
    let is_python = |frame: &Frame| profile.functions[frame.function].layer == Layer::Python;
    let users = profile.innermost(|frame| is_python(frame) && profile.is_users(frame));
    let is_compiled = |frame: Frame| frame.line == 0 && frame.flags.contains(FrameFlags::COMPILED);
    let share = tree.share_ending_in(|stack| users[stack].is_some_and(|frame| is_compiled(profile.frames[frame])));
    (share >= HOT_SHARE).then(|| {
        let (share, quantity) = (percent(share), profile.unit().quantity());
        format!(
            "{share} of the {quantity} has no lines, since Nuitka and mypyc keep none: profile that code uncompiled."
        )
    })
}

/// Whether the recorder's note is about a file in which hardly any time was spent.
pub fn concerns_cold_file(tree: &CallTree, note: &Note) -> bool {
    let Note::SourceWrittenMeanwhile { path } = note else { return false };
    !hot_files(tree).iter().any(|(file, &is_hot)| is_hot && tree.profile.files[file].path == *path)
}

/// Those whose lines a summary lists: the user's innermost ones, or else the innermost ones of Python.
fn hot_files(tree: &CallTree) -> Table<FileId, bool> {
    let profile = tree.profile;
    let is_python = |frame: &Frame| profile.functions[frame.function].layer.is_python();
    let users = profile.innermost(|frame| frame.line > 0 && profile.is_users(frame));
    let users_python = profile.innermost(|frame| is_python(frame) && profile.is_users(frame));
    let any_python = profile.innermost(is_python);
    let mut weights = profile.files.map(|_| Weight::default());
    for (stack, weight) in tree.leaves() {
        let file_of = |frame| profile.file_of(&profile.frames[frame]);
        let python = users_python[stack].or(any_python[stack]).and_then(file_of);
        let compiled = users[stack].and_then(file_of).filter(|&file| Some(file) != python);
        python.into_iter().chain(compiled).for_each(|file| weights[file] += weight);
    }
    weights.map(|weight| weight.share_of(tree.whole) >= HOT_SHARE)
}
