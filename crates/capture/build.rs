//! Builds the agent under its own profile, so that the binary can carry it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let (directory, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    let platform = ["OS", "ARCH", "ENV", "POINTER_WIDTH"].map(|part| env::var(format!("CARGO_CFG_TARGET_{part}")));
    let platform = platform.map(Result::unwrap_or_default);
    if !matches!(platform.each_ref().map(String::as_str), ["linux", "x86_64" | "aarch64", "gnu", "64"])
        || variable("CARGO_CFG_TARGET_ENDIAN") != "little"
    {
        return println!(
            "cargo::error=coresample runs only on Linux with glibc on x86-64 or aarch64, and cannot be built for {target}. \
             Record on such a machine; `coresample export -o profile.html` there gives a page that opens anywhere."
        );
    }
    let agent = PathBuf::from(variable("CARGO_MANIFEST_DIR")).with_file_name("agent");
    let status = Command::new(variable("CARGO"))
        .args(["rustc", "--package", "coresample-agent", "--profile", "agent", "--target", &target, "--target-dir"])
        .arg(&directory)
        .args(["--", &format!("-Clinker={}", agent.join("versioning-cc").display())])
        // A cancelled thread unwinds through our hooks. Flags meant for the recorder, such as coverage, do not apply.
        .env("CARGO_ENCODED_RUSTFLAGS", "-Cforce-unwind-tables=yes\x1f-Clink-arg=-Wl,-Bsymbolic")
        .env("AGENT_LINKER", env::var_os("RUSTC_LINKER").unwrap_or("cc".into()))
        .env("AGENT_VERSION_SCRIPT", agent.join(format!("src/arch/{}.map", variable("CARGO_CFG_TARGET_ARCH"))))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo runs");
    assert!(status.success(), "the agent did not build");
    println!("cargo::rustc-env=AGENT={}", directory.join(target).join("agent/libcoresample_agent.so").display());
    for input in ["../agent", "../protocol/src", "../walk/src"] {
        println!("cargo::rerun-if-changed={input}");
    }
}
