//! Facts about this machine that bear on how far a profile can be trusted.

use std::fs;

use profile::Machine;

use crate::sys;

pub fn host_name() -> String {
    sys::system_name().host
}

pub fn tick_hz() -> u32 {
    (1e9 / sys::tick_ns() as f64).round() as u32
}

pub fn describe() -> Machine {
    // Only the start: the whole file is slow to make on a large machine.
    let mut cpu_info = vec![0; 1024];
    let len = fs::File::open("/proc/cpuinfo").and_then(|mut file| std::io::Read::read(&mut file, &mut cpu_info));
    let cpu_info = String::from_utf8_lossy(&cpu_info[..len.unwrap_or(0)]);
    let model = cpu_info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let governor = fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor");
    Machine {
        architecture: std::env::consts::ARCH.to_owned(),
        kernel: sys::system_name().release,
        cpu_model: model.map_or("", |(_, model)| model.trim()).to_owned(),
        cpus: std::thread::available_parallelism().map_or(1, |count| count.get() as u32),
        tick_hz: tick_hz(),
        governor: governor.ok().map(|governor| governor.trim().to_owned()),
    }
}

/// Before 5.10, which has `CONFIG_POSIX_CPU_TIMERS_TASK_WORK` on x86-64, a CPU timer raises its signal in the tick's
/// interrupt, and so inside any system call that is running.
pub fn timer_interrupts_calls() -> bool {
    let release = sys::system_name().release;
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0u32));
    (numbers.next(), numbers.next()) < (Some(5), Some(10))
}

/// Counters of the time that others have taken from this machine and this control group.
#[derive(Clone, Copy)]
pub struct Interference {
    pub steal_ns: u64,
    pub throttled_ns: u64,
}

impl Interference {
    pub fn now() -> Self {
        Self { steal_ns: steal_ns().unwrap_or(0), throttled_ns: throttled_ns().unwrap_or(0) }
    }

    pub fn since(self, start: Self) -> Self {
        Self {
            steal_ns: self.steal_ns.saturating_sub(start.steal_ns),
            throttled_ns: self.throttled_ns.saturating_sub(start.throttled_ns),
        }
    }
}

fn steal_ns() -> Option<u64> {
    const STEAL_COLUMN: usize = 8;
    const UNIT_NS: u64 = 10_000_000;
    let ticks: u64 = fs::read_to_string("/proc/stat").ok()?.split_whitespace().nth(STEAL_COLUMN)?.parse().ok()?;
    Some(ticks * UNIT_NS)
}

fn throttled_ns() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let group = groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or_default();
    let counter = |path: &str, name: &str| -> Option<u64> {
        fs::read_to_string(path).ok()?.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
    };
    let unified = counter(&format!("/sys/fs/cgroup{group}/cpu.stat"), "throttled_usec").map(|us| us * 1000);
    unified.or_else(|| counter("/sys/fs/cgroup/cpu/cpu.stat", "throttled_time"))
}
