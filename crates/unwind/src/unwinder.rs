//! The loop that unwinds a whole stack. Where a step fails there is a gap, and the loop goes on from the next frame that
//! a runtime can vouch for.

use std::cell::Cell;

use protocol::arch::Registers;
use walk::Memory;

use crate::blocked::{self, Found};
use crate::{Address, AddressSpace, Caller, Gap, Module, NativeFrame, StackView, UnwindCache, cache, step};

const MAX_FRAMES: usize = 1 << 20;

/// How a runtime helps with frames that call frame information does not describe. `()` is no help.
pub trait Hooks {
    /// Whether [`Self::step`] must be called for every frame, so that none may come from the cache.
    const SEES_EVERY_FRAME: bool = false;

    /// The caller of a frame, if the runtime knows better than an ordinary [`step`].
    fn step(&mut self, _registers: &Registers, _address: Address) -> Option<Result<Caller, Gap>> {
        None
    }

    /// The first frame above a stack pointer from which unwinding can go on after a gap.
    fn restart(&mut self, _sp: u64) -> Option<Restart> {
        None
    }
}

impl Hooks for () {}

pub struct Restart {
    /// An address in a frame whose own instruction is not known, and whose caller is `caller`.
    pub anchor: Option<u64>,
    pub caller: Registers,
}

/// The frames of one walk, innermost first. It keeps its buffers between samples.
#[derive(Default)]
pub struct Walk {
    pub frames: Vec<NativeFrame>,
    /// Of the last frames that were walked, as far back as a later walk may take them over.
    fingerprints: Vec<u64>,
}

impl Walk {
    pub fn unwind(
        &mut self,
        space: &AddressSpace<impl Module>,
        stack: &StackView,
        registers: Registers,
        hooks: &mut impl Hooks,
        cache: &mut UnwindCache,
    ) {
        let watched = Watched { stack, read_end: Cell::new(0) };
        let has_met_cache = self.walk_to(cache, space, &watched, registers, hooks);
        if !has_met_cache {
            cache.clear();
        }
        let walked = self.frames.len();
        self.frames.extend(cache.frames());
        let new = self.frames[..walked].iter().copied().rev().zip(self.fingerprints.iter().copied().rev());
        cache.extend(new, watched.read_end.get());
    }

    /// Tells whether it has met the cached frames before the root.
    fn walk_to<H: Hooks>(
        &mut self,
        cache: &mut UnwindCache,
        space: &AddressSpace<impl Module>,
        stack: &Watched,
        mut registers: Registers,
        hooks: &mut H,
    ) -> bool {
        let Self { frames, fingerprints } = self;
        frames.clear();
        fingerprints.clear();
        let mut address = Address::Interrupted(registers.pc());
        while frames.len() < MAX_FRAMES {
            let sp = registers.sp();
            // Changes are known only for the thread's own stack, and an interrupted frame depends on every register.
            if !H::SEES_EVERY_FRAME && matches!(address, Address::Return(_)) && stack.stack.is_own(sp) {
                let fingerprint = cache::fingerprint(&registers);
                if cache.meets(sp, fingerprint) {
                    return true;
                }
                fingerprints.push(fingerprint);
            } else {
                fingerprints.clear();
            }
            let frame = NativeFrame { address: Some(address), sp, end: sp, gap_above: None };
            match hooks.step(&registers, address).unwrap_or_else(|| step(space, stack, &registers, address)) {
                Ok(None) => {
                    frames.push(frame);
                    return false;
                }
                Ok(Some((caller, caller_address))) => {
                    // A signal frame may lead to another stack, and then covers nothing in between.
                    let end = if matches!(caller_address, Address::Return(_)) { caller.sp() } else { sp };
                    frames.push(NativeFrame { end, ..frame });
                    (registers, address) = (caller, caller_address);
                }
                Err(gap) => {
                    fingerprints.clear();
                    let is_blocked_leaf = frames.is_empty() && gap == Gap::LostRegister;
                    let found = is_blocked_leaf.then(|| blocked::find(space, stack, &registers)).flatten();
                    frames.push(match found {
                        Some(Found::Caller(caller)) => NativeFrame { end: caller.sp(), ..frame },
                        _ => NativeFrame { gap_above: Some(gap), ..frame },
                    });
                    let restart =
                        found.map(|(Found::Caller(caller) | Found::Beyond(caller))| Restart { anchor: None, caller });
                    let Some(Restart { anchor, caller }) = restart.or_else(|| hooks.restart(sp)) else { return false };
                    frames.extend(anchor.map(|sp| NativeFrame {
                        address: None,
                        sp,
                        end: caller.sp(),
                        gap_above: None,
                    }));
                    (registers, address) = (caller, Address::Return(caller.pc()));
                }
            }
        }
        fingerprints.clear();
        if let Some(last) = frames.last_mut() {
            last.gap_above = Some(Gap::StackNotCopied);
        }
        false
    }
}

/// A stack that notes how far up it has been read.
struct Watched<'a> {
    stack: &'a StackView<'a>,
    read_end: Cell<u64>,
}

impl Memory for Watched<'_> {
    #[inline]
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.read_end.set(self.read_end.get().max(address.saturating_add(buffer.len() as u64)));
        self.stack.read(address, buffer)
    }
}
