//! Facts about this machine that bear on how far a profile can be trusted.

mod timer_probe;

use std::fs;

use profile::Machine;
pub use protocol::session::TimerDelivery;

use crate::sys;
pub use timer_probe::timer_delivery;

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
