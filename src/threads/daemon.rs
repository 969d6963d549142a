//! A thread that starts when it is first needed, sleeps until it is signalled, and ends with the heap.

use std::time::Duration;

use crate::sync::{self, AtomicBool, Child, Condvar, JoinHandle, Mutex, Ordering};

#[derive(Default)]
struct Mailbox {
    thread: Option<JoinHandle<()>>,
    woken: bool,
    shut_down: bool,
}

#[derive(Default)]
pub(crate) struct Daemon {
    mailbox: Mutex<Mailbox>,
    wake: Condvar,
    /// Changed under the lock and read without it as a hint, so relaxed.
    started: AtomicBool,
}

impl Daemon {
    /// Whether starting the thread has been tried.
    pub fn has_started(&self) -> bool {
        self.started.load(Ordering::Relaxed)
    }

    /// Ends the thread's current or next sleep. The first call starts it, with what `body` makes.
    pub fn signal<B: FnOnce() + Send + 'static>(&self, name: &str, body: impl FnOnce() -> B) {
        let mut mailbox = self.mailbox.lock();
        mailbox.woken = true;
        if !mailbox.shut_down && !self.started.swap(true, Ordering::Relaxed) {
            // Nothing may depend on the thread, so one that cannot start costs only time.
            mailbox.thread = sync::spawn(name, body()).ok();
        }
        drop(mailbox);
        self.wake.notify_one();
    }

    /// For the thread itself. False when it is time to end.
    pub fn sleep(&self, time: Duration) -> bool {
        let mut mailbox = self.mailbox.lock();
        if !mailbox.woken && !mailbox.shut_down && !time.is_zero() {
            mailbox = self.wake.wait_for(mailbox, time).0;
        }
        mailbox.woken = false;
        !mailbox.shut_down
    }

    /// In the child, the result says whether the thread has vanished. The next signal then starts another.
    pub fn hold_for_fork(&self) -> impl FnOnce(&Child) -> bool {
        let mut mailbox = self.mailbox.lock();
        move |child| {
            let vanished = child.forget(&mut mailbox.thread);
            self.started.store(mailbox.thread.is_some(), Ordering::Relaxed);
            self.wake.forget_waiters(child);
            vanished
        }
    }

    pub(super) fn shut_down(&self) {
        let mut mailbox = self.mailbox.lock();
        mailbox.shut_down = true;
        let thread = mailbox.thread.take();
        drop(mailbox);
        self.wake.notify_one();
        thread.into_iter().for_each(sync::join_unless_current);
    }
}
