//! Traces from the JIT's own map of its code, for a process without a log. Their stacks have functions and no lines.

use std::rc::Rc;

use protocol::arch::Cpu;
use rustc_hash::FxHashMap;
use walk::pypy::{MappedCode, MappedFrame};
use zerocopy::FromBytes;

use super::arch;
use super::traces::{InlinedStack, Location, Routine, Trace};

/// The JIT inlines far less deeply.
const MAX_DEPTH: usize = 128;
const BUILT_IN: u64 = 0;
/// No code object has this id.
const UNKNOWN: u64 = u64::MAX;

pub fn trace<'a>(cpu: Cpu, bytes: &[u8], routine: impl Fn(u64) -> Option<&'a Routine>) -> Option<Trace> {
    let (MappedCode { start, frame_count, .. }, rest) = MappedCode::read_from_prefix(bytes).ok()?;
    let (frames, code) = rest.split_at_checked((frame_count as usize).checked_mul(size_of::<MappedFrame>())?)?;
    let mut frames: Vec<_> =
        frames.chunks_exact(size_of::<MappedFrame>()).flat_map(MappedFrame::read_from_bytes).collect();
    let end = start.checked_add(code.len() as u64).filter(|&end| end > start)?;

    // Code of an unknown form is all body, so its stubs have the stack of its last operation.
    let shape = arch::shape(cpu);
    let first =
        shape.first_instruction(code).map(|(offset, is_called)| (start + offset as u64, &code[offset..], is_called));
    let body =
        first.and_then(|(address, code, _)| Some(address..shape.end_of_body(code, address)?)).unwrap_or(start..end);
    let entry = first.and_then(|(address, _, is_called)| is_called.then_some(address));

    if first.is_some() && entry.is_none() {
        let returns = shape.ends_with_return(&code[..(body.end - start) as usize]);
        mend_inherited(&mut frames, code.len() as u64, returns);
    }
    // The root leaves a few instructions before the end, or takes the leave of a frame that the map lacks.
    frames.iter_mut().take(1).for_each(|root| root.to = u64::MAX);

    let mut locations = FxHashMap::default();
    let location = |id| {
        let new = || match routine(id) {
            Some(routine) => Location::Python { routine: routine.clone(), line: 0 },
            None if id == BUILT_IN => Location::Builtin(b"built-in".as_slice().into()),
            None => Location::Unknown,
        };
        locations.entry(id).or_insert_with(|| Rc::new(new())).clone()
    };
    let stacks = stacks(frames.into_iter(), body.start - start, body.end - start, location).into();
    Some(Trace { cpu, extent: start..end, entry, body, code: code.to_vec(), stacks, ..Trace::default() })
}

/// A bridge inherits the frames at its guard, but may resume in fewer. It shows by leaving too few of them: a trace
/// ends with a jump in its root, or returns from that.
fn mend_inherited(frames: &mut Vec<MappedFrame>, len: u64, returns: bool) {
    let inherited = frames.iter().take_while(|frame| frame.from == 0).count();
    if inherited == 0 {
        return frames.insert(0, MappedFrame { code: BUILT_IN, ..MappedFrame::default() });
    }
    let never_left = frames[..inherited].iter().filter(|frame| frame.to >= len).count();
    let surplus = never_left.saturating_sub(usize::from(!returns)).min(inherited - 1);
    // The surplus may be the guard's innermost frames, or outer ones that an earlier bridge has passed on.
    for depth in 1..inherited - surplus {
        let deeper = frames[depth + surplus];
        frames[depth] =
            MappedFrame { code: if deeper.code == frames[depth].code { deeper.code } else { UNKNOWN }, ..deeper };
    }
    frames.drain(inherited - surplus..inherited);
}

