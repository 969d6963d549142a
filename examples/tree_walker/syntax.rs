//! The syntax tree, which lives outside the heap, and its reader.

use std::iter::Peekable;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum Expr {
    Int(i64),
    /// Written with a quote before it, as in `'word`.
    Word(Arc<str>),
    Name(Arc<str>),
    Form(Arc<[Expr]>),
}

impl Expr {
    /// The name that a form starts with, and the rest of it.
    pub fn keyword(&self) -> Option<(&str, &[Self])> {
        let Self::Form(parts) = self else { return None };
        let [Self::Name(name), rest @ ..] = &parts[..] else { return None };
        Some((name, rest))
    }
}

/// Reads a program as one `do` form. A comment runs from `;` to the end of its line.
pub fn read(source: &str) -> Result<Expr, String> {
    let code = Vec::from_iter(source.lines().filter_map(|line| line.split(';').next())).join(" ");
    let spaced = format!("(do {code})").replace('(', " ( ").replace(')', " ) ");
    let mut tokens = spaced.split_whitespace().peekable();
    let program = expression(&mut tokens)?;
    tokens.next().map_or(Ok(program), |_| Err("a `)` closes nothing".into()))
}

fn expression<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Result<Expr, String> {
    let token = tokens.next().ok_or("a `(` is never closed")?;
    if token == "(" {
        let mut parts = Vec::new();
        while tokens.next_if_eq(&")").is_none() {
            parts.push(expression(tokens)?);
        }
        return Ok(Expr::Form(parts.into()));
    }
    Ok(match (token.parse(), token.strip_prefix('\'')) {
        (Ok(int), _) => Expr::Int(int),
        (_, Some(word)) => Expr::Word(word.into()),
        _ => Expr::Name(token.into()),
    })
}
