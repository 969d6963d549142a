//! An object that owns an ordinary Rust value, and lends it as a `RefCell` does.

use std::any::{TypeId, type_name};
use std::fmt;
use std::marker::PhantomData;
use std::mem::needs_drop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::contents::Owned;
use super::object::sealed::Layout;
use super::object::{Opaque, object_of};
use super::{Contents, Gc, Mutator, Pinned, Zeroed};
use crate::collect::AllocError;
use crate::object::{Address, Name, ObjectRef, SlotMap, Special, Tracer, TypeDescriptor, WORD};
use crate::threads::{BorrowFlag, Borrower, Conflict, Reading, Writing};

/// An object that owns any [`Contents`], and lets them be changed: what `Rc<RefCell<T>>` is without a collector.
///
/// It suits std's collections of references, an enum whose variant changes, and a coroutine's stack, which then dies
/// with its object. Cycles through cells are collected. The memory that the contents own counts toward collections.
///
/// ```
/// # use std::collections::HashMap;
/// # use coppice_gc::{CollectionKind, Value};
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
/// let globals = m.root(m.alloc_cell(HashMap::<String, Value>::new())?);
/// globals.get(m).borrow_mut(m).insert("name".into(), m.alloc_str("text")?.into());
/// m.collect(CollectionKind::Full);
/// assert_eq!(globals.get(m).borrow(m)["name"].downcast::<str>().as_deref(), Some("text"));
/// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
/// ```
///
/// Any number of threads may use one. A borrow waits for the conflicting ones of other threads, and panics at one of
/// its own thread. No borrow outlasts a safepoint, so waits are short. As with any locks, threads that hold one cell
/// while they borrow another must agree on an order, or use the `try_` forms. Two readers that both ask to write
/// wait for ever, and so does whoever follows a guard that was forgotten.
///
/// A pause reads the whole of each cell that has changed, or that refers into a region that it evacuates. So past some
/// ten thousand references, prefer a
/// [`ValueVec`](crate::ValueVec) or a [`ValueMap`](crate::ValueMap), whose changes are logged one by one.
///
/// A `GcCell<[T]>` is an array of numbers in the heap itself: see [`Mutator::alloc_cell_array`]. Neither kind is
/// aligned to more than 8 bytes:
///
/// ```compile_fail,E0080
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| drop(m.alloc_cell(1_u128)));
/// ```
///
/// ```compile_fail,E0080
/// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| drop(m.alloc_cell_array::<u128>(1)));
/// ```
pub struct GcCell<T: ?Sized + 'static> {
    _opaque: Opaque<*mut T>,
}

/// What has been counted of a cell's owned memory. Only contents with `Drop` have one, between the flag and the value.
#[derive(Clone, Copy, Default)]
struct Counted(u64);

impl Counted {
    const BYTES: u64 = (1 << 44) - 1;
    const CHANGE: u64 = Self::BYTES + 1;

    fn bytes(self) -> usize {
        (self.0 & Self::BYTES) as usize
    }

    /// Notes a change, and returns by how much the count has grown. A count that looked at many elements holds for as
    /// many changes, so that each pays a constant.
    #[inline(always)]
    fn update(&mut self, value: &impl Contents) -> isize {
        if self.0 >= Self::CHANGE {
            self.0 -= Self::CHANGE;
            return 0;
        }
        let (before, mut owned) = (self.bytes(), Owned::default());
        value.measure(&mut owned);
        let changes = (owned.steps.saturating_sub(1) as u64).min(u64::MAX / Self::CHANGE);
        self.0 = changes * Self::CHANGE + (owned.bytes as u64).min(Self::BYTES);
        self.bytes() as isize - before as isize
    }
}

/// From the flag, which is the first field.
const fn value_offset<T>() -> usize {
    if needs_drop::<T>() { 2 * WORD } else { WORD }
}

