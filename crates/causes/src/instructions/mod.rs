//! The cause that a sample's instruction proves, together with the loop around it.

mod aarch64;
mod x86_64;

use std::cell::OnceCell;
use std::ops::RangeInclusive;

use profile::{Cause, FrameId, MachineCode, ModuleId, Profile, Sample, StackId, Table};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// Floating-point arithmetic on one element.
    ScalarArithmetic,
    /// A load, store, comparison or conversion of one floating-point element.
    ScalarHandling,
    VectorArithmetic,
    VectorStore,
    VectorLoad,
    /// Any other work on a vector, such as a comparison of bytes.
    VectorOther,
    /// One instruction that copies or fills a whole block.
    BlockCopy,
    Other,
}

struct Instruction {
    address: u64,
    kind: Kind,
    /// Where it may jump to.
    target: Option<u64>,
    falls_through: bool,
}

/// One function, with each loop as the positions of its first and last instruction, the shortest first.
struct Decoded {
    instructions: Vec<Instruction>,
    loops: Vec<RangeInclusive<usize>>,
}

pub struct Instructions<'a> {
    profile: &'a Profile,
    running: Table<StackId, Option<FrameId>>,
    functions: FxHashMap<ModuleId, Vec<(&'a MachineCode, OnceCell<Decoded>)>>,
    /// By the function as well, since generated modules reuse each other's addresses.
    causes: FxHashMap<(profile::FunctionId, u64), Option<Cause>>,
}

impl<'a> Instructions<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut functions = FxHashMap::<_, Vec<_>>::default();
        for code in &profile.machine_code {
            functions.entry(code.module).or_default().push((code, OnceCell::new()));
        }
        Self { profile, running: profile.running_frames(), functions, causes: FxHashMap::default() }
    }

    pub fn cause(&mut self, sample: &Sample) -> Option<Cause> {
        let (profile, address) = (self.profile, sample.address);
        let id = profile.frames[self.running[sample.stack].filter(|_| address != 0)?].function;
        let function = &profile.functions[id];
        let candidates = self.functions.get(&function.module?)?;
        *self.causes.entry((id, address)).or_insert_with(|| {
            let holds =
                |code: &MachineCode| address.checked_sub(code.address).is_some_and(|at| at < code.bytes.len() as u64);
            let holders = candidates.iter().filter(|(code, _)| holds(code));
            let (code, decoded) = holders.min_by_key(|(code, _)| code.function != id)?;
            let architecture = profile.architecture()?;
            let decoded = decoded.get_or_init(|| Decoded::new(decode(architecture, code)));
            decoded.cause(address, profile.system_module(function).is_some())
        })
    }
}

fn decode(architecture: &str, code: &MachineCode) -> Vec<Instruction> {
    match architecture {
        _ if code.address.checked_add(code.bytes.len() as u64).is_none() => Vec::new(),
        "x86_64" => x86_64::decode(code.address, &code.bytes),
        "aarch64" => aarch64::decode(code.address, &code.bytes),
        _ => Vec::new(),
    }
}

impl Decoded {
    fn new(instructions: Vec<Instruction>) -> Self {
        let jumps_back = instructions.iter().enumerate().filter_map(|(last, instruction)| {
            Some(position(&instructions, instruction.target.filter(|&target| target <= instruction.address)?)?..=last)
        });
        let mut loops: Vec<_> = jumps_back.collect();
        loops.sort_by_key(|span| span.end() - span.start());
        Self { instructions, loops }
    }

    /// The C library of most distributions has no names for its variants of `memcpy`, so they are known by their code.
    fn cause(&self, address: u64, is_c_library: bool) -> Option<Cause> {
        let at = self.instructions.partition_point(|instruction| instruction.address <= address).checked_sub(1)?;
        let kind = self.instructions[at].kind;
        if kind == Kind::BlockCopy {
            return Some(Cause::Copying);
        }
        if !is_c_library && !matches!(kind, Kind::ScalarArithmetic | Kind::ScalarHandling) {
            return None;
        }
        let span = self.loops.iter().find(|span| span.contains(&at) && self.closes(span))?;
        let has = |kind| self.instructions[span.clone()].iter().any(|instruction| instruction.kind == kind);
        match is_c_library {
            true => (has(Kind::VectorStore) && !has(Kind::VectorOther)).then_some(Cause::Copying),
            false => (has(Kind::ScalarArithmetic) && !has(Kind::VectorArithmetic)).then_some(Cause::ScalarMath),
        }
    }

    /// Whether the jump back can be reached from its target. A cold block at a function's end jumps back too.
    fn closes(&self, span: &RangeInclusive<usize>) -> bool {
        let body = &self.instructions[span.clone()];
        let (mut is_reached, mut pending) = (vec![false; body.len()], vec![0]);
        while let Some(at) = pending.pop() {
            if at < body.len() && !std::mem::replace(&mut is_reached[at], true) {
                pending.extend(body[at].target.and_then(|target| position(body, target)));
                pending.extend(body[at].falls_through.then_some(at + 1));
            }
        }
        is_reached[body.len() - 1]
    }
}

fn position(instructions: &[Instruction], address: u64) -> Option<usize> {
    instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
}
