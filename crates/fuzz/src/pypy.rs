//! What PyPy says about its compiled code: the JIT's log, and its code map.

use capture::Event;
use profile::{FrameFlags, FunctionFlags};
use protocol::arch::{PC, Registers, SP};
use protocol::record::{LoadHeader, PythonEntry, SampleHeader, Span, kind};
use walk::pypy::{LogHeader, MappedCode, MappedFrame, entry};
use zerocopy::IntoBytes;

use crate::library::LIBRARIES;
use crate::samples::{BIAS, KEY, Recorder, STACK};

const TRACES: std::ops::Range<u64> = 0x1000..0x1200;

const LOG: &str = "\
[1] {jit-backend-addr
Loop 1 (outer) has address 0x1010 to 0x1080 (bootstrap 0x1008)
 gc table: 0x1000
 function: 0x1008
 resops: 0x1010
 failures: 0x1080
 end: 0x1100
[2] jit-backend-addr}
[3] {jit-log-opt-loop
# Loop 1 (outer) : loop with 9 ops
debug_merge_point(0, 0, 'outer;/nonexistent/a;b.py:1-2~#8 CALL_FUNCTION')
+16: i1 = int_add(i0, 1)
debug_merge_point(1, 1, 'inner;/nonexistent/a;b.py:7-8~#0 LOAD_FAST')
+32: guard_true(i1, descr=<Guard0xab>) [p0]
debug_merge_point(2, 2, 'looping;/nonexistent/c.py:7-8~#6 FOR_ITER')
+48: p2 = call_assembler_r(p0, descr=<Loop0>)
+64: leave_portal_frame(14)
debug_merge_point(0, 0, 're StrMatchContext at 5')
+80: jump()
[4] jit-log-opt-loop}
[5] {jit-backend-addr
bridge out of Guard 0xab has address 0x1110 to 0x1180
 gc table: 0x1100
 resops: 0x1110
 failures: 0x1180
 end: 0x1200
[6] jit-backend-addr}
[7] {jit-log-opt-bridge
# bridge out of Guard 0xab with 4 ops
debug_merge_point(1, 1, 'inner;/nonexistent/a;b.py:7-9~#4 LOAD_FAST')
+16: i1 = int_add(i0, 1)
debug_merge_point(0, 0, 'outer;/nonexistent/a;b.py:1-3~#10 STORE_FAST')
+32: jump()
[8] jit-log-opt-bridge}
";

/// A prologue, a guard that jumps to a stub, and the jump back.
fn machine_code() -> [u8; 0x100] {
    let mut code = [0x90; 0x100];
    code[0x08..0x0f].copy_from_slice(&[0x48, 0x81, 0xec, 0xb8, 0, 0, 0]);
    code[0x20..0x26].copy_from_slice(&[0x0f, 0x84, 0x80 - 0x26, 0, 0, 0]);
    code[0x7e..0x80].copy_from_slice(&[0xeb, 0x90]);
    code
}

pub fn logs() -> Vec<Vec<u8>> {
    vec![LOG.into()]
}

/// However the text is cut into pieces, it must give the same stacks.
pub fn pypy_log(text: &[u8]) -> bool {
    let [whole, in_pieces] = [usize::MAX, 7].map(|piece_bytes| {
        let (mut recorder, header) = (pypy(), LogHeader { log: 1, ..LogHeader::default() });
        for lines in text.split_inclusive(|&byte| byte == b'}') {
            // The agent sends a trace's code just before the line that ends its addresses.
            let (before, last) = lines.split_at(memchr::memrchr(b'\n', lines).map_or(0, |newline| newline + 1));
            let code_header = LogHeader { code_address: TRACES.start, ..header };
            let pieces = before.chunks(piece_bytes).map(|piece| (header, piece));
            for (header, bytes) in pieces.chain([(code_header, &machine_code()[..]), (header, last)]) {
                recorder.feed(kind::JIT_LOG, &[header.as_bytes(), bytes].concat());
            }
        }
        compiled_stacks(recorder)
    });
    assert_eq!(whole, in_pieces);
    whole.iter().any(|stack| stack.len() > 1)
}

pub fn code_maps() -> Vec<Vec<u8>> {
    let frames = [(0, 0x08, 0x100), (0, 0x20, 0x40), (4, 0x28, 0x30)];
    let frames = frames.map(|(code, from, to)| MappedFrame { code, from, to, next_sibling: 0 });
    let header = MappedCode { start: TRACES.start, len: 0x100, frames: 0, frame_count: frames.len() as u64 };
    vec![[header.as_bytes(), frames.as_bytes(), &machine_code()].concat()]
}

pub fn pypy_code_map(bytes: &[u8]) -> bool {
    let mut recorder = pypy();
    recorder.feed(kind::JIT_LOG, &[LogHeader::default().as_bytes(), bytes].concat());
    compiled_stacks(recorder).iter().any(|stack| stack.len() > 1)
}

fn pypy() -> Recorder {
    let mut recorder = Recorder::without_modules(&LIBRARIES[0]);
    let header = LoadHeader { bias: 2 * BIAS, start: 2 * BIAS, end: 2 * BIAS + 0x4000, ..LoadHeader::default() };
    recorder.assembler.add(KEY, Event::Loaded { header, path: "/nonexistent/libpypy3.9-c.so".into(), bytes: None });
    recorder
}

/// The names and lines of the compiled frames that are known, for samples all over the traces.
fn compiled_stacks(mut recorder: Recorder) -> Vec<Vec<(String, u32)>> {
    let (words, call) = ([0u64; 32], PythonEntry { address: STACK, kind: entry::COMPILED_CALL, ..Default::default() });
    let stack = Span { address: STACK, len: size_of_val(&words) as u64 };
    for pc in TRACES.step_by(13) {
        let mut registers = Registers::default();
        registers.set(SP, Some(STACK));
        registers.set(PC, Some(pc));
        let header = SampleHeader { user_ns: 1, registers, stack, entries_new: 1, span_count: 1, ..Default::default() };
        recorder.feed(kind::SAMPLE, &[header.as_bytes(), call.as_bytes(), stack.as_bytes(), words.as_bytes()].concat());
    }
    let profile = recorder.assembler.profile();
    let known = |frame| {
        let (function, frame) = (profile.function_of(frame), &profile.frames[frame]);
        let is_known = frame.flags.contains(FrameFlags::COMPILED) && !function.flags.contains(FunctionFlags::UNNAMED);
        is_known.then(|| (function.name.clone(), frame.line))
    };
    let stacks = profile.samples.iter().map(|sample| profile.frames_up(sample.stack).filter_map(known).collect());
    let stacks = stacks.collect();
    recorder.finish();
    stacks
}
