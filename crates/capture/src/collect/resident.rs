//! A process's resident memory, and which samples its growth is charged to.

use profile::memory::MemoryChange;

use super::ClockSample;
use crate::process::procfs::Status;
use crate::sys;

/// A change of less than this part of the last reading is not worth an event.
const NOTABLE_PART: u64 = 256;

#[derive(Default)]
pub struct Resident {
    /// When the process was last known to have its memory.
    pub seen_ns: u64,
    bytes: Option<u64>,
    /// The kernel's high-water mark at the first reading, which may be from before the recording.
    first_peak_bytes: Option<u64>,
    /// The last reading that was passed on, with its mark.
    told: (u64, u64),
    /// Growth that no sample has taken yet.
    uncharged_bytes: u64,
}

impl Resident {
    /// A reading, if it is news.
    pub fn read(&mut self, pid: u32) -> Option<MemoryChange<super::SampledBlock>> {
        let status = Status::of(pid)?;
        let kilobytes = |name| status.field(name).strip_suffix("kB")?.trim().parse::<u64>().ok();
        let (bytes, mark) = (kilobytes("VmRSS")? << 10, kilobytes("VmHWM").unwrap_or(0) << 10);
        self.seen_ns = sys::now_ns();
        self.uncharged_bytes += self.bytes.replace(bytes).map_or(0, |before| bytes.saturating_sub(before));
        let peak_bytes = if mark > *self.first_peak_bytes.get_or_insert(mark) { mark } else { 0 };
        let differs = |new: u64, old: u64| new.abs_diff(old) > old / NOTABLE_PART;
        (differs(bytes, self.told.0) || differs(peak_bytes, self.told.1)).then(|| {
            self.told = (bytes, peak_bytes);
            MemoryChange::Resident { bytes, peak_bytes }
        })
    }

    pub fn peak_bytes(&self) -> u64 {
        self.told.0.max(self.told.1)
    }

    /// Shares the growth out among samples, by the page faults that their threads had since the sample before.
    /// What those do not explain is huge pages, which count as one fault, and goes by kernel time.
    pub fn charge(&mut self, mut samples: Vec<&mut ClockSample>) {
        samples.retain(|sample| sample.page_faults > 0);
        if samples.is_empty() {
            return;
        }
        let sum = |of: fn(&ClockSample) -> u64| samples.iter().map(|sample| of(sample) as f64).sum::<f64>();
        let (faults, kernel_ns) = (sum(|sample| sample.page_faults), sum(|sample| sample.kernel_ns));
        let growth = std::mem::take(&mut self.uncharged_bytes) as f64;
        let by_faults = if kernel_ns > 0.0 { growth.min(faults * sys::page_bytes() as f64) } else { growth };
        for sample in samples {
            let huge = (growth - by_faults) * sample.kernel_ns as f64 / kernel_ns.max(1.0);
            sample.resident_growth = (by_faults * sample.page_faults as f64 / faults + huge) as u64;
        }
    }

    /// Growth while sampling is paused is not part of the profile.
    pub fn drop_growth(&mut self) {
        self.uncharged_bytes = 0;
    }
}
