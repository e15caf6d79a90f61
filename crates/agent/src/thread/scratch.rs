//! Memory for one call, without the heap.

use core::cell::Cell;

use crate::sys;

/// The thread remembers it, because after `vfork` a successful `exec` never comes back to free it.
#[derive(Default)]
pub struct Scratch(Cell<(usize, usize)>);

impl Scratch {
    /// Runs `call` with `len` zeroed bytes, or with none if they cannot be had.
    pub fn lend<T>(&self, len: usize, call: impl FnOnce(&mut [u8]) -> T) -> T {
        self.free();
        let Some(memory) = sys::map_private(len) else { return call(&mut []) };
        self.0.set((memory.as_ptr() as usize, len));
        // SAFETY: the mapping is new, and this long.
        let result = call(unsafe { core::slice::from_raw_parts_mut(memory.as_ptr(), len) });
        self.free();
        result
    }

    fn free(&self) {
        let (address, len) = self.0.take();
        if len > 0 {
            // SAFETY: we mapped it, and the call that used it is over.
            unsafe { sys::unmap(address, len) };
        }
    }
}
