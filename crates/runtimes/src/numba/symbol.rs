//! Numba's symbols: `_ZN`, the parts of a dotted name, tags, `E`, and the argument types.

/// What a function is for. Each wrapper is named after the function that it calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Body,
    /// Converts arguments from Python or C.
    Entry,
    /// The loop of a ufunc or a gufunc, into which the body is usually inlined.
    Loop,
    /// Hands a loop to the thread pool.
    Launcher,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Symbol {
    pub purpose: Purpose,
    pub dotted_name: String,
    pub argument_types: Option<String>,
}

const PREFIXES: [(&str, Purpose); 4] = [
    ("cfunc.", Purpose::Entry),
    ("__ufunc__.", Purpose::Loop),
    ("__gufunc__.", Purpose::Loop),
    (".kernel.", Purpose::Launcher),
];
const MAX_NESTING: u32 = 16;

pub fn parse(raw: &str) -> Option<Symbol> {
    let prefixed = PREFIXES.iter().find(|(prefix, _)| raw.starts_with(prefix));
    let mangled = if prefixed.is_some() { &raw[raw.find("_ZN")?..] } else { raw };
    let mut rest = mangled.strip_prefix("_ZN")?;
    let mut parts = Vec::new();
    while let Some(part) = counted(&mut rest) {
        parts.push(unescape(part, false));
    }
    while let Some(mut tag) = rest.strip_prefix('B') {
        counted(&mut tag)?;
        rest = tag;
    }
    let is_entry = parts.len() > 1 && parts[0] == "cpython";
    let purpose = prefixed.map_or(if is_entry { Purpose::Entry } else { Purpose::Body }, |&(_, purpose)| purpose);
    let dotted_name = parts.get(usize::from(is_entry)..).filter(|parts| !parts.is_empty())?.join(".");
    let mut types = rest.strip_prefix('E')?;
    Some(Symbol { purpose, dotted_name, argument_types: type_list(&mut types, 0).map(|list| list.join(", ")) })
}

fn counted<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    let (word, after) = rest[digits..].split_at_checked(rest[..digits].parse().ok()?)?;
    *rest = after;
    Some(word)
}

/// Other bytes than letters, digits and `_` are written `_xx`, and `_` is not escaped. So in a function's name, where
/// `conv_2d` must stay, only angle brackets in pairs and whole characters beyond ASCII are decoded.
fn unescape(word: &str, everything: bool) -> String {
    let escaped = |at: usize| {
        u8::from_str_radix(word.get(at..at + 3)?.strip_prefix('_').filter(|hex| !hex.starts_with('+'))?, 16).ok()
    };
    let is_bracketed = word.find("_3c").is_some_and(|open| word[open..].contains("_3e"));
    let (mut text, mut at) = (String::new(), 0);
    while let Some(plain) = word[at..].chars().next() {
        let bytes: Vec<_> = (0..4).map_while(|index| escaped(at + 3 * index)).collect();
        let decoded = bytes.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next()).filter(|&c| {
            !c.is_ascii()
                || (everything && !c.is_ascii_alphanumeric() && !c.is_control())
                || (is_bracketed && "<>".contains(c))
        });
        text.push(decoded.unwrap_or(plain));
        at += decoded.map_or(plain.len_utf8(), |c| 3 * c.len_utf8());
    }
    text
}

fn type_list(rest: &mut &str, depth: u32) -> Option<Vec<String>> {
    let mut types = Vec::new();
    while !rest.is_empty() && !rest.starts_with(['E', '.']) {
        types.push(one_type(rest, depth).filter(|_| depth < MAX_NESTING)?);
    }
    Some(types)
}

fn one_type(rest: &mut &str, depth: u32) -> Option<String> {
    const CODES: &str = "basixhtjyfdv";
    const NAMES: [&str; 12] = [
        "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64", "none",
    ];
    if let Some((number, after)) = rest.strip_prefix("Li").and_then(|number| number.split_once('E')) {
        *rest = after;
        return Some(number.to_owned());
    }
    let Some(name) = counted(rest).map(|name| unescape(name, true)) else {
        let name = NAMES[CODES.find(rest.chars().next()?)?];
        *rest = &rest[1..];
        return Some(name.to_owned());
    };
    let Some(mut inner) = rest.strip_prefix('I').filter(|_| depth < MAX_NESTING) else { return Some(name) };
    let parameters = type_list(&mut inner, depth + 1)?;
    *rest = inner.strip_prefix('E')?;
    Some(match (name.as_str(), &parameters[..]) {
        ("Array" | "array", [element, dimensions, order, ..]) => array(element, dimensions.parse().ok()?, order),
        _ => format!("{name}({})", parameters.join(", ")),
    })
}

/// As signatures are written: `float64[:, ::1]`.
fn array(element: &str, dimensions: u8, order: &str) -> String {
    let is_dense = |axis: u8| (order == "C" && axis + 1 == dimensions) || (order == "F" && axis == 0);
    let axes: Vec<_> = (0..dimensions).map(|axis| if is_dense(axis) { "::1" } else { ":" }).collect();
    format!("{element}[{}]", axes.join(", "))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(raw: &str) -> (Purpose, String) {
        let symbol = parse(raw).unwrap();
        (symbol.purpose, format!("{}({})", symbol.dotted_name, symbol.argument_types.unwrap()))
    }

    #[test]
    fn names_and_types_read_as_written() {
        let body = "_ZN3geo7conv_2dB2v1B6c8tJTIE5ArrayIdLi2E1C7mutable7alignedEx";
        assert_eq!(read(body), (Purpose::Body, "geo.conv_2d(float64[:, ::1], int64)".into()));
        assert_eq!(read(&format!("__gufunc__.{body}")).0, Purpose::Loop);
        assert_eq!(read("_ZN7cpython1m1f12_3clocals_3e1gB2v7Ed"), (Purpose::Entry, "m.f.<locals>.g(float64)".into()));
        assert_eq!(read("_ZN1m9caf_c3_a9E8UniTupleIfLi3EE").1, "m.café(UniTuple(float32, 3))");
        assert_eq!(parse("NRT_decref"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_good_name_survives_any_types(types in "([0-9]{1,2}|[IELidx_é]|_3c|_c3|Array){0,40}") {
            prop_assert_eq!(parse(&format!("_ZN1m1fE{types}")).map(|symbol| symbol.dotted_name), Some("m.f".into()));
            let _ = parse(&format!("_ZN{types}"));
        }
    }
}
