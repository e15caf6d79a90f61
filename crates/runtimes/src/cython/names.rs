//! From the names of generated C functions to the names in the Cython source.
//!
//! A symbol reads `[__pyx_fuse_N]__pyx_<kind>_(<length><scope>_)*[counter]<name>`.

use memchr::memmem;
use rustc_hash::FxHashMap;

use super::Role;
use crate::extension::slots::SLOTS;

/// Its scope is mangled with the length that it has as `View.MemoryView`.
const MEMORY_VIEW: (&str, &str) = ("15View_dot_MemoryView_", "View.MemoryView");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Converts the arguments of a `def`. Always has a counter.
    Wrapper,
    /// The body of a `def`. Has a counter unless it is the first in its scope.
    Body,
    /// A `cdef` or `cpdef` function.
    C,
    /// The body of a generator, named `generator<number>`.
    Generator,
}

/// One way to read a symbol. A counter looks like the length of a scope, so there can be several.
#[derive(Clone)]
struct Reading<'a> {
    scopes: Vec<&'a str>,
    counter: Option<u32>,
    name: &'a str,
}

impl Reading<'_> {
    fn dotted(&self) -> String {
        // Comprehensions have scopes of their own, which are no functions.
        let scopes = self.scopes.iter().filter(|scope| !is_numbered(scope, "genexpr") || **scope == "genexpr");
        scopes.copied().chain([self.name]).collect::<Vec<_>>().join(".")
    }
}

pub struct Names {
    modules: Vec<&'static str>,
    /// Holds the names that functions report in tracebacks.
    constants: &'static [u8],
    /// The wrappers' symbols by what precedes their name: the scopes and the counter.
    wrappers: FxHashMap<String, String>,
}

impl Names {
    pub fn new<'a>(
        modules: Vec<&'static str>,
        constants: &'static [u8],
        symbols: impl Iterator<Item = &'a str>,
    ) -> Names {
        let mut wrappers = FxHashMap::default();
        for symbol in symbols.map(identifier) {
            let Some((Kind::Wrapper, mangled, _)) = split_kind(symbol) else { continue };
            for reading in readings(mangled, Kind::Wrapper) {
                let name = without_fusion(reading.name);
                let key =
                    if is_numbered(name, "lambda") { name.to_owned() } else { key(&reading.scopes, reading.counter) };
                wrappers.entry(key).or_insert_with(|| symbol.to_owned());
            }
        }
        Names { modules, constants, wrappers }
    }

    pub fn modules(&self) -> &[&'static str] {
        &self.modules
    }

    /// The name and the role of a generated function, or `None` for one of Cython's helpers or for plain C.
    pub fn of(&self, identifier: &str) -> Option<(String, Role)> {
        let (dotted, role) = self.dotted(identifier)?;
        Some((self.as_written(&dotted), role))
    }

    /// Tidies a name of the form that tracebacks have.
    pub fn as_written(&self, dotted: &str) -> String {
        let (module, inner) = dotted.split_at(self.module_of(dotted).map_or(0, |module| module.len() + 1));
        let mut parts: Vec<&str> = inner.split('.').map(without_fusion).collect();
        // Directly in a class, these are the methods of a descriptor and not the parts of a property.
        let label = match parts[..] {
            [_, _, "__get__"] => parts.pop().map(|_| ""),
            [_, _, "__set__"] => parts.pop().map(|_| " (setter)"),
            [_, _, "__del__"] => parts.pop().map(|_| " (deleter)"),
            _ => None,
        };
        let parts = parts.into_iter().map(|part| match part {
            "genexpr" => "<genexpr>",
            "__pyx_fused_cpdef" => "<fused dispatch>",
            _ if is_numbered(part, "lambda") => "<lambda>",
            _ => part,
        });
        format!("{module}{}{}", parts.collect::<Vec<_>>().join("."), label.unwrap_or_default())
    }

    fn module_of(&self, dotted: &str) -> Option<&'static str> {
        let mut modules = self.modules.iter().copied().chain([MEMORY_VIEW.1]);
        modules.find(|module| dotted.strip_prefix(module).is_some_and(|rest| rest.starts_with('.')))
    }

    fn dotted(&self, identifier: &str) -> Option<(String, Role)> {
        if let Some(name) = module_of_body(identifier)
            && let Some(module) = self.modules.iter().find(|module| module.rsplit('.').next() == Some(name))
        {
            return Some((format!("{module}.<module>"), Role::Body));
        }
        if identifier.starts_with("__pyx_lambda_funcdef_") {
            let lambda = identifier.rsplit('_').next()?;
            let wrapper = self.wrappers.get(lambda).and_then(|wrapper| self.dotted(wrapper));
            return Some((wrapper.map_or_else(|| lambda.to_owned(), |(name, _)| name), Role::Body));
        }
        if let Some(slot) = slot(identifier) {
            return Some((slot, Role::Slot));
        }
        let (kind, mangled, is_punycode) = split_kind(identifier)?;
        let decoded = is_punycode.then(|| from_punycode(identifier)).flatten();
        let mangled = decoded.as_deref().and_then(split_kind).map_or(mangled, |(_, mangled, _)| mangled);
        let mut readings = readings(mangled, kind);
        let has_module = |reading: &Reading| self.module_of(&reading.dotted()).is_some();
        if readings.iter().any(has_module) {
            readings.retain(has_module);
        }
        let reading = self.likeliest(&readings)?;
        Some(match kind {
            Kind::Wrapper => (reading.dotted(), Role::Wrapper),
            Kind::Body => (reading.dotted(), Role::Body),
            Kind::C => (reading.dotted(), Role::CFunction),
            Kind::Generator => (self.generator(reading), Role::Body),
        })
    }

    /// The reading that a traceback string or a method table confirms, or else the one with the most scopes.
    fn likeliest<'r, 'a>(&self, readings: &'r [Reading<'a>]) -> Option<&'r Reading<'a>> {
        let is_constant = |text: &str| memmem::find(self.constants, format!("{text}\0").as_bytes()).is_some();
        let confirmed = || {
            let in_full = readings.iter().find(|reading| is_constant(&reading.dotted()));
            in_full.or_else(|| readings[1..].iter().find(|reading| is_constant(&format!("\0{}", reading.name))))
        };
        (readings.len() > 1).then(confirmed).flatten().or(readings.first())
    }

    /// A generator's counter follows that of its wrapper. Only generator expressions have none.
    fn generator(&self, body: &Reading) -> String {
        let wrapper = self.wrappers.get(&key(&body.scopes, body.counter.and_then(|counter| counter.checked_sub(1))));
        let named = wrapper.and_then(|wrapper| self.dotted(wrapper));
        named.map_or_else(|| Reading { name: "genexpr", ..body.clone() }.dotted(), |(name, _)| name)
    }
}

