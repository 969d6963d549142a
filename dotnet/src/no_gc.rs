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
    /// With the part of each budget after which it is due.
    callback: Option<(&'static mut Callback, [usize; 2])>,
}

impl Region {
    fn spent(&self) -> [usize; 2] {
        let now = allocated();
        [0, 1].map(|heap| now[heap].saturating_sub(self.start[heap]))
    }
}

fn exceeds(bytes: [usize; 2], limit: [usize; 2]) -> bool {
    (0..2).any(|heap| bytes[heap] > with_slack(limit[heap]))
}

#[derive(Default)]
struct State {
    /// A thread has asked for one, which has not ended yet.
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

    /// Comes before `begin`. False if there is a region, or one is starting.
    pub fn claim(&self) -> bool {
        !std::mem::replace(&mut self.state.lock().is_claimed, true)
    }

    pub fn begin(&self, budget: [usize; 2]) {
        let mut state = self.state.lock();
        state.region = Some(Region { start: allocated(), budget, callback: None });
        self.is_active.store(true, Ordering::Relaxed);
    }

    /// Ends the region, if there is one, and returns whether there was.
    pub fn interrupt(&self, why: End) -> bool {
        let mut state = self.state.lock();
        let Some(region) = state.region.take() else { return false };
        self.is_active.store(false, Ordering::Relaxed);
        // A program that overran its budget need not end the region before it starts another.
        (state.end, state.is_claimed) = (why, false);
        region.callback.into_iter().for_each(|(callback, _)| state.schedule(callback, true));
        true
    }

    /// Gives up the claim, and tells how its region ended.
    pub fn release(&self) -> End {
        let mut state = self.state.lock();
        state.is_claimed = false;
        std::mem::take(&mut state.end)
    }

    /// `after` is a part of the two budgets together, and the callback is due when that part of either is spent. So it
    /// comes before the region's end, whichever kind of object the program allocates.
    pub fn add_callback(&self, callback: &'static mut Callback, after: usize) -> CallbackStatus {
        let Some(region) = &mut self.state.lock().region else { return CallbackStatus::NotStarted };
        if region.callback.is_some() {
            return CallbackStatus::AlreadyRegistered;
        }
        let total: usize = region.budget.iter().sum();
        let parts =
            region.budget.map(|budget| (budget as u128 * after as u128 / total.max(1) as u128) as usize);
        if after > total || exceeds(region.spent(), parts) {
            return CallbackStatus::InsufficientBudget;
        }
        region.callback = Some((callback, parts));
        CallbackStatus::Succeeded
    }

    /// Looks at what will have been spent with `more`. Returns whether that is over the budget.
    pub fn is_exceeded_by(&self, more: [usize; 2]) -> bool {
        let state = &mut *self.state.lock();
        let Some(region) = &mut state.region else { return false };
        let spent = region.spent();
        let spent = [0, 1].map(|heap| spent[heap].saturating_add(more[heap]));
        if let Some((callback, _)) = region.callback.take_if(|&mut (_, parts)| exceeds(spent, parts)) {
            state.schedule(callback, false);
            return false;
        }
        exceeds(spent, region.budget)
    }

    pub fn has_due_callbacks(&self) -> bool {
        self.state.lock().due.is_some()
    }

    pub fn take_due_callbacks(&self) -> Option<&'static mut Callback> {
        self.state.lock().due.take()
    }
}
