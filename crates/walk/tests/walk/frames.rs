use coresample_walk::cpython::{Build, CodeObject, Layout, Runtime, Step, ThreadStates, Version, walk};
use proptest::prelude::*;

const CODE_TYPE: u64 = 0x7777;
const STATE: u64 = 0x100;
const CFRAME: u64 = 0x400;
const CODE: u64 = 0x500;
const ENTRY: u64 = 0x700;
const OUTER: u64 = 0x800;
const INNER: u64 = 0x900;

fn runtime(version: u16) -> Runtime {
    Runtime {
        interpreters: 8,
        code_type: CODE_TYPE,
        current_state: 0,
        layout: Layout::of(Version(version), Build::default()).unwrap(),
    }
}

/// A 3.12 thread with two frames under one entry frame.
struct Heap(Vec<u8>);

impl Heap {
    fn new() -> Self {
        let (mut heap, layout) = (Self(vec![0; 0x1000]), runtime(312).layout);
        heap.set(STATE, layout.thread_cframe, CFRAME);
        heap.set(CFRAME, layout.cframe_frame, INNER);
        heap.set(CODE, layout.object_type, CODE_TYPE);
        heap.set(CODE, layout.object_size, 20);
        heap.set(CODE, layout.code_first_traceable, 1);
        for (frame, previous, position) in [(INNER, OUTER, 6), (OUTER, ENTRY, 10)] {
            heap.set(frame, layout.frame_code, CODE);
            heap.set(frame, layout.frame_previous, previous);
            heap.set(frame, layout.frame_instruction, CODE + u64::from(layout.code_bytecode) + position);
        }
        heap.set(ENTRY, layout.frame_owner, 3);
        heap
    }

    fn set(&mut self, object: u64, field: u16, value: u64) {
        self.0[object as usize + usize::from(field)..][..8].copy_from_slice(&value.to_ne_bytes());
    }

    fn steps(&self) -> Option<Vec<Step>> {
        let mut steps = Vec::new();
        walk(&&self.0[..], &runtime(312), STATE, |step| {
            steps.push(step);
            Some(())
        })?;
        Some(steps)
    }
}

fn frame(address: u64, position: i32) -> Step {
    Step::Frame { address, code: CODE, position }
}

#[test]
fn frames_come_innermost_first_and_then_their_anchor() {
    assert_eq!(Heap::new().steps(), Some(vec![frame(INNER, 6), frame(OUTER, 10), Step::Anchor(ENTRY)]));
}

#[test]
fn a_frame_that_has_not_started_is_hidden() {
    let (mut heap, layout) = (Heap::new(), runtime(312).layout);
    heap.set(INNER, layout.frame_instruction, CODE + u64::from(layout.code_bytecode) - 2);
    assert_eq!(heap.steps(), Some(vec![frame(OUTER, 10), Step::Anchor(ENTRY)]));
}

#[test]
fn half_built_chains_fail_as_a_whole() {
    let layout = runtime(312).layout;
    let flaws = [
        ("a wild frame", CFRAME, layout.cframe_frame, 0xdead_0000),
        ("an early end", INNER, layout.frame_previous, 0),
        ("a cycle", OUTER, layout.frame_previous, INNER),
        ("an object that is no code", INNER, layout.frame_code, STATE),
        ("a position outside the code", OUTER, layout.frame_instruction, 8),
    ];
    for (flaw, object, field, value) in flaws {
        let mut heap = Heap::new();
        heap.set(object, field, value);
        assert_eq!(heap.steps(), None, "{flaw}");
    }
}

#[test]
fn only_compiled_code_may_have_frames_outside_every_eval_frame() {
    let (mut heap, layout) = (Heap::new(), runtime(312).layout);
    heap.set(OUTER, layout.frame_previous, 0);
    heap.set(OUTER, layout.frame_owner, 1);
    assert_eq!(heap.steps(), None, "a generator that is being resumed");
    heap.set(CODE, layout.code_first_traceable, 0);
    assert_eq!(heap.steps(), Some(vec![frame(INNER, 6), frame(OUTER, 10)]));
}

proptest! {
    #![proptest_config(crate::config())]

    /// Most words point back into the memory, so that walks get far and meet cycles.
    #[test]
    fn garbage_memory_yields_only_code_objects(
        version in prop::sample::select(&[207u16, 306, 309, 310, 311, 312, 313, 314, 315][..]),
        words in prop::collection::vec(prop_oneof![6 => (0..192u64).prop_map(|n| n * 8), 3 => Just(CODE_TYPE), 1 => any::<u64>()], 256),
    ) {
        let (runtime, bytes) = (runtime(version), words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>());
        let (memory, mut codes) = (&bytes[..], Vec::new());
        let _ = ThreadStates::default().each(&memory, &runtime, words[0], |_| Some(()));
        for state in (0..1024).step_by(8) {
            let _ = walk(&memory, &runtime, state, |step| {
                codes.extend(if let Step::Frame { code, .. } = step { Some(code) } else { None });
                Some(())
            });
        }
        for code in codes {
            prop_assert_eq!(&bytes[code as usize + 8..][..8], CODE_TYPE.to_ne_bytes());
            let _ = CodeObject::key(&memory, &runtime.layout, code);
        }
    }
}
