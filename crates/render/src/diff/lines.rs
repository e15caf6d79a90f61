//! Pairing the lines of two profiles. Their numbers shift with every edit, so they are paired by their text.

use std::hash::Hash;

use profile::compare::{Change, Comparison};
use profile::{CallTree, Cost, FunctionId};
use rustc_hash::FxHashMap;

use super::Row;
use crate::labels::Place;
use crate::source::Sources;

struct Line<'a> {
    place: Place,
    function: FunctionId,
    /// The same number for a function and its counterpart in the other profile.
    pair: Option<usize>,
    cost: Cost,
    /// The file's name and lines, if the recording has the line's text.
    file: Option<(&'a str, &'a [String])>,
    index: usize,
    /// That of the function's first line.
    start: usize,
}

impl<'a> Line<'a> {
    fn text(&self) -> Option<&'a str> {
        Some(self.file?.1[self.index].trim())
    }

    /// How many lines before it in its function have the same text.
    fn repeat(&self) -> Option<usize> {
        let earlier = self.file?.1.get(self.start..self.index).unwrap_or_default();
        Some(earlier.iter().filter(|line| Some(line.trim()) == self.text()).count())
    }

    fn neighbour(&self, is_before: bool) -> Option<&'a str> {
        let (lines, has_text) = (self.file?.1, |line: &&'a String| !line.trim().is_empty());
        let found = if is_before {
            lines[..self.index].iter().rfind(has_text)
        } else {
            lines[self.index + 1..].iter().find(has_text)
        };
        found.map(|line| line.trim())
    }
}

type Unpaired<'a> = [Vec<Line<'a>>; 2];

pub fn rows(trees: [&CallTree; 2], functions: &Comparison) -> Vec<Row> {
    let sources = trees.map(|tree| Sources::new(tree.profile));
    let mut left = [0, 1].map(|side| lines(trees[side], &sources[side], &functions.pairs[side]));
    let files = left.each_ref().map(|lines| lines.iter().filter_map(|line| line.file).collect::<FxHashMap<_, _>>());
    // Whether the program on the other side has the line too, sampled or not.
    let survives = |side: usize, line: &Line| {
        let other = line.file.and_then(|(name, _)| files[1 - side].get(name));
        other.is_some_and(|lines| lines.iter().any(|other| Some(other.trim()) == line.text()))
    };

    let mut pairs = pair(&mut left, |_, line| Some((line.pair, line.text()?, line.repeat())));
    pairs.extend(pair(&mut left, |_, line| Some((line.pair, line.text()?))));
    // A line that went to another function, or whose function has a new name.
    pairs.extend(pair(&mut left, |_, line| Some((line.file?.0, line.text()?))));
    // An edited line stands beside the same line as before.
    for is_before in [true, false] {
        pairs.extend(pair(&mut left, |side, line| {
            Some((line.pair, line.neighbour(is_before).filter(|_| !survives(side, line))?))
        }));
    }
    pairs.extend(pair(&mut left, |_, line| {
        line.file.is_none().then_some((line.pair, line.index.checked_sub(line.start)))
    }));

    let [old, new] = left;
    let singles = old.into_iter().map(|line| [Some(line), None]).chain(new.into_iter().map(|line| [None, Some(line)]));
    let rows = pairs.into_iter().map(|pair| pair.map(Some)).chain(singles).map(|sides| {
        let [old, new] = sides.each_ref().map(|line| line.as_ref().map(|line| line.cost).unwrap_or_default());
        Row {
            is_in_both: (0..2)
                .any(|side| sides[side].as_ref().is_some_and(|line| sides[1 - side].is_some() || survives(side, line))),
            sides: sides.map(|line| line.map(|line| (line.function, Some(line.place)))),
            own: Change::between(trees, old.own, new.own),
            total: Change::between(trees, old.total, new.total),
        }
    });
    rows.collect()
}

fn lines<'a>(tree: &CallTree<'a>, sources: &'a Sources, pairs: &FxHashMap<FunctionId, usize>) -> Vec<Line<'a>> {
    let profile = tree.profile;
    let mut owners = FxHashMap::default();
    for ((place, function), _) in tree.by_frame(|frame| Some((Place::of(frame), frame.function))) {
        owners.entry(place).or_insert(function);
    }
    let line = |(place, cost): (Place, Cost)| {
        let function = owners[&place];
        let (file, index) = match place {
            Place::Line(id, number) => {
                let lines = sources.lines(id).ok().filter(|lines| number as usize <= lines.len());
                (lines.map(|lines| (profile.files[id].name(), lines)), number as usize - 1)
            }
            Place::Function(_) => (None, 0),
        };
        let start = (profile.functions[function].line as usize).saturating_sub(1);
        Line { place, function, pair: pairs.get(&function).copied(), cost, file, index, start }
    };
    tree.by_frame(|frame| Some(Place::of(frame))).into_iter().map(line).collect()
}

/// Takes out the lines that have the same key on both sides. Of several with one key, the heaviest go together.
fn pair<'a, K: Eq + Hash>(left: &mut Unpaired<'a>, key: impl Fn(usize, &Line<'a>) -> Option<K>) -> Vec<[Line<'a>; 2]> {
    let mut waiting = FxHashMap::<K, Vec<usize>>::default();
    for (index, line) in left[0].iter().enumerate().rev() {
        key(0, line).into_iter().for_each(|key| waiting.entry(key).or_default().push(index));
    }
    let mut old: Vec<_> = std::mem::take(&mut left[0]).into_iter().map(Some).collect();
    let mut pairs = Vec::new();
    for line in std::mem::take(&mut left[1]) {
        match key(1, &line).and_then(|key| old[waiting.get_mut(&key)?.pop()?].take()) {
            Some(partner) => pairs.push([partner, line]),
            None => left[1].push(line),
        }
    }
    left[0] = old.into_iter().flatten().collect();
    pairs
}
