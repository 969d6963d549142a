//! The C tests, the example, and the programs in the manual.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use crate::installed::*;

fn c_tests() -> Vec<PathBuf> {
    let files = fs::read_dir(crate_file("tests/c")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "c")).collect()
}

/// The public names that `text` follows with a parenthesis.
fn functions_in(text: &str) -> BTreeSet<&str> {
    let is_part = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let names =
        text.split_inclusive('(').filter_map(|part| part.strip_suffix('(')?.rsplit(|it| !is_part(it)).next());
    names.filter(|name| name.starts_with("coppice_") && !name.starts_with("coppice_private_")).collect()
}

/// The page's blocks of one language, joined.
fn code_in(page: &str, language: &str) -> String {
    let page = fs::read_to_string(crate_file(page)).unwrap();
    let blocks = page.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_c_tests_pass_also_under_stress() {
    let (installed, sources) = (Installed::new(), c_tests());
    let count: usize =
        sources.iter().map(|path| fs::read_to_string(path).unwrap().matches("\nTEST(").count()).sum();
    let tests = installed.build(&sources, "coppice");
    assert_eq!(run(&mut tests()), format!("{count} passed\n"));
    assert_eq!(run(tests().envs(HOSTILE)), format!("{count} passed\n"));
}

#[test]
fn the_c_tests_call_every_function_and_the_library_exports_no_other() {
    let installed = Installed::new();
    let header = fs::read_to_string(installed.path("include/coppice.h")).unwrap();
    let tests: String = c_tests().iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let declared = functions_in(&header);
    assert_eq!(Vec::from_iter(declared.difference(&functions_in(&tests))), [] as [&&str; 0]);

    let symbols = run(installed.command("nm").args(["-D", "--defined-only", "-j", "lib/libcoppice.so.1"]));
    let inline = fs::read_to_string(crate_file("src/inline.h")).unwrap();
    let inline: String = inline.lines().filter(|line| line.starts_with("static inline")).collect();
    assert_eq!(BTreeSet::from_iter(symbols.lines()), &declared - &functions_in(&inline));
}

#[test]
fn the_header_is_clean_c11_and_cpp17() {
    let installed = Installed::new();
    let program = r#"
        #include <coppice.h>
        #include <coppice.h>
        typedef struct Box { coppice_header header; struct Box *inner; } Box;
        static coppice_type_spec spec;
        int main(void) {
            coppice_heap *heap = coppice_heap_new(NULL);
            spec.name = "Box";
            spec.size = sizeof(Box);
            const coppice_type *type = coppice_define(heap, &spec);
            coppice_mutator *m = coppice_enter(heap);
            Box *box = COPPICE_NEW(m, type, Box);
            return !box || coppice_collect(m, COPPICE_FULL) != COPPICE_OK;
        }"#;
    let fussy = ["-O2", "-Wconversion", "-Wsign-conversion", "-Wshadow", "-Wcast-qual", "-Wundef"];
    for (file, compiler) in [
        ("box.c", ["cc", "-std=c11", "-Wstrict-prototypes"]),
        ("box.cpp", ["c++", "-std=c++17", "-Wold-style-cast"]),
    ] {
        installed.compile(&[&compiler[..], &fussy].concat(), &[installed.write(file, program)], "coppice");
        run(&mut installed.command("./a.out"));
    }
}

#[test]
fn the_workloads_give_their_checksums_with_conservative_roots() {
    let installed = Installed::new();
    let workloads = installed.build(&[crate_file("examples/workloads.c")], "coppice-static");
    for (name, checksum) in [("trees", 2832318293840110658_u64), ("splay", 2962934143659339469)] {
        for settings in [&[][..], &[("COPPICE_STRESS", "100000")]] {
            let line = run(workloads().args([name, "--quick"]).envs(settings.iter().copied()));
            assert!(line.starts_with(&format!("workload={name} threads=1 checksum={checksum} ")), "{line}");
        }
    }
}

#[test]
fn the_first_program_runs_with_the_shared_and_the_static_library() {
    let installed = Installed::new();
    let source = [installed.write("first.c", &code_in("../docs/c-api.md", "c"))];
    let [shared, alone] = ["coppice", "coppice-static"].map(|package| installed.build(&source, package));
    // The name that it links to is only for building.
    fs::remove_file(installed.path("lib/libcoppice.so")).unwrap();
    assert_eq!(run(&mut shared()), "sum 500000500000\n");
    fs::remove_file(installed.path("lib/libcoppice.so.1")).unwrap();
    assert!(!shared().output().unwrap().status.success());
    assert_eq!(run(&mut alone()), "sum 500000500000\n");
    let version = run(installed.command("pkg-config").args(["--modversion", "coppice"]));
    assert_eq!(version.trim(), env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_interpreter_of_the_embedding_guide_runs_also_under_stress() {
    let installed = Installed::new();
    let source = installed.write("interpreter.c", &code_in("../docs/embedding.md", "c"));
    let interpreter = installed.build(&[source], "coppice");
    let output = run(&mut interpreter());
    assert!(output.starts_with("1000001000000, after ") && !output.contains("after 0 "), "{output}");
    assert!(run(interpreter().arg("100").envs(HOSTILE)).starts_with("10100, after "));
}

#[test]
fn the_verifier_names_each_mistake() {
    let installed = Installed::new();
    let program = installed.build(&[crate_file("tests/mistakes.c")], "coppice");
    run(program().arg("none").env("COPPICE_VERIFY", "1"));
    for (mistake, name) in [
        ("malloc", "reported a slot outside its object"),
        ("temporary-in-object", "visited a temporary"),
        ("temporary-in-source", "visited a temporary"),
        ("interior", "points into the middle of an object"),
        ("barrier", "stored without the barrier"),
        ("conservative", r#"conservative "Box" was given a pointer to a young object without the barrier"#),
        ("untagged", "hold an untagged pointer"),
        ("untagged-root", "hold an untagged pointer"),
        ("signal-stack", "alternate signal stack"),
    ] {
        let output = program().arg(mistake).env("COPPICE_VERIFY", "1").output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        // A number may look like an untagged pointer, so that is only a warning.
        assert!(
            output.status.success() == mistake.starts_with("untagged") && said.contains(name),
            "{mistake}: {said}"
        );
    }
}

#[test]
fn a_cmake_project_links_each_target_and_each_pkg_config_file() {
    let installed = Installed::new();
    installed.write("first.c", &code_in("../docs/c-api.md", "c"));
    let project = "
        cmake_minimum_required(VERSION 3.16)
        project(first C)
        find_package(coppice 0.1 REQUIRED)
        find_package(PkgConfig REQUIRED)
        pkg_check_modules(whole REQUIRED IMPORTED_TARGET coppice-static)
        pkg_check_modules(loaded REQUIRED IMPORTED_TARGET coppice)
        foreach(library coppice::static coppice::shared PkgConfig::whole PkgConfig::loaded)
          string(REGEX REPLACE .*:: \"\" name ${library})
          add_executable(${name} first.c)
          target_link_libraries(${name} PRIVATE ${library})
        endforeach()";
    installed.write("CMakeLists.txt", project);
    let prefix = format!("-DCMAKE_PREFIX_PATH={}", installed.path("").display());
    run(installed.command("cmake").args(["-S", ".", "-B", "build", &prefix]));
    run(installed.command("cmake").args(["--build", "build"]));
    let sum = |name: &str| installed.command(installed.path("build").join(name)).output().unwrap().stdout;
    let runs = || ["static", "whole", "shared", "loaded"].map(|name| sum(name) == b"sum 500000500000\n");
    assert_eq!(runs(), [true; 4]);
    fs::remove_file(installed.path("lib/libcoppice.so.1")).unwrap();
    assert_eq!(runs(), [true, true, false, false]);
}
