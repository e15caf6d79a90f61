//! The frames that a thread's previous steps were given. The next sample mostly starts with the same steps.

use std::rc::Rc;

use unwind::{Address, NativeFrame};

use crate::frame::Frame;
use crate::merge::Step;

/// All that decides a step's frames, as long as the same code is loaded. It is flat, so as to compare quickly.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    /// A return address, a code object's key or the address of a frame, which the path keeps alive.
    what: u64,
    position: i32,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Caller,
    Eval,
    Python,
    Frame,
}

impl Place {
    #[inline(always)]
    pub fn of(step: &Step, native: &[NativeFrame]) -> Option<Self> {
        let caller = |index: usize, kind| match native[index].address {
            Some(Address::Return(pc)) if index > 0 => Some(Self { what: pc, position: 0, kind }),
            _ => None,
        };
        match *step {
            Step::Python { code, position } => Some(Self { what: code, position, kind: Kind::Python }),
            Step::Native(index) => caller(index, Kind::Caller),
            Step::Eval(index) => caller(index, Kind::Eval),
            Step::Frame(ref frame) => Some(Self { what: Rc::as_ptr(frame) as u64, position: 0, kind: Kind::Frame }),
            Step::Gap(_) | Step::Cut => None,
        }
    }

    /// Out of line, so that a long run of Python frames is compared in a tight loop.
    #[inline(never)]
    fn is_of(self, step: &Step, native: &[NativeFrame]) -> bool {
        Self::of(step, native) == Some(self)
    }
}

#[derive(Default)]
pub struct NamedPath {
    /// Root first.
    places: Vec<Place>,
    /// For each place, the number of frames up to its last.
    ends: Vec<u32>,
    frames: Vec<Rc<Frame>>,
    /// See [`AddressSpace::generation`](unwind::AddressSpace::generation).
    generation: u64,
}

impl NamedPath {
    /// Keeps the steps that `steps` start with too, and returns their number.
    pub fn keep_shared(&mut self, steps: &[Step], native: &[NativeFrame], generation: u64) -> usize {
        let is_same_code = std::mem::replace(&mut self.generation, generation) == generation;
        let known = if is_same_code { &self.places[..] } else { &[] };
        let differs = |(place, step): (&Place, &Step)| match *step {
            Step::Python { code, position } => *place != Place { what: code, position, kind: Kind::Python },
            _ => !place.is_of(step, native),
        };
        let shared = known.iter().zip(steps).position(differs).unwrap_or(known.len().min(steps.len()));
        self.places.truncate(shared);
        self.ends.truncate(shared);
        self.frames.truncate(self.ends.last().map_or(0, |&end| end as usize));
        shared
    }

    pub fn frames(&self) -> &[Rc<Frame>] {
        &self.frames
    }

    /// Whether the last native frame runs Python frames.
    pub fn is_under_eval(&self) -> bool {
        let last = self.places.iter().rfind(|place| matches!(place.kind, Kind::Caller | Kind::Eval));
        last.is_some_and(|place| place.kind == Kind::Eval)
    }

    /// `frames` are all from the root up to this step's last.
    pub fn push(&mut self, place: Place, frames: &[Rc<Frame>]) {
        self.frames.extend_from_slice(&frames[self.frames.len()..]);
        self.places.push(place);
        self.ends.push(frames.len() as u32);
    }
}
