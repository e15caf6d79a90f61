//! A process's place in a parallel job, as its launcher states it in the environment.

use std::fs;

struct Launcher {
    rank: &'static str,
    size: Option<&'static str>,
    /// Its rank is also set outside parallel jobs, and counts only in a job of several.
    needs_company: bool,
}

const fn launcher(rank: &'static str, size: Option<&'static str>) -> Launcher {
    Launcher { rank, size, needs_company: false }
}

/// Launchers nest and variables are inherited, so those that run inside the others come first.
const LAUNCHERS: [Launcher; 10] = [
    // torchrun and its kin.
    Launcher { rank: "RANK", size: Some("WORLD_SIZE"), needs_company: true },
    launcher("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    launcher("MV2_COMM_WORLD_RANK", Some("MV2_COMM_WORLD_SIZE")),
    // MPICH and Intel MPI.
    launcher("PMI_RANK", Some("PMI_SIZE")),
    launcher("PALS_RANKID", None),
    launcher("ALPS_APP_PE", None),
    launcher("JSM_NAMESPACE_RANK", Some("JSM_NAMESPACE_SIZE")),
    launcher("FLUX_TASK_RANK", Some("FLUX_JOB_SIZE")),
    launcher("PMIX_RANK", None),
    // A batch script and an interactive shell are task 0 too.
    Launcher { rank: "SLURM_PROCID", size: Some("SLURM_STEP_NUM_TASKS"), needs_company: true },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub rank: u32,
    /// The number of ranks. Not every launcher tells.
    pub size: Option<u32>,
}

pub fn own_place() -> Option<Place> {
    place(|name| std::env::var(name).ok()?.parse().ok())
}

pub fn own() -> Option<u32> {
    own_place().map(|place| place.rank)
}

/// By the environment with which the process started its present program.
pub fn of_process(pid: u32) -> Option<u32> {
    in_environment(&fs::read(format!("/proc/{pid}/environ")).ok()?).map(|place| place.rank)
}

fn in_environment(block: &[u8]) -> Option<Place> {
    place(|name| {
        let mut entries = block.split(|&byte| byte == 0);
        let value = entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        str::from_utf8(value).ok()?.parse().ok()
    })
}

fn place(number: impl Fn(&str) -> Option<u32>) -> Option<Place> {
    LAUNCHERS.iter().find_map(|launcher| {
        let place = Place { rank: number(launcher.rank)?, size: launcher.size.and_then(&number) };
        // Slurm's plugins set these for a step of one task too, such as an interactive shell.
        if place == (Place { rank: 0, size: None }) && number("SLURM_STEP_NUM_TASKS") == Some(1) {
            return None;
        }
        (!launcher.needs_company || place.size > Some(1)).then_some(place)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(variables: &str) -> Option<(u32, Option<u32>)> {
        in_environment(variables.replace(' ', "\0").as_bytes()).map(|place| (place.rank, place.size))
    }

    #[test]
    fn the_innermost_launcher_decides() {
        let srun = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
        assert_eq!(found(srun), Some((1, Some(2))));
        assert_eq!(found(&format!("{srun} OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8")), Some((5, Some(8))));
        assert_eq!(found(&format!("{srun} LOCAL_RANK=2 RANK=6 WORLD_SIZE=8")), Some((6, Some(8))));
        assert_eq!(found("PMIX_RANK=3"), Some((3, None)));
    }

    #[test]
    fn lone_processes_have_no_rank() {
        let batch_script = "SLURM_PROCID=0 SLURM_NTASKS=64";
        let shell = "PMIX_RANK=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1";
        assert_eq!(found(&format!("{shell} OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4")), Some((0, Some(4))));
        assert_eq!(found("PMIX_RANK=0 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2"), Some((0, None)));
        for variables in ["", batch_script, shell, "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", "RANK=3", "PMI_RANK=-1"] {
            assert_eq!(found(variables), None, "{variables}");
        }
    }
}
