//! The lines and the operation that answer for each stack.

use causes::Operations;
use profile::{Frame, FrameFlags, FrameId, Profile, Source, StackId, Table};

pub struct Sites<'a> {
    profile: &'a Profile,
    pub operations: Operations,
    users_python: Table<StackId, Option<FrameId>>,
    any_python: Table<StackId, Option<FrameId>>,
    users_line: Table<StackId, Option<FrameId>>,
    working: Table<StackId, Option<FrameId>>,
}

impl<'a> Sites<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let is_python = |frame: &Frame| profile.functions[frame.function].layer.is_python();
        Self {
            profile,
            operations: Operations::new(profile),
            users_python: profile.innermost(|frame| is_python(frame) && profile.is_users(frame)),
            any_python: profile.innermost(is_python),
            users_line: profile
                .innermost(|frame| profile.is_users(frame) && (is_python(frame) || has_text(profile, frame))),
            // An accessor inlined from a library's header says less than the line that uses it.
            working: profile.innermost(|frame| {
                !profile.functions[frame.function].is_state()
                    && (!frame.flags.contains(FrameFlags::INLINED) || profile.is_users(frame))
            }),
        }
    }

    /// The user's innermost Python line, or else anyone's.
    pub fn python(&self, stack: StackId) -> Option<FrameId> {
        self.users_python[stack].or(self.any_python[stack])
    }

    /// The user's innermost line in any language.
    pub fn users(&self, stack: StackId) -> Option<FrameId> {
        self.users_line[stack]
    }

    /// The same, if it is not Python.
    pub fn compiled(&self, stack: StackId) -> Option<FrameId> {
        self.users_line[stack].filter(|&frame| !self.profile.function_of(frame).layer.is_python())
    }

    /// The code that was running.
    pub fn leaf(&self, stack: StackId) -> FrameId {
        self.working[stack].unwrap_or(self.profile.stacks[stack].frame)
    }
}

pub fn has_text(profile: &Profile, frame: &Frame) -> bool {
    frame.line > 0 && frame.file.is_some_and(|file| matches!(profile.files[file].source, Source::Bytes(_)))
}
