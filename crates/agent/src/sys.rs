//! The system calls that the agent makes for itself. None of them touches `errno`.

use core::ffi::{CStr, c_int};
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicU32;

use libc::{siginfo_t, stack_t};
use walk::Memory;

use crate::arch::syscall;

pub const PATH_BYTES: usize = libc::PATH_MAX as usize;

fn checked(result: isize) -> Option<usize> {
    (!(-4095..0).contains(&result)).then_some(result as usize)
}

fn address<T>(value: &T) -> usize {
    ptr::from_ref(value) as usize
}

/// Runs a call that fills in a C structure.
///
/// # Safety
/// All zeros must be a valid `T`.
unsafe fn filled<T>(call: impl FnOnce(usize) -> isize) -> Option<T> {
    // SAFETY: the caller vouches for it.
    let mut value: T = unsafe { core::mem::zeroed() };
    checked(call(&raw mut value as usize)).map(|_| value)
}

pub fn pid() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { syscall(libc::SYS_getpid, []) as u32 }
}

pub fn parent_pid() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { syscall(libc::SYS_getppid, []) as u32 }
}

pub fn tid() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { syscall(libc::SYS_gettid, []) as u32 }
}

pub fn pthread() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

pub fn thread_exists(tid: u32) -> bool {
    // SAFETY: signal 0 sends nothing.
    unsafe { syscall(libc::SYS_tgkill, [pid() as usize, tid as usize, 0]) == 0 }
}

/// The head of a thread's list of robust mutexes. Thread 0 is the caller.
pub fn robust_list(tid: u32) -> Option<u64> {
    let mut len = 0usize;
    // SAFETY: the kernel writes one word to each.
    unsafe { filled(|head| syscall(libc::SYS_get_robust_list, [tid as usize, head, &raw mut len as usize])) }
}

/// Replaces the process that was allowed before. Without Yama it does nothing.
pub fn allow_reading_by(pid: u32) {
    // SAFETY: it takes no pointers.
    unsafe { syscall(libc::SYS_prctl, [libc::PR_SET_PTRACER as usize, pid as usize]) };
}

pub fn yield_now() {
    // SAFETY: it takes no arguments.
    unsafe { syscall(libc::SYS_sched_yield, []) };
}

pub fn process_exists(pid: u32) -> bool {
    // SAFETY: signal 0 sends nothing.
    unsafe { syscall(libc::SYS_kill, [pid as usize, 0]) != -libc::ESRCH as isize }
}

pub fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
    // SAFETY: the kernel writes one `timespec`.
    let time: libc::timespec = unsafe { filled(|time| syscall(libc::SYS_clock_gettime, [clock as usize, time])) }?;
    Some(nanoseconds(time))
}

/// Through the vDSO, so without entering the kernel.
pub fn now_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes one `timespec`, and cannot fail for this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    nanoseconds(time)
}

fn nanoseconds(time: libc::timespec) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Starts a timer that sends `signal`, with `value`, to this thread whenever `clock` is seen to have moved.
pub fn start_timer(clock: libc::clockid_t, signal: c_int, value: usize) -> Option<c_int> {
    start_timer_for(tid(), clock, signal, value, 1)
}

/// Like [`start_timer`], but for any thread, and only the first time.
pub fn start_one_shot(clock: libc::clockid_t, tid: u32, signal: c_int, value: usize) -> Option<c_int> {
    start_timer_for(tid, clock, signal, value, 0)
}

fn start_timer_for(tid: u32, clock: libc::clockid_t, signal: c_int, value: usize, interval_ns: i64) -> Option<c_int> {
    let time = |tv_nsec| libc::timespec { tv_sec: 0, tv_nsec };
    let setting = libc::itimerspec { it_interval: time(interval_ns), it_value: time(1) };
    // SAFETY: all zeros is a valid `sigevent`; the kernel reads that and the setting, and writes one timer id.
    unsafe {
        let mut event: libc::sigevent = core::mem::zeroed();
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = tid as c_int;
        event.sigev_signo = signal;
        event.sigev_value.sival_ptr = value as _;
        let timer: c_int = filled(|id| syscall(libc::SYS_timer_create, [clock as usize, address(&event), id]))?;
        syscall(libc::SYS_timer_settime, [timer as usize, 0, address(&setting), 0]);
        Some(timer)
    }
}

