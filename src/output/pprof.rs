//! The allocation profile, in the part of pprof's `profile.proto` that it needs.
//!
//! A sample's innermost frame is the object's type, so flat figures are by type and cumulative ones by site.
//! Every field that stands for text is an index into the table of strings.

use std::collections::HashMap;
use std::hash::Hash;
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use quick_protobuf::Writer;

use crate::stats::StackStats;

/// An encoded message. Its fields go by their numbers.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn with(mut self, write: impl FnOnce(&mut Writer<&mut Vec<u8>>) -> quick_protobuf::Result<()>) -> Self {
        write(&mut Writer::new(&mut self.0)).expect("a vector takes any bytes");
        self
    }

    fn number(self, field: u32, value: u64) -> Self {
        self.with(|out| out.write_with_tag(field << 3, |out| out.write_uint64(value)))
    }

    fn bytes(self, field: u32, value: &[u8]) -> Self {
        self.with(|out| out.write_with_tag(field << 3 | 2, |out| out.write_bytes(value)))
    }

    fn numbers(self, field: u32, values: &[u64]) -> Self {
        self.message(
            field,
            Self::default().with(|out| values.iter().try_for_each(|&value| out.write_uint64(value))),
        )
    }

    fn message(self, field: u32, value: Self) -> Self {
        self.bytes(field, &value.0)
    }

    /// One whose fields from 1 on are these numbers.
    fn of(values: &[u64]) -> Self {
        (1..).zip(values).fold(Self::default(), |message, (field, &value)| message.number(field, value))
    }
}

// The fields of a `Profile`.
const SAMPLE_TYPE: u32 = 1;
const SAMPLE: u32 = 2;
const MAPPING: u32 = 3;
const LOCATION: u32 = 4;
const FUNCTION: u32 = 5;
const STRING_TABLE: u32 = 6;
const TIME_NANOS: u32 = 9;
const DURATION_NANOS: u32 = 10;
const PERIOD_TYPE: u32 = 11;
const PERIOD: u32 = 12;

/// Numbers its keys from zero, and keeps the field of a `Profile` that lists them.
struct Table<K> {
    indices: HashMap<K, u64>,
    entries: Message,
}

impl<K: Hash + Eq> Table<K> {
    fn new() -> Self {
        Self { indices: HashMap::new(), entries: Message::default() }
    }

    fn index_of(&mut self, key: K, add: impl FnOnce(Message, u64) -> Message) -> u64 {
        let next = self.indices.len() as u64;
        *self.indices.entry(key).or_insert_with(|| {
            self.entries = add(std::mem::take(&mut self.entries), next);
            next
        })
    }
}

struct Tables<'a> {
    strings: Table<&'a str>,
    functions: Table<[u64; 2]>,
    locations: Table<[u64; 2]>,
}

impl<'a> Tables<'a> {
    fn string(&mut self, text: &'a str) -> u64 {
        self.strings.index_of(text, |entries, _| entries.bytes(STRING_TABLE, text.as_bytes()))
    }

    /// A `ValueType`, or a `Label`.
    fn pair(&mut self, texts: [&'a str; 2]) -> Message {
        Message::of(&texts.map(|text| self.string(text)))
    }

    /// Ids count from one.
    fn location(&mut self, name: &'a str, file: &'a str, line: u32) -> u64 {
        const FILENAME: u32 = 4;
        const LINE: u32 = 4;
        let [name, file] = [name, file].map(|text| self.string(text));
        // It has no `system_name`: given one, pprof takes `Vec<T>` for C++ and cuts the brackets out.
        let function = |id| Message::of(&[id, name]).number(FILENAME, file);
        let line = [
            1 + self.functions.index_of([name, file], |all, it| all.message(FUNCTION, function(1 + it))),
            line.into(),
        ];
        let location = |id| Message::of(&[id, MAPPING_ID]).message(LINE, Message::of(&line));
        1 + self.locations.index_of(line, |all, it| all.message(LOCATION, location(1 + it)))
    }

    fn sample(&mut self, stack: &'a StackStats) -> Message {
        let mut locations = vec![self.location(&stack.type_name, "", 0)];
        locations.extend(stack.frames.iter().map(|site| self.location(&site.name, &site.file, site.line)));
        let label = self.pair(["type", &stack.type_name]);
        Message::default().numbers(1, &locations).numbers(2, &[stack.count, stack.bytes]).message(3, label)
    }
}

/// There is one mapping, which tells pprof not to look for a binary with symbols.
const MAPPING_ID: u64 = 1;
const HAS_FUNCTIONS: u32 = 7;

/// `interval` is the mean number of bytes between samples, and `age` is the heap's.
pub(crate) fn write_profile(
    stacks: &[StackStats],
    interval: usize,
    age: Duration,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut tables = Tables { strings: Table::new(), functions: Table::new(), locations: Table::new() };
    // The format demands that it comes first.
    tables.string("");
    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age);
    let profile = Message::default()
        // Go's names, so that `-alloc_objects` and `-alloc_space` work.
        .message(SAMPLE_TYPE, tables.pair(["alloc_objects", "count"]))
        .message(SAMPLE_TYPE, tables.pair(["alloc_space", "bytes"]))
        .message(MAPPING, Message::of(&[MAPPING_ID]).number(HAS_FUNCTIONS, 1))
        .number(TIME_NANOS, started.as_nanos() as u64)
        .number(DURATION_NANOS, age.as_nanos() as u64)
        .message(PERIOD_TYPE, tables.pair(["space", "bytes"]))
        .number(PERIOD, interval as u64);
    let profile = stacks.iter().fold(profile, |profile, stack| profile.message(SAMPLE, tables.sample(stack)));
    let mut encoder = GzEncoder::new(out, Compression::default());
    for part in [profile, tables.locations.entries, tables.functions.entries, tables.strings.entries] {
        encoder.write_all(&part.0)?;
    }
    encoder.finish()?.flush()
}
