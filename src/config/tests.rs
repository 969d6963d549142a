use std::ffi::OsString;
use std::time::Duration;

use super::resolve::resolve;
use super::table::ROWS;
use super::text::{G, K, M, T};
use super::{Config, ConfigError, Settings};

/// Variables without their prefix.
type Env<'a> = &'a [(&'a str, &'a str)];

/// Resolves on a machine with 16G and 8 cores.
fn run(config: &Config, env: Env) -> (Result<Settings, ConfigError>, Vec<String>) {
    let variables = env.iter().map(|(name, value)| (format!("COPPICE_{name}").into(), value.into()));
    resolve(config, variables, || 16 * G, 8)
}

fn ok(env: Env) -> Settings {
    run(&Config::default(), env).0.unwrap()
}

fn err(env: Env) -> ConfigError {
    run(&Config::default(), env).0.unwrap_err()
}

#[test]
fn defaults() {
    let s = ok(&[]);
    assert_eq!((s.max_heap, s.soft_max_heap, s.region_size, s.tlh_size), (8 * G, 8 * G, 256 * K, 64 * K));
    assert_eq!((s.nursery, s.tenure_age, s.threads, s.cores, s.stress), (None, None, 8, 8, 0));
    assert_eq!(s.pause_target, Duration::from_millis(5));
    assert_eq!([s.huge_pages, s.concurrent, s.promote_in_place], [true; 3]);
    assert_eq!([s.pretouch, s.log, s.verify], [false; 3]);
}

#[test]
fn defaults_follow_the_machine() {
    let on = |memory, cores| {
        let s = resolve(&Config::default(), [], || memory, cores).0.unwrap();
        (s.max_heap, s.region_size, s.tlh_size, s.threads, s.cores)
    };
    assert_eq!(on(M, 1), (4 * M, 32 * K, 16 * K, 1, 1));
    assert_eq!(on(60 * M, 2), (30 * M, 64 * K, 32 * K, 2, 2));
    assert_eq!(on(usize::MAX, 192), (32 * G, 256 * K, 64 * K, 64, 192));
}

#[test]
fn memory_is_not_asked_for_when_the_limit_is_given() {
    let (settings, _) = resolve(&Config::default().max_heap(G), [], || panic!("asked"), 1);
    assert_eq!(settings.unwrap().max_heap, G);
}

#[test]
#[cfg(feature = "diagnostics")]
fn every_builder_method_arrives_exactly() {
    let config = Config::default()
        .max_heap(G + 1)
        .soft_max_heap(100 * M)
        .nursery(8 * M)
        .tenure_age(0)
        .threads(3)
        .pause_target(Duration::from_nanos(9_999_999_999))
        .region_size(M)
        .tlh_size(1025)
        .huge_pages(false)
        .pretouch(true)
        .log(true)
        .stats("Gc.jsonl")
        .profile("a/b")
        .sample_interval(3 * K)
        .count_allocations(true)
        .verify(true)
        .stress(u64::MAX)
        .snapshot_on_oom("Last.heapsnapshot")
        .concurrent(false)
        .promote_in_place(false);
    assert_eq!(config.values.len(), ROWS.len());
    let s = run(&config, &[]).0.unwrap();
    assert_eq!(s.snapshot_on_oom, Some("Last.heapsnapshot".into()));
    assert_eq!((s.max_heap, s.soft_max_heap, s.region_size, s.tlh_size), (G + 1, 100 * M, M, 1032));
    assert_eq!((s.nursery, s.tenure_age, s.threads, s.stress), (Some(8 * M), Some(0), 3, u64::MAX));
    assert_eq!(s.pause_target, Duration::from_nanos(9_999_999_999));
    assert_eq!([s.huge_pages, s.concurrent, s.promote_in_place], [false; 3]);
    assert_eq!([s.pretouch, s.log, s.verify], [true; 3]);
    assert_eq!((s.stats, s.profile), (Some("Gc.jsonl".into()), Some("a/b".into())));
    assert_eq!((s.sample_interval, s.count_allocations), (Some(3 * K), true));
}

