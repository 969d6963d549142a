//! Showing an embedder's names to a terminal.

use std::fmt::{self, Write};

/// Displays text with escapes for whatever could break a line, reorder it or command the terminal.
pub(super) struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            // The line and paragraph separators, and the bidirectional overrides and isolates.
            let disrupts = c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if disrupts { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }
        })
    }
}
