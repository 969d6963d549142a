//! `cargo test --example lox`

mod runner;

use std::io::Read;

use runner::{Run, STRESS, Settings, check};

const SMALL_HEAP: Settings<'static> = &[("COPPICE_MAX_HEAP", "16M")];

fn check_both_ways(file: &str) {
    check(file, &[]);
    check(file, STRESS);
}

macro_rules! language {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check_both_ways(include_str!(concat!(stringify!($name), ".lox")));
        }
    )*};
}

language!(expressions, statements, functions, classes, static_errors, threads);

/// Replaces each `var size = 1000; // small: 10` with `var size = 10;`.
fn scaled_down(source: &str) -> String {
    let sizes = regex_lite::Regex::new(r"= \d+; // small: (\d+)").unwrap();
    sizes.replace_all(source, "= $1;").into_owned()
}

macro_rules! programs {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            let source = include_str!(concat!("../programs/", stringify!($name), ".lox"));
            check(source, &[("COPPICE_MAX_HEAP", "64M"), ("COPPICE_VERIFY", "1")]);
            check(&scaled_down(source), STRESS);
        }
    )*};
}

programs!(trees, pipeline, races);

/// `pattern` for each number below `count`, which replaces `#`.
fn repeated(count: usize, pattern: &str, separator: &str) -> String {
    (0..count).map(|number| pattern.replace('#', &number.to_string())).collect::<Vec<_>>().join(separator)
}

#[test]
fn arguments_and_parameters_stop_at_255() {
    let (parameters, arguments) = (repeated(255, "p#", ", "), repeated(255, "#", ", "));
    check_both_ways(&format!(
        "fun f({parameters}) {{ return p1 + p254; }}
         class A {{ init({parameters}) {{ this.last = p254; }} }}
         print f({arguments}) + A({arguments}).last; // expect: 509
         // ---
         fun f({parameters}, more) {{}} // Error at 'more': Can't have more than 255 parameters.
         class A {{ m({parameters}, more) {{}} }} // Error at 'more': Can't have more than 255 parameters.
         f({arguments}, more); // Error at 'more': Can't have more than 255 arguments."
    ));
}

#[test]
fn locals_and_upvalues_are_limited() {
    let (outer, inner) = (repeated(255, "var v# = #;", " "), "var a = 1; var b = 2;");
    let sum = repeated(255, "v#", " + ");
    check_both_ways(&format!(
        "fun f() {{ {outer} return v254; }} print f(); // expect: 254
         // ---
         fun f() {{ {outer} var more; }} // Error at 'more': Too many local variables in function.
         // ---
         {{ {inner} fun f({}) {{ fun g() {{ {} + a + b;
           f; }} }} }} // Error at 'f': Too many closure variables in function.",
        repeated(254, "v#", ", "),
        sum.trim_end_matches(" + v254"),
    ));
}

#[test]
fn large_programs_work() {
    let (adds, fields) = (repeated(40_000, "sum = sum + #;", " "), repeated(300, "bag.f# = #;", " "));
    let (methods, calls) = (repeated(300, "m#() { return #; }", " "), repeated(300, "A().m#()", " + "));
    let reads = repeated(300, "bag.f#", " + ");
    check_both_ways(&format!(
        "var sum = 0; for (var i = 0; i < 2; i = i + 1) {{ {adds} }} print sum; // expect: 1599960000
         class A {{ {methods} }} print {calls}; // expect: 44850
         fun fill(bag) {{ {fields} return {reads}; }} print fill(A()) + fill(A()); // expect: 89700"
    ));
}

#[test]
fn deep_nesting_works_or_is_refused() {
    let shapes = [
        ("print ", "(", "1", ")", ";"),
        ("print ", "--", "1", "", ";"),
        ("var a; print ", "a = ", "1", "", ";"),
        ("fun f(a) { return a; } print ", "f(", "1", ")", ";"),
        ("", "{", "print 1;", "}", ""),
        ("", "if (false) 0; else ", "print 1;", "", ""),
        ("", "fun f() {", "", "}", "print 1;"),
        ("", "class A { m() {", "", "} }", "print 1;"),
    ];
    for (before, open, middle, close, after) in shapes {
        let nest = |depth| [before, &open.repeat(depth), middle, &close.repeat(depth), after].concat();
        assert_eq!(Run::new(&nest(4000), &[]).out, "1\n", "{open}");
        let run = Run::new(&nest(30_000), &[]);
        assert!(run.code == Some(65) && run.err.ends_with(": Too much nesting.\n"), "{open}: {}", run.err);
        assert_eq!(run.err.lines().count(), 1);
    }
    let wide = Run::new(&format!("f({}", repeated(250, "#", ",") + ", f(").repeat(300), &[]);
    assert!(wide.code == Some(65) && wide.err.ends_with(": Too many values in function.\n"), "{}", wide.err);
}

