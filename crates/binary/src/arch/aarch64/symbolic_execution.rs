//! Unwinding code that has no call frame information, by [symbolic execution](crate::arch::symbolic_state) up to its
//! return.

use protocol::arch::LINK;
use rustc_hash::FxHashSet;

use super::decoder::{Constants, registers_in};
use super::plt::SAVE_FOR_RESOLVER;
use super::{Access, Instruction, Operation, SIZE, decode};
use crate::arch::CodeAt;
use crate::arch::symbolic_state::{MAX_INSTRUCTIONS, State};
use crate::rule::{Base, Formula, Rule};

/// Stubs and tail calls jump through these two.
const VENEER_REGISTERS: [u8; 2] = [16, 17];
const WORD: i64 = 8;

pub fn rule_from_code(start: u64, code_at: CodeAt, starts_function: &dyn Fn(u64) -> bool) -> Option<Rule> {
    if let Some(pushed) = pushed_for_resolver(start, code_at) {
        return State::new().rule(Some(Formula::new(Base::Register(LINK))), pushed);
    }
    let mut paths = vec![(start, State::new(), Constants::default())];
    let (mut visited, mut possible_tail_call) = (FxHashSet::default(), None);
    while let Some((address, mut state, mut constants)) = paths.pop() {
        let Some(code) = code_at(address) else { continue };
        let mut after_call = false;
        for instruction in decode(&code, address) {
            let Instruction { address, operation, .. } = instruction;
            let ran_on = after_call && (operation == Operation::Entry || starts_function(address));
            if ran_on || visited.len() >= MAX_INSTRUCTIONS || !visited.insert(address) {
                break;
            }
            after_call = instruction.is_call() || (after_call && operation == Operation::Padding);
            match operation {
                // The way out tends to lie ahead, so jumps forward are taken first and jumps back last.
                Operation::Branch(target) if target <= address => {
                    paths.push((target, state.clone(), constants));
                    continue;
                }
                Operation::Branch(target) => {
                    paths.extend([(instruction.next(), state.clone(), constants), (target, state, constants)])
                }
                Operation::Jump(target) => paths.push((target, state, constants)),
                Operation::IndirectJump(register) => match constants.get(register) {
                    Some(target) => paths.push((target, state, constants)),
                    // At a jump table, the link register may hold what an earlier call has left there.
                    None if VENEER_REGISTERS.contains(&register) || state.get(LINK).is_some_and(Formula::is_loaded) => {
                        possible_tail_call = possible_tail_call.or_else(|| state.rule(state.get(LINK), 0));
                    }
                    None => {}
                },
                Operation::Return(register) => {
                    if let Some(rule) = state.rule(state.get(register), 0) {
                        return Some(rule);
                    }
                }
                Operation::Trap => {}
                _ => {
                    run(&mut state, &instruction, &constants);
                    constants.follow(&instruction);
                    continue;
                }
            }
            break;
        }
    }
    possible_tail_call
}

/// The start of a PLT pushes two words that the loader's resolver pops, so its jump there is no tail call.
fn pushed_for_resolver(address: u64, code_at: CodeAt) -> Option<i64> {
    let is_start = |back: &u64| {
        let start = address.wrapping_sub(back * SIZE);
        let first = code_at(start).map(|code| decode(&code, start).take(2).collect::<Vec<_>>());
        matches!(first.as_deref(), Some([save, Instruction { operation: Operation::Page { to: 16, .. }, .. }])
            if save.word == SAVE_FOR_RESOLVER)
    };
    (0..5).find(is_start).map(|back| if back == 0 { 0 } else { 2 * WORD })
}

fn run(state: &mut State, instruction: &Instruction, constants: &Constants) {
    match (instruction.operation, constants.addition(instruction)) {
        (_, Some((to, from, amount))) => state.set(to, state.get(from).and_then(|value| value.plus(amount))),
        (Operation::Access(access), _) => transfer(state, access),
        _ => registers_in(instruction.written()).for_each(|register| state.set(register, None)),
    }
}

fn transfer(state: &mut State, Access { is_load, base, offset, step, words, loaded }: Access) {
    let places = [0, WORD].map(|next| state.get(base).and_then(|base| base.plus(offset + next)));
    if step != 0 {
        state.add(base, step);
    }
    registers_in(loaded).for_each(|register| state.set(register, None));
    for (register, place) in words.into_iter().zip(places) {
        match register {
            Some(register) if is_load => state.set(register, place.and_then(|place| state.load(place))),
            Some(register) => state.store(place, state.get(register)),
            None => {}
        }
    }
}
