//! Fortran symbols as gfortran, Intel's compilers and Flang write them.

/// Forms that a C function could have too are only read if the code `is_fortran`.
pub fn demangle(symbol: &str, is_fortran: bool) -> Option<String> {
    if let Some((module, procedure)) = symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_"))
        && module.split('.').all(is_identifier)
        && is_identifier(procedure.trim_start_matches('_'))
    {
        return Some(format!("{}::{procedure}", module.replace('.', "::")));
    }
    if let Some(name) = symbol.strip_prefix("_Q").and_then(flang) {
        return Some(name);
    }
    let name = symbol.strip_suffix('_').filter(|name| !name.ends_with('_'))?;
    let parts: Vec<&str> = name.split("_mp_").flat_map(|part| part.split("_IP_")).collect();
    let is_plausible = parts.iter().all(|part| is_identifier(part)) && (is_fortran || parts.len() > 1);
    is_plausible.then(|| parts.join("::"))
}

/// Each part follows a capital that tells its kind: module, submodule, host, block or procedure.
fn flang(tagged: &str) -> Option<String> {
    if tagged == "Qmain" {
        return Some("main".into());
    }
    let mut parts = tagged.strip_prefix(['M', 'F', 'P'])?.split(['S', 'F', 'P']).filter(|part| !part.is_empty());
    let name = parts.clone().collect::<Vec<_>>().join("::");
    (tagged.contains('P') && !name.is_empty() && parts.all(is_identifier)).then_some(name)
}

/// Compilers write every name in lower case.
fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_lowercase())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'$'))
}
