//! The hottest lines, seen from both ends: the user's Python lines that led to the time, and the compiled lines and
//! operations of libraries that spent it.

use std::io::{self, Write};

use causes::OperationId;
use profile::{CallTree, Category, Cause, Frame, FrameId, FunctionFlags, FunctionId, Layer, Profile, Sample, Weight};
use rustc_hash::FxHashMap;

use super::sites::{Sites, has_text};
use super::{hottest, is_hot};
use crate::labels::{self, Labels, Place};
use crate::reasons::Reasons;
use crate::source::Sources;
use crate::terminal::{Column, Grid, Paint, Style, Text, cells};

/// The rows of all lists together. The first list may use what the others leave, and they what it leaves.
const ROWS: usize = 10;
/// A function of the interpreter or the C library is worth a row only with this share of the time.
const RUNTIME_SHARE: f64 = 0.05;
/// An operation is shown with a function inside it that has this share of its time.
const INNER_SHARE: f64 = 0.25;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Subject {
    Line(Place),
    /// With the backward node that it ran for.
    Operation(OperationId, Option<OperationId>),
}

#[derive(Default)]
struct Spot {
    weight: Weight,
    reasons: Reasons,
    /// Several functions can share a line, or an operation.
    functions: FxHashMap<FunctionId, u64>,
}

impl Spot {
    fn add(&mut self, function: Option<FunctionId>, sample: &Sample, category: Category) {
        self.weight += Weight::of(sample);
        self.reasons.add(sample, category);
        function.into_iter().for_each(|function| *self.functions.entry(function).or_default() += sample.value);
    }

    fn heaviest(&self) -> Option<(u64, FunctionId)> {
        self.functions.iter().map(|(&function, &value)| (value, function)).max()
    }
}

pub fn write(tree: &CallTree, sites: &Sites, labels: &Labels, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let profile = tree.profile;
    let [python, mut below] = spots(profile, sites);
    below.retain(|subject, spot| {
        let is_runtimes =
            matches!(subject, Subject::Line(_)) && spot.functions.keys().all(|&id| is_runtime(profile, id));
        python.is_empty() || !is_runtimes || spot.weight.share_of(tree.whole) >= RUNTIME_SHARE
    });
    let [python, below] = [python, below].map(|spots| hottest(spots, |spot| spot.weight, tree.whole, ROWS));
    let has_hot = |spots: &[(Subject, Spot)]| spots.iter().any(|(_, spot)| is_hot(spot.weight, tree.whole));
    let (mut python, mut below) = match (has_hot(&python), has_hot(&below)) {
        (true, false) => (python, Vec::new()),
        (false, true) => (Vec::new(), below),
        _ => (python, below),
    };
    python.truncate(ROWS - below.len().min(ROWS / 2));
    below.truncate(ROWS - python.len());
    let (below, operations): (Vec<_>, _) =
        below.into_iter().partition(|(subject, _)| matches!(subject, Subject::Line(_)));

    let sources = Sources::new(profile);
    let mut grid = Grid::new([
        Column::figure(""),
        Column::path(""),
        Column::text("").optional(),
        Column::code(""),
        Column::text(""),
    ]);
    let below_title = if python.is_empty() { "Hottest lines" } else { "Hottest lines below those" };
    let lists = [
        ("Hottest Python lines", ", with the libraries that they call", python),
        (below_title, "", below),
        ("Hottest operations", "", operations),
    ];
    for (title, remark, spots) in lists.into_iter().filter(|(.., spots)| !spots.is_empty()) {
        grid.across(Text::default());
        grid.across(Text::strong(title).and(remark, Paint::Faint));
        for (subject, spot) in spots {
            let [place, name, text] = match (subject, spot.heaviest()) {
                (Subject::Operation(id, node), _) => operation_cells(profile, sites, id, node, &spot),
                (Subject::Line(place), Some((_, function))) => {
                    let [name, text] = cells::name_and_text(&profile.functions[function], sources.text(place));
                    [Text::plain(labels.place(place)), name, text]
                }
                (Subject::Line(_), None) => continue,
            };
            let share = Text::default().spaces(1).then(cells::share(spot.weight, tree));
            grid.row([share, place, name, text, spot.reasons.text(2, 0.1)]);
        }
    }
    grid.write(style, out)
}

