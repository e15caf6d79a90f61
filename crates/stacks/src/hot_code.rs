//! The instructions of the hottest native functions, kept so that they can be shown on any machine.

use std::rc::Rc;

use profile::{CodeLine, MachineCode};
use rustc_hash::FxHashMap;

use crate::address_space::Region;
use crate::catalog::Catalog;
use crate::native::NativeModule;

const MAX_FUNCTIONS: usize = 64;
const MAX_FUNCTION_BYTES: usize = 256 << 10;
/// A function is hot with one part in this many of the time.
const SMALLEST_SHARE: u64 = 500;

#[derive(Default)]
pub struct HotCode {
    modules: FxHashMap<*const NativeModule, (Region, Weights)>,
}

/// By the address that the file states.
type Weights = FxHashMap<u64, u64>;

impl HotCode {
    pub fn add(&mut self, region: &Region, address: u64, weight_ns: u64) {
        let (_, weights) =
            self.modules.entry(Rc::as_ptr(&region.module)).or_insert_with(|| (region.clone(), Weights::default()));
        let total_ns = weights.entry(address).or_default();
        *total_ns = total_ns.saturating_add(weight_ns);
    }

    pub fn store(self, catalog: &mut Catalog, all_ns: u64) {
        let mut functions = FxHashMap::default();
        for (key, (region, weights)) in &self.modules {
            for (&address, &weight_ns) in weights {
                let Some(extent) = region.module.binary.function_extent(address) else { continue };
                let (_, _, total_ns) = functions.entry((key, extent.start)).or_insert((region, extent, 0u64));
                *total_ns = total_ns.saturating_add(weight_ns);
            }
        }
        let mut hot: Vec<_> = functions.into_values().filter(|&(.., ns)| ns >= all_ns / SMALLEST_SHARE).collect();
        hot.sort_by_key(|(_, extent, weight_ns)| (std::cmp::Reverse(*weight_ns), extent.start));
        for (region, extent, _) in hot.into_iter().take(MAX_FUNCTIONS) {
            let module = &region.module;
            let Some(bytes) = module.binary.contents.code(&extent).filter(|code| code.len() <= MAX_FUNCTION_BYTES)
            else {
                continue;
            };
            let frame = region.frames(catalog, extent.start)[0];
            let rows = module.names(catalog).line_rows(&module.binary.symbols, extent.clone()).into_iter();
            let lines = rows.map(|(address, path, line)| CodeLine {
                offset: address.saturating_sub(extent.start) as u32,
                file: path.map(|path| module.file(catalog, &path)),
                line,
            });
            let (lines, module) = (lines.collect(), module.id(catalog));
            let profile = &mut catalog.builder.profile;
            let function = profile.frames[frame].function;
            profile.machine_code.push(MachineCode {
                function,
                module,
                address: extent.start,
                bytes: bytes.to_vec(),
                lines,
            });
        }
    }
}
