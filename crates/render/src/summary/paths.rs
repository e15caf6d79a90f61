//! The hottest call paths, each shortened to one line.

use std::io::{self, Write};

use profile::{CallTree, FunctionId, Profile, StackId, Table, Weight};
use rustc_hash::FxHashMap;

use super::{WIDTH, hottest};
use crate::labels::Labels;
use crate::terminal::{Cut, Paint, Style, Text, cells};

const ROWS: usize = 4;
const ARROW: &str = " > ";
/// No name may crowd out the rest of its path.
const LONGEST_NAME: usize = 40;

pub fn write(tree: &CallTree, labels: &Labels, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out)?;
    Text::strong("Hottest call paths").write(style, out)?;
    for (_, (stack, weight)) in hottest(by_path(tree), |&(_, weight)| weight, tree.whole, ROWS) {
        let share = Text::default().spaces(1).then(cells::share(weight, tree.whole)).spaces(2);
        let room = style.width.unwrap_or(WIDTH).saturating_sub(share.width());
        share.then(shortened(tree.profile, labels, stack, room)).write(style, out)?;
    }
    Ok(())
}

/// One stack and the whole weight of each path. Stacks that differ only in lines or in the depth of a direct
/// recursion have the same path.
fn by_path(tree: &CallTree) -> FxHashMap<usize, (StackId, Weight)> {
    let profile = tree.profile;
    let mut known = FxHashMap::default();
    let mut paths: Table<StackId, (usize, FunctionId)> = Table::default();
    for stack in profile.stacks.rows() {
        let (function, next) = (profile.frames[stack.frame].function, known.len());
        paths.push(match stack.parent.map(|parent| paths[parent]) {
            Some(above) if above.1 == function => above,
            above => (*known.entry((above, function)).or_insert(next), function),
        });
    }
    let mut weights = FxHashMap::default();
    for (stack, weight) in tree.leaves() {
        weights.entry(paths[stack].0).or_insert((stack, Weight::default())).1 += weight;
    }
    weights
}

/// Keeps the leaf, then the frames on either side of the edge of the user's code, then the user's other frames.
fn shortened(profile: &Profile, labels: &Labels, stack: StackId, room: usize) -> Text {
    let mut frames: Vec<_> = profile.frames_down(stack).into_iter().map(|frame| &profile.frames[frame]).collect();
    frames.dedup_by_key(|frame| frame.function);
    let name = |index: usize| {
        let function = &profile.functions[frames[index].function];
        let name = match function.file.filter(|_| function.name == "<module>") {
            Some(file) => Text::new(labels.file(file), Paint::Layer(function.layer)),
            None => cells::name(function),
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

    let inward = || (0..frames.len()).rev();
    let users = || inward().filter(|&index| profile.is_users(frames[index]));
    let code = inward().find(|&index| !profile.functions[frames[index].function].is_state());
    let edge = users().next().into_iter().flat_map(|index| [index, index + 1]).filter(|&index| index < frames.len());
    let mut kept = vec![frames.len() - 1];
    for tier in [code.into_iter().chain(edge).collect(), users().collect(), inward().collect::<Vec<_>>()] {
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