/// The C identifier in a symbol: without the compiler's suffixes, and without the mangling of C++.
pub fn identifier(symbol: &str) -> &str {
    let symbol = symbol.split('.').next().unwrap_or_default();
    let mangled = symbol.strip_prefix("_ZL").or_else(|| symbol.strip_prefix("_Z"));
    let unmangled = mangled.and_then(split_number).and_then(|(length, rest)| rest.get(..length as usize));
    unmangled.unwrap_or(symbol)
}

/// The last part of a module's name, if this can be the function that runs its top level. Python 2 calls that directly.
fn module_of_body(identifier: &str) -> Option<&str> {
    identifier.strip_prefix("__pyx_pymod_exec_").or_else(|| identifier.strip_prefix("init"))
}

fn key(scopes: &[&str], counter: Option<u32>) -> String {
    format!("{} {}", scopes.join("."), counter.unwrap_or(0))
}

fn is_numbered(name: &str, stem: &str) -> bool {
    name.strip_prefix(stem).is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
}

fn split_number(text: &str) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, rest))
}

/// The kind, what follows it, and whether that is in Punycode. The first kind counts: a name can hold another symbol.
fn split_kind(identifier: &str) -> Option<(Kind, &str, bool)> {
    identifier.match_indices("__pyx_").find_map(|(at, prefix)| {
        let rest = &identifier[at + prefix.len()..];
        let (tag, mangled) = rest.strip_prefix('U').unwrap_or(rest).split_once('_')?;
        let kind = match tag {
            "pw" => Kind::Wrapper,
            "pf" => Kind::Body,
            "f" => Kind::C,
            "gb" => Kind::Generator,
            _ => return None,
        };
        let is_generated =
            identifier.starts_with("__pyx_") && mangled.starts_with(|first: char| first.is_ascii_digit());
        is_generated.then_some((kind, mangled, rest.starts_with('U')))
    })
}

