//! Putting the hooks in front of the allocator in a running process, by changing its modules' global offset tables.
//!
//! Only a slot that leads to the function which the hook calls is changed. Python and `ctypes` call `dlsym` on a new
//! library before they use it, so that function has a hook too, in which new modules are patched.

use core::ffi::{CStr, c_int};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::hooks::{self, malloc};
use crate::dynamic::{self, Import, Module};
use crate::{arch, sys};

static IS_WANTED: AtomicBool = AtomicBool::new(false);
/// The loader's counts of loads and of unloads at the last pass, and the number of modules then.
static PATCHED: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];

arch::jumping_hook!(coresample_dlsym => before_dlsym);

/// Returns the address of the real function.
extern "C" fn before_dlsym() -> usize {
    let [loads, unloads, _] = PATCHED.each_ref().map(|count| count.load(Relaxed));
    if IS_WANTED.load(Relaxed) && dynamic::find_map(|module| Some(module.generation())) != Some((loads, unloads)) {
        sys::keeping_errno(|| update(false));
    }
    real_dlsym()
}

fn real_dlsym() -> usize {
    libc::dlsym as *const () as usize
}

pub fn install() {
    IS_WANTED.store(true, Relaxed);
    update(true);
}

pub fn remove() {
    IS_WANTED.store(false, Relaxed);
    update(true);
}

/// Brings the modules in line with what is wanted: all, or those that are new.
fn update(all: bool) {
    loop {
        let generation = dynamic::find_map(|module| Some(module.generation())).unwrap_or_default();
        // A module is listed before it is relocated. This call waits for any `dlopen` that is under way.
        // SAFETY: it reads the name.
        unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"malloc".as_ptr()) };
        let is_same_list = !all && PATCHED[1].load(Relaxed) == generation.1;
        let (known, mut count) = (if is_same_list { PATCHED[2].load(Relaxed) } else { 0 }, 0);
        let has_changed = dynamic::find_map(|module| {
            if module.generation() != generation {
                return Some(());
            }
            count += 1;
            if count > known && !module.is_agent() {
                module.imports().for_each(|import| _ = update_slot(module, &import));
            }
            None
        });
        if has_changed.is_none() {
            return PATCHED
                .iter()
                .zip([generation.0, generation.1, count])
                .for_each(|(place, n)| place.store(n, Relaxed));
        }
    }
}

fn update_slot(module: &Module, import: &Import) -> Option<()> {
    (arch::GOT_RELOCATIONS.contains(&import.relocation) && module.is_writable(import.slot)).then_some(())?;
    let (own, real) = hook_for(module, import.name)?;
    // SAFETY: the slot is an aligned word in a loaded segment.
    let slot = unsafe { AtomicUsize::from_ptr(import.slot as *mut usize) };
    let value = slot.load(Relaxed);
    // A slot that is bound lazily leads to the module's own stub until its first call.
    let is_unbound = import.relocation == arch::GOT_RELOCATIONS[0]
        && module.contains(value)
        && module.function(import.name).is_none_or(|own| own != value);
    let new = match IS_WANTED.load(Relaxed) {
        true => (value == real || is_unbound).then_some(own)?,
        false => (value == own).then_some(real)?,
    };
    let page_bytes = sys::page_bytes();
    let page = import.slot & !(page_bytes - 1);
    // The loader protects only whole pages.
    let is_protected =
        module.segments(libc::PT_GNU_RELRO).any(|part| part.start < page + page_bytes && page + page_bytes <= part.end);
    // SAFETY: the page holds only data, and is readable throughout.
    let protect = |access: c_int| !is_protected || unsafe { sys::protect(page, page_bytes, access) };
    protect(libc::PROT_READ | libc::PROT_WRITE).then(|| slot.store(new, Relaxed))?;
    protect(libc::PROT_READ).then_some(())
}

/// Our hook and the real function, if it is certain that the loader binds this module's import to that.
fn hook_for(module: &Module, name: &CStr) -> Option<(usize, usize)> {
    if name == c"dlsym" {
        return Some((coresample_dlsym as *const () as usize, real_dlsym()));
    }
    let hook = hooks::ALL.iter().copied().flatten().find(|hook| hook.name == name)?;
    let (real, malloc) = (hook.resolve()? as usize, malloc::HOOK.resolve()? as usize);
    let is_allocators = || dynamic::find_map(|allocator| allocator.contains(malloc).then(|| allocator.contains(real)));
    (module.contains(real) || is_allocators()?).then_some((hook.own as usize, real))
}