impl<T: Contents + 'static> Layout for GcCell<T> {
    const DESCRIPTOR: &'static TypeDescriptor = &{
        // SAFETY, for the three: the descriptor was made for a `T`, which nobody is changing.
        unsafe fn trace<T: Contents>(fields: *mut u8, tracer: &mut Tracer<'_>) {
            // SAFETY: see above.
            unsafe { &*fields.add(value_offset::<T>()).cast::<T>() }.visit(&mut |slot| tracer.visit(slot));
        }
        unsafe fn drop<T>(fields: *mut u8, _: usize) {
            // SAFETY: see above. Its references are stale, but no `Drop` code can reach one.
            unsafe { fields.add(value_offset::<T>()).cast::<T>().drop_in_place() };
        }
        unsafe fn owned(fields: *mut u8, _: usize) -> usize {
            // SAFETY: see above.
            unsafe { fields.add(WORD).cast::<Counted>().read() }.bytes()
        }
        assert!(
            align_of::<T>() <= WORD,
            "a cell is aligned to 8 bytes; put the over-aligned part in a `Box`"
        );
        let slots = SlotMap::new(0, if T::IS_PLAIN { None } else { Some(trace::<T>) });
        let (name, bytes) = (Name::Rust(type_name::<Self>), value_offset::<T>() + size_of::<T>());
        let mut descriptor = TypeDescriptor::new(name, bytes, 0, slots, SlotMap::new(0, None))
            .with_special(if T::IS_PLAIN { Special::None } else { Special::Container });
        if needs_drop::<T>() {
            descriptor.drop = Some(drop::<T>);
            descriptor.owned = Some(owned);
        }
        descriptor.only_frees = T::ONLY_FREES;
        descriptor.type_id = Some(TypeId::of::<Self>());
        descriptor
    };

    #[inline(always)]
    unsafe fn view<'a>(object: ObjectRef) -> &'a Self {
        // SAFETY: the type is one byte that is never read.
        unsafe { &*object.as_ptr(0).cast() }
    }
}

impl<T: Zeroed + Copy> Layout for GcCell<[T]> {
    const DESCRIPTOR: &'static TypeDescriptor = &{
        assert!(
            align_of::<T>() <= WORD && size_of::<T>() != 0,
            "a cell's elements have a size, and are aligned to at most 8 bytes"
        );
        let name = Name::Rust(type_name::<Self>);
        let mut descriptor =
            TypeDescriptor::new(name, WORD, size_of::<T>(), SlotMap::new(0, None), SlotMap::new(0, None));
        descriptor.type_id = Some(TypeId::of::<Self>());
        descriptor
    };

    #[inline(always)]
    unsafe fn view<'a>(object: ObjectRef) -> &'a Self {
        // SAFETY: the type is one byte that is never read.
        unsafe { &*object.as_ptr(0).cast() }
    }
}

impl Mutator {
    /// Allocates a [`GcCell`] that owns `value`.
    #[inline(always)]
    #[track_caller]
    pub fn alloc_cell<T: Contents>(&self, value: T) -> Result<Gc<'_, GcCell<T::At<'static>>>, AllocError> {
        let (inside, mut counted) = (self.inside(), Counted::default());
        let owned = if needs_drop::<T>() { counted.update(&value) } else { 0 };
        // SAFETY: it is all written at once, and the two types differ only in lifetimes.
        unsafe {
            let cell = self.create::<GcCell<T::At<'static>>>(0, false)?;
            cell.as_ptr(WORD).cast::<BorrowFlag>().write(BorrowFlag::default());
            cell.as_ptr(WORD + value_offset::<T>()).cast::<T>().write(value);
            self.initialized(cell, value_offset::<T>() + size_of::<T>());
            if needs_drop::<T>() {
                cell.as_ptr(2 * WORD).cast::<Counted>().write(counted);
                inside.handles().watch_for_drop(cell);
                inside.count_owned(owned);
            }
            Ok(Gc::from_raw(cell))
        }
    }

    /// Allocates a [`GcCell`] of `len` zeros, which it lends as an ordinary slice.
    ///
    /// ```
    /// # use std::io::Read;
    /// # use coppice_gc::Pinned;
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// let buffer = m.pin(m.alloc_cell_array::<u8>(4)?);
    /// m.blocking(|| (&b"data"[..]).read_exact(&mut Pinned::lend(&buffer))).unwrap();
    /// Pinned::get(&buffer, m).borrow_mut(m).copy_within(0..2, 2);
    /// assert_eq!(&*Pinned::get(&buffer, m).borrow(m), b"dada");
    /// # Ok::<(), coppice_gc::AllocError>(()) }).unwrap();
    /// ```
    #[inline]
    #[track_caller]
    pub fn alloc_cell_array<T: Zeroed + Copy>(&self, len: usize) -> Result<Gc<'_, GcCell<[T]>>, AllocError> {
        // SAFETY: zero is a free flag, and a `T`.
        unsafe { Ok(Gc::from_raw(self.create::<GcCell<[T]>>(len, true)?)) }
    }

    #[inline(always)]
    pub(super) fn borrower(&self) -> Borrower {
        Borrower::new(Address::of(self.inside().thread.record()).0)
    }
}

