//! Lets one thread put off the collections that others would start of their own accord.

use crate::sync::Mutex;

#[derive(Default)]
struct State {
    is_held: bool,
    /// Threads that have passed, and may yet lead a pause.
    passed: usize,
}

#[derive(Default)]
pub(crate) struct Hold(Mutex<State>);

/// Leave to collect, until this is dropped.
pub(crate) struct Pass<'a>(&'a Hold);

impl Hold {
    pub fn pass(&self) -> Option<Pass<'_>> {
        let mut state = self.0.lock();
        (!state.is_held).then(|| {
            state.passed += 1;
            Pass(self)
        })
    }

    /// Gives out no more passes.
    pub fn close(&self) {
        self.0.lock().is_held = true;
    }

    /// The same, and returns once no pass is left. Meanwhile it calls `wait`, which must let those threads have their pauses.
    pub fn begin(&self, mut wait: impl FnMut()) {
        self.close();
        while self.0.lock().passed != 0 {
            wait();
        }
    }

    pub fn end(&self) {
        self.0.lock().is_held = false;
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.0.0.lock().passed -= 1;
    }
}