pub fn delete_timer(timer: c_int) {
    // SAFETY: it takes no pointers.
    unsafe { syscall(libc::SYS_timer_delete, [timer as usize]) };
}

pub fn ring_bell(bell: &AtomicU32) {
    bell.fetch_add(1, core::sync::atomic::Ordering::Release);
    // SAFETY: waking only compares the address.
    unsafe { syscall(libc::SYS_futex, [address(bell), libc::FUTEX_WAKE as usize, 1]) };
}

/// Sleeps until the bell rings, unless it has rung since it showed `seen`. The time must be under a second.
pub fn await_bell(bell: &AtomicU32, seen: u32, timeout_ns: u64) {
    let timeout = libc::timespec { tv_sec: 0, tv_nsec: timeout_ns as i64 };
    // SAFETY: the kernel reads the word and the timeout.
    unsafe { syscall(libc::SYS_futex, [address(bell), libc::FUTEX_WAIT as usize, seen as usize, address(&timeout)]) };
}

pub fn set_thread_name(name: &CStr) {
    // SAFETY: the kernel reads the name.
    unsafe { syscall(libc::SYS_prctl, [libc::PR_SET_NAME as usize, name.as_ptr() as usize]) };
}

pub fn thread_name() -> [u8; 16] {
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { filled(|name| syscall(libc::SYS_prctl, [libc::PR_GET_NAME as usize, name])) }.unwrap_or_default()
}

/// Changes this thread's real signal mask, in which signal `n` is bit `n - 1`, and returns the old one.
pub fn change_mask(how: c_int, mask: u64) -> u64 {
    // SAFETY: the kernel reads one mask and writes one.
    unsafe { filled(|old| syscall(libc::SYS_rt_sigprocmask, [how as usize, address(&mask), old, 8])) }.unwrap_or(0)
}

/// The address of the handler that the kernel really has for a signal.
pub fn real_handler(signal: c_int) -> Option<usize> {
    // SAFETY: the kernel's `sigaction` is four words, the handler first.
    let action: [usize; 4] = unsafe { filled(|old| syscall(libc::SYS_rt_sigaction, [signal as usize, 0, old, 8])) }?;
    Some(action[0])
}

pub fn send_to_thread(tid: u32, info: &siginfo_t) {
    let arguments = [pid() as usize, tid as usize, info.si_signo as usize, address(info)];
    // SAFETY: the kernel reads one `siginfo_t`.
    unsafe { syscall(libc::SYS_rt_tgsigqueueinfo, arguments) };
}

pub fn send_to_process(info: &siginfo_t) {
    // SAFETY: the kernel reads one `siginfo_t`. It lets only a thread that names itself send any code.
    unsafe { syscall(libc::SYS_rt_sigqueueinfo, [tid() as usize, info.si_signo as usize, address(info)]) };
}

/// Takes a pending signal of those in `mask`, without waiting.
pub fn take_pending(mask: u64) -> Option<siginfo_t> {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel reads the mask and the timeout, and writes one `siginfo_t`.
    unsafe { filled(|info| syscall(libc::SYS_rt_sigtimedwait, [address(&mask), info, address(&at_once), 8])) }
}

/// What the kernel would tell the receiver of a signal from this process.
pub fn as_if_sent(signal: c_int, code: c_int) -> siginfo_t {
    let mut words = [0; size_of::<siginfo_t>() / 4];
    // SAFETY: `getuid` takes no arguments, and any bytes are a valid `siginfo_t`.
    unsafe {
        words[..6].copy_from_slice(&[signal as u32, 0, code as u32, 0, pid(), syscall(libc::SYS_getuid, []) as u32]);
        core::mem::transmute(words)
    }
}

pub fn sleep_a_millisecond() {
    let time = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
    // SAFETY: the kernel reads the time.
    unsafe { syscall(libc::SYS_nanosleep, [address(&time), 0]) };
}

