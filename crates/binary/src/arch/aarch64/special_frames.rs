//! Frames that the unwind tables leave out or get wrong.

use std::ops::Range;

use protocol::arch::{LINK, PC, SP};

use super::frame_pointer::depths_at;
use super::{Operation, SIZE, decode, decoder, rule_from_code};
use crate::elf::Elf;
use crate::rule::{Base, Formula, Rule, Value};

/// `mov x8, #139` and `svc #0`: the call of `rt_sigreturn`.
const SIGNAL_RETURN: [u32; 2] = [0xd280_1168, 0xd400_0001];
/// From the stack pointer there, past the `siginfo_t` and the start of the `ucontext_t`, to x0. x30, sp and pc follow.
const SAVED_REGISTERS: i64 = 312;
const MAX_EPILOGUE: usize = 12;

/// Handlers return into the vDSO, which has no table for that.
pub fn signal_frame_rule(elf: &Elf, address: u64) -> Option<Rule> {
    let word = |address| decoder::at(elf, address).map(|instruction| instruction.word);
    let starts_at = |start: u64| [word(start), word(start.wrapping_add(SIZE))] == SIGNAL_RETURN.map(Some);
    // A return address comes here less one, and an interrupted one may be that of either instruction.
    let next = address.checked_next_multiple_of(SIZE)?;
    (starts_at(next) || (next == address && starts_at(next.wrapping_sub(SIZE)))).then_some(())?;
    let saved = |register: u8| Some(Value::Formula(stack(SAVED_REGISTERS + 8 * i64::from(register))?.load()?));
    Some(Rule {
        cfa: saved(SP)?,
        return_address: Some(saved(PC)?),
        saved: (0..SP).map(|register| Some((register, saved(register)?))).collect::<Option<_>>()?,
        is_signal_frame: true,
    })
}

/// A wrong rule can still lead to a true return address here, the one in the link register, and so must be caught before
/// it is followed. Assembly code often has a table that says nothing. LLVM before 15 describes a prologue only once that
/// is over, and an epilogue not at all. All this concerns only an interrupted address.
pub fn checked_rule(elf: &Elf, rule: Rule, extent: &dyn Fn() -> Option<Range<u64>>, address: u64) -> Option<Rule> {
    let is_checked = address.is_multiple_of(SIZE) && !rule.is_signal_frame;
    let Some(return_address) = rule.return_address.filter(|_| is_checked) else { return Some(rule) };
    if is_in_epilogue(elf, address) {
        return rule_from_code(address, &|at| elf.code_at(at).map(Into::into), &|_| false).or(Some(rule));
    }
    let claims_no_frame = Some(rule.cfa) == stack(0).map(Value::Formula)
        && return_address == Value::Formula(Formula::new(Base::Register(LINK)));
    let depths = || extent().and_then(|extent| depths_at(elf.code(&extent)?, extent.start, address).ok());
    (!claims_no_frame || depths().is_none_or(|depths| depths.stack == Some(0))).then_some(rule)
}

/// Whether nothing is left but to restore registers and return.
fn is_in_epilogue(elf: &Elf, address: u64) -> bool {
    let mut rest = decode(elf.code_at(address).unwrap_or_default(), address).take(MAX_EPILOGUE).map(|it| it.operation);
    let is_restoring = |operation: &Operation| match *operation {
        Operation::Access(access) => access.is_load && access.base == SP,
        Operation::Add { to, .. } => to == SP,
        _ => false,
    };
    let last = rest.find(|operation| !is_restoring(operation));
    // The return address may be authenticated in between.
    matches!(
        (last, rest.next()),
        (Some(Operation::Return(_)), _) | (Some(Operation::Other(0)), Some(Operation::Return(_)))
    )
}

/// The handler pushes the link register, with a word of padding, and puts the interrupted address in its place.
pub fn injected_call_rule(rule: Rule) -> Option<Rule> {
    const PUSHED: i64 = 16;
    let Value::Formula(end) = rule.cfa else { return None };
    let return_address = match rule.return_address? {
        Value::Formula(formula) => Value::Formula(formula.with_cfa(end)?),
        other => other,
    };
    Some(Rule {
        cfa: Value::Formula(end.plus(PUSHED)?),
        return_address: Some(return_address),
        saved: [rule.saved, vec![(LINK, Value::Formula(end.load()?))]].concat(),
        is_signal_frame: true,
    })
}

fn stack(offset: i64) -> Option<Formula> {
    Formula::new(Base::Register(SP)).plus(offset)
}
