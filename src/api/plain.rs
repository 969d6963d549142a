//! Data that holds no reference into the heap.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{
    AtomicBool, AtomicI8, AtomicI16, AtomicI32, AtomicI64, AtomicIsize, AtomicU8, AtomicU16, AtomicU32,
    AtomicU64, AtomicUsize,
};
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use super::{Alias, Init, OwnedAlias, Slots, Trace, Zeroed};
use crate::object::Tracer;
use crate::raw::ExternalMemory;

/// Lets any `Send + Sync + 'static` value be part of an object. No such value can hold a `Gc` or a `Field`.
///
/// The value may implement `Drop`. A [`Root`](crate::Root) in it stays a root, so a cycle through one is never
/// collected.
///
/// ```
/// use coppice_gc::{Config, Heap, Plain, Trace};
///
/// #[derive(Trace)]
/// struct Peer { address: Plain<std::net::Ipv4Addr> }
///
/// Heap::new(Config::default())?.enter(|m| {
///     let peer = m.alloc(PeerInit { address: Plain(std::net::Ipv4Addr::LOCALHOST) }).unwrap();
///     assert!(peer.address.is_loopback());
/// });
/// # Ok::<(), coppice_gc::HeapError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Plain<T>(pub T);

impl<T> Deref for Plain<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A type that `frees` its contents does nothing else when it is dropped. After the arrow is the memory that it owns.
macro_rules! plain {
    ($([$($parameters:tt)*] $type:ty $(: frees $contents:ty)? $(=> $owned:expr)?),* $(,)?) => {$(
        // SAFETY: a `Gc` or a `Field` within it would make it neither `Send` nor `Sync`.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($parameters)*> Trace for $type where Self: Send + Sync + 'static {
            type Init<'m> = Self;
            const SLOTS: Slots = Slots::NONE;
            $(const ONLY_FREES: bool = !std::mem::needs_drop::<$contents>();)?

            #[inline(always)]
            fn trace(&self, _: &mut Tracer<'_>) {}

            $(
                #[inline(always)]
                fn owned_bytes(&self) -> usize {
                    let owned: fn(&Self) -> usize = $owned;
                    owned(self)
                }
            )?
        }

        // SAFETY: it converts nothing.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($parameters)*> Init for $type where Self: Send + Sync + 'static {
            type Target = Self;

            #[inline(always)]
            unsafe fn into_target(self) -> Self {
                self
            }
        }
    )*};
}

macro_rules! zeroed {
    ($read:expr; $($type:ty),* $(,)?) => {$(
        plain!([] $type);
        // SAFETY: zero is a value of every number, of `bool` and of `char`.
        unsafe impl Zeroed for $type {
            #[inline(always)]
            unsafe fn copy_to(&self, to: *mut Self) {
                let read: fn(&Self) -> Self = $read;
                // SAFETY: the caller's promise.
                unsafe { to.write(read(self)) };
            }
        }
    )*};
}

zeroed!(|it| *it; bool, char, f32, f64, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
// Relaxed: a copy promises no order among the elements.
zeroed!(|it| it.load(Relaxed).into(); AtomicBool, AtomicI8, AtomicI16, AtomicI32, AtomicI64, AtomicIsize);
zeroed!(|it| it.load(Relaxed).into(); AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize);

plain! {
    [T] Plain<T>,
    [T] Alias<T>,
    [T] OwnedAlias<T>,
    [] (),
    [] String: frees u8 => String::capacity,
    [] std::fs::File,
    [] std::path::PathBuf: frees u8 => std::path::PathBuf::capacity,
    [] std::time::Duration,
    [] std::time::Instant,
    [] ExternalMemory,
    [T: ?Sized] &'static T,
    [T: ?Sized] std::marker::PhantomData<T>,
    [T: ?Sized] Box<T>: frees T => |it| size_of_val::<T>(it),
    [T: ?Sized] Arc<T>,
    [T] Vec<T>: frees T => |it| it.capacity() * size_of::<T>(),
    [T] VecDeque<T>: frees T => |it| it.capacity() * size_of::<T>(),
    [T] BTreeSet<T> => |it| it.len() * size_of::<T>(),
    [K, V] BTreeMap<K, V> => |it| it.len() * size_of::<(K, V)>(),
    [T, S] HashSet<T, S> => |it| it.capacity() * size_of::<T>(),
    [K, V, S] HashMap<K, V, S> => |it| it.capacity() * size_of::<(K, V)>(),
    [T] Mutex<T>,
    [T] RwLock<T>,
    [T] OnceLock<T>,
}
