//! The caller of a blocked thread's innermost function, where a call leaves its return address in a register.
//!
//! The kernel tells only the stack pointer and the program counter, and a wrapper of a system call need not save that
//! register. But the code tells which calls lead to the wrapper. Each of those would put its own function's return address
//! at a known place on the stack, and that address must in turn follow a call of this very function.

use binary::Callee;
use protocol::arch::{FRAME_POINTER, LINK, PC, Registers};
use walk::Memory;

use crate::step::by_table;
use crate::{Address, AddressSpace, Module, Region};

/// A file with more code than this is searched for calls only if the stack near its top points into it.
const MAX_UNASKED_BYTES: u64 = 8 << 20;
const NEAR_BYTES: u64 = 512;

#[derive(Clone, Copy)]
pub enum Found {
    Caller(Registers),
    /// Several calls fit, but they agree on the caller's caller.
    Beyond(Registers),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// Its function was called through a pointer, and the frames above fit.
    Fits,
    Proven,
}

pub fn find<M: Module>(space: &AddressSpace<M>, stack: &impl Memory, registers: &Registers) -> Option<Found> {
    let region = space.find(registers.pc()).filter(|_| registers.get(LINK).is_none())?;
    let mut assumed = *registers;
    assumed.set(LINK, Some(0));
    let nameless = space.table_rule(registers.pc())?.apply(&assumed, stack).ok()?.filter(|caller| caller.pc() == 0)?;
    let binary = region.module.binary();
    let leaf = binary.table_extent(region.svma(registers.pc()))?.start;
    let export = binary.symbols.symbol_at(leaf).filter(|symbol| symbol.global).map(|symbol| symbol.raw_name);

    let mut returns: Vec<_> = binary.returns_from(leaf).iter().map(|pc| pc.wrapping_add(region.bias)).collect();
    if let Some(name) = export {
        let near = (0..NEAR_BYTES).step_by(8).map_while(|offset| stack.word(nameless.sp().wrapping_add(offset)));
        let near: Vec<_> = near.map(|word| space.without_signature(word)).collect();
        let is_searched = |other: &&Region<M>| {
            other.extent.end - other.extent.start <= MAX_UNASKED_BYTES
                || near.iter().any(|it| other.extent.contains(it))
        };
        for other in space.regions().filter(is_searched) {
            returns
                .extend(other.module.binary().returns_from_import(name).iter().map(|pc| pc.wrapping_add(other.bias)));
        }
    }

    let judged = returns.into_iter().filter_map(|pc| {
        let mut caller = nameless;
        caller.set(PC, Some(pc));
        let (beyond, evidence) = judge(space, stack, &caller)?;
        // An exported function may be called through a pointer, so its true caller need not be among these.
        (evidence == Evidence::Proven || export.is_none()).then_some((caller, beyond, evidence))
    });
    let mut judged: Vec<_> = judged.collect();
    let best = judged.iter().map(|&(.., evidence)| evidence).max()?;
    judged.retain(|&(.., evidence)| evidence == best);

    let (&(caller, beyond, _), others) = judged.split_first()?;
    let source = |pc: u64| {
        let (region, inside) = (space.find(pc - 1)?, pc - 1);
        let (binary, svma) = (region.module.binary(), region.svma(inside));
        Some((region.bias, binary.table_extent(svma), binary.symbols.frames_at(svma)))
    };
    others.iter().all(|(_, other, _)| (other.pc(), other.sp()) == (beyond.pc(), beyond.sp())).then_some(())?;
    let is_one_place = others.iter().all(|(other, ..)| source(other.pc()) == source(caller.pc()));
    Some(if is_one_place { Found::Caller(caller) } else { Found::Beyond(beyond) })
}

/// The caller of a supposed frame, unless the stack speaks against that frame.
fn judge(space: &AddressSpace<impl Module>, stack: &impl Memory, frame: &Registers) -> Option<(Registers, Evidence)> {
    let caller_of = |frame: &Registers| {
        let caller = by_table(space, stack, frame, Address::Return(frame.pc()))?.ok()?;
        caller.is_none_or(|(caller, _)| space.is_return_address(caller.pc())).then_some(caller)
    };
    let (caller, _) = caller_of(frame)??;
    let (region, callers_region) = (space.find(frame.pc() - 1)?, space.find(caller.pc().wrapping_sub(1))?);
    let (binary, callers_binary) = (region.module.binary(), callers_region.module.binary());
    let function = binary.table_extent(region.svma(frame.pc() - 1))?.start;
    let leads_here = |entry: u64| entry == function || binary.symbols.exits_of(entry).any(|exit| exit == function);
    let return_svma = callers_region.svma(caller.pc());
    let evidence = match callers_binary.callee_before(return_svma) {
        Callee::Own(entry) if callers_region.extent == region.extent && leads_here(entry) => Evidence::Proven,
        Callee::Imported(name) if binary.symbols.exported(name).any(leads_here) => Evidence::Proven,
        Callee::Unknown => Evidence::Fits,
        _ => return None,
    };
    // A frame of the wrong size would put the caller's stack pointer at the wrong distance from its frame pointer.
    let distance = callers_binary.frame_pointer_distance(return_svma.wrapping_sub(1), return_svma);
    let pointers = distance.zip(caller.get(FRAME_POINTER));
    let has_right_size = pointers.is_none_or(|(distance, pointer)| caller.sp().wrapping_add(distance) == pointer);
    (has_right_size && caller_of(&caller).is_some()).then_some((caller, evidence))
}