/// The guard of a borrow that has waited for other threads.
#[inline(always)]
#[track_caller]
pub(super) fn granted<G>(borrow: Result<G, Conflict>) -> G {
    #[cold]
    #[track_caller]
    fn refuse(conflict: Conflict) -> ! {
        match conflict {
            Conflict::Lent => panic!("the object has been lent outside the heap"),
            _ => panic!("the object is already borrowed by this thread"),
        }
    }
    match borrow {
        Ok(guard) => guard,
        Err(conflict) => refuse(conflict),
    }
}

/// Implements the borrows of a `GcCell<$owned>`, which lends a `$lent`. It has `parts` and `change` of its own.
macro_rules! borrows {
    ([$($parameters:tt)*] $owned:ty, $m:lifetime => $lent:ty) => {
        impl<$($parameters)*> GcCell<$owned> {
            /// Lends the contents for reading.
            ///
            /// # Panics
            /// If this thread is changing them, or they are [lent outside the heap](Pinned::lend).
            #[inline(always)]
            #[track_caller]
            pub fn borrow<$m>(&self, m: &$m Mutator) -> CellRef<$m, $lent> {
                let (flag, value) = self.parts(m);
                CellRef { value, _lock: granted(flag.read(m.borrower())), marker: PhantomData }
            }

            /// Lends the contents for changing.
            ///
            /// # Panics
            /// If this thread has borrowed them, or they are [lent outside the heap](Pinned::lend).
            #[inline(always)]
            #[track_caller]
            pub fn borrow_mut<$m>(&self, m: &$m Mutator) -> CellMut<$m, $lent> {
                self.change(m, granted(self.parts(m).0.write(m.borrower())))
            }

            /// Like [`Self::borrow`], but gives nothing where that would wait or panic.
            #[inline]
            pub fn try_borrow<$m>(&self, m: &$m Mutator) -> Option<CellRef<$m, $lent>> {
                let (flag, value) = self.parts(m);
                Some(CellRef { value, _lock: flag.try_read(m.borrower()).ok()?, marker: PhantomData })
            }

            /// Like [`Self::borrow_mut`], but gives nothing where that would wait or panic.
            #[inline]
            pub fn try_borrow_mut<$m>(&self, m: &$m Mutator) -> Option<CellMut<$m, $lent>> {
                Some(self.change(m, self.parts(m).0.try_write(m.borrower()).ok()?))
            }
        }
    };
}

borrows!([T: Contents + 'static] T, 'm => T::At<'m>);
borrows!([T: Zeroed + Copy] [T], 'm => [T]);

// Each `unsafe` in these two holds because a borrowed cell is a valid object of the one heap that this thread is in,
// and stays so, with all that it refers to, for as long as `m` is borrowed.
impl<T: Contents + 'static> GcCell<T> {
    #[inline(always)]
    fn parts<'m>(&self, _: &'m Mutator) -> (&'m BorrowFlag, NonNull<T::At<'m>>) {
        // SAFETY: see above.
        unsafe {
            let flag = object_of(self).as_ptr(WORD);
            (&*flag.cast(), NonNull::new_unchecked(flag.add(value_offset::<T>()).cast()))
        }
    }

    #[inline(always)]
    fn change<'m>(&self, m: &'m Mutator, lock: Writing<'m>) -> CellMut<'m, T::At<'m>> {
        #[inline(always)]
        unsafe fn recount<V: Contents>(value: NonNull<V>) -> isize {
            // SAFETY: the caller holds the lock of the cell that has the value, which has `Drop`.
            unsafe { value.cast::<Counted>().sub(1).as_mut().update(value.as_ref()) }
        }
        if !T::IS_PLAIN {
            // SAFETY: see above.
            m.inside().before_change(unsafe { object_of(self) });
        }
        let recount = needs_drop::<T>().then_some((m, recount as unsafe fn(_) -> _));
        CellMut { value: self.parts(m).1, lock: Some(lock), recount, marker: PhantomData }
    }
}