#[test]
fn the_stack_is_deep_and_bounded() {
    let source = "fun depth(n) { if (n == 0) return 0; return 1 + depth(n - 1); }
                  print depth(15000); // expect: 15000
                  fun forever() { forever(); } // expect runtime error: Stack overflow.
                  join(spawn(forever));";
    check(source, &[]);
    check(source, &[("COPPICE_STRESS", "200"), ("COPPICE_VERIFY", "1")]);
    assert!(Run::new(source, &[]).err.ends_with("in forever()\n... and 19981 more\n"));
}

#[test]
fn an_error_shows_the_calls() {
    let run = Run::new("class A {\n m() { -nil; } }\nfun f() {\n A().m(); }\nf();", &[]);
    assert_eq!(run.err, "Operand must be a number.\n[line 2] in m()\n[line 4] in f()\n[line 5] in script\n");
}

const HOG: &str = "class Hog { init(next) { this.next = next; } }
    fun grow() { var list; while (true) list = Hog(list); }";

#[test]
fn running_out_of_memory_is_an_error() {
    let doubling = "var text = \"x\"; while (true) text = text + text;";
    for source in
        [format!("{HOG} grow();"), format!("{HOG} spawn(grow); join(spawn(grow));"), doubling.into()]
    {
        let run = Run::new(&source, SMALL_HEAP);
        assert!(run.code == Some(70) && run.err.starts_with("Out of memory: "), "{run:?}");
        assert!(run.err.contains("COPPICE_MAX_HEAP") && run.err.contains("\n[line "), "{run:?}");
    }
}

#[test]
fn data_that_fits_never_runs_out() {
    let straight = "copy = big + \"x\"; ".repeat(40);
    check(
        &format!(
            "var big = \"x\"; for (var i = 0; i < 22; i = i + 1) big = big + big;
             var copy; {straight}
             print copy == big + \"x\"; // expect: true
             // ---
             class Link {{ init(next) {{ this.next = next; }} }}
             fun build() {{ var list; for (var i = 0; i < 180000; i = i + 1) list = Link(list); return list; }}
             for (var i = 0; i < 4; i = i + 1) {{ var list = build(); }}
             for (var i = 0; i < 200000; i = i + 1) {{ var cycle = channel(); send(cycle, cycle); }}
             print \"fits\"; // expect: fits"
        ),
        SMALL_HEAP,
    );
}

#[test]
fn bad_settings_and_files_are_reported() {
    let run = Run::new("print 1;", &[("COPPICE_MAX_HEAP", "lots")]);
    assert!(run.code == Some(78) && run.out.is_empty() && run.err.contains("COPPICE_MAX_HEAP"), "{run:?}");
    for arguments in ["lox missing.lox", "lox test.lox --snapshot missing/heap"] {
        let run = Run::with_arguments(arguments, "", &[]);
        assert!(run.code == Some(74) && run.err.contains("missing"), "{run:?}");
    }
}

#[test]
fn every_ending_writes_the_profile_and_the_statistics() {
    let settings = [
        ("COPPICE_MAX_HEAP", "8M"),
        ("COPPICE_PROFILE", "profile"),
        ("COPPICE_SAMPLE_INTERVAL", "1K"),
        ("COPPICE_STATS", "stats"),
    ];
    let work = "fun litter() { for (var i = 0; i < 5000; i = i + 1) Hog(nil); } fun outer() { litter(); }
        outer(); gc(); fun spin() { while (true) {} } fun fail() { -nil; }";
    let endings = [
        ("", 0),
        ("spawn(spin);", 0),
        ("fail();", 70),
        ("join(spawn(fail));", 70),
        ("grow();", 70),
        ("(", 65),
    ];
    for (ending, code) in endings {
        let run = Run::new(&format!("{HOG} {work} {ending}"), &settings);
        assert_eq!(run.code, Some(code), "{run:?}");
        let mut profile = Vec::new();
        flate2::read::GzDecoder::new(&run.file("profile")[..]).read_to_end(&mut profile).unwrap();
        let (profile, stats) =
            (String::from_utf8_lossy(&profile), String::from_utf8(run.file("stats")).unwrap());
        if code != 65 {
            assert!(
                ["litter", "outer", "script", "Hog", "test.lox"].iter().all(|name| profile.contains(name))
            );
            assert!(stats.contains("\"full\"") && stats.ends_with("}\n"), "{stats}");
        }
    }
}

#[test]
fn snapshots_name_classes_and_functions() {
    let settings = [("COPPICE_MAX_HEAP", "4M"), ("COPPICE_SNAPSHOT_ON_OOM", "heap")];
    let runs = [
        Run::new(&format!("{HOG} grow();"), &settings),
        Run::with_arguments("lox test.lox --snapshot heap", &format!("{HOG} var kept = Hog(nil);"), &[]),
    ];
    for run in runs {
        let snapshot: serde_json::Value = serde_json::from_slice(&run.file("heap")).unwrap();
        for name in ["Hog", "class Hog", "fun grow", "fun Hog.init"] {
            assert!(snapshot["strings"].as_array().unwrap().contains(&name.into()), "{name}");
        }
    }
}
