//! `COPPICE_SNAPSHOT_ON_OOM`: a snapshot of the heap when memory first runs out.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::write_snapshot;
use crate::collect::{Collector, Halt};
use crate::os::warn;
use crate::output::with_process_id;

/// Fails if `path` cannot be written. Until memory runs out it leaves no file, and keeps one that is there,
/// which may be from the run that a restart replaces.
pub(crate) fn snapshot_on_out_of_memory(gc: &Collector, path: &Path) -> io::Result<()> {
    // The program may change its directory later, or fork.
    let pattern = std::path::absolute(path)?;
    let path = with_process_id(&pattern);
    match File::create_new(&path) {
        // Another heap's check may have removed it already.
        Ok(_) => _ = fs::remove_file(&path),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            File::options().append(true).create(true).open(&path)?;
        }
        Err(error) => return Err(error),
    }
    gc.diagnostics.exhaustion.arm(write, pattern);
    Ok(())
}

fn write(halt: &Halt<'_>, pattern: &Path) {
    let path = with_process_id(pattern);
    match File::create(&path).and_then(|mut file| write_snapshot(halt, &mut file)) {
        Ok(()) => warn(format_args!("out of memory; wrote a heap snapshot to {path:?}")),
        Err(error) => warn(format_args!("out of memory; cannot write a heap snapshot to {path:?}: {error}")),
    }
}
