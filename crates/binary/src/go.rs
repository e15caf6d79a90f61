//! Rules for Go code, whose `.debug_frame` tells only the size of each frame.
//!
//! It does not say where a stack ends, where the runtime has switched stacks, or that Go functions preserve no register.
//! Followed as it stands, it would lead from a switched stack to whatever return address an earlier call left there.

use protocol::arch::{CALLEE_SAVED, SP};

use crate::rule::{Base, Rule, Value};
use crate::{Binary, arch};

/// A goroutine's first function is set up to return into this one.
const GOROUTINE_ROOT: &str = "runtime.goexit";
/// These switch to the stack on which a thread starts.
const THREAD_ROOTS: [&str; 2] = ["runtime.rt0_go", "runtime.clone"];
/// Go's signal handler makes it look as if the interrupted instruction had called one of these.
const INJECTED: [&str; 2] = ["runtime.asyncPreempt", "runtime.sigpanic"];
/// These save the registers of a C caller. The table does not say where, so they are left to symbolic execution.
fn is_entered_from_c(name: &str) -> bool {
    name == "crosscall2" || (name.starts_with("_rt0_") && name.ends_with("_lib"))
}

/// Whether this is the return address that a goroutine's first function is given. No call comes before it.
pub fn is_goroutine_root(binary: &Binary, pc: u64) -> bool {
    name_at(binary, pc) == GOROUTINE_ROOT
}

fn name_at(binary: &Binary, address: u64) -> &str {
    binary.symbols.symbol_at(address).map_or("", |symbol| symbol.raw_name.trim_end_matches(".abi0"))
}

/// For an address of a Go binary that `.eh_frame`, which describes its C code, does not cover.
pub fn rule(binary: &Binary, address: u64) -> Option<Rule> {
    let (name, cpu) = (name_at(binary, address), binary.elf.cpu);
    let extent = binary.function_extent(address)?;
    let from_table = binary.tables().and_then(|tables| tables.rule(address));
    let relies_on_sp = from_table
        .as_ref()
        .is_none_or(|rule| matches!(rule.cfa, Value::Formula(cfa) if cfa.base() == Base::Register(SP)));
    let has_switched =
        relies_on_sp && arch::follows_stack_switch(cpu, binary.elf.code(&extent)?, extent.start, address);
    if has_switched || name == GOROUTINE_ROOT {
        let is_root = name == GOROUTINE_ROOT || THREAD_ROOTS.contains(&name);
        let return_address = (!is_root).then_some(Value::OtherStack);
        return Some(Rule { cfa: Value::OtherStack, return_address, saved: Vec::new(), is_signal_frame: false });
    }
    let mut rule = from_table.filter(|_| !is_entered_from_c(name))?;
    if rule.saved.is_empty() {
        rule.saved = CALLEE_SAVED.map(|register| (register, Value::Unknown)).to_vec();
    }
    if INJECTED.contains(&name) { arch::injected_call_rule(cpu, rule) } else { Some(rule) }
}
