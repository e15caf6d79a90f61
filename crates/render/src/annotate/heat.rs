//! The time of each source file and each of its lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use profile::{CallTree, Causes, Cost, FileId, Frame, FunctionId, Layer, Source, Split, Weight};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Annotator;

pub struct FileHeat {
    pub id: FileId,
    pub cost: Cost,
    pub is_users: bool,
    pub lines: BTreeMap<u32, LineHeat>,
}

pub struct LineHeat {
    pub cost: Cost,
    /// The time for which no frame nearer the leaf has text to show.
    pub innermost: Weight,
    /// The total time, by what it was spent on.
    pub split: Split,
    /// Of the time that the line answers for.
    pub causes: Causes,
    /// The function with the most time on this line.
    pub function: FunctionId,
}

pub fn line_of(frame: &Frame) -> Option<(FileId, u32)> {
    frame.file.filter(|_| frame.line > 0).map(|file| (file, frame.line))
}

impl Annotator<'_> {
    /// The wanted files that have time on some line: the user's first, then by falling time.
    pub(super) fn files(&self) -> Vec<FileHeat> {
        let (profile, tree) = (self.profile, &self.tree);
        let costs: FxHashMap<_, _> = tree.by_frame(line_of).into_iter().collect();
        let innermost = self.innermost_weights();
        let mut lines = profile.files.map(|_| BTreeMap::new());
        for ((place @ (file, line), function), _) in tree.by_frame(|frame| Some((line_of(frame)?, frame.function))) {
            let (cost, innermost) = (costs[&place], innermost.get(&place).copied().unwrap_or_default());
            lines[file].entry(line).or_insert(LineHeat {
                cost,
                innermost,
                split: Split::default(),
                causes: Default::default(),
                function,
            });
        }
        for &((file, line), function) in self.beside.iter().flat_map(|beside| &beside.functions) {
            let (cost, innermost, split, causes) = Default::default();
            lines[file].entry(line).or_insert(LineHeat { cost, innermost, split, causes, function });
        }
        for ((file, line), causes) in self.causes() {
            lines[file].entry(line).and_modify(|heat| heat.causes = causes);
        }
        let category_of = profile.categories();
        for (category, _) in profile.overall().split.shares() {
            let part = CallTree::of_samples(profile, |sample| category_of(sample) == category);
            for ((file, line), cost) in part.by_frame(line_of) {
                lines[file].entry(line).and_modify(|heat| heat.split.add(category, cost.total.value));
            }
        }

        let mut is_users = profile.files.map(|_| false);
        for frame in profile.frames.rows().iter().filter(|frame| profile.is_users(frame)) {
            frame.file.into_iter().for_each(|file| is_users[file] = true);
        }
        let mut wanted = tree.by_frame(|frame| line_of(frame).map(|(file, _)| file));
        let weighed: FxHashSet<_> = wanted.iter().map(|&(id, _)| id).collect();
        let only_beside = lines.iter().filter(|(id, lines)| !lines.is_empty() && !weighed.contains(id));
        wanted.extend(only_beside.map(|(id, _)| (id, Cost::default())));
        wanted.retain(|&(id, _)| self.is_wanted(Some(id)));
        let heat = |(id, cost)| FileHeat { id, cost, is_users: is_users[id], lines: std::mem::take(&mut lines[id]) };
        let mut files: Vec<_> = wanted.into_iter().map(heat).collect();
        files.sort_by_cached_key(|file| {
            let innermost = file.lines.values().map(|heat| heat.innermost.value).sum();
            Reverse((file.is_users, if file.is_users { file.cost.total.value } else { innermost }))
        });
        files
    }

    /// A sample counts for the user's innermost line, for the user's innermost Python line, and for the innermost line
    /// that has text. Lines that only lead to those get no cause.
    fn causes(&self) -> FxHashMap<(FileId, u32), Causes> {
        let profile = self.profile;
        let is_python = |frame: &Frame| profile.functions[frame.function].layer.is_python();
        let has_text = |(file, _): (FileId, u32)| matches!(profile.files[file].source, Source::Bytes(_));
        let answering = [
            profile.innermost(|frame| profile.is_users(frame) && line_of(frame).is_some()),
            profile.innermost(|frame| profile.is_users(frame) && is_python(frame)),
            profile.innermost(|frame| line_of(frame).is_some_and(has_text)),
        ];
        let mut found = FxHashMap::<_, Causes>::default();
        for sample in profile.shown_samples() {
            let lines =
                answering.each_ref().map(|frames| frames[sample.stack].and_then(|id| line_of(&profile.frames[id])));
            for (index, line) in lines.iter().enumerate() {
                if let Some(line) = line.filter(|_| !lines[..index].contains(line)) {
                    found.entry(line).or_default().add(sample);
                }
            }
        }
        found
    }

    /// A Python file counts even without its text, so that the listing can say why it has none.
    fn innermost_weights(&self) -> FxHashMap<(FileId, u32), Weight> {
        let profile = self.profile;
        let innermost = profile.innermost(|frame| {
            let is_native = matches!(profile.functions[frame.function].layer, Layer::Native | Layer::Interpreter);
            line_of(frame).is_some_and(|(file, _)| !is_native || matches!(profile.files[file].source, Source::Bytes(_)))
        });
        let mut weights = FxHashMap::default();
        for (stack, weight) in self.tree.leaves() {
            if let Some(line) = innermost[stack].and_then(|frame| line_of(&profile.frames[frame])) {
                *weights.entry(line).or_default() += weight;
            }
        }
        weights
    }
}
