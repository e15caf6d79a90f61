//! Why a process cannot be traced. The kernel says only "not permitted".

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::ptrace;
use crate::process::procfs::Status;
use crate::sys;

const CAP_SYS_PTRACE: u32 = 19;

/// Each message names the cause and its cure.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("there is no such process; check the number, which is another inside a container than outside")]
    NoProcess,
    #[error("it has ended, and only waits for its parent")]
    Ended,
    #[error("it is a kernel thread or coresample itself; name a program's process")]
    NoProgram,
    #[error("process {0} is tracing it, and there can be only one tracer; detach that debugger or profiler first")]
    Traced(u32),
    #[error(
        "a seccomp filter denies ptrace, as some containers' profiles do; start the container with \
         --cap-add SYS_PTRACE, or start the program with `coresample run`, which needs no ptrace"
    )]
    Seccomp,
    #[error(
        "it runs as another user or group (user {0}); run coresample as that user, or with sudo, \
         or start the program with `coresample run`"
    )]
    OtherUser(u32),
    #[error(
        "we are root but lack the capability CAP_SYS_PTRACE, as containers do by default; start the container with \
         --cap-add SYS_PTRACE (in Kubernetes, add SYS_PTRACE to securityContext.capabilities)"
    )]
    NoCapability,
    #[error(
        "it has changed its user, holds capabilities or has made itself non-dumpable, so only root may trace it; \
         use sudo, or start it with `coresample run`"
    )]
    Protected,
    #[error(
        "Yama's kernel.yama.ptrace_scope is {0}, which keeps users from attaching; use sudo, \
         or `sudo sysctl kernel.yama.ptrace_scope=0`, or start the program with `coresample run`"
    )]
    Yama(u32),
    #[error(
        "Yama's kernel.yama.ptrace_scope is 3, which forbids ptrace until the next boot; \
         start the program with `coresample run`, which needs none"
    )]
    YamaLocked,
    #[error(
        "a security module such as SELinux or AppArmor refuses, or it is outside our user namespace; \
         see the system's audit log, or start the program with `coresample run`"
    )]
    Unknown,
}

/// What decides whether we may trace a process.
#[derive(Clone, Copy, Default)]
struct Circumstances {
    is_root: bool,
    has_capability: bool,
    /// Its user, if any of its user and group ids is not ours.
    other_user: Option<u32>,
    is_protected: bool,
    yama_scope: u32,
}

impl Denial {
    /// What would keep us from any process of our own user.
    pub fn in_general() -> Option<Self> {
        Self::by_filter().or_else(|| Some(Circumstances::own().denial()).filter(|denial| *denial != Self::Unknown))
    }

    pub fn by_filter() -> Option<Self> {
        let probe = || ptrace::seize(i32::MAX as u32).err()?.raw_os_error().filter(|&error| error != libc::ESRCH);
        sys::is_filtered().then(|| sys::in_child(probe))?.map(|_| Self::Seccomp)
    }

    /// After an attempt has failed.
    pub(super) fn of(pid: u32) -> Self {
        let (Some(status), Some(own)) = (Status::of(pid), Status::of(std::process::id())) else {
            return Self::NoProcess;
        };
        if status.has_ended() {
            return Self::Ended;
        }
        if pid == std::process::id() || status.field("VmSize").is_empty() {
            return Self::NoProgram;
        }
        if let Some(tracer) = Status::of(status.number("TracerPid")) {
            return Self::Traced(tracer.number("Tgid"));
        }
        let differs = |name| status.numbers(name).take(3).any(|id| id != own.number(name));
        let is_undumpable =
            fs::metadata(format!("/proc/{pid}/mem")).is_ok_and(|file| file.uid() != status.number("Uid"));
        let has_more_rights = status.mask("CapPrm") & !own.mask("CapPrm") != 0;
        Circumstances {
            other_user: (differs("Uid") || differs("Gid")).then(|| status.number("Uid")),
            is_protected: is_undumpable || has_more_rights,
            ..Circumstances::own()
        }
        .denial()
    }
}

impl Circumstances {
    fn own() -> Self {
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        Self {
            is_root: sys::user_id() == 0,
            has_capability: Status::of(std::process::id()).is_some_and(|own| own.has_bit("CapEff", CAP_SYS_PTRACE)),
            yama_scope: scope.trim().parse().unwrap_or(0),
            ..Self::default()
        }
    }

    fn denial(self) -> Denial {
        let needs_capability = self.other_user.is_some() || self.is_protected || self.yama_scope > 0;
        match self {
            Self { yama_scope: 3.., .. } => Denial::YamaLocked,
            _ if self.has_capability || !needs_capability => Denial::Unknown,
            Self { is_root: true, .. } => Denial::NoCapability,
            Self { other_user: Some(user), .. } => Denial::OtherUser(user),
            Self { is_protected: true, .. } => Denial::Protected,
            Self { yama_scope, .. } => Denial::Yama(yama_scope),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_is_named_only_when_it_is_what_stands_in_the_way() {
        let under = |yama_scope| Circumstances { yama_scope, ..Circumstances::default() };
        assert_eq!(under(0).denial(), Denial::Unknown);
        assert_eq!(under(1).denial(), Denial::Yama(1));
        assert_eq!(Circumstances { other_user: Some(7), ..under(1) }.denial(), Denial::OtherUser(7));
        assert_eq!(Circumstances { is_root: true, ..under(2) }.denial(), Denial::NoCapability);
        assert_eq!(Circumstances { has_capability: true, ..under(2) }.denial(), Denial::Unknown);
        assert_eq!(Circumstances { has_capability: true, ..under(3) }.denial(), Denial::YamaLocked);
    }
}
