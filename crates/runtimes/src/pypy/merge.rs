//! One stack from the native one, the list of calls, the frames and the traces.
//!
//! Compiled calls have a stack address, and so an exact place. Between two of them, the interpreted calls go to the
//! native frames that made them, in order.

use profile::state;
use protocol::record::PythonEntry;
use unwind::NativeFrame;
use walk::pypy::entry::{COMPILED_CALL, HELD_FRAME, INTERPRETED_CALL, LOOSE_FRAME};

use super::code::{Codes, unknown_compiled};
use super::pairing::Frames;
use super::roles::Role;
use super::traces::{InlinedStack, Location, Routine, Traces, split_callee};
use super::unwinding::Compiled;
use crate::frame::Frame;
use crate::merge::{PYTHON_UNKNOWN, Step};
use crate::runtime::Sample;

const TRACING: &str = "[tracing]";
const BACKEND: &str = "[code generation]";
const BLACKHOLE: &str = "[blackhole]";

/// Three views of the same frames, innermost first.
pub struct Stack<'a> {
    pub native: &'a [NativeFrame],
    pub roles: &'a [Role],
    pub compiled: &'a [Option<Compiled>],
}

enum Item<'a> {
    Step(Step),
    State(&'static str),
    /// It is held if the interpreter runs it, and not if the tracer or the blackhole interpreter does.
    Interpreted {
        code: u64,
        position: Option<i32>,
        is_held: bool,
    },
    /// A function that compiled code called, and that is not compiled or has left its compiled code. Unless the log
    /// has named it, only its frame tells which it is, and until the interpreter runs it, it may be a loop of the runtime.
    Unannounced {
        is_certain: bool,
        routine: Option<&'a Routine>,
    },
    /// Nothing if the log has not described it.
    Compiled(Option<&'a InlinedStack>),
}

/// `is_early` says that the sample came before the agent knew the layout.
pub fn merge(
    sample: &Sample,
    stack: &Stack,
    traces: &Traces,
    codes: &mut Codes,
    is_early: bool,
    steps: &mut Vec<Step>,
) {
    let is_frame = |entry: &&PythonEntry| (HELD_FRAME..=LOOSE_FRAME).contains(&entry.kind);
    let (frames, calls) = sample.entries.split_at(sample.entries.iter().take_while(is_frame).count());
    let mut items = Placer { stack, traces, calls, callee: None, items: Vec::new() }.place();
    find_frames(&mut items, Frames::new(frames), codes);

    steps.extend((is_early && stack.roles.contains(&Role::Call)).then_some(Step::Gap(PYTHON_UNKNOWN)));
    // The last interpreted frame, until compiled code follows it.
    let mut entering: Option<(usize, Option<u64>)> = None;
    // The step of the function that a trace without lines has inlined last, until another Python frame follows.
    let mut handing: Option<(usize, &Routine)> = None;
    for item in items {
        let next = match item {
            Item::Interpreted { code, .. } => Some(codes.routine(code)),
            Item::Compiled(Some(inlined)) if !matches!(*inlined[0], Location::Builtin(_)) => Some(inlined[0].routine()),
            _ => None,
        };
        // A function that comes to a loop is handed on to that loop's trace. Unlike the log, the map does not say so.
        if let Some(next) = next
            && let Some((index, _)) = handing.take().filter(|&(_, routine)| next == Some(routine))
        {
            steps.remove(index);
            entering = entering.map(|(at, code)| (at - usize::from(at > index), code));
        }
        match item {
            Item::Step(step) => steps.push(step),
            Item::State(name) => steps.push(Step::Frame(Frame::state(name))),
            Item::Interpreted { code, position, .. } => {
                entering = Some((steps.len(), Some(code)));
                steps.push(Step::Frame(codes.interpreted(code, position)));
            }
            Item::Unannounced { is_certain: false, routine: None } => {}
            Item::Unannounced { routine, .. } => {
                entering = Some((steps.len(), None));
                steps.push(Step::Frame(codes.without_line(routine)));
            }
            Item::Compiled(None) => {
                // While compiled code runs a frame, the position in that frame is stale.
                if let Some((index, Some(code))) = entering.take() {
                    steps[index] = Step::Frame(codes.interpreted(code, None));
                }
                steps.push(Step::Frame(unknown_compiled()));
            }
            Item::Compiled(Some(inlined)) => {
                // A frame that the interpreter has handed to compiled code is in both lists.
                if let Some(((index, code), root)) = entering.take().zip(inlined[0].routine())
                    && code.and_then(|code| codes.routine(code)).is_none_or(|routine| routine == root)
                {
                    steps.remove(index);
                }
                for (depth, location) in split_callee(inlined).0.iter().enumerate() {
                    steps.push(Step::Frame(codes.compiled(location, depth > 0)));
                }
                if let [.., caller, last] = &inlined[..]
                    && let Location::Python { routine, line: 0 } = &**last
                    && !caller.is_in_same_function(last)
                {
                    handing = Some((steps.len() - 1, routine));
                }
            }
        }
    }
}

fn find_frames(items: &mut [Item], mut frames: Frames, codes: &Codes) {
    for index in (0..items.len()).rev() {
        let (frame, is_held) = match items[index] {
            Item::Interpreted { code, is_held, .. } => (frames.take(is_held, |frame| frame.code == code), is_held),
            Item::Unannounced { is_certain, routine } => {
                // If it has entered compiled code since, that tells which function it is.
                let entered = match items[index + 1..].iter().find(|item| !matches!(item, Item::Step(_))) {
                    Some(Item::Compiled(Some(inlined))) => inlined[0].routine(),
                    _ => None,
                };
                let next_call = items[..index].iter().rev().find_map(|item| match item {
                    Item::Interpreted { code, .. } => Some(*code),
                    _ => None,
                });
                let fits = |frame: &PythonEntry| match routine.or(entered) {
                    Some(routine) => codes.routine(frame.code) == Some(routine),
                    None => is_certain && frame.kind == HELD_FRAME && frame.position >= 0,
                };
                (frames.take_unannounced(is_certain, next_call, fits), is_certain)
            }
            _ => continue,
        };
        if let Some(frame) = frame {
            items[index] = Item::Interpreted { code: frame.code, position: Some(frame.position), is_held };
        }
    }
}

struct Placer<'a> {
    stack: &'a Stack<'a>,
    traces: &'a Traces,
    /// Those that have no place yet, root first.
    calls: &'a [PythonEntry],
    /// The function that the latest trace has handed on, if the log names it.
    callee: Option<&'a Routine>,
    items: Vec<Item<'a>>,
}

