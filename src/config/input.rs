//! Picks each setting's value from the environment or the builder, and remembers which for messages.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use super::table::{PREFIX, ROWS, Setting};
use super::{Config, ConfigError};

/// Where a value came from.
pub(super) struct Source {
    pub variable: &'static str,
    pub in_env: bool,
    /// As a message shows it: `COPPICE_NURSERY="8m"` or `Config::nursery(8M)`.
    pub shown: String,
}

/// A value that somebody asked for, as opposed to a default.
pub(super) struct Given<V> {
    pub value: V,
    pub source: Source,
}

pub(super) struct Input<'a> {
    config: &'a Config,
    env: BTreeMap<&'static str, OsString>,
    pub warnings: Vec<String>,
}

impl<'a> Input<'a> {
    pub fn new(config: &'a Config, variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let mut input = Self { config, env: BTreeMap::new(), warnings: Vec::new() };
        if config.ignore_env {
            return input;
        }
        for (name, value) in variables {
            let ours = name.as_encoded_bytes().starts_with(PREFIX.as_bytes());
            if !ours || value.to_str().is_some_and(|text| text.trim().is_empty()) {
                continue;
            }
            if let Some(row) = ROWS.iter().find(|row| name == row.name) {
                input.env.insert(row.name, value);
            } else {
                input.warnings.push(format!("{name:?} is not a setting; did you mean {}?", nearest(&name)));
            }
        }
        input
    }

    pub fn given<V>(&self, setting: &Setting<V>) -> Result<Option<Given<V>>, ConfigError> {
        let variable = setting.row.name;
        let (text, in_env, shown) = if let Some(typed) = self.env.get(variable) {
            (typed.to_str(), true, format!("{variable}={typed:?}"))
        } else if let Some(text) = self.config.values.get(variable) {
            let method = variable[PREFIX.len()..].to_ascii_lowercase();
            (Some(text.as_str()), false, format!("Config::{method}({text})"))
        } else {
            return Ok(None);
        };
        let Some(value) = text.map(str::trim).and_then(setting.parse) else {
            let message = format!("{shown} is not allowed: expected {}", setting.row.allowed);
            return Err(ConfigError::new(variable, message));
        };
        Ok(Some(Given { value, source: Source { variable, in_env, shown } }))
    }

    pub fn value<V>(&self, setting: &Setting<V>) -> Result<Option<V>, ConfigError> {
        Ok(self.given(setting)?.map(|given| given.value))
    }
}

/// The variable that goes with a builder method.
pub(super) fn variable_of(method: &str) -> Result<&'static str, ConfigError> {
    let wanted = format!("{PREFIX}{}", method.to_ascii_uppercase());
    let variable = nearest(wanted.as_ref());
    if variable == wanted {
        return Ok(variable);
    }
    let meant = variable[PREFIX.len()..].to_ascii_lowercase();
    Err(ConfigError::new(variable, format!("{method:?} is not a setting; did you mean {meant}?")))
}

fn nearest(name: &OsStr) -> &'static str {
    let name = name.to_string_lossy().to_ascii_uppercase();
    // Without the shared prefix, which would make every name look close.
    let score =
        |real: &str| strsim::normalized_damerau_levenshtein(&name[PREFIX.len()..], &real[PREFIX.len()..]);
    let names = ROWS.iter().map(|row| row.name);
    names.max_by(|a, b| score(a).total_cmp(&score(b))).expect("the table has rows")
}
