//! The allocation profile, in the part of pprof's `profile.proto` that it needs.
//!
//! A sample's innermost frame is the object's type, so flat figures are by type and cumulative ones by site.
//! Every field of type `i64` that stands for text is an index into `Profile::string_table`.

use std::collections::HashMap;
use std::hash::Hash;
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::stats::StackStats;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    period: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    r#type: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    str: i64,
}

/// There is one, which tells pprof not to look for a binary with symbols.
#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

/// It has no `system_name`: given one, pprof takes `Vec<T>` for C++ and cuts the brackets out.
#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
}

/// The index in `table` of the entry for `key`, which `make` adds if it is new.
fn intern<K: Hash + Eq, V>(
    indices: &mut HashMap<K, u64>,
    table: &mut Vec<V>,
    key: K,
    make: impl FnOnce(u64) -> V,
) -> u64 {
    *indices.entry(key).or_insert_with(|| {
        let index = table.len() as u64;
        table.push(make(index));
        index
    })
}

#[derive(Default)]
struct Builder<'a> {
    profile: Profile,
    strings: HashMap<&'a str, u64>,
    functions: HashMap<(i64, i64), u64>,
    locations: HashMap<Line, u64>,
}

impl<'a> Builder<'a> {
    fn string(&mut self, text: &'a str) -> i64 {
        intern(&mut self.strings, &mut self.profile.string_table, text, |_| text.to_owned()) as i64
    }

    fn value_type(&mut self, name: &'a str, unit: &'a str) -> ValueType {
        ValueType { r#type: self.string(name), unit: self.string(unit) }
    }

    /// Ids count from one.
    fn location(&mut self, name: &'a str, file: &'a str, line: u32) -> u64 {
        let (name, filename) = (self.string(name), self.string(file));
        let function = |index| Function { id: index + 1, name, filename };
        let function_id =
            1 + intern(&mut self.functions, &mut self.profile.function, (name, filename), function);
        let line = Line { function_id, line: line.into() };
        let location = |index| Location { id: index + 1, mapping_id: 1, line: vec![line] };
        1 + intern(&mut self.locations, &mut self.profile.location, line, location)
    }

    fn sample(&mut self, stack: &'a StackStats) -> Sample {
        let mut location_id = vec![self.location(&stack.type_name, "", 0)];
        location_id.extend(stack.frames.iter().map(|site| self.location(&site.name, &site.file, site.line)));
        let label = Label { key: self.string("type"), str: self.string(&stack.type_name) };
        Sample { location_id, value: vec![stack.count as i64, stack.bytes as i64], label: vec![label] }
    }
}

/// `interval` is the mean number of bytes between samples, and `age` is the heap's.
pub(crate) fn write_profile(
    stacks: &[StackStats],
    interval: usize,
    age: Duration,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut builder = Builder::default();
    // The format demands that it comes first.
    builder.string("");
    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age);
    let profile = Profile {
        // Go's names, so that `-alloc_objects` and `-alloc_space` work.
        sample_type: vec![
            builder.value_type("alloc_objects", "count"),
            builder.value_type("alloc_space", "bytes"),
        ],
        sample: stacks.iter().map(|stack| builder.sample(stack)).collect(),
        mapping: vec![Mapping { id: 1, has_functions: true }],
        time_nanos: started.as_nanos() as i64,
        duration_nanos: age.as_nanos() as i64,
        period_type: Some(builder.value_type("space", "bytes")),
        period: interval as i64,
        ..builder.profile
    };
    let mut encoder = GzEncoder::new(out, Compression::default());
    encoder.write_all(&profile.encode_to_vec())?;
    encoder.finish()?.flush()
}
