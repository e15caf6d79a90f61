//! The agent's file, and the cache that lives beside it.

use std::path::PathBuf;

use anyhow::Result;

use crate::recorder::sections;

/// Returns the agent's path. Decompressed debug information is kept beside it from now on.
pub fn install() -> Result<PathBuf> {
    let agent = capture::agent_file::install()?;
    sections::keep_beside(&agent);
    Ok(agent)
}
