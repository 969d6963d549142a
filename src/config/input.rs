//! Picks each setting's value from the environment or the builder, and remembers which for messages.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use super::table::{OTHER_NAMES, PREFIX, ROWS, Setting};
use super::text::{is_default, switch};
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
                if row.is_path() && value.to_str().and_then(|text| switch(text.trim())) == Some(true) {
                    input
                        .warnings
                        .push(format!("{} takes a path, so it writes a file named {value:?}", row.name));
                }
                input.env.insert(row.name, value);
            } else {
                input.warnings.push(format!("{name:?} is not a setting; {}", advice(&name, str::to_owned)));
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
        let (text, row) = (text.map(str::trim), &setting.row);
        let is_off = |text| row.is_optional() && switch(text) == Some(false);
        if text.is_some_and(|text| is_off(text) || (!row.is_path() && is_default(text))) {
            return Ok(None);
        }
        let Some(value) = text.and_then(setting.parse) else {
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
    if let Some(row) = ROWS.iter().find(|row| row.name == wanted) {
        return Ok(row.name);
    }
    let advice = advice(wanted.as_ref(), |variable| variable[PREFIX.len()..].to_ascii_lowercase());
    Err(ConfigError::new(nearest(wanted.as_ref()).0, format!("{method:?} is not a setting; {advice}")))
}

/// A wrong guess is worse than none, so a name that is like no setting gets the whole list.
fn advice(name: &OsStr, spell: fn(&str) -> String) -> String {
    const ALIKE: f64 = 0.65;
    match nearest(name) {
        (variable, ALIKE..) => format!("did you mean {}?", spell(variable)),
        _ => format!("those are {}", Vec::from_iter(ROWS.iter().map(|row| spell(row.name))).join(", ")),
    }
}

/// The variable whose name, or one of whose other names, is most like this one, and how alike they are, up to 1.
fn nearest(name: &OsStr) -> (&'static str, f64) {
    // Without the shared prefix, which would make every name look close.
    let name = name.to_string_lossy()[PREFIX.len()..].to_ascii_uppercase().replace('-', "_");
    let own = ROWS.iter().map(|row| (row.name, &row.name[PREFIX.len()..]));
    let others = OTHER_NAMES.iter().flat_map(|(row, names)| names.iter().map(|&other| (row.name, other)));
    let scores =
        others.chain(own).map(|(variable, it)| (variable, strsim::normalized_damerau_levenshtein(&name, it)));
    scores.max_by(|a, b| a.1.total_cmp(&b.1)).expect("the table has rows")
}
