//! The hottest call paths, each shortened to one line.
//!
//! Whole stacks would say little: a real program spreads its time over hundreds of them. So a path is followed for as
//! long as its time stays together, and ends where that scatters.

use std::io::{self, Write};

use causes::Step;
use profile::{Branch, CallTree, Direction, Frame, Function, FunctionId, Layer, Profile, Weight};
use rustc_hash::FxHashSet;

use super::{LEAST_SHARE, WIDTH, is_hot};
use crate::labels::Labels;
use crate::terminal::{Cut, Paint, Style, Text, cells};

const ROWS: usize = 3;
/// The lists of lines say enough about less of the time than this.
const PATH_SHARE: f64 = 0.05;
const ARROW: &str = " > ";
/// No name may crowd out the rest of its path.
const LONGEST_NAME: usize = 40;
/// A library's function is worth following if it has this share of its caller's time.
const MAJOR_SHARE: f64 = 0.2;
/// A path goes on if what is worth following has this share of its time.
const TOGETHER_SHARE: f64 = 0.6;
/// Inside a library, one path below must also keep this share of it.
const FOCUSED_SHARE: f64 = 0.33;
/// That a function near the root has this share of the whole is no news, so its callees are followed all the same.
const OBVIOUS_SHARE: f64 = 0.6;
const NEARLY_ALL: f64 = 0.95;

pub fn write(tree: &CallTree, labels: &Labels, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let branches = tree.pruned_tree(Direction::TopDown, (tree.whole.value as f64 * LEAST_SHARE) as u64, usize::MAX);
    let parents = parents(&branches);
    // Paths that differ only inside an operation become one.
    let mut paths = Vec::<Path>::new();
    for (end, weight) in ends(tree, &branches, &parents).into_iter().filter(|&(_, weight)| is_hot(weight, tree.whole)) {
        let upwards = std::iter::successors(Some(end), |&branch| parents[branch]);
        let mut functions: Vec<_> = upwards.map(|branch| branches[branch].function).collect();
        functions.reverse();
        let (steps, is_closed) = causes::steps(tree.profile, &functions);
        let goes_on = !is_closed && branches[end].cost.own.share_of(weight) < NEARLY_ALL;
        match paths.iter_mut().find(|path| path.steps == steps) {
            Some(path) => {
                (path.weight, path.goes_on) = ([path.weight, weight].into_iter().sum(), path.goes_on || goes_on)
            }
            None => paths.push(Path { steps, weight, goes_on }),
        }
    }
    paths.retain(|path| path.weight.share_of(tree.whole) >= PATH_SHARE);
    paths.retain(|path| says_more_than_a_line(tree.profile, &path.steps));
    paths.sort_by_key(|path| std::cmp::Reverse(path.weight.value));
    if !paths.is_empty() {
        writeln!(out)?;
        Text::strong("Hottest call paths").write(style, out)?;
    }
    for Path { steps, weight, goes_on } in paths.into_iter().take(ROWS) {
        let tail = if goes_on { Text::faint(format!("{ARROW}…")) } else { Text::default() };
        let share = Text::default().spaces(1).then(cells::share(weight, tree)).spaces(2);
        let room = style.width.unwrap_or(WIDTH).saturating_sub(share.width() + tail.width());
        share.then(shortened(tree.profile, labels, &steps, room)).then(tail).write(style, out)?;
    }
    Ok(())
}

struct Path {
    steps: Vec<Step>,
    weight: Weight,
    /// Its time scatters over many callees.
    goes_on: bool,
}

/// The lists of lines and operations name the innermost function of the user's, and what that calls. A path must have
/// two steps beside the script itself and the interpreter's own functions.
fn says_more_than_a_line(profile: &Profile, steps: &[Step]) -> bool {
    let functions = steps.iter().map(|step| (&profile.functions[step.function], step.name.is_some()));
    let is_telling = |&(function, is_operation): &(&Function, bool)| {
        let is_runtime = function.layer == Layer::Interpreter || function.is_state();
        is_operation || function.name != "<module>" && !is_runtime
    };
    let is_programs = |step: &Step| {
        let function = &profile.functions[step.function];
        function.layer != Layer::Interpreter && !function.is_state() && profile.system_module(function).is_none()
    };
    functions.filter(is_telling).count() >= 2 && steps.iter().any(is_programs)
}

fn parents(branches: &[Branch]) -> Vec<Option<usize>> {
    let mut path = Vec::new();
    let parent_of = |(index, branch): (usize, &Branch)| {
        path.truncate(branch.depth);
        let parent = path.last().copied();
        path.push(index);
        parent
    };
    branches.iter().enumerate().map(parent_of).collect()
}

