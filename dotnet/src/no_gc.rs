//! No-GC regions: the program names a budget, and no collection starts by itself until that is spent.

use std::sync::atomic::{AtomicBool, Ordering};

use coppice_host::Mutex;

use crate::context::allocated;

/// What a budget is stretched by: a twentieth, as in the runtime's own collector, and the pieces of TLHs that count as
/// allocated before they are.
fn with_slack(bytes: usize) -> usize {
    bytes.saturating_add(bytes / 20).saturating_add(64 << 10)
}

/// `NoGCRegionCallbackFinalizerWorkItem`, which the runtime frees once its finalizer thread has taken it.
#[repr(C)]
pub struct Callback {
    next: Option<&'static mut Callback>,
    function: usize,
    is_scheduled: bool,
    is_abandoned: bool,
}

/// `end_no_gc_region_status`.
#[derive(Clone, Copy, Default)]
#[repr(i32)]
pub enum End {
    Succeeded = 0,
    #[default]
    NotInProgress = 1,
    Induced = 2,
    Exceeded = 3,
}

/// `enable_no_gc_region_callback_status`.
#[repr(i32)]
pub enum CallbackStatus {
    Succeeded = 0,
    NotStarted = 1,
    InsufficientBudget = 2,
    AlreadyRegistered = 3,
}

struct Region {
    /// Both are for small objects, and for the others.
    start: [usize; 2],
    budget: [usize; 2],
    /// With the bytes after which it is due.
    callback: Option<(&'static mut Callback, usize)>,
    has_had_callback: bool,
}

impl Region {
    fn spent(&self) -> [usize; 2] {
        let now = allocated();
        [0, 1].map(|heap| now[heap].saturating_sub(self.start[heap]))
    }
}

#[derive(Default)]
struct State {
    /// A thread has asked for one, and has not ended it yet.
    is_claimed: bool,
    region: Option<Region>,
    /// Why there is no region any more.
    end: End,
    /// For the finalizer thread.
    due: Option<&'static mut Callback>,
}

impl State {
    fn schedule(&mut self, callback: &'static mut Callback, is_abandoned: bool) {
        (callback.next, callback.is_scheduled, callback.is_abandoned) = (self.due.take(), true, is_abandoned);
        self.due = Some(callback);
    }
}

#[derive(Default)]
pub struct NoGc {
    state: Mutex<State>,
    /// Whether there is a region. It only spares allocation the lock, so it is relaxed.
    is_active: AtomicBool,
}

impl NoGc {
    #[inline]
    pub fn is_active(&self) -> bool {
        self.is_active.load(Ordering::Relaxed)
    }

    /// Comes before `begin`. False if a region has been started and not ended.
    pub fn claim(&self) -> bool {
        !std::mem::replace(&mut self.state.lock().is_claimed, true)
    }

    pub fn begin(&self, budget: [usize; 2]) {
        let mut state = self.state.lock();
        state.region = Some(Region { start: allocated(), budget, callback: None, has_had_callback: false });
        self.is_active.store(true, Ordering::Relaxed);
    }

    /// Ends the region, if there is one, and returns whether there was.
    pub fn interrupt(&self, why: End) -> bool {
        let mut state = self.state.lock();
        let Some(region) = state.region.take() else { return false };
        self.is_active.store(false, Ordering::Relaxed);
        state.end = why;
        region.callback.into_iter().for_each(|(callback, _)| state.schedule(callback, true));
        true
    }

    /// Gives up the claim, and tells how its region ended.
    pub fn release(&self) -> End {
        let mut state = self.state.lock();
        state.is_claimed = false;
        std::mem::take(&mut state.end)
    }

    pub fn add_callback(&self, callback: &'static mut Callback, after: usize) -> CallbackStatus {
        let Some(region) = &mut self.state.lock().region else { return CallbackStatus::NotStarted };
        if region.has_had_callback {
            return CallbackStatus::AlreadyRegistered;
        }
        let budget = region.budget[0].max(region.budget[1]);
        if after > budget || region.spent().into_iter().any(|spent| spent > with_slack(after)) {
            return CallbackStatus::InsufficientBudget;
        }
        (region.callback, region.has_had_callback) = (Some((callback, after)), true);
        CallbackStatus::Succeeded
    }

    /// Looks at what will have been spent with `more`. Returns whether that is over the budget.
    pub fn is_exceeded_by(&self, more: [usize; 2]) -> bool {
        let state = &mut *self.state.lock();
        let Some(region) = &mut state.region else { return false };
        let (spent, budget) = (region.spent(), region.budget);
        let exceeds =
            |limit: [usize; 2]| (0..2).any(|heap| spent[heap] + more[heap] > with_slack(limit[heap]));
        if let Some((callback, _)) = region.callback.take_if(|&mut (_, after)| exceeds([after; 2])) {
            state.schedule(callback, false);
            return false;
        }
        exceeds(budget)
    }

    pub fn has_due_callbacks(&self) -> bool {
        self.state.lock().due.is_some()
    }

    pub fn take_due_callbacks(&self) -> Option<&'static mut Callback> {
        self.state.lock().due.take()
    }
}