#[test]
fn the_environment_overrides_the_builder_unless_blank_or_ignored() {
    let config = Config::default().threads(2);
    assert_eq!(run(&config, &[("THREADS", "5")]).0.unwrap().threads, 5);
    assert_eq!(run(&config, &[("THREADS", "")]).0.unwrap().threads, 2);
    assert_eq!(run(&config, &[("THREADS", " \t")]).0.unwrap().threads, 2);
    let (settings, warnings) = run(&config.ignore_env(), &[("THREADS", "5"), ("LOG", "?"), ("TYPO", "1")]);
    assert_eq!((settings.unwrap().threads, warnings), (2, vec![]));
}

#[test]
fn values_work_as_people_type_them() {
    for text in ["512m", "512 MiB", "512MB", "0.5G", ".5g", " 512M\n", "536870912", "524288kb"] {
        assert_eq!(ok(&[("MAX_HEAP", text)]).max_heap, 512 * M, "{text}");
    }
    assert_eq!(ok(&[("MAX_HEAP", "4T")]).max_heap, 4 * T);
    for (micros, texts) in [
        (100, &["100us"][..]),
        (500, &["0.5ms", ".5 ms", "500us", "500\u{b5}s", "500\u{3bc}s"]),
        (5_000, &["5ms", "5 ms", "5MS", "0.005s"]),
        (10_000_000, &["10s", "10000000000ns"]),
    ] {
        for text in texts {
            assert_eq!(ok(&[("PAUSE_TARGET", text)]).pause_target.as_micros(), micros, "{text}");
        }
    }
    for (on, texts) in [(true, ["on", "TRUE", " yes ", "1"]), (false, ["Off", "false", "NO", "0"])] {
        for text in texts {
            let s = ok(&[("LOG", text), ("STRESS", text)]);
            assert_eq!((s.log, s.stress), (on, u64::from(on)), "{text}");
        }
    }
}

#[test]
fn values_just_out_of_range_are_errors() {
    for (name, inside, outside) in [
        ("MAX_HEAP", ["4M", "4T"], &["4194303", "4097G", "512"][..]),
        ("SOFT_MAX_HEAP", ["4M", "4T"], &["4194303", "4097G"]),
        ("NURSERY", ["2M", "2T"], &["2097151", "2049G"]),
        ("TENURE_AGE", ["0", "14"], &["15", "256"]),
        ("THREADS", ["1", "256"], &["0", "257", "1.5"]),
        ("PAUSE_TARGET", ["100us", "10s"], &["99us", "10001ms", "0", "5"]),
        ("REGION_SIZE", ["32K", "32M"], &["16K", "64M", "96K"]),
        ("TLH_SIZE", ["1K", "32M"], &["1023", "33M"]),
    ] {
        for text in inside {
            ok(&[(name, text)]);
        }
        for text in outside {
            assert_eq!(err(&[(name, text)]).variable(), format!("COPPICE_{name}"), "{text}");
        }
    }
}

#[test]
fn nonsense_is_an_error_for_every_setting() {
    // The last two panic inside `parse-size` and `humantime` if they get that far.
    let texts =
        ["-1", "-8M", "-5ms", "lots", ".", "1e99", "184467440737095516155", "18446744073709551615s 1000ms"];
    for row in ROWS.iter().filter(|row| !row.allowed.contains("path")) {
        for text in texts {
            assert_eq!(err(&[(&row.name["COPPICE_".len()..], text)]).variable(), row.name, "{text}");
        }
    }
    for config in [Config::default().nursery(usize::MAX), Config::default().pause_target(Duration::MAX)] {
        run(&config, &[]).0.unwrap_err();
    }
}

#[test]
fn errors_show_the_source_the_value_and_what_is_allowed() {
    assert_eq!(
        err(&[("PAUSE_TARGET", "5")]).to_string(),
        "COPPICE_PAUSE_TARGET=\"5\" is not allowed: expected a time from 100us to 10s, with a unit \
         (us, ms or s)"
    );
    assert_eq!(
        err(&[("LOG", " o\nn\x1b")]).to_string(),
        r#"COPPICE_LOG=" o\nn\u{1b}" is not allowed: expected on or off"#
    );
    let error = run(&Config::default().max_heap(M), &[]).0.unwrap_err();
    assert_eq!(error.to_string(), "Config::max_heap(1M) is not allowed: expected a size from 4M to 4T");
    assert_eq!(error.variable(), "COPPICE_MAX_HEAP");
}

