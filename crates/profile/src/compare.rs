//! Two profiles side by side, function by function.
//!
//! Functions are paired by name, because lines move, files are renamed and checkouts live in different folders. Only
//! a name that either profile has twice is told apart further: by its file or module, then by its folder and signature.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::*;

/// Hundreds of functions are compared at once, so the usual two standard deviations would flag several by chance.
const NOISE_DEVIATIONS: f64 = 3.0;

/// One amount, before and after.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Change {
    pub old: Weight,
    pub new: Weight,
    /// Sampling alone could make a difference of this size.
    pub noise: u64,
}

impl Change {
    /// For parts of these two wholes.
    pub fn between(trees: [&CallTree; 2], old: Weight, new: Weight) -> Self {
        // One imagined sample on each side gives a function that is absent there some noise too.
        let imagined: f64 = trees.iter().map(|tree| tree.whole.typical_sample(tree.profile.metric).powi(2)).sum();
        let deviation = (old.variance + new.variance + imagined).sqrt();
        Self { old, new, noise: (NOISE_DEVIATIONS * deviation) as u64 }
    }

    pub fn growth(&self) -> i64 {
        self.new.value as i64 - self.old.value as i64
    }

    pub fn is_significant(&self) -> bool {
        self.growth().unsigned_abs() > self.noise
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FunctionChange {
    /// The function in each profile that has it. All unnamed code of a module counts as one function.
    pub old: Option<FunctionId>,
    pub new: Option<FunctionId>,
    pub own: Change,
    pub total: Change,
}

pub struct Comparison {
    pub whole: Change,
    pub functions: Vec<FunctionChange>,
    /// For each side, a number for each function with weight. Those that are compared with each other have the same.
    pub pairs: [FxHashMap<FunctionId, usize>; 2],
}

pub fn compare(old: &CallTree, new: &CallTree) -> Comparison {
    let trees = [old, new];
    let change = |old, new| Change::between(trees, old, new);

    let identities = trees
        .map(|tree| tree.functions().into_iter().map(|(id, _)| (id, identity(tree.profile, id))).collect::<Vec<_>>());
    let ambiguous: FxHashSet<&[String]> = identities.iter().flat_map(|side| ambiguous_prefixes(side)).collect();
    let mut sides = BTreeMap::<&[String], [(Option<FunctionId>, Cost); 2]>::new();
    let (mut numbers, mut pairs) = (FxHashMap::default(), [(); 2].map(|()| FxHashMap::default()));
    for (side, (tree, identities)) in trees.iter().zip(&identities).enumerate() {
        // The heaviest function of each key stands for it.
        let mut leaders = FxHashMap::default();
        let mut leader_of = tree.profile.functions.map(|_| None);
        for (id, identity) in identities {
            let key = (1..identity.len()).map(|len| &identity[..len]).find(|key| !ambiguous.contains(key));
            let next = numbers.len();
            pairs[side].insert(*id, *numbers.entry(key.unwrap_or(identity)).or_insert(next));
            leader_of[*id] = Some(*leaders.entry(key.unwrap_or(identity)).or_insert(*id));
        }
        let costs: FxHashMap<_, _> = tree.by_frame(|frame| leader_of[frame.function]).into_iter().collect();
        for (key, leader) in leaders {
            sides.entry(key).or_default()[side] = (Some(leader), costs[&leader]);
        }
    }
    let functions = sides.into_values().map(|[(old, before), (new, after)]| FunctionChange {
        old,
        new,
        own: change(before.own, after.own),
        total: change(before.total, after.total),
    });
    Comparison { whole: change(old.whole, new.whole), functions: functions.collect(), pairs }
}

/// What tells a function from others, the most stable part first.
type Identity = [String; 3];

fn identity(profile: &Profile, id: FunctionId) -> Identity {
    let function = &profile.functions[id];
    // Versions and hashes follow a module's first dot or dash.
    let module = function.module.and_then(|module| profile.modules[module].name().split(['.', '-']).next());
    if function.flags.contains(FunctionFlags::UNNAMED) {
        return [format!("unnamed {}", module.unwrap_or_default()), String::new(), String::new()];
    }
    let is_native = matches!(function.layer, Layer::Native | Layer::Interpreter);
    let file = function.file.map(|file| &profile.files[file]);
    let home = module.filter(|_| is_native).or(file.map(SourceFile::name)).unwrap_or_default();
    let path = file.map_or("", |file| portable_path(profile, &file.path));
    [
        format!("{} {}", if is_native { "native" } else { "other" }, function.name),
        home.into(),
        format!("{path} {}", function.full_name.as_deref().unwrap_or_default()),
    ]
}

/// The part of a path that another checkout or environment would share.
fn portable_path<'a>(profile: &Profile, path: &'a str) -> &'a str {
    let relative = || profile.runs.rows().first()?.relative_path(path);
    let with_folder = || path.rmatch_indices('/').nth(1).map(|(slash, _)| &path[slash + 1..]);
    origin::import_path(path).or_else(relative).or_else(with_folder).unwrap_or(path)
}

/// The beginnings that different identities of one profile share.
fn ambiguous_prefixes(identities: &[(FunctionId, Identity)]) -> Vec<&[String]> {
    let mut first_with = FxHashMap::default();
    let prefixes = identities.iter().flat_map(|(_, whole)| (1..whole.len()).map(move |len| (&whole[..len], whole)));
    prefixes
        .filter(|&(prefix, whole)| *first_with.entry(prefix).or_insert(whole) != whole)
        .map(|(prefix, _)| prefix)
        .collect()
}
