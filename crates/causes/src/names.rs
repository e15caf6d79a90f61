//! Lists of function names.

/// Names separated by white space. A `*` at the start or the end of one stands for any text.
pub struct Names(pub &'static str);

impl Names {
    pub fn has(&self, name: &str) -> bool {
        self.0.split_ascii_whitespace().any(|pattern| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
            (Some(_), Some(_)) => name.contains(pattern.trim_matches('*')),
            (Some(end), None) => name.ends_with(end),
            (None, Some(start)) => name.starts_with(start),
            (None, None) => name == pattern,
        })
    }
}

/// A stub in the procedure linkage table counts as the function that it leads to.
pub fn plain(name: &str) -> &str {
    name.strip_suffix("@plt").unwrap_or(name)
}
