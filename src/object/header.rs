//! The header word, and the race to forward an object.
//!
//! ```text
//! in place:   descriptor (63..8) | age (7..4) | HASH_STORED | HASHED | STAYS | 0
//! forwarded:  address of the copy                                           | 1
//! ```
//!
//! During a pause a header in the collection set makes one transition, to forwarded or to `STAYS`. A worker
//! reserves room, claims the object, and copies it only if it won. So no worker reads a copy that another
//! is writing, and none copies an object whose slots another is updating in place.
//!
//! A claim publishes the side tables of the copy's region, which the winner may just have opened: whoever learns
//! the address may look it up in them. It does not publish the copy or its mark bits, which are written later.

use crate::sync::{AtomicUsize, Ordering};

const FORWARDED: usize = 1;
const STAYS: usize = 2;
const HASHED: usize = 4;
const HASH_STORED: usize = 8;
const AGE_SHIFT: u32 = 4;
const AGE: usize = 15 << AGE_SHIFT;
pub(crate) const FLAGS: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header(pub usize);

impl Header {
    #[inline(always)]
    pub fn load(word: &AtomicUsize) -> Self {
        // Acquire: pairs with either write in `claim`.
        Self(word.load(Ordering::Acquire))
    }

    #[inline(always)]
    pub fn forwarded_to(address: usize) -> Self {
        Self(address | FORWARDED)
    }

    #[inline(always)]
    pub fn staying(self) -> Self {
        Self(self.0 | STAYS)
    }

    pub fn settled(self) -> Self {
        Self(self.0 & !STAYS)
    }

    /// Where the object at `address` will be after this pause, if that has been decided.
    #[inline(always)]
    pub fn destination(self, address: usize) -> Option<usize> {
        if self.0 & (FORWARDED | STAYS) == 0 {
            None
        } else if self.0 & FORWARDED != 0 {
            Some(self.0 & !FORWARDED)
        } else {
            Some(address)
        }
    }

    /// Replaces `self`, the undecided header of the object at `address`, with `decision`. A worker that
    /// loses gets the winner's destination. One that has the region to itself (`shared` is false) needs no atomic.
    #[inline(always)]
    pub fn claim(
        self,
        word: &AtomicUsize,
        address: usize,
        decision: Self,
        shared: bool,
    ) -> Result<(), usize> {
        if !shared {
            // Release: pairs with `load`, by a worker that has not entered the region's bias.
            word.store(decision.0, Ordering::Release);
            return Ok(());
        }
        delay!(Claim);
        // Release: pairs with `load`, and with a loser's exchange. Acquire: pairs with the winner's exchange.
        match word.compare_exchange(self.0, decision.0, Ordering::Release, Ordering::Acquire) {
            Ok(_) => Ok(()),
            Err(now) => {
                rare!(ForwardingRaceLost);
                Err(Self(now).destination(address).expect("only claims change a header in a pause"))
            }
        }
    }

    #[inline(always)]
    pub fn descriptor_address(self) -> usize {
        self.0 & !FLAGS
    }

    /// All but the age.
    #[inline(always)]
    pub fn layout(self) -> usize {
        self.0 & !AGE
    }

    /// Scavenges survived in the nursery.
    #[inline(always)]
    pub fn age(self) -> u8 {
        ((self.0 & AGE) >> AGE_SHIFT) as u8
    }

    #[inline(always)]
    pub fn older(self) -> Self {
        if self.0 & AGE == AGE { self } else { Self(self.0 + (1 << AGE_SHIFT)) }
    }

    /// Marks the object as hashed by its address.
    pub fn set_hashed(word: &AtomicUsize) {
        // Relaxed: the collector reads it after the safepoint handshake.
        word.fetch_or(HASHED, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn is_hashed(self) -> bool {
        self.0 & HASHED != 0
    }

    /// Whether the object ends in a hash word.
    #[inline(always)]
    pub fn stores_hash(self) -> bool {
        self.0 & HASH_STORED != 0
    }

    /// Whether a move must append a hash word, because the hash is still the address.
    #[inline(always)]
    pub fn grows_on_move(self) -> bool {
        self.0 & (HASHED | HASH_STORED) == HASHED
    }

    pub fn with_stored_hash(self) -> Self {
        Self(self.0 | HASH_STORED)
    }
}
