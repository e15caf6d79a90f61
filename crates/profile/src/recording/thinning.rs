//! Reading stacks without the middle of their recursions.
//!
//! A recursive program can give each sample hundreds of stack nodes of its own, and a summary needs few of them: the
//! way into the recursion, the innermost line, what that called, and the states. So from the first repeat of a function
//! on, a frame takes the place of those before it, and [`state::THINNED`] stands for them.

use rustc_hash::FxHashMap;

use crate::*;

/// A repeat is looked for among this many callers.
const REACH: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// A state or an import, which says something about all that runs below it.
    Lasting,
    UsersPython,
    /// Any other Python code, with a number for its package. Readers may yet count a package as the user's.
    Python(usize),
    UsersCompiled,
    Other,
}

impl Class {
    /// Whether no list of the summary would name the other frame if this one came below it.
    fn hides(self, other: Self) -> bool {
        other != Self::Lasting && (self == Self::UsersPython || other == Self::Other || other == self)
    }
}

#[derive(Default)]
pub struct Thinner {
    classes: Table<FrameId, Class>,
    packages: FxHashMap<String, usize>,
    gap: Option<FrameId>,
}

impl Thinner {
    /// In place of [`Builder::stack`].
    pub fn stack(&mut self, builder: &mut Builder, parent: Option<StackId>, frame: FrameId) -> StackId {
        let gap = *self.gap.get_or_insert_with(|| builder.state(state::THINNED));
        self.classify(&builder.profile);
        let (profile, class) = (&builder.profile, self.classes[frame]);
        if matches!(class, Class::Lasting | Class::Other) {
            return builder.stack(parent, frame);
        }
        let callers = || std::iter::successors(parent, |&stack| profile.stacks[stack].parent).take(REACH);
        let frame_of = |stack: StackId| profile.stacks[stack].frame;
        let hidden =
            callers().take_while(|&stack| frame_of(stack) == gap || class.hides(self.classes[frame_of(stack)]));
        let is_repeat = |stack| profile.frames[frame_of(stack)].function == profile.frames[frame].function;
        let parent = match hidden.filter(|&stack| frame_of(stack) == gap).last() {
            Some(stack) => Some(stack),
            None if callers().any(is_repeat) => {
                // Views would keep the interpreter's frames above a state.
                let caller = callers().find(|&stack| profile.function_of(frame_of(stack)).layer != Layer::Interpreter);
                Some(builder.stack(caller, gap))
            }
            None => parent,
        };
        builder.stack(parent, frame)
    }

    fn classify(&mut self, profile: &Profile) {
        for frame in &profile.frames.rows()[self.classes.len()..] {
            let function = &profile.functions[frame.function];
            let path = profile.file_of(frame).map_or("", |file| &profile.files[file].path);
            let class = match (function.layer.is_python(), profile.is_users(frame)) {
                _ if function.is_state() || path.starts_with("<frozen importlib") => Class::Lasting,
                (true, true) => Class::UsersPython,
                (true, false) => {
                    let package = origin::import_path(path).and_then(|path| path.split('/').next()).unwrap_or(path);
                    let next = self.packages.len();
                    Class::Python(*self.packages.entry(package.into()).or_insert(next))
                }
                (false, true) if frame.line > 0 && !frame.flags.contains(FrameFlags::INLINED) => Class::UsersCompiled,
                (false, _) => Class::Other,
            };
            self.classes.push(class);
        }
    }
}

/// Drops the stacks in and below which no sample lies, such as the frames that others have replaced.
pub fn drop_unsampled(profile: &mut Profile) {
    let mut is_used = profile.stacks.map(|_| false);
    profile.samples.iter().for_each(|sample| is_used[sample.stack] = true);
    for (id, stack) in profile.stacks.iter().rev() {
        if let Some(parent) = stack.parent.filter(|_| is_used[id]) {
            is_used[parent] = true;
        }
    }
    let (mut stacks, mut new_ids) = (Table::default(), Table::<StackId, StackId>::default());
    for (id, &Stack { parent, frame }) in profile.stacks.iter() {
        let parent = parent.map(|parent| new_ids[parent]);
        new_ids.push(if is_used[id] { stacks.push(Stack { parent, frame }) } else { StackId(0) });
    }
    profile.samples.iter_mut().for_each(|sample| sample.stack = new_ids[sample.stack]);
    profile.stacks = stacks;
}