impl<T: Zeroed + Copy> GcCell<[T]> {
    /// # Safety
    /// It is such a cell, and stays where it is during `'a`.
    #[inline(always)]
    unsafe fn parts_of<'a>(cell: ObjectRef) -> (&'a BorrowFlag, NonNull<[T]>) {
        // SAFETY: the flag follows the length, and the elements the flag.
        unsafe {
            let first = NonNull::new_unchecked(cell.as_ptr(3 * WORD).cast());
            (&*cell.as_ptr(2 * WORD).cast(), NonNull::slice_from_raw_parts(first, cell.len()))
        }
    }

    #[inline(always)]
    fn parts<'m>(&self, _: &'m Mutator) -> (&'m BorrowFlag, NonNull<[T]>) {
        // SAFETY: see above.
        unsafe { Self::parts_of(object_of(self)) }
    }

    #[inline(always)]
    fn change<'m>(&self, m: &'m Mutator, lock: Writing<'m>) -> CellMut<'m, [T]> {
        CellMut { value: self.parts(m).1, lock: Some(lock), recount: None, marker: PhantomData }
    }
}

impl<T: Zeroed + Copy> Pinned<GcCell<[T]>> {
    /// Lends the elements without a mutator, so that a read within [`Mutator::blocking`] can fill them. Until the
    /// result is dropped, borrowing the cell panics rather than waits, since a waiter would hold up collections.
    ///
    /// # Panics
    /// If they are lent already, or this thread has borrowed them.
    #[track_caller]
    pub fn lend(this: &Self) -> CellMut<'_, [T]> {
        // SAFETY: the pin keeps the cell in place and mapped, and no pause reads or writes its flag or its elements.
        let (flag, value) = unsafe { GcCell::parts_of(Self::object(this)) };
        // SAFETY: the mutator is only asked who it is.
        let me = unsafe { crate::collect::Inside::current() }
            .map(|it| Borrower::new(Address::of(it.thread.record()).0));
        // Under its own name first, to notice its own borrows.
        me.inspect(|&me| drop(granted(flag.write(me))));
        CellMut {
            value,
            lock: Some(granted(flag.write(Borrower::OUTSIDE))),
            recount: None,
            marker: PhantomData,
        }
    }
}

/// The contents of a [`GcCell`], lent for reading until this is dropped.
#[must_use = "the borrow ends when this is dropped"]
pub struct CellRef<'m, T: ?Sized> {
    value: NonNull<T>,
    _lock: Reading<'m>,
    marker: PhantomData<&'m T>,
}

/// Counts the owned memory of a cell's value again, and returns its growth.
type Recount<T> = unsafe fn(NonNull<T>) -> isize;

/// The contents of a [`GcCell`], lent for changing until this is dropped.
#[must_use = "the borrow ends when this is dropped"]
pub struct CellMut<'m, T: ?Sized> {
    value: NonNull<T>,
    /// There until this is dropped.
    lock: Option<Writing<'m>>,
    recount: Option<(&'m Mutator, Recount<T>)>,
    marker: PhantomData<&'m mut T>,
}

impl<T: ?Sized> Drop for CellMut<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((m, recount)) = self.recount {
            // SAFETY: it was made for this cell, which is still locked.
            let grown = unsafe { recount(self.value) };
            // First, since paying for the growth may take a slice of marking.
            self.lock = None;
            if grown != 0 {
                m.inside().count_owned(grown);
            }
        }
    }
}

impl<T: ?Sized> DerefMut for CellMut<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock keeps other mutators away, and the collector leaves a dirty container to pauses.
        unsafe { self.value.as_mut() }
    }
}

macro_rules! guards {
    ($($guard:ident),*) => {$(
        impl<T: ?Sized> Deref for $guard<'_, T> {
            type Target = T;

            #[inline(always)]
            fn deref(&self) -> &T {
                // SAFETY: the lock keeps writers away, and only pauses rewrite references.
                unsafe { self.value.as_ref() }
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    )*};
}

guards!(CellRef, CellMut);

impl<T: ?Sized> fmt::Debug for GcCell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GcCell").finish_non_exhaustive()
    }
}
