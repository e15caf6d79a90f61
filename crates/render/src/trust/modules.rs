//! Notes on hot modules that lack symbols, lines or unwind tables, each with its cure.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use profile::*;

use crate::figures::percent;
use crate::labels;

/// A module gets a note when what it lacks concerns this share of the time.
const HOT_SHARE: f64 = 0.05;
/// A library gets one only for its lack of names, and only with this share.
const LIBRARY_SHARE: f64 = 0.25;
/// Gaps are rarer than missing lines, and worse.
const BROKEN_SHARE: f64 = 0.01;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lack {
    Unwinding,
    Names,
    Lines,
    CythonLines,
}

/// Where a module came from, which decides the cure.
enum Provider<'a> {
    Distribution,
    Interpreter,
    Package(&'a str),
    /// A wheel or an environment carries another project's library.
    Bundle,
    User,
}

pub fn shortcomings(tree: &CallTree) -> Vec<String> {
    let profile = tree.profile;
    let mut concerned = BTreeMap::<(ModuleId, Lack), Weight>::new();
    let code = profile.innermost_code();
    let stranded = stranded_frames(profile);
    for (stack, weight) in tree.leaves() {
        // No line of a pool's waiting loop, or of the C library's waits, would help anyone.
        // Nor would those of an allocator, in which every sample of the heap ends.
        let is_working = !profile.metric.is_heap()
            && profile.function_of(profile.stacks[stack].frame).name != state::SPIN_WAIT
            && profile.leaf_layer(stack) != Layer::OffCpu;
        let leaf = code[stack]
            .filter(|_| is_working)
            .into_iter()
            .flat_map(|frame| lacks(profile, frame).map(move |lack| (frame, lack)));
        for (frame, lack) in leaf.chain(stranded[stack].map(|frame| (frame, Lack::Unwinding))) {
            if let Some(module) = profile.function_of(frame).module {
                *concerned.entry((module, lack)).or_default() += weight;
            }
        }
    }
    let is_hot = |lack, weight: Weight| {
        // A handful of samples says little about what is hot.
        weight.samples >= 10
            && weight.share_of(tree.whole) >= if lack == Lack::Unwinding { BROKEN_SHARE } else { HOT_SHARE }
    };
    let mut hot: Vec<_> = concerned.into_iter().filter(|&((_, lack), weight)| is_hot(lack, weight)).collect();
    hot.sort_by_key(|&((_, lack), weight)| (lack != Lack::Unwinding, Reverse(weight.value)));
    // The cure for missing names brings the lines too.
    let nameless: Vec<_> = hot.iter().filter(|((_, lack), _)| *lack == Lack::Names).map(|((id, _), _)| *id).collect();
    hot.retain(|((module, lack), _)| *lack != Lack::Lines || !nameless.contains(module));
    // Few can rebuild a library, and its operations have names without that.
    let is_users = |module| {
        profile
            .frames
            .rows()
            .iter()
            .any(|frame| profile.functions[frame.function].module == Some(module) && profile.is_users(frame))
    };
    hot.retain(|&((module, lack), weight)| {
        lack == Lack::Unwinding
            || is_users(module)
            || lack == Lack::Names && weight.share_of(tree.whole) >= LIBRARY_SHARE
    });
    hot.into_iter()
        .map(|((module, lack), weight)| sentence(profile, module, lack, weight.share_of(tree.whole)))
        .collect()
}

/// Whether the recorder's note is about a library in which hardly any time was spent.
pub fn concerns_cold_library(tree: &CallTree, note: &Note) -> bool {
    let profile = tree.profile;
    let is_named = profile.modules.map(|module| note.library() == Some(module.name()));
    let time_in_them = || {
        let costs =
            tree.by_frame(|frame| profile.functions[frame.function].module.filter(|&id| is_named[id]).map(drop));
        costs.first().map_or(0.0, |(_, cost)| cost.total.share_of(tree.whole))
    };
    // Someone else's library must do much work itself. Passing calls on, as in an import, does not count.
    let is_busy = || {
        let (code, is_in_them) = (profile.innermost_code(), |frame: &Frame| {
            profile.functions[frame.function].module.is_some_and(|id| is_named[id])
        });
        let is_installed = |(id, module): (_, &Module)| !is_named[id] || profile.is_installed_module(&module.path);
        !profile.modules.iter().all(is_installed)
            || profile.frames.rows().iter().any(|frame| is_in_them(frame) && profile.is_users(frame))
            || tree.share_ending_in(|stack| code[stack].is_some_and(|frame| is_in_them(&profile.frames[frame])))
                >= LIBRARY_SHARE
    };
    is_named.rows().contains(&true) && (time_in_them() < BROKEN_SHARE || !is_busy())
}