/// The stack from each offset on at which it changes.
fn stacks(
    frames: impl Iterator<Item = MappedFrame>,
    body_start: u64,
    body_end: u64,
    mut location: impl FnMut(u64) -> Rc<Location>,
) -> Vec<(u32, InlinedStack)> {
    let mut stacks: Vec<(u32, InlinedStack)> = Vec::new();
    let mut change = |offset: u64, open: &[(u64, Rc<Location>)]| {
        let offset = offset.max(body_start).max(stacks.last().map_or(0, |&(last, _)| last.into()));
        if offset < body_end && !open.is_empty() {
            stacks.pop_if(|(last, _)| u64::from(*last) == offset);
            stacks.push((offset as u32, open.iter().map(|(_, location)| location.clone()).collect()));
        }
    };
    let mut open = Vec::new();
    for frame in frames.map(Some).chain([None]) {
        while let Some((to, _)) = open.pop_if(|&mut (to, _)| frame.is_none_or(|next| to <= next.from)) {
            change(to, &open);
        }
        if let Some(frame) = frame.filter(|frame| frame.from < frame.to && open.len() < MAX_DEPTH) {
            open.push((frame.to, location(frame.code)));
            change(frame.from, &open);
        }
    }
    stacks
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    #[test]
    fn a_bridge_loses_the_frames_that_it_never_leaves() {
        let mended = |inherited: &[(u64, u64)], returns| {
            let mut frames =
                inherited.iter().map(|&(code, to)| MappedFrame { code, to, ..Default::default() }).collect();
            mend_inherited(&mut frames, 99, returns);
            frames.iter().map(|frame| frame.code).collect::<Vec<_>>()
        };
        assert_eq!(mended(&[(4, 99), (8, 50)], false), [4, 8]);
        assert_eq!(mended(&[(4, 99), (8, 99)], false), [4]);
        assert_eq!(mended(&[(4, 99), (8, 90)], true), [4]);
        assert_eq!(mended(&[(4, 99), (8, 99), (8, 50)], false), [4, 8]);
        assert_eq!(mended(&[(4, 99), (8, 99), (12, 50)], false), [4, UNKNOWN]);
        assert_eq!(mended(&[], false), [BUILT_IN]);
    }

    #[test]
    fn nested_stretches_become_stacks_and_a_stub_has_that_of_its_jump() {
        let mut code = [0x90; 0x60];
        code[0x10..0x17].copy_from_slice(&[0x48, 0x81, 0xec, 0xb8, 0, 0, 0]);
        code[0x28..0x2e].copy_from_slice(&[0x0f, 0x84, 0x50 - 0x2e, 0, 0, 0]);
        code[0x4e..0x50].copy_from_slice(&[0xeb, 0xd0]);
        check_stacks(Cpu::X86_64, &code);

        let mut code = [0xd503_201fu32; 0x18];
        (code[0x10 / 4], code[0x28 / 4], code[0x4c / 4]) = (0xa9bb_77fe, 0x5400_0140, 0x17ff_fff5);
        check_stacks(Cpu::Aarch64, code.as_bytes());
    }

    fn check_stacks(cpu: Cpu, code: &[u8]) {
        let frames = [(4, 0x10, 0x60), (8, 0x20, 0x40), (12, 0x28, 0x30), (16, 0x30, 0x30), (99, 0x40, 0x48)];
        let frames = frames.map(|(code, from, to)| MappedFrame { code, from, to, next_sibling: 0 });
        let header = MappedCode { start: 0x1000, len: 0x60, frames: 0, frame_count: 5 };
        let routines = ["", "a", "b", "c", "d"].map(|name| Routine {
            name: name.as_bytes().into(),
            file: Box::default(),
            first_line: 1,
        });
        let bytes = [header.as_bytes(), frames.as_bytes(), code].concat();
        let trace = trace(cpu, &bytes, |id| routines.get(id as usize / 4)).unwrap();
        assert_eq!((trace.entry, trace.body.clone()), (Some(0x1010), 0x1010..0x1050));
        let names = |address| -> String {
            let stack = trace.stack_at(address).unwrap().iter();
            stack.map(|location| location.routine().map_or('?', |routine| routine.name[0].into())).collect()
        };
        assert_eq!(
            [0x1010, 0x1020, 0x1028, 0x1030, 0x1040, 0x1048, 0x1058].map(names),
            ["a", "ab", "abc", "ab", "a?", "a", "abc"]
        );
    }
}
