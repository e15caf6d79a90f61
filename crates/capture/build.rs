//! Builds the agent under its own profile, so that the binary can carry it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let (directory, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    let platform = ["OS", "ARCH", "ENV", "POINTER_WIDTH"].map(|part| env::var(format!("CARGO_CFG_TARGET_{part}")));
    if platform.map(Result::unwrap_or_default) != ["linux", "x86_64", "gnu", "64"] {
        return println!(
            "cargo::error=coresample runs only on Linux with glibc on x86-64, and cannot be built for {target}. \
             Record on such a machine; `coresample export -o profile.html` there gives a page that opens anywhere."
        );
    }
    let status = Command::new(variable("CARGO"))
        .args(["build", "--package", "coresample-agent", "--profile", "agent", "--target", &target, "--target-dir"])
        .arg(&directory)
        // A cancelled thread unwinds through our hooks. Flags meant for the recorder, such as coverage, do not apply.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Cforce-unwind-tables=yes\x1f-Clink-arg=-Wl,-Bsymbolic")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo runs");
    assert!(status.success(), "the agent did not build");
    println!("cargo::rustc-env=AGENT={}", directory.join(target).join("agent/libcoresample_agent.so").display());
    for input in ["../agent/src", "../agent/Cargo.toml", "../walk/src"] {
        println!("cargo::rerun-if-changed={input}");
    }
}
