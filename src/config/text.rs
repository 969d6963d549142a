//! Values as people type them. The parsers get trimmed text.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

pub(super) const K: usize = 1 << 10;
pub(super) const M: usize = 1 << 20;
pub(super) const G: usize = 1 << 30;
pub(super) const T: usize = 1 << 40;

/// Displays a byte count exactly, in the largest unit that divides it.
pub(super) struct Size(pub usize);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(T, 'T'), (G, 'G'), (M, 'M'), (K, 'K')];
        match units.into_iter().find(|&(unit, _)| self.0 != 0 && self.0.is_multiple_of(unit)) {
            Some((unit, suffix)) => write!(f, "{}{suffix}", self.0 / unit),
            None => write!(f, "{}", self.0),
        }
    }
}

pub(super) fn size(text: &str, allowed: RangeInclusive<usize>) -> Option<usize> {
    let bytes = parse_size::Config::new().with_binary().parse_size(normalize(text, 19)?).ok()?;
    usize::try_from(bytes).ok().filter(|bytes| allowed.contains(bytes))
}

pub(super) fn duration(text: &str, allowed: RangeInclusive<Duration>) -> Option<Duration> {
    // `humantime` knows the micro sign, but not the Greek letter that looks the same.
    let text = normalize(text, 11)?.replace('\u{3bc}', "u");
    humantime::parse_duration(&text).ok().filter(|duration| allowed.contains(duration))
}

pub(super) fn number<N: FromStr + PartialOrd>(text: &str, allowed: RangeInclusive<N>) -> Option<N> {
    text.parse().ok().filter(|number| allowed.contains(number))
}

pub(super) fn switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "y" | "enabled" | "1" => Some(true),
        "off" | "false" | "no" | "n" | "disabled" | "none" | "0" => Some(false),
        _ => None,
    }
}

/// Whether it asks for whatever the default is.
pub(super) fn is_default(text: &str) -> bool {
    ["default", "auto", "adapts", "adaptive"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// The replacement character is what the builder makes of a path that is not UTF-8.
pub(super) fn path(text: &str) -> Option<PathBuf> {
    (!text.is_empty() && !text.contains(char::REPLACEMENT_CHARACTER)).then(|| text.into())
}

/// Lowers the case and completes `.5` to `0.5`. Both parsing crates can panic on numbers at the edge of
/// `u64`, so this refuses text with enough digits to get there.
fn normalize(text: &str, max_digits: usize) -> Option<String> {
    let zero = if text.starts_with('.') { "0" } else { "" };
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    (digits <= max_digits).then(|| format!("{zero}{}", text.to_lowercase()))
}