fn operation_cells(
    profile: &Profile,
    sites: &Sites,
    id: OperationId,
    node: Option<OperationId>,
    spot: &Spot,
) -> [Text; 3] {
    let operation = sites.operations.get(id);
    let mut text = Text::plain(&operation.name);
    if let Some(node) = node.filter(|&node| node != id) {
        text = text.and(" in ", Paint::Faint).and(&sites.operations.get(node).name, Paint::Plain);
    }
    let inner = spot.heaviest().map(|(value, id)| (value as f64 / spot.weight.value as f64, &profile.functions[id]));
    let inner = inner.filter(|(share, function)| {
        let is_same = operation.name.rsplit('.').next() == function.name.rsplit('.').next();
        *share >= INNER_SHARE && !operation.is_primitive && !is_same
    });
    if let Some((share, function)) = inner {
        text = text.and(format!(", {:.0}% in ", share * 100.0), Paint::Faint).then(cells::name(function));
    }
    let library =
        if operation.library.is_empty() { "built in".into() } else { labels::without_tags(&operation.library) };
    [Text::plain(library), Text::default(), text]
}

/// Each sample counts once for its Python line. Below that it counts for the user's compiled line, or else for the
/// operation that it was in, or else for its leaf.
fn spots(profile: &Profile, sites: &Sites) -> [FxHashMap<Subject, Spot>; 2] {
    let leaf_places = profile.frames.map(|frame| leaf_place(profile, frame));
    let inner = profile.innermost(|frame| {
        let is_named =
            !profile.functions[frame.function].flags.intersects(FunctionFlags::STATE | FunctionFlags::UNNAMED);
        is_named
            && !causes::is_internal(profile, &profile.functions[frame.function])
            && !is_runtime(profile, frame.function)
            && !frame.flags.contains(profile::FrameFlags::INLINED)
    });
    let function = |frame: FrameId| profile.frames[frame].function;
    let category_of = profile.categories();
    let [mut python, mut below] = [(); 2].map(|()| FxHashMap::<Subject, Spot>::default());
    for sample in &profile.samples {
        let (stack, category) = (sample.stack, category_of(sample));
        let (caller, leaf) = (sites.python(stack), sites.leaf(stack));
        if let Some(frame) = caller {
            let spot = python.entry(Subject::Line(Place::of(&profile.frames[frame]))).or_default();
            spot.add(Some(function(frame)), sample, category);
        }
        let (subject, frame) = match (sites.compiled(stack), sites.operations.innermost(stack)) {
            (Some(frame), _) => (Subject::Line(leaf_places[frame]), Some(frame)),
            // The cause beside the Python line says all.
            _ if caller.is_some() && sample.cause.is_some_and(|cause| cause <= Cause::GarbageCollection) => continue,
            (None, Some(id)) => (Subject::Operation(id, sites.operations.backward_node(stack)), inner[stack]),
            // So does the state, for the C library's way to wait.
            _ if caller.is_some() && category.layer() == Layer::OffCpu => continue,
            _ if matches!(sample.cause, Some(Cause::Bytecode | Cause::Allocation))
                && caller.is_some()
                && is_runtime(profile, function(leaf)) =>
            {
                continue;
            }
            _ if Some(leaf) == caller => continue,
            _ => (Subject::Line(leaf_places[leaf]), Some(leaf)),
        };
        below.entry(subject).or_default().add(frame.map(function), sample, category);
    }
    [python, below]
}

fn is_runtime(profile: &Profile, function: FunctionId) -> bool {
    let function = &profile.functions[function];
    function.layer == Layer::Interpreter || profile.system_module(function).is_some()
}

/// A library's line means little without its text, so such code is summed by function.
fn leaf_place(profile: &Profile, frame: &Frame) -> Place {
    if has_text(profile, frame) || profile.is_users(frame) { Place::of(frame) } else { Place::Function(frame.function) }
}