/// Leaves memory out of core dumps.
pub fn never_dump(address: usize, len: usize) {
    // SAFETY: this advice changes no contents.
    unsafe { syscall(libc::SYS_madvise, [address, len, libc::MADV_DONTDUMP as usize]) };
}

/// Returns the old signal stack, or the error number.
///
/// # Safety
/// A new stack must stay mapped, and be used for nothing else, until it is replaced.
pub unsafe fn swap_signal_stack(new: Option<&stack_t>) -> Result<stack_t, c_int> {
    let mut old = stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the kernel reads one `stack_t` and writes one; the caller vouches for the memory.
    match unsafe { syscall(libc::SYS_sigaltstack, [new.map_or(0, address), &raw mut old as usize]) } {
        0 => Ok(old),
        error => Err(-error as c_int),
    }
}

pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let arguments = [libc::AT_FDCWD as usize, path.as_ptr() as usize, buffer.as_mut_ptr() as usize, buffer.len()];
    // SAFETY: the kernel reads the path and writes within the buffer.
    buffer.get(..checked(unsafe { syscall(libc::SYS_readlinkat, arguments) })?)
}

pub fn current_directory(buffer: &mut [u8]) -> Option<&[u8]> {
    // SAFETY: the kernel writes within the buffer.
    let len = checked(unsafe { syscall(libc::SYS_getcwd, [buffer.as_mut_ptr() as usize, buffer.len()]) })?;
    buffer.get(..len.checked_sub(1)?)
}

pub fn status(directory: c_int, path: &CStr) -> Option<libc::stat> {
    let (path, flags) = (path.as_ptr() as usize, libc::AT_EMPTY_PATH as usize);
    // SAFETY: the kernel reads the path and writes one `stat`.
    unsafe { filled(|status| syscall(libc::SYS_newfstatat, [directory as usize, path, status, flags])) }
}

pub fn can_access(path: &CStr, mode: c_int) -> bool {
    // SAFETY: the kernel reads the path.
    unsafe { syscall(libc::SYS_faccessat, [libc::AT_FDCWD as usize, path.as_ptr() as usize, mode as usize]) == 0 }
}

pub struct File(c_int);

impl File {
    pub fn open(directory: c_int, path: &CStr, flags: c_int) -> Option<Self> {
        let flags = flags | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
        // SAFETY: the kernel reads the path.
        let result = unsafe { syscall(libc::SYS_openat, [directory as usize, path.as_ptr() as usize, flags as usize]) };
        checked(result).map(|descriptor| Self(descriptor as c_int))
    }

    pub fn status(&self) -> Option<libc::stat> {
        status(self.0, c"")
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let arguments = [self.0 as usize, buffer.as_mut_ptr() as usize, buffer.len(), offset as usize];
        // SAFETY: the kernel writes within the buffer.
        checked(unsafe { syscall(libc::SYS_pread64, arguments) }).unwrap_or(0)
    }

    /// Lists a folder.
    pub fn each_name(&self, mut visit: impl FnMut(&CStr)) {
        const LEN: usize = core::mem::offset_of!(libc::dirent64, d_reclen);
        const NAME: usize = core::mem::offset_of!(libc::dirent64, d_name);
        let mut buffer = [0; 4096];
        loop {
            let arguments = [self.0 as usize, buffer.as_mut_ptr() as usize, buffer.len()];
            // SAFETY: the kernel writes within the buffer.
            let Some(len @ 1..) = checked(unsafe { syscall(libc::SYS_getdents64, arguments) }) else { return };
            let mut rest = &buffer[..len];
            while let Some(&[low, high]) = rest.get(LEN..LEN + 2)
                && let Some(name) = rest.split_off(..u16::from_ne_bytes([low, high]).into()).and_then(|e| e.get(NAME..))
            {
                CStr::from_bytes_until_nul(name).into_iter().for_each(&mut visit);
            }
        }
    }

    pub fn map_shared(&self, offset: u64, len: usize) -> Option<NonNull<u8>> {
        map(len, libc::MAP_SHARED, self.0, offset)
    }
}

