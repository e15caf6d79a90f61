//! The folder for decompressed debug information.

use std::path::Path;

use binary::symbols::SectionStore;

/// The agent's folder is out of other users' reach.
pub fn keep_beside(agent: &Path) {
    let folder = agent.with_file_name("debug-sections");
    SectionStore { folder, map_file: capture::map_file, has_room: capture::disk::has_spare_room }.install();
}
