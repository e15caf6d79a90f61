//! The instructions of the hottest native functions, kept so that they can be shown on any machine.

use std::rc::Rc;

use runtimes::Module;
use rustc_hash::FxHashMap;

use crate::interner::Interner;

/// A program may load and generate code without end.
const MAX_MODULES: usize = 256;
const MAX_FUNCTIONS: usize = 64;
const MAX_FUNCTION_BYTES: usize = 256 << 10;
/// A function is hot with one part in this many of the time.
const SMALLEST_SHARE: u64 = 500;

#[derive(Default)]
pub struct HotCode {
    modules: FxHashMap<*const Module, (Rc<Module>, Weights)>,
}

/// By SVMA.
type Weights = FxHashMap<u64, u64>;

impl HotCode {
    pub fn add(&mut self, module: &Rc<Module>, svma: u64, weight_ns: u64) {
        if self.modules.len() >= MAX_MODULES {
            self.drop_colder_half();
        }
        let (_, weights) =
            self.modules.entry(Rc::as_ptr(module)).or_insert_with(|| (module.clone(), Weights::default()));
        let total_ns = weights.entry(svma).or_default();
        *total_ns = total_ns.saturating_add(weight_ns);
    }

    fn drop_colder_half(&mut self) {
        let mut modules: Vec<_> = self.modules.drain().collect();
        modules.sort_by_cached_key(|(_, (_, weights))| weights.values().fold(0, |sum, &ns| ns.saturating_add(sum)));
        self.modules.extend(modules.split_off(MAX_MODULES / 2));
    }

    pub fn store(self, interner: &mut Interner, all_ns: u64) {
        let mut functions = FxHashMap::default();
        for (key, (module, weights)) in &self.modules {
            for (&svma, &weight_ns) in weights {
                let Some(extent) = module.binary.function_extent(svma) else { continue };
                let (_, _, total_ns) = functions.entry((key, extent.start)).or_insert((module, extent, 0u64));
                *total_ns = total_ns.saturating_add(weight_ns);
            }
        }
        let mut hot: Vec<_> = functions.into_values().filter(|&(.., ns)| ns >= all_ns / SMALLEST_SHARE).collect();
        hot.sort_by_key(|(_, extent, weight_ns)| (std::cmp::Reverse(*weight_ns), extent.start));
        for (module, extent, _) in hot.into_iter().take(MAX_FUNCTIONS) {
            if let Some(bytes) = module.binary.elf.code(&extent).filter(|code| code.len() <= MAX_FUNCTION_BYTES) {
                interner.add_machine_code(module, extent.start, bytes);
            }
        }
    }
}