impl<'a> Placer<'a> {
    fn place(mut self) -> Vec<Item<'a>> {
        let (mut end, mut follows_compiled) = (self.stack.native.len(), false);
        loop {
            let compiled = self.stack.compiled[..end].iter().rposition(Option::is_some);
            self.place_run(compiled.map_or(0, |index| index + 1)..end, follows_compiled);
            let Some((index, frame)) = compiled.and_then(|index| Some((index, self.stack.compiled[index]?))) else {
                break;
            };
            self.items.extend(self.stack.native[index].gap_above.map(|gap| Item::Step(gap.into())));
            if let Some(call) = frame.call {
                let is_it = |entry: &PythonEntry| entry.kind == COMPILED_CALL && entry.address == call;
                self.take_calls(self.calls.iter().position(is_it).unwrap_or(0), true);
                self.calls.split_off_first();
            }
            match frame.address.and_then(|address| Some((self.traces.find(address)?, address))) {
                Some((trace, _)) if trace.is_trampoline => {}
                Some((trace, address)) => {
                    let inlined = trace.stack_at(address);
                    self.callee = inlined.and_then(|inlined| split_callee(inlined).1?.routine());
                    self.items.push(Item::Compiled(inlined));
                }
                // The last instructions of a frame that has left the list say nothing that its caller does not.
                None if frame.call.is_none() => {}
                None => {
                    self.callee = None;
                    self.items.push(Item::Compiled(None));
                }
            }
            (end, follows_compiled) = (index, true);
        }
        self.take_calls(self.calls.len(), true);
        self.items
    }

    /// Places native frames that have no compiled one among them, and the interpreted calls up to the next.
    fn place_run(&mut self, run: std::ops::Range<usize>, follows_compiled: bool) {
        let roles = self.stack.roles;
        let mut calls = self.calls.iter().take_while(|call| call.kind != COMPILED_CALL).count();
        let mut callers = roles[run.clone()].iter().filter(|&&role| role == Role::Call).count();
        // Calls that were cut off leave the outer callers without any.
        let mut idle = 0;
        if self.calls.first().is_some_and(|call| call.kind == PythonEntry::CUT) {
            self.take_calls(1, true);
            calls -= 1;
            idle = callers.saturating_sub(calls);
        }
        let before_call = || roles[run.clone()].iter().rev().take_while(|&&role| role != Role::Call);
        // Below the JIT's own frames, the interpreter may be running one of the calls that those have announced.
        let is_jit = |role: &Role| matches!(role, Role::Tracer | Role::Blackhole);
        let mut unclaimed = before_call().take_while(|role| calls <= callers || !is_jit(role));
        let is_certain = unclaimed.any(|role| matches!(role, Role::Interpreter | Role::Dispatch));
        let mut is_unannounced =
            follows_compiled && (is_certain || before_call().any(|&role| role == Role::CallHelper));
        // The JIT's own work is over, or paused, once the program's code runs below it.
        let own_work = roles
            .iter()
            .position(|role| matches!(role, Role::Call | Role::Interpreter | Role::Dispatch))
            .unwrap_or(run.end);
        let own_work = if run.start == 0 { &roles[..own_work.min(run.end)] } else { &[] };
        let states = states(own_work);

        // The item of the latest call, until the loop that runs it is found.
        let mut latest = None;
        for index in run.rev() {
            let (role, gap) = (roles[index], self.stack.native[index].gap_above);
            let is_jit = is_jit(&role);
            if role != Role::Other && std::mem::take(&mut is_unannounced) {
                latest = Some(self.items.len());
                self.items.push(Item::Unannounced { is_certain, routine: self.callee });
            }
            // The tracer and the blackhole interpreter announce the calls that they are in, all from one native frame.
            if is_jit || gap.is_some() {
                let surplus = calls.saturating_sub(callers);
                self.take_calls(surplus, !is_jit);
                (calls, latest) = (calls - surplus, latest.filter(|_| surplus == 0 && gap.is_none()));
            }
            self.items.extend(gap.map(|gap| Item::Step(gap.into())));
            self.items.extend(states.iter().filter(|(at, _)| *at == index).map(|&(_, name)| Item::State(name)));
            match latest.take_if(|_| role == Role::Dispatch) {
                Some(call) => self.items[call..].rotate_left(1),
                None => self.items.push(Item::Step(Step::Native(index))),
            }
            if role == Role::Call {
                let taken = usize::from(calls > 0 && idle == 0);
                latest = (taken > 0).then_some(self.items.len());
                self.take_calls(taken, true);
                (calls, callers, idle) = (calls - taken, callers - 1, idle.saturating_sub(1));
            }
        }
        self.take_calls(calls, true);
    }

    fn take_calls(&mut self, count: usize, is_held: bool) {
        let taken = self.calls.split_off(..count).unwrap_or_default();
        self.items.extend(taken.iter().map(|call| match call.kind {
            INTERPRETED_CALL => Item::Interpreted { code: call.code, position: None, is_held },
            COMPILED_CALL => Item::Compiled(None),
            _ => Item::Step(Step::Cut),
        }));
    }
}

/// The states of the innermost frames, each with the index of the frame that it goes before.
fn states(roles: &[Role]) -> Vec<(usize, &'static str)> {
    let phase = |role: &Role| match role {
        Role::Tracer => Some(TRACING),
        Role::Backend => Some(BACKEND),
        Role::Blackhole => Some(BLACKHOLE),
        _ => None,
    };
    let mut states = Vec::new();
    if let Some((start, name)) = roles.iter().rposition(|role| phase(role).is_some()).zip(roles.iter().find_map(phase))
    {
        states.extend([(start, state::JIT_COMPILE), (start, name)]);
    }
    states.extend(roles.iter().rposition(|&role| role == Role::Collector).map(|start| (start, state::GC)));
    states
}