fn lacks(profile: &Profile, frame: FrameId) -> impl Iterator<Item = Lack> {
    let (function, Frame { file, line, .. }) = (profile.function_of(frame), profile.frames[frame]);
    let is_c = |file: FileId| [".c", ".cpp", ".cxx"].iter().any(|ending| profile.files[file].path.ends_with(ending));
    let lines = match function.layer {
        // Cython's own helpers come from no line of a `.pyx`.
        Layer::Cython if function.name.starts_with("__Pyx") || function.name.starts_with("__pyx") => None,
        Layer::Cython if line == 0 || file.is_none_or(is_c) => Some(Lack::CythonLines),
        // Few people want lines inside the interpreter or the C library: the function's name says enough.
        Layer::Native if line == 0 && profile.system_module(function).is_none() => Some(Lack::Lines),
        _ => None,
    };
    function.flags.contains(FunctionFlags::UNNAMED).then_some(Lack::Names).into_iter().chain(lines)
}

/// For each stack with a gap whose cause lies in a module, the frame whose caller could not be found.
fn stranded_frames(profile: &Profile) -> Table<StackId, Option<FrameId>> {
    const CAUSES: [&str; 4] =
        [state::NO_UNWIND_TABLE, state::BAD_RETURN_ADDRESS, state::LOST_REGISTER, state::STACK_SWITCH];
    let mut states: Table<StackId, (bool, Option<FrameId>)> = Table::default();
    for &Stack { parent, frame } in profile.stacks.rows() {
        let (in_gap, stranded) = parent.map_or((false, None), |parent| states[parent]);
        let function = profile.function_of(frame);
        states.push(match function.is_state() {
            true => (in_gap || CAUSES.contains(&function.name.as_str()), stranded),
            false => (false, if in_gap { Some(frame) } else { stranded }),
        });
    }
    states.map(|&(_, stranded)| stranded)
}

fn sentence(profile: &Profile, id: ModuleId, lack: Lack, share: f64) -> String {
    let module = &profile.modules[id];
    let name = labels::without_tags(module.name());
    let share = format!("{} of the {}", percent(share), profile.unit().quantity());
    let (provider, is_go) = (provider(profile, id), module.flags.contains(ModuleFlags::GO));
    let cure = cure(profile, id);
    match lack {
        Lack::Names => format!("{share} has no symbols, in {name}: {cure}."),
        Lack::Lines => format!("{share} has no line numbers, in {name}: {cure}."),
        Lack::CythonLines => {
            format!("{share} has no .pyx lines, in {name}: {cure}, and keep the generated C.")
        }
        Lack::Unwinding if is_go && module.flags.contains(ModuleFlags::LINES) => {
            format!("{share} lacks some callers in {name}, because Go switches stacks.")
        }
        Lack::Unwinding if is_go => format!("{share} lacks callers, because {name} is stripped: {cure}."),
        // Only a module's author can change how it is built or what its assembly code says.
        Lack::Unwinding => match (module.flags.contains(ModuleFlags::UNWIND_TABLES), provider) {
            (true, Provider::User) => format!(
                "{share} lacks callers, because unwinding stopped in {name}: \
                 if it has assembly code, give that .cfi directives."
            ),
            (true, _) => format!("{share} lacks callers, because the unwind tables of {name} are incomplete."),
            (false, Provider::User) => format!(
                "{share} lacks callers, because {name} has no unwind tables: \
                 build it with -fasynchronous-unwind-tables."
            ),
            (false, _) => format!("{share} lacks callers, because {name} has no unwind tables."),
        },
    }
}

/// What would give a module's code its source lines, if anything would.
pub fn cure_for_lines(profile: &Profile, id: ModuleId) -> Option<String> {
    let module = &profile.modules[id];
    (!module.flags.contains(ModuleFlags::TRANSLATED) && !module.path.starts_with('[')).then(|| cure(profile, id))
}

fn cure(profile: &Profile, id: ModuleId) -> String {
    let flags = profile.modules[id].flags;
    match provider(profile, id) {
        _ if flags.contains(ModuleFlags::GO) => "build it without -ldflags \"-s -w\"".into(),
        _ if flags.contains(ModuleFlags::TRANSLATED) => "give Nuitka --unstripped".into(),
        Provider::Distribution => "install its -dbgsym or -debuginfo package".into(),
        Provider::Interpreter => "use a Python that is not stripped".into(),
        Provider::Bundle => "use a build of that library with -g".into(),
        // A path tells only the name to import, and `sklearn` is not what one installs.
        Provider::Package(package) => format!("rebuild the package that has {package} with -g"),
        Provider::User => "build it with -g, and do not strip it".into(),
    }
}

fn provider(profile: &Profile, id: ModuleId) -> Provider<'_> {
    let Module { path, flags, .. } = &profile.modules[id];
    let interprets = |function: &Function| function.module == Some(id) && function.layer == Layer::Interpreter;
    let is_distributed = ["/usr/lib", "/usr/bin/", "/lib"].iter().any(|prefix| path.starts_with(prefix));
    match origin::import_path(path).map(|path| path.split(['/', '.']).next().unwrap_or(path)) {
        _ if is_distributed || flags.contains(ModuleFlags::SYSTEM) => Provider::Distribution,
        _ if path.contains(".libs/") => Provider::Bundle,
        Some("lib-dynload") => Provider::Interpreter,
        Some(package) => Provider::Package(package),
        None if profile.functions.rows().iter().any(interprets) => Provider::Interpreter,
        None if profile.is_installed_module(path) => Provider::Bundle,
        None => Provider::User,
    }
}