#[test]
#[cfg(unix)]
fn bytes_that_are_not_text_are_escaped() {
    use std::os::unix::ffi::OsStringExt;
    let os = |bytes: &[u8]| OsString::from_vec(bytes.to_vec());
    let variables =
        [(os(b"COPPICE_LOG"), os(b"o\xffn")), (os(b"COPPICE_LOG\xff"), os(b"1")), (os(b"\xff"), os(b"\xff"))];
    let (settings, warnings) = resolve(&Config::default(), variables, || G, 1);
    assert_eq!(
        settings.unwrap_err().to_string(),
        r#"COPPICE_LOG="o\xFFn" is not allowed: expected on or off"#
    );
    assert_eq!(warnings, [r#""COPPICE_LOG\xFF" is not a setting; did you mean COPPICE_LOG?"#]);
}

#[test]
fn conflicts_blame_the_value_that_does_not_fit_and_name_both() {
    for (blamed, other, least) in [
        (("SOFT_MAX_HEAP", "65M"), ("MAX_HEAP", "64M"), "65M"),
        (("NURSERY", "33M"), ("MAX_HEAP", "64M"), "66M"),
        (("REGION_SIZE", "8M"), ("MAX_HEAP", "64M"), "128M"),
        (("REGION_SIZE", "1M"), ("NURSERY", "3M"), "4M"),
        (("TLH_SIZE", "33K"), ("REGION_SIZE", "32K"), "64K"),
        (("TLH_SIZE", "300K"), ("MAX_HEAP", "4M"), "8M"),
        (("TLH_SIZE", "1M"), ("NURSERY", "2M"), "4M"),
    ] {
        let error = err(&[blamed, other]);
        assert_eq!(error.variable(), format!("COPPICE_{}", blamed.0));
        let text = error.to_string();
        assert!(text.contains(&format!("with COPPICE_{}={:?}", other.0, other.1)), "{text}");
        assert!(text.contains(&format!("at least {least},")), "{text}");
        ok(&[blamed, (other.0, least)]);
    }
}

#[test]
fn a_variable_that_breaks_a_builder_value_is_blamed() {
    let error = run(&Config::default().max_heap(G).nursery(16 * M), &[("MAX_HEAP", "8m")]).0.unwrap_err();
    assert_eq!(error.variable(), "COPPICE_MAX_HEAP");
    assert_eq!(
        error.to_string(),
        "COPPICE_MAX_HEAP=\"8m\" conflicts with Config::nursery(16M): the heap limit must be at least 32M, \
         because the nursery can take only half of it"
    );
}

#[test]
fn defaults_adapt_to_what_is_given() {
    assert_eq!(ok(&[("SOFT_MAX_HEAP", "10G")]).max_heap, 10 * G);
    assert_eq!(ok(&[("SOFT_MAX_HEAP", "10G"), ("NURSERY", "6G")]).max_heap, 12 * G);
    assert_eq!(ok(&[("TLH_SIZE", "600K")]).region_size, M);
    assert_eq!(ok(&[("TLH_SIZE", "1K")]).region_size, 256 * K);
    assert_eq!(ok(&[("REGION_SIZE", "32K")]).tlh_size, 16 * K);
    for config in [Config::default().region_size(32 * M), Config::default().tlh_size(17 * M)] {
        let s = resolve(&config, [], || 64 * M, 1).0.unwrap();
        assert_eq!((s.max_heap, s.region_size), (512 * M, 32 * M));
    }
}

#[test]
fn pretouch_must_fit_in_memory() {
    assert!(ok(&[("PRETOUCH", "on"), ("MAX_HEAP", "16G")]).pretouch);
    assert!(!ok(&[("PRETOUCH", "off"), ("MAX_HEAP", "17G")]).pretouch);
    for (name, value) in [("MAX_HEAP", "18G"), ("NURSERY", "9G")] {
        assert_eq!(
            err(&[("PRETOUCH", "on"), (name, value)]).to_string(),
            format!(
                "COPPICE_PRETOUCH=\"on\" conflicts with COPPICE_{name}=\"{value}\": to be pretouched, the \
                 heap limit (18G) must fit in this process's memory (16G)"
            )
        );
    }
}

#[test]
fn a_name_that_is_like_none_gets_the_list_and_no_guess() {
    for typed in ["HOME", "MIN_HEAP_FREE_RATIO", "X", ""] {
        let warnings = run(&Config::default(), &[(typed, "1")]).1;
        assert!(warnings[0].contains("those are COPPICE_MAX_HEAP, COPPICE_SOFT_MAX_HEAP, "), "{warnings:?}");
    }
}

#[test]
#[cfg(feature = "diagnostics")]
fn off_turns_a_file_or_sampling_off() {
    let config = Config::default()
        .stats("a")
        .profile("b")
        .snapshot_on_oom("c")
        .sample_interval(4 * K)
        .soft_max_heap(G);
    for word in ["off", "no", " False ", "0", "none", "DISABLED"] {
        let names = ["STATS", "PROFILE", "SNAPSHOT_ON_OOM", "SAMPLE_INTERVAL", "SOFT_MAX_HEAP"];
        let (settings, warnings) = run(&config, &names.map(|name| (name, word)));
        let it = settings.unwrap();
        assert_eq!([it.stats, it.profile, it.snapshot_on_oom], [None, None, None]);
        assert_eq!((it.sample_interval, it.soft_max_heap, warnings), (None, it.max_heap, Vec::new()));
    }
    assert_eq!(run(&Config::default().setting("stats", "off").unwrap(), &[]).0.unwrap().stats, None);
    assert_eq!(run(&Config::default().stats("off"), &[]).0.unwrap().stats, Some("./off".into()));
    let (settings, warnings) = run(&Config::default(), &[("STATS", "on")]);
    assert_eq!(settings.unwrap().stats, Some("on".into()));
    assert_eq!(warnings, [r#"COPPICE_STATS takes a path, so it writes a file named "on""#]);
}

#[test]
fn a_variable_can_ask_for_the_default() {
    let config = Config::default().nursery(8 * M).tenure_age(3).max_heap(G);
    let typed = [("NURSERY", "adapts"), ("TENURE_AGE", "Auto"), ("MAX_HEAP", "default")];
    let settings = run(&config, &typed).0.unwrap();
    assert_eq!((settings.nursery, settings.tenure_age, settings.max_heap), (None, None, 8 * G));
}

#[test]
fn unknown_names_warn_with_the_nearest_real_one() {
    for (typed, real) in [
        ("MAXHEAP", "MAX_HEAP"),
        ("HEAP", "MAX_HEAP"),
        ("max_heap", "MAX_HEAP"),
        ("GC_THREADS", "THREADS"),
        ("NURSERY_SIZE", "NURSERY"),
        ("PAUSE", "PAUSE_TARGET"),
        ("WORKERS", "THREADS"),
        ("WORKER", "THREADS"),
        ("HEAP_SIZE", "MAX_HEAP"),
        ("HEAPSIZE", "MAX_HEAP"),
        ("TLAB_SIZE", "TLH_SIZE"),
        ("VERBOSE", "LOG"),
        ("STERSS", "STRESS"),
    ] {
        let (settings, warnings) = run(&Config::default(), &[(typed, "64M")]);
        assert_eq!(settings.unwrap().max_heap, 8 * G);
        assert_eq!(warnings, [format!("\"COPPICE_{typed}\" is not a setting; did you mean COPPICE_{real}?")]);
    }
    let unrelated = [(OsString::from("PATH"), OsString::from("x"))];
    assert!(resolve(&Config::default(), unrelated, || G, 1).1.is_empty());
}

#[test]
fn the_manual_has_the_table() {
    let mut table = String::from("| Variable | Default | Allowed | Meaning |\n|---|---|---|---|\n");
    for row in ROWS {
        table += &format!("| `{}` | {} | {} | {} |\n", row.name, row.default, row.allowed, row.meaning);
    }
    // The blank line after the table catches a stale last row.
    table.push('\n');
    let manual = include_str!("../../docs/settings.md").replace("\r\n", "\n");
    assert!(manual.contains(&table), "docs/settings.md should contain:\n\n{table}");
}
