//! Qualified names for functions of Python 2.7 to 3.10, whose code objects have only a bare name.
//!
//! The names are those of `co_qualname` in 3.11. They come from a scan of the source that knows strings, brackets and
//! indentation, and no more of the grammar than it needs.

use rustc_hash::FxHashMap;

pub struct QualifiedNames {
    by_line: FxHashMap<u32, Vec<Code>>,
}

struct Code {
    name: String,
    /// `Vector.` or `f.<locals>.`
    prefix: String,
}

/// The body of a `def` or `class`.
struct Block {
    indent: usize,
    prefix: String,
    globals: Vec<String>,
}

#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a [u8],
    line: u32,
    /// The number of brackets around it. A bracket does not count itself.
    depth: u32,
}

impl Token<'_> {
    fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    fn string(&self) -> String {
        String::from_utf8_lossy(self.text).into_owned()
    }
}

impl QualifiedNames {
    pub fn scan(source: &[u8]) -> Self {
        let mut names = QualifiedNames { by_line: FxHashMap::default() };
        let mut lexer = Lexer { rest: source.strip_prefix(b"\xef\xbb\xbf").unwrap_or(source), line: 1 };
        let mut blocks: Vec<Block> = Vec::new();
        let mut decorated_at = None;
        let mut tokens = Vec::new();
        while let Some(indent) = lexer.statement(&mut tokens) {
            blocks.truncate(blocks.partition_point(|block| block.indent < indent));
            let prefix = blocks.last().map_or("", |block| &block.prefix);
            match &tokens[usize::from(tokens[0].is("async"))..] {
                [keyword, name, rest @ ..] if keyword.is("def") || keyword.is("class") => {
                    let name = name.string();
                    let is_global = blocks.last().is_some_and(|block| block.globals.contains(&name));
                    let own_prefix = if is_global { "" } else { prefix };
                    // Decorators count as the start of the code, except for a class before 3.8.
                    for line in decorated_at.take().into_iter().chain([tokens[0].line]) {
                        names.add(line, &name, own_prefix);
                    }
                    let inner = format!("{own_prefix}{name}.{}", if keyword.is("def") { "<locals>." } else { "" });
                    let colon = rest.iter().position(|token| token.is(":") && token.depth == 0);
                    let (header, body) = rest.split_at(colon.unwrap_or(rest.len()));
                    names.add_expressions(header, prefix);
                    names.add_expressions(body, &inner);
                    blocks.push(Block { indent, prefix: inner, globals: Vec::new() });
                }
                [keyword, declared @ ..] if keyword.is("global") => {
                    if let Some(block) = blocks.last_mut() {
                        block.globals.extend(declared.iter().map(Token::string));
                    }
                }
                _ => {
                    decorated_at = if tokens[0].is("@") { decorated_at.or(Some(tokens[0].line)) } else { None };
                    names.add_expressions(&tokens, prefix);
                }
            }
        }
        names
    }

    /// The qualified name of the code object with this `co_firstlineno` and `co_name`, or `None` if the source has no
    /// such code, or has two on that line that differ.
    pub fn get(&self, first_line: u32, name: &str) -> Option<String> {
        if name == "<module>" {
            return Some(name.to_owned());
        }
        let mut found = self.by_line.get(&first_line)?.iter().filter(|code| code.name == name);
        let prefix = &found.next()?.prefix;
        found.all(|other| other.prefix == *prefix).then(|| format!("{prefix}{name}"))
    }

    pub fn has_code_at(&self, first_line: u32) -> bool {
        self.by_line.contains_key(&first_line)
    }

    fn add(&mut self, line: u32, name: &str, prefix: &str) {
        self.by_line.entry(line).or_default().push(Code { name: name.to_owned(), prefix: prefix.to_owned() });
    }

    /// Adds the lambdas and comprehensions of one statement.
    fn add_expressions(&mut self, tokens: &[Token], prefix: &str) {
        // Python refuses deeper nesting itself.
        const LONGEST_PREFIX: usize = 4096;
        let mut pending = vec![(tokens, prefix.to_owned())];
        while let Some((mut rest, prefix)) = pending.pop().filter(|(_, prefix)| prefix.len() < LONGEST_PREFIX) {
            if !rest.iter().any(|token| token.is("lambda") || (token.is("for") && token.depth > 0)) {
                continue;
            }
            while let [first, after @ ..] = rest {
                rest = after;
                if first.is("lambda") {
                    let (parameters, body, after) = split_lambda(after, first.depth);
                    self.add(first.line, "<lambda>", &prefix);
                    pending.extend([(parameters, prefix.clone()), (body, format!("{prefix}<lambda>.<locals>."))]);
                    rest = after;
                } else if let Some(name) = comprehension_name(first.text) {
                    let (inside, after) = split_before(after, |token| token.depth <= first.depth);
                    rest = after;
                    let at = |token: &Token, word| token.depth == first.depth + 1 && token.is(word);
                    let (element, clauses) = split_before(inside, |token| at(token, "for"));
                    if clauses.is_empty() {
                        pending.push((inside, prefix.clone()));
                        continue;
                    }
                    let is_dict = first.is("{") && element.iter().any(|token| at(token, ":"));
                    let name = if is_dict { "<dictcomp>" } else { name };
                    // Before 3.8 the code starts with its element, not with the bracket.
                    for line in [first.line, inside[0].line] {
                        self.add(line, name, &prefix);
                    }
                    // The first iterable is evaluated outside.
                    let (outside, later) = split_before(&clauses[1..], |token| at(token, "for") || at(token, "if"));
                    let inner = format!("{prefix}{name}.");
                    pending.extend([(outside, prefix.clone()), (element, inner.clone()), (later, inner)]);
                }
            }
        }
    }
}