/// The branches at which paths end, with their time: the total, or the self time where other paths go on.
fn ends(tree: &CallTree, branches: &[Branch], parents: &[Option<usize>]) -> Vec<(usize, Weight)> {
    let profile = tree.profile;
    let system_module = |branch: &Branch| profile.system_module(&profile.functions[branch.function]);
    let mut worth_following = vec![Vec::new(); branches.len()];
    for (index, (branch, &parent)) in branches.iter().zip(parents).enumerate() {
        let Some(parent) = parent else { continue };
        // How the C library divides its own work is of no use to its caller.
        let is_internal = system_module(branch).is_some() && system_module(branch) == system_module(&branches[parent]);
        let share = branch.cost.total.share_of(branches[parent].cost.total);
        if is_users(profile, branch.function) || share >= if is_internal { NEARLY_ALL } else { MAJOR_SHARE } {
            worth_following[parent].push(index);
        }
    }
    // Callees come later in an outline, so this pass knows of each the heaviest path that ends in or below it.
    let mut heaviest: Vec<Weight> = branches.iter().map(|branch| branch.cost.total).collect();
    for (index, Branch { cost, .. }) in branches.iter().enumerate().rev() {
        let callees = || worth_following[index].iter().copied();
        let Some(best) = callees().map(|callee| heaviest[callee]).max_by_key(|weight| weight.value) else { continue };
        let together: Weight = callees().map(|callee| branches[callee].cost.total).chain([cost.own]).sum();
        let is_informative = callees().any(|callee| branches[callee].cost.total.share_of(cost.total) >= NEARLY_ALL)
            || best.share_of(cost.total) >= FOCUSED_SHARE
            || cost.total.share_of(tree.whole) >= OBVIOUS_SHARE
            || callees().any(|callee| is_users(profile, branches[callee].function));
        if is_informative && together.share_of(cost.total) >= TOGETHER_SHARE {
            heaviest[index] = if best.value > cost.own.value { best } else { cost.own };
        } else {
            worth_following[index].clear();
        }
    }
    let mut pending: Vec<_> = (0..branches.len()).filter(|&index| parents[index].is_none()).collect();
    let mut ends = Vec::new();
    while let Some(index) = pending.pop() {
        let (cost, callees) = (branches[index].cost, &worth_following[index]);
        ends.push((index, if callees.is_empty() { cost.total } else { cost.own }));
        pending.extend(callees);
    }
    ends
}

fn is_users(profile: &Profile, function: FunctionId) -> bool {
    profile.is_users(&Frame::of(function))
}

/// Keeps the leaf, then the calls on either side of the edge of the user's code, then the user's other functions,
/// then the last Python function and the last outside the C library: those say who waits in a `futex`.
fn shortened(profile: &Profile, labels: &Labels, steps: &[Step], room: usize) -> Text {
    let path: Vec<_> = steps.iter().map(|step| step.function).collect();
    let name = |index: usize| {
        let function = &profile.functions[path[index]];
        let name = match function.file.filter(|_| function.name == "<module>") {
            Some(file) => Text::new(labels.file(file), Paint::Layer(function.layer)),
            None if steps[index].name.is_some() => {
                Text::new(steps[index].name.as_deref().unwrap_or_default(), Paint::Layer(function.layer))
            }
            // The path has just named the enclosing function, or the one that was handed this one.
            None => match function.name.rsplit_once(".<locals>.") {
                Some((_, inner)) => Text::new(inner, Paint::Layer(function.layer)),
                None => cells::name(function),
            },
        };
        name.fit(LONGEST_NAME.min(room), Cut::End)
    };
    let draw = |kept: &[usize]| {
        let steps = kept.iter().enumerate().flat_map(|(position, &index)| {
            let expected = position.checked_sub(1).map_or(0, |before| kept[before] + 1);
            (index > expected).then(|| Text::faint("…")).into_iter().chain([name(index)])
        });
        Text::join(steps, ARROW)
    };

    // A recursion is named once.
    let mut seen = FxHashSet::default();
    let firsts: Vec<_> = (0..path.len()).filter(|&index| seen.insert(path[index])).collect();
    let inward = || firsts.iter().copied().rev();
    let users = || inward().filter(|&index| is_users(profile, path[index]));
    let code = inward().find(|&index| !profile.functions[path[index]].is_state());
    let edge = users().next().into_iter().flat_map(|index| [index, index + 1]).filter(|&index| index < path.len());
    let last = |wanted: &dyn Fn(&Function) -> bool| inward().find(|&index| wanted(&profile.functions[path[index]]));
    let python = last(&|function| function.layer.is_python());
    let caller = last(&|function| !function.is_state() && profile.system_module(function).is_none());
    let mut kept = vec![path.len() - 1];
    let tiers: [Vec<_>; 4] = [
        code.into_iter().chain(edge).collect(),
        users().collect(),
        python.into_iter().chain(caller).collect(),
        inward().collect(),
    ];
    for tier in tiers {
        for index in tier {
            let Err(position) = kept.binary_search(&index) else { continue };
            kept.insert(position, index);
            if draw(&kept).width() > room {
                kept.remove(position);
                break;
            }
        }
    }
    draw(&kept).fit(room, Cut::Start)
}
