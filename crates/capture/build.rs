//! Builds the agent under its own profile, so that the binary can carry it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let (directory, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    let status = Command::new(variable("CARGO"))
        .args(["build", "--package", "coresample-agent", "--profile", "agent", "--target", &target, "--target-dir"])
        .arg(&directory)
        // A cancelled thread unwinds through our hooks. Flags meant for the recorder, such as coverage, do not apply.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Cforce-unwind-tables=yes\x1f-Clink-arg=-Wl,-Bsymbolic-functions")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo runs");
    assert!(status.success(), "the agent did not build");
    println!("cargo::rustc-env=AGENT={}", directory.join(target).join("agent/libcoresample_agent.so").display());
    for input in ["../agent/src", "../agent/Cargo.toml", "../walk/src"] {
        println!("cargo::rerun-if-changed={input}");
    }
}