impl Memory for File {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Option<()> {
        (self.read_at(offset, buffer) == buffer.len()).then_some(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { close(self.0) };
    }
}

/// # Safety
/// The descriptor must be ours.
pub unsafe fn close(descriptor: c_int) {
    // SAFETY: the caller vouches for it.
    unsafe { syscall(libc::SYS_close, [descriptor as usize]) };
}

/// Gives this thread a table of descriptors of its own, which is empty. It needs Linux 5.9.
pub fn unshare_without_descriptors() -> bool {
    // SAFETY: it closes only copies.
    unsafe { syscall(libc::SYS_close_range, [0, u32::MAX as usize, libc::CLOSE_RANGE_UNSHARE as usize]) == 0 }
}

/// Gives this thread a copy of the table of descriptors.
pub fn unshare_descriptors() -> bool {
    // SAFETY: it takes no pointers.
    unsafe { syscall(libc::SYS_unshare, [libc::CLONE_FILES as usize]) == 0 }
}

/// The signals that are blocked for real, and waiting.
pub fn waiting_signals() -> u64 {
    // SAFETY: the kernel writes one mask.
    unsafe { filled(|set| syscall(libc::SYS_rt_sigpending, [set, 8])) }.unwrap_or(0)
}

/// It does nothing before Linux 5.14.
pub fn populate(address: usize, len: usize) {
    // SAFETY: it changes no byte.
    unsafe { syscall(libc::SYS_madvise, [address, len, libc::MADV_POPULATE_WRITE as usize]) };
}

/// Zeroed memory that costs nothing until it is touched.
pub fn map_private(len: usize) -> Option<NonNull<u8>> {
    map(len, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK, -1, 0)
}

fn map(len: usize, flags: c_int, descriptor: c_int, offset: u64) -> Option<NonNull<u8>> {
    let access = (libc::PROT_READ | libc::PROT_WRITE) as usize;
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    let result =
        unsafe { syscall(libc::SYS_mmap, [0, len, access, flags as usize, descriptor as usize, offset as usize]) };
    NonNull::new(checked(result)? as *mut u8)
}

/// # Safety
/// The memory must be ours, and no longer in use.
pub unsafe fn unmap(address: usize, len: usize) {
    // SAFETY: the caller vouches for it.
    unsafe { syscall(libc::SYS_munmap, [address, len]) };
}

/// # Safety
/// The memory must be ours, and never be used.
pub unsafe fn forbid(address: usize, len: usize) {
    // SAFETY: the caller vouches for it.
    unsafe { syscall(libc::SYS_mprotect, [address, len, libc::PROT_NONE as usize]) };
}

/// Maps `len` bytes of the file behind a page once more, without needing its name. It needs Linux 5.13.
///
/// # Safety
/// The page must be an unchanged, private mapping of a file: it is read from the file again afterwards.
pub unsafe fn map_file_again(page: usize, len: usize) -> Option<usize> {
    let size = walk::arch::PAGE as usize;
    let (moving, keeping) = (libc::MREMAP_MAYMOVE as usize, libc::MREMAP_DONTUNMAP as usize);
    // SAFETY: the first call leaves the original in place, and the others touch only the new mapping.
    unsafe {
        let twin = checked(syscall(libc::SYS_mremap, [page, size, size, moving | keeping, 0]))?;
        let grown = checked(syscall(libc::SYS_mremap, [twin, size, len, moving]));
        if grown.is_none() {
            unmap(twin, size);
        }
        grown
    }
}

pub fn errno() -> c_int {
    // SAFETY: every thread has one.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: every thread has one.
    unsafe { *libc::__errno_location() = value };
}

/// Joins parts into a C string, if they fit.
pub fn join<'a>(buffer: &'a mut [u8], parts: &[&[u8]]) -> Option<&'a CStr> {
    let mut len = 0;
    for part in parts.iter().chain([&&b"\0"[..]]) {
        buffer.get_mut(len..len + part.len())?.copy_from_slice(part);
        len += part.len();
    }
    CStr::from_bytes_until_nul(buffer).ok()
}