fn comprehension_name(bracket: &[u8]) -> Option<&'static str> {
    match bracket {
        b"(" => Some("<genexpr>"),
        b"[" => Some("<listcomp>"),
        b"{" => Some("<setcomp>"),
        _ => None,
    }
}

type Tokens<'t, 'a> = &'t [Token<'a>];

fn split_before<'t, 'a>(
    tokens: Tokens<'t, 'a>,
    is_end: impl FnMut(&Token) -> bool,
) -> (Tokens<'t, 'a>, Tokens<'t, 'a>) {
    tokens.split_at(tokens.iter().position(is_end).unwrap_or(tokens.len()))
}

/// The parameters, the body, and what follows.
fn split_lambda<'t, 'a>(tokens: Tokens<'t, 'a>, depth: u32) -> (Tokens<'t, 'a>, Tokens<'t, 'a>, Tokens<'t, 'a>) {
    let up_to = |tokens, ends: &[&str]| {
        let mut inner_lambdas = 0;
        split_before(tokens, |token| {
            if token.depth != depth {
                return token.depth < depth;
            }
            let is_end = inner_lambdas == 0 && ends.iter().any(|end| token.is(end));
            inner_lambdas += i32::from(token.is("lambda")) - i32::from(token.is(":"));
            is_end
        })
    };
    let (parameters, rest) = up_to(tokens, &[":"]);
    let (body, rest) = up_to(rest.get(1..).unwrap_or_default(), &[",", ";", ":", "for"]);
    (parameters, body, rest)
}

struct Lexer<'a> {
    rest: &'a [u8],
    line: u32,
}

impl<'a> Lexer<'a> {
    /// Reads the next logical line that has tokens, and returns its indentation.
    fn statement(&mut self, tokens: &mut Vec<Token<'a>>) -> Option<usize> {
        tokens.clear();
        let (mut column, mut depth) = (0, 0u32);
        while let Some(&byte) = self.rest.first() {
            let line = self.line;
            let text = self.take(self.token_length());
            match byte {
                b'\n' | b'\r' if depth == 0 && !tokens.is_empty() => break,
                b'\n' | b'\r' | b'\x0c' if tokens.is_empty() => column = 0,
                b' ' if tokens.is_empty() => column += 1,
                b'\t' if tokens.is_empty() => column = column / 8 * 8 + 8,
                b' ' | b'\t' | b'\n' | b'\r' | b'\x0c' | b'#' | b'\\' => {}
                _ => {
                    depth = depth.saturating_sub(b")]}".contains(&byte).into());
                    tokens.push(Token { text, line, depth });
                    depth += u32::from(b"([{".contains(&byte));
                }
            }
        }
        (!tokens.is_empty()).then_some(column)
    }

    fn take(&mut self, length: usize) -> &'a [u8] {
        let (text, rest) = self.rest.split_at(length.min(self.rest.len()));
        let ends_line =
            |&(at, &byte): &(usize, &u8)| byte == b'\n' || (byte == b'\r' && self.rest.get(at + 1) != Some(&b'\n'));
        self.line += text.iter().enumerate().filter(ends_line).count() as u32;
        self.rest = rest;
        text
    }

    fn token_length(&self) -> usize {
        let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
        let run = |belongs: &dyn Fn(u8) -> bool| self.rest.iter().take_while(|&&byte| belongs(byte)).count();
        match self.rest {
            [b'#', ..] => run(&|byte| byte != b'\n' && byte != b'\r'),
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', ..] | [b':', b'=', ..] => 2,
            [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => self.string_length(3),
            [b'"' | b'\'', ..] => self.string_length(1),
            _ => run(&is_word).max(1),
        }
    }

    fn string_length(&self, quotes: usize) -> usize {
        let mut at = quotes;
        while let Some(rest) = self.rest.get(at..) {
            match rest {
                [b'\\', b'\r', b'\n', ..] => at += 3,
                [b'\\', ..] => at += 2,
                [b'\n', ..] if quotes == 1 => break,
                _ if rest.starts_with(&self.rest[..quotes]) => return at + quotes,
                _ => at += 1,
            }
        }
        at
    }
}
