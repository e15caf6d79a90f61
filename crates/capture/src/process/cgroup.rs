//! How long CPU quotas have held a process's control group back, under cgroup v1 or v2.

use std::fs;
use std::path::{Path, PathBuf};

/// The `cpu.stat` files that concern a process. They can be read after it has ended.
#[derive(Default)]
pub struct Throttling(Vec<PathBuf>);

impl Throttling {
    /// Nothing where no control group can be seen.
    pub fn of(pid: u32) -> Option<Self> {
        let read = |path: &str| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).ok();
        find(&read(&format!("/proc/{pid}/cgroup"))?, &read("/proc/self/mountinfo")?)
    }

    pub fn total_ns(&self) -> u64 {
        let count_ns = |line: &str| match line.split_once(' ')? {
            ("throttled_time", ns) => ns.parse::<u64>().ok(),
            ("throttled_usec", us) => us.parse::<u64>().ok()?.checked_mul(1000),
            _ => None,
        };
        self.0.iter().filter_map(|path| fs::read_to_string(path).ok()?.lines().find_map(count_ns)).sum()
    }
}

fn find(groups: &str, mounts: &str) -> Option<Throttling> {
    let has_cpu = |controllers: &str| controllers.split(',').any(|name| name == "cpu");
    let memberships = || groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    // Where both versions are mounted, the controller belongs to v1 if it is listed there.
    let v1 = memberships().find(|(controllers, _)| has_cpu(controllers));
    let (_, group) = v1.or_else(|| memberships().find(|(controllers, _)| controllers.is_empty()))?;

    let (top, below) = mounts.lines().find_map(|line| {
        let (mount, file_system) = line.split_once(" - ")?;
        let (mut mount, mut file_system) = (mount.split(' '), file_system.split(' '));
        let (kind, options) = (file_system.next()?, file_system.nth(1)?);
        if v1.is_some() { kind == "cgroup" && has_cpu(options) } else { kind == "cgroup2" }.then_some(())?;
        // A container has only its own part of the hierarchy mounted.
        let (root, top) = (mount.nth(3)?, mount.next()?);
        Some((Path::new(top), Path::new(group).strip_prefix(root).ok()?))
    })?;
    // Time counts in the group that has the quota, which may be one further up: a pod's, or a batch job's.
    Some(Throttling(below.ancestors().map(|folder| top.join(folder).join("cpu.stat")).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `mount` is the root of the mount, its type and its options. Another controller is mounted too.
    fn throttled(groups: &str, (root, kind, options): (&str, &str, &str), files: &[(&str, &str)]) -> Option<u64> {
        let top = tempfile::tempdir().unwrap();
        for (folder, text) in files {
            fs::create_dir_all(top.path().join(folder)).unwrap();
            fs::write(top.path().join(folder).join("cpu.stat"), format!("nr_throttled 3\n{text}\n")).unwrap();
        }
        let other = "38 36 0:34 / /elsewhere rw - cgroup cgroup rw,cpuset";
        let top = top.path().display();
        let mounts = format!("{other}\n37 36 0:33 {root} {top} rw shared:9 - {kind} {kind} {options}\n");
        find(groups, &mounts).map(|throttling| throttling.total_ns())
    }

    #[test]
    fn v1_reads_the_processs_own_group_and_those_above_it() {
        let groups = "3:cpuset:/other\n2:cpu,cpuacct:/slurm/job/step\n0::/other\n";
        let files = [
            ("", "throttled_time 0"),
            ("slurm/job", "throttled_time 700"),
            ("slurm/job/step", "throttled_time 20"),
            ("other", "throttled_time 5"),
        ];
        assert_eq!(throttled(groups, ("/", "cgroup", "rw,cpu,cpuacct"), &files), Some(720));
    }

    #[test]
    fn a_container_has_its_group_at_the_top() {
        let mount = ("/docker/abc", "cgroup", "rw,cpu");
        assert_eq!(throttled("1:cpu:/docker/abc\n", mount, &[("", "throttled_time 9")]), Some(9));
        assert_eq!(throttled("1:cpu:/docker/another\n", mount, &[("", "throttled_time 9")]), None);
    }

    #[test]
    fn v2_counts_microseconds() {
        let files = [("pod", "throttled_usec 4"), ("pod/app", "usage_usec 77")];
        assert_eq!(throttled("0::/pod/app\n", ("/", "cgroup2", "rw"), &files), Some(4000));
    }
}
