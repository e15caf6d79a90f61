//! Allocation hooks, each with the function that it stands in for.

use core::ffi::CStr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use crate::{dynamic, gate};

pub struct Hook {
    pub name: &'static CStr,
    pub own: *mut (),
    /// It starts as `first_call`, so that the fast path need not test it.
    pub next: AtomicPtr<()>,
    /// A function of the same type that looks the real one up.
    pub first_call: *mut (),
}

// SAFETY: the pointers are to functions.
unsafe impl Sync for Hook {}

impl Hook {
    /// The real function. The first call for each takes the loader's lock on its list, which nobody holds for long.
    pub fn resolve(&self) -> Option<*mut ()> {
        if self.next.load(Relaxed) == self.first_call {
            // A preloaded agent is reached only by what has passed the modules before it.
            let mut is_reached = gate::is_late();
            let found = dynamic::find_map(|module| {
                is_reached |= module.is_agent();
                (is_reached && !module.is_agent()).then(|| module.function(self.name))?
            });
            self.next.store(found? as *mut (), Relaxed);
        }
        Some(self.next.load(Relaxed))
    }

    pub fn forget_if_unloaded(&self) {
        let next = self.next.load(Relaxed);
        if next != self.first_call && dynamic::find_map(|module| module.contains(next as usize).then_some(())).is_none()
        {
            self.next.store(self.first_call, Relaxed);
        }
    }
}

/// Defines exported hooks in one of the [sections](protocol::heap::C_HOOKS), and a list of them. Each gets a module of
/// its name, with its `HOOK` and a function `next`. In its body, the name after `with` calls that with its own arguments.
macro_rules! hooks {
    ($list:ident in $section:literal; $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty, with $call:ident $body:block)*) => {
        pub static $list: &[&$crate::heap::next::Hook] = &[$(&$name::HOOK),*];
        $(
            #[unsafe(no_mangle)]
            #[unsafe(link_section = $section)]
            unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                // SAFETY: these are the program's own arguments.
                let $call = move || unsafe { $name::next($($argument),*) };
                $body
            }

            #[allow(non_snake_case)]
            pub mod $name {
                use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

                use super::*;

                pub static HOOK: $crate::heap::next::Hook = $crate::heap::next::Hook {
                    name: match core::ffi::CStr::from_bytes_until_nul(concat!(stringify!($name), "\0").as_bytes()) {
                        Ok(name) => name,
                        Err(_) => unreachable!(),
                    },
                    own: super::$name as *mut (),
                    next: AtomicPtr::new(first_call as *mut ()),
                    first_call: first_call as *mut (),
                };

                /// # Safety
                /// As for the C function.
                #[inline(always)]
                pub unsafe fn next($($argument: $type),*) -> $result {
                    // SAFETY: the symbol has this type, and the caller vouches for the arguments.
                    unsafe {
                        let next: unsafe extern "C" fn($($type),*) -> $result = core::mem::transmute(HOOK.next.load(Relaxed));
                        next($($argument),*)
                    }
                }

                unsafe extern "C" fn first_call($($argument: $type),*) -> $result {
                    // SAFETY: as above. Without us, the loader would have ended the program for want of the symbol.
                    unsafe { if HOOK.resolve().is_some() { next($($argument),*) } else { libc::abort() } }
                }
            }
        )*
    };
}

pub(super) use hooks;
