//! The hook that sees the heap when memory first runs out.
//!
//! It needs a halt, and so a safepoint. `retry` and `reserve` are safepoints, and run it before they return
//! their error. A safe allocation is none, and the program may drop its roots as the error propagates. So a
//! safepoint runs the hook as soon as it knows that the next allocation must fail, and otherwise the
//! safepoint after the failure does.

use std::path::{Path, PathBuf};

use super::{Halt, Inside};
use crate::sync::Mutex;

/// It lives in a module above this one.
type Hook = fn(&Halt<'_>, &Path);

/// Empty once the hook has run.
#[derive(Default)]
pub(crate) struct Exhaustion(Mutex<Option<(Hook, PathBuf)>>);

impl Exhaustion {
    #[cfg(feature = "diagnostics")]
    pub fn arm(&self, hook: Hook, path: PathBuf) {
        *self.0.lock() = Some((hook, path));
    }
}

/// A safepoint.
#[cold]
pub(super) fn report(inside: Inside<'_>) {
    let armed = &inside.gc.diagnostics.exhaustion.0;
    if armed.lock().is_some() {
        // Taken within the halt, so that no other thread's error ends the process before the hook is done.
        let halt = inside.halt();
        let taken = armed.lock().take();
        if let Some((hook, path)) = taken {
            hook(&halt, &path);
        }
    }
}
