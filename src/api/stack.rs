//! Growable stacks of roots.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use super::root::Marker;
use super::word::Word;
use super::{Encoding, Gc, Mutator, NanBoxing, Value};
use crate::collect::StackHandle;
use crate::sync::AtomicUsize;

/// A growable stack of roots, for an interpreter's or a coroutine's objects.
///
/// It may move between threads and outlive the heap. A pause reads only the parts of it, of 256 items each, that
/// have changed lately or refer to young objects. So neither a deep stack nor many suspended ones lengthen it. Its methods panic if `m` is in another heap.
///
/// ```
/// # use coppice_gc::RootStack;
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let mut stack = RootStack::<str>::new(m);
/// stack.push(m, m.alloc_str("operand").unwrap());
/// m.collect(coppice_gc::CollectionKind::Scavenge);
/// assert_eq!(stack.pop(m).as_deref(), Some("operand"));
/// # });
/// ```
pub struct RootStack<T: ?Sized>(StackHandle, Marker<T>);

/// A [`RootStack`] of [`Value`]s.
///
/// An interpreter's inner loop borrows it as a slice, and returns when a
/// [safepoint is due](Mutator::is_safepoint_due). All of the stack is a root, so truncate it to its live part
/// first.
///
/// ```
/// # use coppice_gc::{Value, ValueStack};
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let mut stack: ValueStack = ValueStack::new(m);
/// stack.resize(m, 256);
/// let registers = stack.as_mut_slice(m);
/// registers[1] = m.alloc_str("operand").unwrap().into();
/// registers[0] = registers[1];
/// stack.truncate(m, 1);
/// m.collect(coppice_gc::CollectionKind::Scavenge);
/// assert_eq!(stack.as_slice(m)[0].downcast::<str>().as_deref(), Some("operand"));
/// # });
/// ```
pub struct ValueStack<E = NanBoxing>(StackHandle, Marker<E>);

/// The indices of `items` that `bounds` select. It panics as indexing would.
#[inline(always)]
#[track_caller]
pub(super) fn within<T>(items: &[T], bounds: impl RangeBounds<usize>) -> Range<usize> {
    let (start, end) = (bounds.start_bound().cloned(), bounds.end_bound().cloned());
    let (len, from_start) = (items[(start, end)].len(), items[(start, Bound::Unbounded)].len());
    items.len() - from_start..items.len() - from_start + len
}

/// Implements a stack of `$item`s.
macro_rules! stack {
    ($stack:ident<$parameter:ident: [$($bound:tt)*]>, $item:ident) => {
        impl<$parameter: $($bound)*> $stack<$parameter> {
            /// An empty stack for the heap that `m` is in.
            pub fn new(m: &Mutator) -> Self {
                Self(m.inside().handles().new_stack(), PhantomData)
            }

            #[inline(always)]
            fn words(&self) -> &[AtomicUsize] {
                self.0.words()
            }

            /// For changing, adding or removing the words at `indices`, and no others.
            #[inline(always)]
            #[track_caller]
            fn words_mut(&mut self, m: &Mutator, indices: Range<usize>) -> &mut Vec<AtomicUsize> {
                m.as_raw().check_heap(self.0.cell().heap);
                // SAFETY: `m` is in its heap, and each caller keeps to `indices`.
                unsafe { m.inside().handles().stack_words_mut(&mut self.0, indices) }
            }

            /// Sets what [`inspect`](crate::inspect) calls these roots.
            #[track_caller]
            pub fn set_label(&self, m: &Mutator, label: &str) {
                m.as_raw().check_heap(self.0.cell().heap);
                m.inside().gc.roots.label(self.0.cell(), label);
            }

            /// The number of items on it.
            #[inline]
            pub fn len(&self) -> usize {
                self.words().len()
            }

            /// Whether there are none.
            #[inline]
            pub fn is_empty(&self) -> bool {
                self.words().is_empty()
            }

            /// The item at `index` from the bottom, if the stack is that high.
            #[inline]
            #[track_caller]
            pub fn get<'m>(&self, m: &'m Mutator, index: usize) -> Option<$item<'m, $parameter>> {
                self.as_slice(m).get(index).copied()
            }

            /// The items, bottom first. The heap is checked once, here.
            #[inline]
            #[track_caller]
            pub fn as_slice<'m>(&self, m: &'m Mutator) -> &[$item<'m, $parameter>] {
                m.as_raw().check_heap(self.0.cell().heap);
                // SAFETY: an item is its word, which the collector has kept valid. Only a pause or a borrower of
                // `&mut self` writes the words, and the slice cannot outlast `'m`.
                unsafe { &*(std::ptr::from_ref(self.words()) as *const [_]) }
            }

            /// The items, to read and write at the speed of any slice until the next safepoint. The next pauses read
            /// them all, so for a deep stack prefer [`Self::slice_mut`].
            #[inline]
            #[track_caller]
            pub fn as_mut_slice<'m>(&mut self, m: &'m Mutator) -> &mut [$item<'m, $parameter>] {
                self.slice_mut(m, ..)
            }

            /// The same for the items at `indices`, such as the top frame. Only those count as changed.
            ///
            /// # Panics
            /// If the stack is not that high.
            #[inline]
            #[track_caller]
            pub fn slice_mut<'m>(
                &mut self,
                m: &'m Mutator,
                indices: impl RangeBounds<usize>,
            ) -> &mut [$item<'m, $parameter>] {
                let indices = within(self.words(), indices);
                let words = &mut self.words_mut(m, indices.clone())[indices];
                // SAFETY: as for `as_slice`. Whatever is stored is valid until the next pause, which reads these words
                // because `words_mut` has announced them.
                unsafe { &mut *(std::ptr::from_mut(words) as *mut [_]) }
            }

            /// Replaces the item at `index` from the bottom.
            ///
            /// # Panics
            /// If the stack is not that high.
            #[inline]
            #[track_caller]
            pub fn set(&mut self, m: &Mutator, index: usize, item: $item<'_, $parameter>) {
                assert!(index < self.len(), "index {index} is out of bounds for a stack of {}", self.len());
                self.words_mut(m, index..index + 1)[index] = item.to_word().into();
            }

            /// Adds an item on top.
            #[inline]
            #[track_caller]
            pub fn push(&mut self, m: &Mutator, item: $item<'_, $parameter>) {
                self.words_mut(m, self.len()..self.len() + 1).push(item.to_word().into());
            }

            /// Removes the top item.
            #[inline]
            #[track_caller]
            pub fn pop<'m>(&mut self, m: &'m Mutator) -> Option<$item<'m, $parameter>> {
                let top = self.get(m, self.len().checked_sub(1)?);
                self.words_mut(m, self.len() - 1..self.len()).pop();
                top
            }

            /// Removes all but the bottom `len` items.
            #[inline]
            #[track_caller]
            pub fn truncate(&mut self, m: &Mutator, len: usize) {
                self.words_mut(m, len..self.len()).truncate(len);
            }
        }

        impl<$parameter: $($bound)*> fmt::Debug for $stack<$parameter> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($stack)).field("len", &self.len()).finish_non_exhaustive()
            }
        }
    };
}

stack!(RootStack<T: [?Sized]>, Gc);
stack!(ValueStack<E: [Encoding]>, Value);

impl<E: Encoding> ValueStack<E> {
    /// Truncates it to `len` values, or fills it up to that with nulls.
    #[inline]
    #[track_caller]
    pub fn resize(&mut self, m: &Mutator, len: usize) {
        // Nulls are no roots, so growing changes nothing that a pause must read.
        self.words_mut(m, len..self.len()).resize_with(len, AtomicUsize::default);
    }
}
