//! The hottest lines, seen from both ends: the user's Python lines that led to the time, and the code that spent it.

use std::io::{self, Write};

use profile::{CallTree, Frame, FrameFlags, FrameId, Layer, Profile, Source, Spent, Split, Weight};
use rustc_hash::FxHashMap;

use super::{hottest, is_hot};
use crate::labels::{Labels, Place};
use crate::source::Sources;
use crate::terminal::{Column, Grid, Paint, Style, Text, cells};

/// The rows of both lists together. One list may use what the other leaves.
const ROWS: usize = 10;

#[derive(Default)]
struct Spot {
    weight: Weight,
    split: Split,
    /// Several functions can share a line.
    frames: FxHashMap<FrameId, u64>,
}

impl Spot {
    fn add(&mut self, frame: FrameId, spent: Spent, weight: Weight) {
        self.weight += weight;
        self.split.add(spent, weight.ns);
        *self.frames.entry(frame).or_default() += weight.ns;
    }
}

pub fn write(tree: &CallTree, labels: &Labels, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let profile = tree.profile;
    let [python, below] = spots(tree).map(|spots| hottest(spots, |spot| spot.weight, tree.whole, ROWS));
    let has_hot = |spots: &[(Place, Spot)]| spots.iter().any(|(_, spot)| is_hot(spot.weight, tree.whole));
    let (mut python, mut below) = match (has_hot(&python), has_hot(&below)) {
        (true, false) => (python, Vec::new()),
        (false, true) => (Vec::new(), below),
        _ => (python, below),
    };
    python.truncate(ROWS - below.len().min(ROWS / 2));
    below.truncate(ROWS - python.len());

    let sources = Sources::new(profile);
    let mut grid = Grid::new([
        Column::figure(""),
        Column::path(""),
        Column::text("").optional(),
        Column::code(""),
        Column::text("").optional(),
    ]);
    let below_title = if python.is_empty() { "Hottest lines" } else { "Hottest lines below those" };
    let lists = [("Hottest Python lines", ", with the libraries that they call", python), (below_title, "", below)];
    for (title, remark, spots) in lists.into_iter().filter(|(.., spots)| !spots.is_empty()) {
        grid.across(Text::default());
        grid.across(Text::strong(title).and(remark, Paint::Faint));
        for (place, spot) in spots {
            let Some((_, frame)) = spot.frames.iter().map(|(&frame, &ns)| (ns, frame)).max() else { continue };
            let [name, text] = cells::name_and_text(profile.function_of(frame), sources.text(place));
            let share = Text::default().spaces(1).then(cells::share(spot.weight, tree.whole));
            grid.row([share, Text::plain(labels.place(place)), name, text, cells::parts(&spot.split, 2, 0.1)]);
        }
    }
    grid.write(style, out)
}

/// Each sample counts once for its Python line, and once for the user's compiled line below that, or else its leaf.
fn spots(tree: &CallTree) -> [FxHashMap<Place, Spot>; 2] {
    let profile = tree.profile;
    let is_python = |frame: &Frame| profile.functions[frame.function].layer.is_python();
    let users_python = profile.innermost(|frame| is_python(frame) && profile.is_users(frame));
    let any_python = profile.innermost(is_python);
    let users_line =
        profile.innermost(|frame| profile.is_users(frame) && (is_python(frame) || has_text(profile, frame)));
    // An accessor inlined from a library's header says less than the line that uses it.
    let working = profile.innermost(|frame| {
        !profile.functions[frame.function].is_state()
            && (!frame.flags.contains(FrameFlags::INLINED) || profile.is_users(frame))
    });
    let leaf_places = profile.frames.map(|frame| leaf_place(profile, frame));
    let spent_on = profile.spent();
    let [mut python, mut below] = [(); 2].map(|()| FxHashMap::<Place, Spot>::default());
    for sample in &profile.samples {
        let (stack, weight, spent) = (sample.stack, Weight::of(sample), spent_on(sample));
        let caller = users_python[stack].or(any_python[stack]);
        if let Some(frame) = caller {
            python.entry(Place::of(&profile.frames[frame])).or_default().add(frame, spent, weight);
        }
        let compiled = users_line[stack].filter(|&frame| !is_python(&profile.frames[frame]));
        let leaf = compiled.or(working[stack]).unwrap_or(profile.stacks[stack].frame);
        // The C library's way to wait says no more than the state beside the Python line.
        let is_telling = spent.layer() != Layer::OffCpu || caller.is_none() || compiled.is_some();
        if Some(leaf) != caller && is_telling {
            below.entry(leaf_places[leaf]).or_default().add(leaf, spent, weight);
        }
    }
    [python, below]
}

/// A library's line means little without its text, so such code is summed by function.
fn leaf_place(profile: &Profile, frame: &Frame) -> Place {
    if has_text(profile, frame) || profile.is_users(frame) { Place::of(frame) } else { Place::Function(frame.function) }
}

fn has_text(profile: &Profile, frame: &Frame) -> bool {
    frame.line > 0 && frame.file.is_some_and(|file| matches!(profile.files[file].source, Source::Bytes(_)))
}
