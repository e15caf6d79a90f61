//! From what compilers call a function to what its author called it.

mod cpp;
mod fortran;

use super::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Cpp,
    Fortran,
    Go,
    Rust,
    /// C, assembly, and whatever else has neither scopes nor mangling.
    Other,
}

impl Language {
    /// Whether a function's name in DWARF must be qualified by the entries around it.
    pub fn has_scopes(self) -> bool {
        !matches!(self, Self::Go | Self::Other)
    }
}

/// What compilers append, after a dot, to the parts and specialized copies of a function.
const CLONE_SUFFIXES: [&str; 13] = [
    "cold",
    "part",
    "isra",
    "constprop",
    "lto_priv",
    "llvm",
    "localalias",
    "clone",
    "specialized",
    "__uniq",
    "__part",
    "warm",
    "argprom",
];

/// A symbol taken apart: `<base>._omp_fn.0.cold`, `<base>@plt`.
struct Parts<'a> {
    base: &'a str,
    label: &'static str,
}

impl<'a> Parts<'a> {
    fn of(raw_name: &'a str) -> Self {
        let (mut base, mut label) = raw_name.strip_suffix("@plt").map_or((raw_name, ""), |base| (base, "@plt"));
        base = base.strip_prefix("__GI_").unwrap_or(base);
        while let Some((rest, suffix)) = base.rsplit_once('.').filter(|(rest, _)| !rest.is_empty()) {
            if ["_omp_fn", "omp_outlined", "omp_outlined_debug__", "omp_par"].contains(&suffix) {
                label = " (OpenMP region)";
            } else if !CLONE_SUFFIXES.contains(&suffix) && !suffix.bytes().all(|byte| byte.is_ascii_digit()) {
                break;
            }
            base = rest;
        }
        Parts { base, label }
    }

    fn name(&self, short: &str, full: Option<&str>) -> Name {
        let labelled = |name| format!("{name}{}", self.label);
        Name { short: labelled(short), full: full.filter(|&full| full != short).map(labelled) }
    }
}

/// The name behind a symbol.
pub fn readable(raw_name: &str, language: Language) -> Name {
    if is_mangled(raw_name) {
        return demangled(raw_name, &[]);
    } else if language == Language::Go {
        return go_name(raw_name);
    }
    let parts = Parts::of(raw_name);
    parts.name(fortran::demangle(parts.base, language == Language::Fortran).as_deref().unwrap_or(parts.base), None)
}

/// Whether only a Fortran compiler writes such a symbol.
pub fn is_fortran(raw_name: &str) -> bool {
    fortran::demangle(raw_name, false).is_some()
}

/// Whether this is a symbol of C++ or Rust.
pub fn is_mangled(raw_name: &str) -> bool {
    raw_name.starts_with("_Z") || (raw_name.starts_with("_R") && rustc_demangle::try_demangle(raw_name).is_ok())
}

pub fn demangled(raw_name: &str, inline_namespaces: &[&str]) -> Name {
    let parts = Parts::of(raw_name);
    // Rust's older scheme is that of C++, with a hash as the last part.
    let has_hash = parts.base.rsplit_once("17h").is_some_and(|(_, hash)| hash.len() == 17 && hash.ends_with('E'));
    if (has_hash || parts.base.starts_with("_R"))
        && let Ok(name) = rustc_demangle::try_demangle(parts.base)
    {
        return parts.name(&format!("{name:#}"), None);
    }
    // Function multiversioning appends the target, as in `.avx2`.
    let base = parts.base.split('.').next().unwrap_or_default();
    match cpp::demangle(base, inline_namespaces) {
        Some((short, full)) => parts.name(&short, Some(&full)),
        None => parts.name(parts.base, None),
    }
}

/// The name of a function that DWARF calls `name`, inside these scopes, outermost first.
pub fn in_scopes(scopes: &[&str], name: &str, language: Language) -> Name {
    if language == Language::Go {
        return go_name(name);
    }
    let parts = Parts::of(name);
    if language == Language::Fortran
        && let Some(qualified) = fortran::demangle(parts.base, !parts.label.is_empty())
    {
        return parts.name(&qualified, None);
    }
    let qualified = [scopes, &[parts.base]].concat().join("::");
    match language {
        Language::Cpp => parts.name(&cpp::shorten(&qualified, &[]), Some(&qualified)),
        _ => parts.name(&qualified, None),
    }
}

/// Dots belong to a Go name, as in `main.run.func1.2`. Only the mark of the assembler's calling convention does not.
fn go_name(name: &str) -> Name {
    Name { short: name.trim_end_matches(".abi0").to_owned(), full: None }
}
