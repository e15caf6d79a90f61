//! Receiving a descriptor from a Unix socket.

use core::ffi::c_int;

use super::File;
use super::raw::{address, checked};
use crate::arch::syscall;
use crate::text::append;

/// A control message with exactly one descriptor. The kernel would fill padding with a second, so none is offered.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    descriptor: c_int,
}

const RIGHTS_BYTES: usize = size_of::<libc::cmsghdr>() + size_of::<c_int>();

/// Connects to the address that is made of these parts, and returns the file and the number that the listener sends.
pub fn receive_file(parts: &[&[u8]], patience_s: i64) -> Option<(File, u32)> {
    let mut place = [0; size_of::<libc::sockaddr_un>()];
    let mut rest = &mut place[..];
    append(&mut rest, &(libc::AF_UNIX as libc::sa_family_t).to_ne_bytes())?;
    parts.iter().try_for_each(|part| append(&mut rest, part))?;
    let place_len = size_of::<libc::sockaddr_un>() - rest.len();

    let kind = (libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) as usize;
    // SAFETY: all zeros is valid for the structures, the kernel stays within the lengths that it is given, and both
    // descriptors are new.
    unsafe {
        let number = checked(syscall(libc::SYS_socket, [libc::AF_UNIX as usize, kind, 0]))?;
        let _socket = File::own(number as c_int);
        checked(syscall(libc::SYS_connect, [number, address(&place), place_len]))?;

        let mut wait = libc::pollfd { fd: number as c_int, events: libc::POLLIN, revents: 0 };
        let mut patience = libc::timespec { tv_sec: patience_s, tv_nsec: 0 };
        let arguments = [&raw mut wait as usize, 1, &raw mut patience as usize];
        while syscall(libc::SYS_ppoll, arguments) == -libc::EINTR as isize {}

        let (mut value, mut rights, mut message): (u32, Rights, libc::msghdr) = core::mem::zeroed();
        let mut data = libc::iovec { iov_base: (&raw mut value).cast(), iov_len: size_of::<u32>() };
        (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
        (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), RIGHTS_BYTES);
        checked(syscall(libc::SYS_recvmsg, [number, &raw mut message as usize, libc::MSG_CMSG_CLOEXEC as usize]))?;
        let is_sent = rights.header.cmsg_type == libc::SCM_RIGHTS && rights.header.cmsg_len == RIGHTS_BYTES;
        is_sent.then(|| (File::own(rights.descriptor), value))
    }
}
