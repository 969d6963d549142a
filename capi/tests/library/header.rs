//! Generates `include/coppice.h`, and checks the copy that is committed.

use std::fs;

use cbindgen::{Builder, Config, DocumentationStyle, ItemType, Language, Style};

use crate::installed::crate_file;

fn generate(source: &str, configure: impl FnOnce(&mut Config)) -> String {
    let mut config = Config {
        language: Language::C,
        style: Style::Both,
        documentation_style: DocumentationStyle::C99,
        line_length: 116,
        tab_width: 4,
        no_includes: true,
        usize_is_size_t: true,
        cpp_compat: true,
        ..Config::default()
    };
    configure(&mut config);
    let mut text = Vec::new();
    Builder::new().with_config(config).with_src(crate_file(source)).generate().unwrap().write(&mut text);
    String::from_utf8(text).unwrap()
}

fn header() -> String {
    let read = |name| fs::read_to_string(crate_file(name)).unwrap();
    let fast_paths = generate("../src/raw/fast_paths.rs", |config| {
        config.export.prefix = Some("COPPICE_".to_owned());
        config.export.item_types = vec![ItemType::Constants];
    });
    // No function mentions these two.
    let headers = ["coppice_header", "coppice_array_header"].map(str::to_owned);
    let api = generate("src/lib.rs", |config| config.export.include = headers.into());
    format!(
        "{preamble}
/* Generated from capi/src by `UPDATE_HEADER=1 cargo test -p coppice-gc-capi header`. Do not edit. */

#ifndef COPPICE_H
#define COPPICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COPPICE_VERSION {version:?}

/* The constants of the inline paths. A thread's offsets count from its `coppice_mutator *`. */

{fast_paths}
/* The library. */

{api}{inline}",
        preamble = read("src/preamble.h"),
        version = env!("CARGO_PKG_VERSION"),
        fast_paths = fast_paths.trim_start(),
        api = api.trim_start(),
        inline = read("src/inline.h"),
    )
}

#[test]
fn the_header_is_current() {
    let (path, generated) = (crate_file("include/coppice.h"), header());
    if std::env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == generated,
        "it is stale: run this test with UPDATE_HEADER=1"
    );
}
