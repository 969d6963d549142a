//! A one-word readers-writer lock for objects, which notices a thread that would wait for itself.
//!
//! ```text
//! sum of the holders' tokens (63..24) | too many readers (23) | readers (22..1) | WRITER
//! ```
//!
//! No safepoint comes while it is held, so a waiter only yields. The exception is a loan to code outside the heap,
//! which has no token and is never waited for.

use crate::sync::{AtomicU64, Ordering, yield_now};

const WRITER: u64 = 1;
const READER: u64 = 2;
const TOO_MANY: u64 = 1 << 23;
const TOKEN_SHIFT: u32 = 24;

/// Stands for a thread. Tokens are well mixed, so that others' almost never add up to a multiple of this one's.
#[derive(Clone, Copy)]
pub(crate) struct Borrower(u64);

impl Borrower {
    /// Code outside the heap.
    pub const OUTSIDE: Self = Self(0);

    /// `id` is the same throughout a borrow, and no other thread's.
    #[inline(always)]
    pub fn new(id: usize) -> Self {
        let spread = (id as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        // Squared, since threads' records may be evenly spaced.
        Self((spread.wrapping_mul(spread >> 32) >> TOKEN_SHIFT | 1) << TOKEN_SHIFT)
    }
}

/// Why a borrow was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conflict {
    /// Another thread in the heap has it.
    Busy,
    /// The caller has it.
    Own,
    Lent,
}

#[derive(Default)]
#[repr(transparent)]
pub(crate) struct BorrowFlag(AtomicU64);

impl BorrowFlag {
    #[inline(always)]
    pub fn try_read(&self, who: Borrower) -> Result<Reading<'_>, Conflict> {
        let (share, mut state) = (who.0 | READER, 0);
        // Acquire: pairs with the end of `Writing`.
        while let Err(now) =
            self.0.compare_exchange(state, state.wrapping_add(share), Ordering::Acquire, Ordering::Relaxed)
        {
            std::hint::cold_path();
            if now & (WRITER | TOO_MANY) != 0 {
                return Err(conflict(now, who));
            }
            state = now;
        }
        Ok(Reading(self, share))
    }

    #[inline(always)]
    pub fn try_write(&self, who: Borrower) -> Result<Writing<'_>, Conflict> {
        // Acquire: pairs with the ends of `Reading` and `Writing`.
        match self.0.compare_exchange(0, who.0 | WRITER, Ordering::Acquire, Ordering::Relaxed) {
            Ok(_) => Ok(Writing(self)),
            Err(now) => Err(conflict(now, who)),
        }
    }

    /// These two wait while it is [`Conflict::Busy`].
    #[inline(always)]
    pub fn read(&self, who: Borrower) -> Result<Reading<'_>, Conflict> {
        self.try_read(who).or_else(|conflict| wait(conflict, || self.try_read(who)))
    }

    #[inline(always)]
    pub fn write(&self, who: Borrower) -> Result<Writing<'_>, Conflict> {
        self.try_write(who).or_else(|conflict| wait(conflict, || self.try_write(who)))
    }
}

#[cold]
fn conflict(state: u64, who: Borrower) -> Conflict {
    let holders = if state & WRITER != 0 { 1 } else { (state & ((1 << TOKEN_SHIFT) - 1)) / READER };
    match state >> TOKEN_SHIFT << TOKEN_SHIFT {
        0 if state & WRITER != 0 => Conflict::Lent,
        // Only guards that were forgotten can be so many.
        _ if state & TOO_MANY != 0 => Conflict::Own,
        tokens if tokens == who.0.wrapping_mul(holders) => Conflict::Own,
        _ => Conflict::Busy,
    }
}

#[cold]
#[inline(never)]
fn wait<G>(mut conflict: Conflict, attempt: impl Fn() -> Result<G, Conflict>) -> Result<G, Conflict> {
    while conflict == Conflict::Busy {
        yield_now();
        conflict = match attempt() {
            Ok(guard) => return Ok(guard),
            Err(conflict) => conflict,
        };
    }
    Err(conflict)
}

/// With its share of the word.
pub(crate) struct Reading<'a>(&'a BorrowFlag, u64);

impl Drop for Reading<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // Release: pairs with `try_write`.
        self.0.0.fetch_sub(self.1, Ordering::Release);
    }
}

pub(crate) struct Writing<'a>(&'a BorrowFlag);

impl Drop for Writing<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // Release: pairs with `try_read` and `try_write`.
        self.0.0.store(0, Ordering::Release);
    }
}
