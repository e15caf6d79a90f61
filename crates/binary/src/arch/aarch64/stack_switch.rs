//! Finds the instructions of a function that run after it has moved the stack pointer by other than a constant.

use protocol::arch::SP;
use rustc_hash::FxHashSet;

use super::decoder::Constants;
use super::{Operation, decode};

pub fn follows_stack_switch(code: &[u8], start: u64, address: u64) -> bool {
    let (mut paths, mut visited) = (after_switches(code, start), FxHashSet::default());
    while let Some(path) = paths.pop() {
        let rest = path.checked_sub(start).and_then(|offset| code.get(offset as usize..));
        for instruction in decode(rest.unwrap_or_default(), path).take_while(|next| visited.insert(next.address)) {
            if (instruction.address..instruction.next()).contains(&address) {
                return true;
            }
            paths.extend(instruction.jump_target());
            if !instruction.falls_through() {
                break;
            }
        }
    }
    false
}

fn after_switches(code: &[u8], start: u64) -> Vec<u64> {
    // One bit for each register that is at a known distance from the stack pointer. Go makes large frames through one.
    let (mut near, mut constants, mut found) = (1u32 << SP, Constants::default(), Vec::new());
    for instruction in decode(code, start) {
        let derived = constants.addition(&instruction).filter(|&(_, from, _)| near >> from & 1 == 1);
        if instruction.writes(SP) && derived.is_none() && !matches!(instruction.operation, Operation::Access(_)) {
            found.push(instruction.next());
        }
        let kept =
            if instruction.is_call() || !instruction.falls_through() { 0 } else { near & !instruction.written() };
        near = kept | 1 << SP | derived.map_or(0, |(to, ..)| 1 << to);
        constants.follow(&instruction);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::super::assembled;
    use super::*;

    #[test]
    fn only_the_path_through_the_switch_follows_it() {
        let code = assembled(&[
            0xd104_03f4, // sub x20, sp, #256
            0x9100_029f, // mov sp, x20
            0xb400_0080, // cbz x0, to the last call
            0x9100_027f, // mov sp, x19
            0xd63f_0020, // blr x1
            0xd65f_03c0, // ret
            0xd63f_0020, // blr x1
            0xd65f_03c0, // ret
        ]);
        let switched = (0..8).filter(|index| follows_stack_switch(&code, 0x1000, 0x1000 + 4 * index));
        assert_eq!(switched.collect::<Vec<_>>(), [4, 5]);
    }
}
