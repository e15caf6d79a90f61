//! Choosing between the two names of a thread: the kernel's, and that of Python's `threading`.

#[derive(Default)]
pub struct ThreadName {
    kernels: String,
    pythons: String,
}

impl ThreadName {
    pub fn set(&mut self, name: String, is_pythons: bool) {
        *(if is_pythons { &mut self.pythons } else { &mut self.kernels }) = name;
    }

    /// Python's, unless that is only a number and the program has told the kernel a better one. `inherited` is the name
    /// that a thread has from its process.
    pub fn best(&self, inherited: &str) -> &str {
        let is_numbered =
            self.pythons.strip_prefix("Thread-").is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
        let is_chosen = self.kernels != inherited && !self.pythons.starts_with(&self.kernels);
        if self.pythons.is_empty() || is_numbered && is_chosen { &self.kernels } else { &self.pythons }
    }
}
