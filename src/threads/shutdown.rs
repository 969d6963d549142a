//! Ending a heap's threads, once its last handle has been dropped on any thread, one of these included.

use super::{Daemon, Executor, Gang, Host};

/// Calls `bury` once no thread is in the heap or can enter it, and then runs the jobs that it pushes.
///
/// The order follows from who can start whom. A finalizer can lead a pause, which wakes the marker and the gang.
/// So can the marker, which needs the gang for it. If the caller is running a job, all this waits for its end.
pub(crate) fn shut_down<H: Host>(finalizer: &Executor<H>, marker: &Daemon, gang: &Gang, bury: impl FnOnce()) {
    if !finalizer.start_closing() {
        return;
    }
    marker.shut_down();
    gang.shut_down();
    bury();
    finalizer.close();
}
