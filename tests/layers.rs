//! Modules depend one way: each of these lists names its modules from the bottom up.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

const CRATE: &[&str] = &[
    "hooks", "os", "sync", "config", "stats", "output", "heap_id", "object", "space", "threads", "observe",
    "policy", "collect", "inspect", "raw", "api",
];

const COLLECT: &[&str] = &[
    "trace",
    "host",
    "remembered",
    "roots",
    "weak",
    "mark",
    "copy_forward",
    "young",
    "full",
    "mutator",
    "driver",
];

fn source(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)
}

/// The code of a file, or of each file under a folder, without comments, and how many modules down each is.
fn code(path: &Path, depth: usize) -> Vec<(PathBuf, usize, String)> {
    if path.is_dir() {
        let children = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return children
            .flat_map(|child| code(&child, depth + usize::from(!child.ends_with("mod.rs"))))
            .collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    vec![(path.to_owned(), depth, lines.join("\n"))]
}

/// What the module `name` of `folder` takes from its parent, which `prefix` is the path of.
fn imports(folder: &str, prefix: &str, name: &str) -> BTreeSet<String> {
    let path = Some(source(folder).join(name)).filter(|path| path.is_dir());
    let mut found = BTreeSet::new();
    for (_, depth, code) in code(&path.unwrap_or(source(folder).join(format!("{name}.rs"))), 1) {
        // A unit test is one module further down, and may use anything.
        let code = code.split("mod tests {").next().unwrap();
        let pattern =
            Regex::new(&format!(r"(?:^|[^:\w$])(?:{prefix}|(?:super::){{{depth}}})(\w+|\{{)")).unwrap();
        found.extend(pattern.captures_iter(code).map(|captures| captures[1].to_owned()));
    }
    found
}

fn check_order(folder: &str, prefix: &str, order: &[&str]) {
    let stem = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().path().file_stem().unwrap().to_owned();
    let mut modules: BTreeSet<_> = fs::read_dir(source(folder)).unwrap().map(stem).collect();
    modules.retain(|name| name != "mod" && name != "lib");
    assert_eq!(modules, order.iter().map(Into::into).collect(), "the list for {folder} is out of date");
    for (index, name) in order.iter().enumerate() {
        for used in imports(folder, prefix, name) {
            assert!(
                order[..=index].contains(&&*used),
                "{folder}/{name} uses {prefix}{used}, which is not below it"
            );
        }
    }
}

#[test]
fn the_crates_modules_depend_one_way() {
    check_order("src", "crate::", CRATE);
}

#[test]
fn no_two_parts_of_the_collector_import_each_other() {
    check_order("src/collect", "crate::collect::", COLLECT);
    assert!(imports("src/collect", "crate::collect::", "mark").contains("weak"));
    assert!(imports("src/collect", "crate::collect::", "full").contains("mark"));
}

#[test]
fn the_policy_sees_only_plain_data() {
    assert_eq!(Vec::from_iter(imports("src", "crate::", "policy")), ["config", "policy", "stats"]);
    let forbidden = Regex::new(r"\b(Instant|SystemTime|unsafe|std::(sync|thread|env|fs))\b").unwrap();
    for (path, _, code) in code(&source("src/policy"), 1) {
        assert_eq!(forbidden.find(&code).map(|found| found.as_str()), None, "{path:?}");
    }
}

#[test]
fn only_the_driver_asks_the_policy() {
    for part in COLLECT.iter().filter(|&&part| part != "driver") {
        let path = Some(source("src/collect").join(part)).filter(|path| path.is_dir());
        for (path, _, code) in code(&path.unwrap_or(source(&format!("src/collect/{part}.rs"))), 1) {
            assert!(!code.contains("Policy") && !code.contains("Collector"), "{path:?}");
        }
    }
}
