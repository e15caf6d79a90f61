//! Runs the target that `FUZZ_TARGET` names, after writing its examples into `FUZZ_CORPUS`. See `scripts/fuzz`.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use coresample_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        std::process::exit(if name.is_empty() { 0 } else { 2 })
    })
});

libfuzzer_sys::fuzz_target!(
    init: {
        for (index, example) in (TARGET.examples)().iter().enumerate() {
            fs::write(format!("{}/example-{index}", env::var("FUZZ_CORPUS").unwrap()), example).unwrap();
        }
    },
    |bytes: &[u8]| {
        (TARGET.run)(bytes);
    }
);
