//! A file that a setting names. Failing to open it is an error, and failing later only a warning.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::sync::Mutex;

/// How many heaps each path has served. One variable reaches every heap of a process, and none may overwrite
/// what another wrote.
static USES: LazyLock<Mutex<BTreeMap<PathBuf, u32>>> = LazyLock::new(Mutex::default);

pub(crate) struct Output {
    path: PathBuf,
    /// The path as it was given, and the process that opened it. Not kept for a stream, which any may write to.
    origin: Option<(PathBuf, u32)>,
    /// `None` after a failure.
    file: Option<File>,
    /// Counts the heaps that were given this path, from one.
    pub(super) number: u32,
}

impl Output {
    /// The error comes with the path that was tried.
    pub fn create(pattern: &Path) -> Result<Self, (PathBuf, io::Error)> {
        let given = with_process_id(pattern);
        // `/dev/stderr` counts even when it leads to a regular file.
        let duplicate = crate::os::duplicate_stream(&given);
        let is_stream = duplicate.is_some()
            || given.parent() == Some(Path::new("/dev"))
            || given.metadata().is_ok_and(|metadata| !metadata.is_file());
        let key = std::path::absolute(&given).unwrap_or_else(|_| given.clone());
        // The lock is not held while opening, which for a pipe waits for its reader.
        let number = *USES.lock().entry(key.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        let path = if is_stream || number == 1 { given } else { numbered(&given, number) };
        let open =
            || File::options().create(true).write(true).append(is_stream).truncate(!is_stream).open(&path);
        match duplicate.unwrap_or_else(open) {
            Ok(file) => {
                let origin = (!is_stream).then(|| (pattern.to_owned(), std::process::id()));
                Ok(Self { path, origin, file: Some(file), number })
            }
            Err(error) => {
                // A second try gets the same name, unless another heap has come since.
                USES.lock().entry(key).and_modify(|uses| *uses -= u32::from(*uses == number));
                Err((path, error))
            }
        }
    }

    /// The child of a fork leaves the parent's file alone, and has one of its own if the path has a `%p`.
    fn follow_fork(&mut self) -> io::Result<()> {
        let Some((pattern, _)) = self.origin.take_if(|(_, opener)| *opener != std::process::id()) else {
            return Ok(());
        };
        self.file = None;
        let own = with_process_id(&pattern);
        if own != pattern {
            self.path = if self.number == 1 { own } else { numbered(&own, self.number) };
            self.origin = Some((pattern, std::process::id()));
            self.file = Some(File::create(&self.path)?);
        }
        Ok(())
    }

    /// Runs `write`, unless an earlier one has failed.
    pub fn attempt(&mut self, write: impl FnOnce(&mut File) -> io::Result<()>) {
        if let Err(error) = self.follow_fork().and_then(|()| self.file.as_mut().map_or(Ok(()), write)) {
            self.file = None;
            crate::os::warn(format_args!("warning: gave up writing to {:?}: {error}", self.path));
        }
    }
}

/// Replaces each `%p`.
pub(crate) fn with_process_id(pattern: &Path) -> PathBuf {
    pattern.to_string_lossy().replace("%p", &std::process::id().to_string()).into()
}

/// `gc.jsonl` becomes `gc.2.jsonl`.
fn numbered(path: &Path, number: u32) -> PathBuf {
    match path.extension() {
        Some(extension) => path.with_extension(format!("{number}.{}", extension.display())),
        None => path.with_extension(number.to_string()),
    }
}