/// The name in that of a specialization of a fused function, or of the function behind a lambda.
fn without_fusion(name: &str) -> &str {
    if name.starts_with("__pyx_lambda_funcdef_") {
        return name.rsplit('_').next().unwrap_or(name);
    }
    let Some(mut rest) = name.strip_prefix("__pyx_fuse_").and_then(split_number).map(|(_, rest)| rest) else {
        return name;
    };
    while let Some((_, after)) = rest.strip_prefix('_').and_then(split_number) {
        rest = after;
    }
    split_kind(rest).and_then(|(kind, mangled, _)| Some(readings(mangled, kind).first()?.name)).unwrap_or(rest)
}

/// Those with the most scopes first.
fn readings(mut rest: &str, kind: Kind) -> Vec<Reading<'_>> {
    let mut readings = Vec::new();
    let mut scopes = Vec::new();
    loop {
        let scope = rest.strip_prefix(MEMORY_VIEW.0).map(|after| (MEMORY_VIEW.1, after)).or_else(|| {
            let (length, after) = split_number(rest)?;
            let (scope, after) = after.split_at_checked(after.char_indices().nth(length as usize)?.0)?;
            Some((scope, after.strip_prefix('_').filter(|after| !after.is_empty())?))
        });
        let Some((scope, after)) = scope else { break };
        scopes.push(scope);
        rest = after;
        let (counter, name) = split_number(rest).map_or((None, rest), |(counter, name)| (Some(counter), name));
        let fits = match kind {
            Kind::Wrapper => counter.is_some(),
            Kind::Body => true,
            Kind::C => counter.is_none(),
            Kind::Generator => is_numbered(name, "generator"),
        };
        if fits && !name.is_empty() {
            readings.push(Reading { scopes: scopes.clone(), counter, name });
        }
    }
    readings.reverse();
    readings
}

/// Names the function in a type's slot, such as `__pyx_tp_new_3geo_Vector`, after the method that it stands for.
fn slot(identifier: &str) -> Option<String> {
    let rest = identifier.strip_prefix("__pyx_")?;
    let others = [("getprop", "__get__"), ("setprop", "__set__"), ("tp_vectorcall", "__new__")];
    let mut slots = SLOTS.iter().map(|slot| (slot.c_name, slot.method)).chain(others);
    let (rest, method) =
        slots.find_map(|(c_name, method)| Some((rest.strip_prefix(c_name)?.strip_prefix('_')?, method)))?;
    let mangled = rest.trim_start_matches("vectorcall_").trim_start_matches("_initialisation_");
    let owner = readings(mangled.trim_end_matches("_maybe_call_slot"), Kind::C).first()?.dotted();
    // The types that hold closures and default arguments are not the author's.
    (!owner.contains(".__pyx_")).then(|| format!("{owner}.{method}"))
}

/// Decodes an identifier that is not ASCII, as in RFC 3492 but with `_` before the encoded part. The idna crate
/// has this too, but brings the Unicode tables of ICU.
fn from_punycode(identifier: &str) -> Option<String> {
    let (plain, encoded) = identifier.rsplit_once('_')?;
    let mut text: Vec<char> = plain.replacen("__pyx_U", "__pyx_", 1).chars().collect();
    let (mut code, mut position, mut bias) = (128u32, 0u32, 72);
    let mut digits = encoded.chars().map(|digit| Some((digit.to_digit(36)? + 26) % 36)).peekable();
    while digits.peek().is_some() {
        let (before, mut weight) = (position, 1u32);
        for step in (36u32..).step_by(36) {
            let digit = digits.next()??;
            position = position.checked_add(digit.checked_mul(weight)?)?;
            let threshold = step.saturating_sub(bias).clamp(1, 26);
            if digit < threshold {
                break;
            }
            weight = weight.checked_mul(36 - threshold)?;
        }
        let length = text.len() as u32 + 1;
        let mut delta = (position - before) / if before == 0 { 700 } else { 2 };
        (delta, bias) = (delta + delta / length, 0);
        while delta > 455 {
            (delta, bias) = (delta / 35, bias + 36);
        }
        bias += 36 * delta / (delta + 38);
        code = code.checked_add(position / length)?;
        position %= length;
        text.insert(position as usize, char::from_u32(code)?);
        position += 1;
    }
    Some(text.into_iter().collect())
}
