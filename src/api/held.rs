//! A scoped root for any small value.

use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::{Contents, Mutator, Scope};
use crate::collect::Frame;
use crate::object::{Address, WORD};
use crate::sync::{AtomicUsize, Ordering};

/// A value that a [`Scope`] keeps across safepoints: see [`Scope::hold`]. Its methods panic if `m` is in another heap.
pub struct Held<'s, T> {
    /// Its references are stale.
    value: MaybeUninit<T>,
    /// A bit for each word that is a reference.
    references: u8,
    /// Those, in order, and then nulls. The safepoint protocol orders them with pauses, so they are relaxed.
    roots: &'s [AtomicUsize],
    scope: &'s Scope<'s>,
    marker: PhantomData<*mut T>,
}

impl Scope<'_> {
    /// Roots a [`Value`](crate::Value), or any other [`Contents`] that are `Copy` and take up to 64 bytes. It needs no
    /// mutator, so it takes the result of a function that may collect, which still borrows that:
    ///
    /// ```
    /// use coppice_gc::{AllocError, Mutator, Value};
    ///
    /// fn eval<'m>(m: &'m mut Mutator, text: &str) -> Result<Value<'m>, AllocError> {
    ///     m.safepoint();
    ///     Ok(m.alloc_str(text)?.into())
    /// }
    ///
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// m.scope(|m, scope| {
    ///     let left = scope.hold(eval(m, "left")?);
    ///     let right = scope.hold(eval(m, "right")?);
    ///     assert_ne!(left.get(m), right.get(m));
    ///     Ok::<(), AllocError>(())
    /// })
    /// # }).unwrap();
    /// ```
    ///
    /// # Panics
    /// If it refers into another heap.
    #[inline(always)]
    #[track_caller]
    pub fn hold<T: Contents + Copy>(&self, value: T) -> Held<'_, T::At<'static>> {
        let mut held = Held {
            value: MaybeUninit::uninit(),
            references: 0,
            roots: &[],
            scope: self,
            marker: PhantomData,
        };
        // SAFETY: the two types differ only in lifetimes.
        unsafe { held.store(value) };
        held
    }
}

impl<T: Contents> Held<'_, T> {
    /// # Safety
    /// `V` is `T` but for lifetimes, and is `Copy`, so it has its references within itself. If there are roots already,
    /// this thread is in the scope's heap.
    #[inline(always)]
    #[track_caller]
    unsafe fn store<V: Contents>(&mut self, value: V) {
        const {
            assert!(
                size_of::<V>() <= Frame::MAX_RUN * WORD,
                "a scope holds up to 64 bytes; root a `GcCell` instead"
            )
        };
        let (mut references, mut words, mut count, mut is_ours) = (0, [0; Frame::MAX_RUN], 0, true);
        value.visit(&mut |slot| references |= 1_u8 << ((slot.address() - Address::of(&value)) / WORD));
        for index in (0..size_of::<V>() / WORD).filter(|index| references >> index & 1 != 0) {
            // SAFETY: that word is a reference.
            words[count] = unsafe { (&raw const value).cast::<usize>().add(index).read() };
            is_ours &= self.scope.thread.regions.decode(words[count]).is_some();
            count += 1;
        }
        assert!(is_ours, "a scope was used with another heap");
        if count > self.roots.len() {
            self.roots.iter().for_each(|root| root.store(0, Ordering::Relaxed));
            // SAFETY: this thread has a reference of the frame's heap, so it is inside that heap.
            self.roots = unsafe { self.scope.frame.push_run(count) };
        }
        self.roots.iter().zip(words).for_each(|(root, word)| root.store(word, Ordering::Relaxed));
        self.references = references;
        // SAFETY: the caller's promise.
        unsafe { self.value.as_mut_ptr().cast::<V>().write(value) };
    }

    /// The value, with its references wherever they are now.
    #[inline(always)]
    #[track_caller]
    pub fn get<'m>(&self, m: &'m Mutator) -> T::At<'m> {
        m.as_raw().check_heap(self.scope.thread.heap);
        // SAFETY: the value is `Copy`, and each of its references is replaced with the root that has followed it.
        unsafe {
            let mut value = self.value.as_ptr().cast::<MaybeUninit<T::At<'m>>>().read();
            let indices = (0..size_of::<T>() / WORD).filter(|index| self.references >> index & 1 != 0);
            for (index, root) in indices.zip(self.roots) {
                value.as_mut_ptr().cast::<usize>().add(index).write(root.load(Ordering::Relaxed));
            }
            value.assume_init()
        }
    }

    /// Holds another value instead.
    #[inline(always)]
    #[track_caller]
    pub fn set<'m>(&mut self, m: &'m Mutator, value: T::At<'m>) {
        m.as_raw().check_heap(self.scope.thread.heap);
        // SAFETY: `hold` made this from a `Copy` type, which lifetimes do not change the parts of.
        unsafe { self.store(value) };
    }
}

impl<T> fmt::Debug for Held<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Held").finish_non_exhaustive()
    }
}
