//! What the kernel tells of this process's other threads.

use core::ffi::{CStr, c_int};

use crate::sys::{self, File, bit};
use crate::text::{Text, decimal};
use crate::thread;

/// A thread that libc has started has its stack just below its `pthread_t`, and no further than this.
const MAX_STACK_BYTES: u64 = 1 << 30;

/// Calls `visit` with each thread id. One that starts or ends meanwhile can make it skip others.
pub fn each(visit: impl FnMut(u32)) {
    each_number(c"/proc/self/task", visit);
}

fn each_number(folder: &CStr, mut visit: impl FnMut(u32)) {
    let Some(folder) = File::open(libc::AT_FDCWD, folder, libc::O_RDONLY | libc::O_DIRECTORY) else { return };
    folder.each_name(|name| name.to_str().ok().and_then(|name| name.parse().ok()).into_iter().for_each(&mut visit));
}

/// Gives the calling thread an empty table of descriptors, so that what it opens takes none of the program's numbers.
pub fn give_up_descriptors() {
    if !sys::unshare_without_descriptors() && sys::unshare_descriptors() {
        // SAFETY: the table is a copy that nothing else uses.
        let close = |descriptor: u32| unsafe { sys::close(descriptor as c_int) };
        let mut highest = 0;
        path_of(sys::tid(), "fd").into_iter().for_each(|path| each_number(path.c_str(), |n| highest = highest.max(n)));
        (0..=highest).for_each(close);
    }
}

/// False while it blocks the signal, or waits for signals: it would get ours as one of its own.
pub fn accepts(tid: u32, signal: c_int) -> bool {
    let mut buffer = [0; 4096];
    let number = |text: &[u8], radix| u64::from_str_radix(str::from_utf8(text).ok()?, radix).ok();
    let call = read(tid, "syscall", &mut buffer).split(|&byte| byte == b' ').next().and_then(|call| number(call, 10));
    let mut lines = read(tid, "status", &mut buffer).split(|&byte| byte == b'\n');
    let blocked = lines.find_map(|line| number(line.strip_prefix(b"SigBlk:\t")?, 16));
    call != Some(libc::SYS_rt_sigtimedwait as u64) && blocked.is_some_and(|blocked| blocked & bit(signal) == 0)
}

fn read<'a>(tid: u32, name: &str, buffer: &'a mut [u8]) -> &'a [u8] {
    let file = path_of(tid, name).and_then(|path| File::open(libc::AT_FDCWD, path.c_str(), libc::O_RDONLY));
    let len = file.map_or(0, |file| file.read_at(0, buffer));
    &buffer[..len]
}

/// libc keeps each thread's list of robust mutexes at the same place within its `pthread_t`.
pub fn pthread_of(tid: u32) -> Option<u64> {
    let offset = sys::robust_list(0)?.checked_sub(sys::pthread())?;
    sys::robust_list(tid)?.checked_sub(offset)
}

/// `sp` is somewhere in the thread's stack, or 0. It tells the first thread from one that has forked this process.
pub fn stack_top(tid: u32, pthread: u64, sp: u64) -> u64 {
    let is_below = pthread.checked_sub(sp).is_some_and(|depth| sp != 0 && depth < MAX_STACK_BYTES);
    if tid == sys::pid() && !is_below { thread::first_stack_top() } else { pthread }
}

/// A file in a thread's folder.
fn path_of(tid: u32, name: &str) -> Option<Text<64>> {
    Text::of(&[b"/proc/self/task/", decimal(tid, &mut [0; 10]), b"/", name.as_bytes()])
}
