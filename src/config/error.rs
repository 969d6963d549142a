//! The error for a setting that cannot be used.

use std::fmt;

/// A setting is malformed, out of range or in conflict with another.
///
/// It displays as one line with the variable or builder method, the value as given and what is allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    variable: &'static str,
    message: String,
}

impl ConfigError {
    pub(super) fn new(variable: &'static str, message: String) -> Self {
        Self { variable, message }
    }

    /// The variable of the setting at fault, such as `COPPICE_MAX_HEAP`, even if the value came from the
    /// builder.
    pub fn variable(&self) -> &'static str {
        self.variable
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ConfigError {}
