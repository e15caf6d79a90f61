//! What a block's recording lacks because its agent was loaded late.

use profile::{Activity, Note, Profile, Run};

/// Less of the children's time than this may be missing: starting them, and chance.
const NEGLIGIBLE_NS: u64 = 50_000_000;

/// `children_ns` is the kernel's count for the children that ended within the block.
pub fn explain(profile: &mut Profile, children_ns: u64) {
    let on_cpu = profile.shown_samples().filter(|sample| sample.activity != Activity::OffCpu);
    let of_children = on_cpu.filter(|sample| profile.processes[profile.tracks[sample.track].process].parent.is_some());
    let missing_ns = children_ns.saturating_sub(of_children.map(|sample| sample.value).sum());
    let unsampled =
        (missing_ns > NEGLIGIBLE_NS + children_ns / 4).then_some(Note::BlockMissesChildren { ns: missing_ns });
    // These notes would give the wrong reason.
    let reworded = |note: &Note| match note {
        Note::PyPyWithoutLog => Note::PyPyStartedBeforeBlock,
        Note::NumbaWithoutLines => Note::NumbaCompiledBeforeBlock,
        other => other.clone(),
    };
    profile.runs = profile
        .runs
        .map(|run| Run { notes: run.notes.iter().map(reworded).chain(unsampled.clone()).collect(), ..run.clone() });
}
