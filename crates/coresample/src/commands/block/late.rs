//! What a block's recording lacks because its agent was loaded late.

use profile::{Activity, Profile, Run, notes};

/// A note that would give the wrong reason, and what to say in its place.
const REASONS: [(&str, &str); 2] = [
    (
        notes::PYPY_WITHOUT_LOG,
        "PyPy's compiled code has no lines, since its JIT log can only be asked for at the start. \
         Run the program under `coresample run --paused` to get them.",
    ),
    (
        notes::NUMBA_WITHOUT_LINES,
        "Some Numba functions have names but no lines. Those that are compiled after `%load_ext coresample`, \
         or after the first block has begun, have both.",
    ),
];
/// Less of the children's time than this may be missing: starting them, and chance.
const NEGLIGIBLE_NS: u64 = 50_000_000;

/// `children_ns` is the kernel's count for the children that ended within the block.
pub fn explain(profile: &mut Profile, children_ns: u64) {
    let on_cpu = profile.samples.iter().filter(|sample| sample.activity != Activity::OffCpu);
    let of_children =
        on_cpu.filter(|sample| profile.processes[profile.threads[sample.thread].process].parent.is_some());
    let missing_ns = children_ns.saturating_sub(of_children.map(|sample| sample.weight_ns).sum());
    let unsampled = (missing_ns > NEGLIGIBLE_NS + children_ns / 4).then(|| {
        format!(
            "Child processes used about {:.1} s of CPU time that is not in this profile. A block samples only new \
             children that are forked or run the same Python; `coresample run` samples all.",
            missing_ns as f64 / 1e9
        )
    });
    let reworded = |note: &String| {
        let known = REASONS.iter().find(|(wrong, _)| note == wrong);
        known.map_or_else(|| note.clone(), |(_, text)| text.to_string())
    };
    profile.runs = profile
        .runs
        .map(|run| Run { notes: run.notes.iter().map(reworded).chain(unsampled.clone()).collect(), ..run.clone() });
}
