//! C++ names without what the author did not write: return types, parameters, ABI tags, default template arguments
//! and inline namespaces.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// Longer names have their innermost template arguments left out, as `<...>`.
const LONGEST: usize = 120;
const DEEPEST: usize = 24;
/// Expression templates nest beyond the demangler's defaults.
const RECURSION_LIMIT: u32 = 256;

/// Those of the standard libraries. DWARF tells of others.
const INLINE_NAMESPACES: [&str; 7] = ["__cxx11", "__cxx1998", "__1", "__2", "__ndk1", "_V2", "(anonymous namespace)"];
const DEFAULT_ARGUMENTS: [&str; 6] =
    ["std::allocator<", "std::char_traits<", "std::less<", "std::hash<", "std::equal_to<", "std::default_delete<"];
const ALIASES: [(&str, &str); 4] = [
    ("std::basic_string<char>", "std::string"),
    ("std::basic_string_view<char>", "std::string_view"),
    ("std::basic_ostream<char>", "std::ostream"),
    ("std::basic_istream<char>", "std::istream"),
];
/// Those that contain a bracket, longest first.
const OPERATORS: [&str; 13] = ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "[]", "<", ">"];

/// The short and the full name.
pub fn demangle(symbol: &str, inline_namespaces: &[&str]) -> Option<(String, String)> {
    // The demangler fails on some `enable_if` conditions in a signature. The name before it is a symbol of its own.
    let mut names = symbol.match_indices('E').map(|(end, _)| &symbol[..=end]).take(RECURSION_LIMIT as usize);
    demangle_whole(symbol, inline_namespaces).or_else(|| names.find_map(|name| demangle_whole(name, inline_namespaces)))
}

fn demangle_whole(symbol: &str, inline_namespaces: &[&str]) -> Option<(String, String)> {
    let parsed = Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(RECURSION_LIMIT)).ok()?;
    let options = DemangleOptions::new().recursion_limit(RECURSION_LIMIT);
    let full = parsed.demangle_with_options(&options).ok()?;
    let bare =
        parsed.demangle_with_options(&options.no_params().no_return_type().hide_expression_literal_types()).ok()?;
    // The demangler leaves the qualifier on the methods of local classes.
    Some((shorten(bare.trim_end_matches(" const"), inline_namespaces), full))
}

pub fn shorten(name: &str, inline_namespaces: &[&str]) -> String {
    let up_to = |depth| Shortener { inline_namespaces }.shorten(name, depth);
    [DEEPEST, 3, 2, 1].into_iter().map(up_to).find(|short| short.len() <= LONGEST).unwrap_or_else(|| up_to(0))
}

struct Shortener<'a> {
    inline_namespaces: &'a [&'a str],
}

impl Shortener<'_> {
    /// Keeps `depth` levels of template arguments.
    fn shorten(&self, mut rest: &str, depth: usize) -> String {
        let mut short = String::new();
        while !rest.is_empty() {
            let (token, after) = split_token(rest);
            rest = after;
            let is_hidden = INLINE_NAMESPACES.contains(&token) || self.inline_namespaces.contains(&token);
            if is_hidden && let Some(after) = rest.strip_prefix("::") {
                rest = after;
            } else if token.starts_with("{lambda") || token.starts_with("<lambda(") {
                let number = token.rfind('#').filter(|_| token.starts_with('{')).map_or("}", |at| &token[at..]);
                short.extend(["{lambda", number]);
                rest = rest.strip_prefix("::operator()").unwrap_or(rest);
            } else if token == "$"
                && let Some(after) = clang_lambda(rest)
            {
                short.push_str("{lambda}");
                rest = after;
            } else if let Some(arguments) = token.strip_prefix('<').and_then(|token| token.strip_suffix('>')) {
                self.push_arguments(&mut short, arguments, depth);
            } else if token.starts_with('(')
                && let Some(after) = scope_after_parameters(rest)
            {
                rest = after;
            } else if !token.starts_with("[abi:") {
                short.push_str(token);
            }
        }
        short
    }

    fn push_arguments(&self, short: &mut String, arguments: &str, depth: usize) {
        if depth == 0 {
            return short.push_str("<...>");
        }
        let mut arguments: Vec<String> =
            split_arguments(arguments).map(|one| self.shorten(one.trim(), depth - 1)).collect();
        // An empty parameter pack leaves an empty argument.
        arguments.retain(|argument| !argument.is_empty());
        let is_default = |argument: &String| DEFAULT_ARGUMENTS.iter().any(|default| argument.starts_with(default));
        let is_standard = short.rsplit(' ').next().is_some_and(|template| template.starts_with("std::"));
        while is_standard && arguments.len() > 1 && arguments.last().is_some_and(is_default) {
            arguments.pop();
        }
        short.extend(["<", &arguments.join(", "), ">"]);
        if let Some(aliased) =
            ALIASES.iter().find_map(|(long, alias)| Some(format!("{}{alias}", short.strip_suffix(long)?)))
        {
            *short = aliased;
        }
    }
}

/// What follows a lambda that Clang calls `$_0`, given what follows the `$`.
fn clang_lambda(rest: &str) -> Option<&str> {
    let rest = rest
        .strip_prefix('_')?
        .strip_prefix(|c: char| c.is_ascii_digit())?
        .trim_start_matches(|c: char| c.is_ascii_digit());
    Some(rest.strip_prefix("::operator()").unwrap_or(rest))
}

/// What follows the parameters of a function that is the scope of a local name: `f(int) const::{lambda()#1}`.
fn scope_after_parameters(rest: &str) -> Option<&str> {
    let rest = rest.trim_start_matches(" const").trim_start_matches(" volatile").trim_start_matches([' ', '&']);
    rest.starts_with("::").then_some(rest)
}

/// A token is a word, an operator's name, a whole bracketed group, or any other single character.
fn split_token(text: &str) -> (&str, &str) {
    let mut end = atom_length(text);
    let mut depth = usize::from(text.starts_with(['<', '(', '[', '{']));
    while depth > 0 && end < text.len() {
        let rest = &text[end..];
        depth += usize::from(rest.starts_with(['<', '(', '[', '{']));
        depth -= usize::from(rest.starts_with(['>', ')', ']', '}']));
        end += atom_length(rest);
    }
    text.split_at(end)
}

fn atom_length(text: &str) -> usize {
    match text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()) {
        0 if text.starts_with("->") => 2,
        0 => text.chars().next().map_or(0, char::len_utf8),
        word if &text[..word] == "operator" => {
            word + OPERATORS.iter().find(|operator| text[word..].starts_with(**operator)).map_or(0, |found| found.len())
        }
        word => word,
    }
}

fn split_arguments(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut after = rest;
        while !after.is_empty() && !after.starts_with(',') {
            after = split_token(after).1;
        }
        let argument = (!rest.is_empty()).then(|| &rest[..rest.len() - after.len()]);
        rest = after.get(1..).unwrap_or_default();
        argument
    })
}
