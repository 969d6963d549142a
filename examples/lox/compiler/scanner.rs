//! Source text to tokens.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A keyword, an operator or punctuation, which its text identifies.
    Fixed,
    Identifier,
    Number,
    String,
    End,
}

#[derive(Clone, Copy)]
pub struct Token<'s> {
    pub kind: Kind,
    /// A string's includes its quotes, so no two kinds share a text.
    pub text: &'s str,
    /// The line that it ends on.
    pub line: u32,
    pub offset: usize,
}

const KEYWORDS: [&str; 16] = [
    "and", "class", "else", "false", "for", "fun", "if", "nil", "or", "print", "return", "super", "this",
    "true", "var", "while",
];

/// The length of the prefix whose characters all pass `test`.
fn prefix(text: &str, test: impl Fn(char) -> bool) -> usize {
    text.find(|c| !test(c)).unwrap_or(text.len())
}

fn number(text: &str) -> usize {
    let digits = |text| prefix(text, |c| c.is_ascii_digit());
    let whole = digits(text);
    match text[whole..].strip_prefix('.').map(digits) {
        None | Some(0) => whole,
        Some(fraction) => whole + 1 + fraction,
    }
}

/// The tokens, of which the last is `End`, and the errors.
pub fn scan(source: &str) -> (Vec<Token<'_>>, Vec<String>) {
    let (mut tokens, mut errors, mut offset, mut line) = (Vec::new(), Vec::new(), 0, 1);
    while let Some(first) = source[offset..].chars().next() {
        let rest = &source[offset..];
        let (len, found) = match first {
            ' ' | '\t' | '\r' | '\n' => (1, Ok(None)),
            '/' if rest.starts_with("//") => (prefix(rest, |c| c != '\n'), Ok(None)),
            '!' | '=' | '<' | '>' if rest[1..].starts_with('=') => (2, Ok(Some(Kind::Fixed))),
            _ if "(){},.;+-*/!=<>".contains(first) => (1, Ok(Some(Kind::Fixed))),
            '0'..='9' => (number(rest), Ok(Some(Kind::Number))),
            'a'..='z' | 'A'..='Z' | '_' => {
                let len = prefix(rest, |c| c.is_ascii_alphanumeric() || c == '_');
                (len, Ok(Some(if KEYWORDS.contains(&&rest[..len]) { Kind::Fixed } else { Kind::Identifier })))
            }
            '"' => match rest[1..].find('"') {
                Some(inside) => (inside + 2, Ok(Some(Kind::String))),
                None => (rest.len(), Err("Unterminated string.")),
            },
            _ => (first.len_utf8(), Err("Unexpected character.")),
        };
        let text = &rest[..len];
        line += text.matches('\n').count() as u32;
        match found {
            Ok(kind) => tokens.extend(kind.map(|kind| Token { kind, text, line, offset })),
            Err(message) => errors.push(format!("[line {line}] Error: {message}")),
        }
        offset += len;
    }
    tokens.push(Token { kind: Kind::End, text: "", line, offset });
    (tokens, errors)
}
