//! Calls of MPI. The standard fixes their names, so this holds for every implementation, however it is linked.

use crate::{FrameFlags, Function, FunctionId, Layer, Profile, StackId, Table};

/// How the calls start that cannot end before another rank has done its part, or that poll for that.
const WAITING: [&str; 29] = [
    "all",
    "barrier",
    "bcast",
    "bsend",
    "comm_accept",
    "comm_create",
    "comm_dup",
    "comm_split",
    "exscan",
    "gather",
    "improbe",
    "iprobe",
    "mprobe",
    "mrecv",
    "neighbor_",
    "probe",
    "recv",
    "reduce",
    "rsend",
    "scan",
    "scatter",
    "send",
    "ssend",
    "test",
    "wait",
    "win_fence",
    "win_flush",
    "win_unlock",
    "win_wait",
];
const LOCAL: [&str; 4] = ["alloc_mem", "reduce_local", "recv_init", "send_init"];

/// The name without its prefix. A library has each call under two names, and a symbol table may give either.
fn operation(function: &Function) -> Option<&str> {
    let name = function.name.strip_prefix('P').unwrap_or(&function.name);
    name.strip_prefix("MPI_").filter(|_| function.layer == Layer::Native)
}

/// Libraries poll while they wait, so this includes the moving of data: a sample cannot tell the two apart.
fn waits(function: &Function) -> bool {
    operation(function)
        .map(str::to_ascii_lowercase)
        .is_some_and(|name| WAITING.iter().any(|start| name.starts_with(start)) && !LOCAL.contains(&name.as_str()))
}

/// For each stack, its outermost call of MPI.
pub fn calls(profile: &Profile) -> Table<StackId, Option<FunctionId>> {
    let is_call = profile.functions.map(|function| operation(function).is_some());
    let mut calls: Table<StackId, Option<FunctionId>> = Table::default();
    for stack in profile.stacks.rows() {
        let function = profile.frames[stack.frame].function;
        calls.push(stack.parent.and_then(|parent| calls[parent]).or(is_call[function].then_some(function)));
    }
    calls
}

/// For each stack, whether it waits for another rank.
pub fn waiting(profile: &Profile) -> Table<StackId, bool> {
    let (calls, waits) = (calls(profile), profile.functions.map(waits));
    let is_marked = profile.frames.map(|frame| frame.flags.contains(FrameFlags::WAITS_IN_MPI));
    profile
        .stacks
        .iter()
        .map(|(id, stack)| is_marked[stack.frame] || calls[id].is_some_and(|call| waits[call]))
        .collect()
}
