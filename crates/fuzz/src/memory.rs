//! Memory that the program can write to: the ring, and the interpreter's structures.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use protocol::ring::{Control, Ring};
use walk::Memory;
use walk::cpython::{self, Build, CodeObject, Layout, Runtime, Step, ThreadStates, Version};

use crate::choices::Choices;

pub const VERSIONS: [u16; 11] = [207, 306, 307, 308, 309, 310, 311, 312, 313, 314, 315];

/// Records come out as they went in until the ring is scribbled on, and are never longer than the ring after that.
pub fn ring(bytes: &[u8]) -> bool {
    let choices = &mut Choices(bytes);
    let (control, words) = (Control::default(), [const { AtomicU64::new(0) }; 64]);
    // SAFETY: the words are damaged only between two uses of the ring.
    #[expect(unsafe_code)]
    let ring = unsafe { Ring::new(&control, &words) }.unwrap();
    let (mut expected, mut is_intact, mut has_read) = (VecDeque::new(), true, false);
    while !choices.0.is_empty() {
        match choices.byte() {
            0..110 => {
                let (kind, payload) = (1 + choices.count(7) as u32, choices.bytes(100));
                if let Some(mut record) = ring.reserve(kind, payload.len()).filter(|_| kind != 8) {
                    record.copy_from_slice(payload);
                    record.commit();
                    expected.push_back((kind, payload.to_vec()));
                }
            }
            110..240 => {
                let taken = ring.take(|len| {
                    assert!(len as u64 <= ring.capacity());
                    vec![0; len]
                });
                assert!(!is_intact || taken == Ok(expected.pop_front()));
                has_read |= matches!(taken, Ok(Some(_)));
            }
            240..250 => control.lap_bytes.store(choices.number(), Relaxed),
            _ if has_read => {
                words[choices.count(63)].store(choices.number(), Relaxed);
                is_intact = false;
            }
            _ => {}
        }
    }
    has_read
}

/// A heap in which most words point into the heap, so that lists run in circles and objects overlap.
struct Tangle(Vec<u8>);

const BASE: u64 = 0x10_0000;

impl Memory for Tangle {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        (&self.0[..]).read(address.checked_sub(BASE)?, buffer)
    }
}

/// A walk must end by itself, since it runs in a signal handler.
pub fn interpreter_frames(bytes: &[u8]) -> bool {
    let choices = &mut Choices(bytes);
    let (version, free_threaded) = (Version(VERSIONS[choices.count(10)]), choices.count(3) == 0);
    let build = Build { free_threaded: free_threaded && version.at_least(3, 13), traces_references: false };
    let layout = Layout::of(version, build).unwrap();
    let mut word = || match choices.byte() {
        0..24 => 0,
        24..232 => BASE + 8 * choices.count(3) as u64,
        _ => choices.number(),
    };
    let heap = Tangle((0..1000).flat_map(|_| word().to_ne_bytes()).collect());
    let runtime = Runtime { interpreters: BASE, code_type: BASE, current_state: BASE, layout };
    let visit = |step| {
        if let Step::Frame { code, .. } = step {
            CodeObject::key(&heap, &layout, code)?;
            CodeObject::read(&heap, &layout, code);
        }
        Some(())
    };
    ThreadStates::default().each(&heap, &runtime, BASE, |_| None);
    (0..4).for_each(|state| _ = cpython::walk(&heap, &runtime, BASE + 8 * state, visit));
    !bytes.is_empty()
}
