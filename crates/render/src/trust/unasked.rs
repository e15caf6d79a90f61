//! The time of native threads that stands under no Python line, and why.

use profile::{Activity, CallTree, FrameFlags, Layer, ModuleId, Profile, StackId, Table, state};
use rustc_hash::FxHashMap;

use crate::figures::percent;
use crate::labels::without_tags;

const NOTABLE_SHARE: f64 = 0.05;
const NOTABLE_NS: u64 = 50_000_000;

#[derive(Clone, Copy)]
enum Root {
    /// Only what starts any thread so far.
    Starting {
        has_several: bool,
    },
    Library {
        home: ModuleId,
        has_several: bool,
    },
    Other,
}

pub fn native_threads(tree: &CallTree) -> Option<String> {
    let profile = tree.profile;
    profile.functions.rows().iter().find(|function| function.layer.is_python())?;
    let roots = roots(profile);
    let (mut by_home, mut several_ns) = (FxHashMap::<ModuleId, u64>::default(), 0);
    for sample in profile.shown_samples().filter(|sample| sample.activity != Activity::OffCpu) {
        if let Root::Library { home, has_several } = roots[sample.stack] {
            *by_home.entry(home).or_default() += sample.value;
            several_ns += if has_several { sample.value } else { 0 };
        }
    }
    let whole_ns: u64 = by_home.values().sum();
    let share = |ns: u64| ns as f64 / tree.whole.value as f64;
    (whole_ns >= NOTABLE_NS && share(whole_ns) >= NOTABLE_SHARE).then_some(())?;
    let (home, home_ns) = by_home.into_iter().max_by_key(|&(home, ns)| (ns, home))?;

    let (several, own) = (
        "several Python threads were inside their library at once",
        "they had work of their own, or no Python thread was inside their library",
    );
    let why = match several_ns as f64 / whole_ns as f64 {
        ..0.1 => own.to_owned(),
        0.9.. => several.to_owned(),
        _ => format!("for {}, {several}; for the rest, {own}", percent(share(several_ns))),
    };
    Some(format!(
        "{} of the time has no Python line. It is in threads of {}{}: {why}. `report --by thread` lists them.",
        percent(share(whole_ns)),
        without_tags(profile.modules[home].name()),
        if (home_ns as f64) < 0.9 * whole_ns as f64 { " and others" } else { "" },
    ))
}

fn roots(profile: &Profile) -> Table<StackId, Root> {
    let mut roots = Table::<StackId, Root>::default();
    for stack in profile.stacks.rows() {
        let (frame, function) = (&profile.frames[stack.frame], profile.function_of(stack.frame));
        let is_system = profile.system_module(function).is_some();
        let module_name = function.module.map_or("", |module| profile.modules[module].name());
        let is_starter = is_system || module_name.starts_with("libstdc++") || module_name.starts_with("libc++");
        roots.push(match (stack.parent.map(|parent| roots[parent]), function.module) {
            // Spinning has a note of its own.
            _ if function.layer.is_python() || function.name == state::SPIN_WAIT => Root::Other,
            (None, _) if is_system => Root::Starting { has_several: frame.flags.contains(FrameFlags::SEVERAL_CALLERS) },
            (Some(Root::Starting { has_several }), Some(home)) if !is_starter => match function.layer {
                Layer::Interpreter => Root::Other,
                _ => Root::Library { home, has_several },
            },
            (above, _) => above.unwrap_or(Root::Other),
        });
    }
    roots
}
