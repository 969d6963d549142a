//! Installing the library, and building and running programs as its user would.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

pub const STRICT: [&str; 4] = ["-Wall", "-Wextra", "-pedantic", "-Werror"];
pub const HOSTILE: [(&str, &str); 2] = [("COPPICE_STRESS", "1"), ("COPPICE_VERIFY", "1")];

pub fn crate_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// Its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(
        output.status.success() && !stderr.contains("panicked"),
        "{command:?}: {}\n{stdout}{stderr}",
        output.status
    );
    stdout
}

/// A prefix of a test's own, which is also its working directory.
pub struct Installed(TempDir);

impl Installed {
    /// Installs the libraries that cargo has built beside the tests.
    pub fn new() -> Self {
        let prefix = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let built = env::current_exe().unwrap().with_file_name("");
        run(Command::new(crate_file("install")).arg(prefix.path()).env("BUILT", built));
        Self(prefix)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    /// A command that finds the installed files, and no others of the same names.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path());
        command.env("PKG_CONFIG_LIBDIR", self.path("lib/pkgconfig")).env("LD_LIBRARY_PATH", self.path("lib"));
        command
    }

    /// Runs a compiler with the flags of a pkg-config `package`.
    #[track_caller]
    pub fn compile(&self, compiler: &[&str], sources: &[PathBuf], package: &str) {
        // Through a shell, which undoes pkg-config's quoting.
        let line = format!(r#"eval '"$@"' "$(pkg-config --cflags --libs {package})""#);
        run(self.command("sh").args(["-c", &line, "sh"]).args(compiler).args(STRICT).args(sources));
    }

    /// Builds a C11 program, and returns how to run it.
    #[track_caller]
    pub fn build(&self, sources: &[PathBuf], package: &str) -> impl Fn() -> Command + use<'_> {
        self.compile(&["cc", "-std=c11", "-O2", "-pthread", "-o", package], sources, package);
        let program = self.path(package);
        move || self.command(&program)
    }
}
