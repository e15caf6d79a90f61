//! Time by layer and state, and the lines that held the GIL while others waited for it.

use std::io::{self, Write};

use profile::{CallTree, Category, Layer, Profile, TrackTotal, state};

use crate::figures::percent;
use crate::labels::{Labels, Place};
use crate::source::Sources;
use crate::terminal::{Column, Grid, Paint, Style, Text, cells};

const HOLDERS: usize = 3;
const LEAST_SHARE: f64 = 0.005;

/// `Python 30.1%   native 9.9%`, and under that what the rest waited for.
pub fn write_split(time: &TrackTotal, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let running = time.split.shares().into_iter().filter(|(category, _)| category.layer() != Layer::OffCpu);
    write_entries(Text::default(), running, style, out)?;
    write(time, style, out)
}

/// Nothing, unless there is time off the CPU or in MPI.
pub fn write(time: &TrackTotal, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let waiting = || time.split.shares().into_iter().filter(|(category, _)| category.layer() == Layer::OffCpu);
    let off_cpu: f64 = waiting().map(|(_, share)| share).sum();
    if off_cpu > 0.0 {
        let causes = || waiting().filter(|(category, _)| matches!(category, Category::Waiting(_)));
        let colon = if causes().next().is_some() { ":" } else { "" };
        let title = entry(Category::In(Layer::OffCpu), off_cpu).and(colon, Paint::Plain).spaces(2);
        write_entries(title, causes(), style, out)?;
    }
    if time.mpi_wait_ns > 0 {
        let share = percent(time.mpi_wait_ns as f64 / time.weight.value as f64);
        Text::plain(format!("{share} of the time is spent waiting in MPI")).write(style, out)?;
    }
    Ok(())
}

fn entry(category: Category, share: f64) -> Text {
    cells::category(category).and(format!(" {}", percent(share)), Paint::Plain)
}

fn write_entries(
    mut line: Text,
    shares: impl Iterator<Item = (Category, f64)>,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<()> {
    for entry in shares.map(|(category, share)| entry(category, share)) {
        if style.width.is_some_and(|width| line.width() + entry.width() > width) {
            std::mem::take(&mut line).write(style, out)?;
        }
        line = line.then(entry).spaces(3);
    }
    if line.width() > 0 { line.write(style, out) } else { Ok(()) }
}

/// With a blank line above, if there are any.
pub fn write_gil_holders(tree: &CallTree, labels: &Labels, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let profile = tree.profile;
    let mut holders = tree.by_frame(|frame| state::gil_holder(&profile.functions[frame.function]));
    holders.retain(|(_, cost)| cost.total.share_of(tree.whole) >= LEAST_SHARE);
    if holders.is_empty() {
        return Ok(());
    }
    let sources = Sources::new(profile);
    let mut grid = Grid::new([Column::figure(""), Column::path(""), Column::text(""), Column::code("")]);
    grid.across(Text::default());
    grid.across(Text::strong("Lines that held the GIL").and(", by the time that other threads waited", Paint::Faint));
    for ((name, line), cost) in holders.into_iter().take(HOLDERS) {
        let place = place_of(profile, name, line);
        grid.row([
            Text::default().spaces(1).then(cells::share(cost.total, tree)),
            Text::plain(place.map_or(line.to_owned(), |place| labels.place(place))),
            Text::new(name, Paint::Layer(Layer::Python)),
            Text::plain(place.and_then(|place| sources.text(place)).unwrap_or_default().trim()),
        ]);
    }
    grid.write(style, out)
}

/// The state has only the file's name, which may fit several.
fn place_of(profile: &Profile, function: &str, line: &str) -> Option<Place> {
    let (file, line) = line.rsplit_once(':')?;
    let line: u32 = line.parse().ok()?;
    let fitting = profile.frames.rows().iter().filter(|frame| {
        frame.line == line
            && profile.functions[frame.function].name == function
            && frame.file.is_some_and(|id| profile.files[id].name() == file)
    });
    let mut places = fitting.map(Place::of);
    places.next().filter(|&first| places.all(|other| other == first))
}
