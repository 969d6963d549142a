//! References, ephemerons, weak maps, queues and weak roots. What the safe API made, it also reads.

use std::time::Duration;

use coppice_gc::raw::{ObjectRef, RawMutator, RawWeakRoot};
use coppice_gc::{AllocError, Ephemeron, Phantom, ReferenceQueue, Soft, Untyped, Weak, WeakMap};

use super::{Cx, Hold, Obj};
use crate::id::{Id, Kind};

type Map = WeakMap<Untyped, Untyped>;

impl<'m> Obj<'m> {
    /// Calls `safe` if the inner object is a `T`, and otherwise `raw`, which must give an object with an id.
    fn read<T: coppice_gc::Object>(
        self,
        safe: impl FnOnce(&'m T, &'m coppice_gc::Mutator) -> Option<coppice_gc::Gc<'m, Untyped>>,
        raw: unsafe fn(&RawMutator, ObjectRef) -> Option<ObjectRef>,
    ) -> Option<Self> {
        match self.downcast() {
            Some(typed) => safe(typed, self.cx.m()).map(|object| self.cx.checked(object)),
            // SAFETY: see `Obj`.
            None => unsafe { raw(self.cx.raw, self.inner()).map(|object| self.cx.object(object)) },
        }
    }

    /// The referent, or an ephemeron's key.
    pub fn referent(self) -> Option<Self> {
        match self.kind() {
            Kind::Weak => self.read(Weak::get, RawMutator::referent),
            Kind::Soft => self.read(Soft::get, RawMutator::referent),
            Kind::Phantom => self.read(|_: &Phantom<Untyped>, _| None, RawMutator::referent),
            Kind::Ephemeron => self.read(Ephemeron::<_, Untyped>::key, RawMutator::referent),
            kind => unreachable!("a {kind:?} has no referent"),
        }
    }

    pub fn is_cleared(self) -> bool {
        assert!(self.kind().is_reference());
        // SAFETY: see `Obj`.
        unsafe { self.cx.raw.is_cleared(self.inner()) }
    }

    pub fn clear(self) {
        assert!(self.kind().is_reference());
        // SAFETY: see `Obj`.
        unsafe { self.cx.raw.clear_reference(self.inner()) };
    }

    pub fn ephemeron_value(self) -> Option<Self> {
        assert_eq!(self.kind(), Kind::Ephemeron);
        self.read(Ephemeron::<Untyped, _>::value, RawMutator::ephemeron_value)
    }

    pub fn set_ephemeron_value(self, value: Self) -> bool {
        assert_eq!(self.kind(), Kind::Ephemeron);
        match self.downcast::<Ephemeron<Untyped, Untyped>>() {
            Some(ephemeron) => ephemeron.set_value(self.cx.m(), value.gc()),
            // SAFETY: see `Obj`.
            None => unsafe { self.cx.raw.set_ephemeron_value(self.inner(), Some(value.raw)) },
        }
    }

    fn map(self) -> Result<&'m Map, ObjectRef> {
        assert_eq!(self.kind(), Kind::Map);
        self.downcast().ok_or(self.inner())
    }

    pub fn map_get(self, key: Self) -> Option<Self> {
        let cx = self.cx;
        match self.map() {
            Ok(map) => map.get(cx.m(), key.gc()).map(|value| cx.checked(value)),
            // SAFETY: see `Obj`.
            Err(map) => unsafe { cx.raw.weak_map_get(map, key.raw).map(|value| cx.object(value)) },
        }
    }

    pub fn map_insert(self, key: Self, value: Self) -> Result<Option<Self>, AllocError> {
        let cx = self.cx;
        Ok(match self.map() {
            Ok(map) => map.insert(cx.m(), key.gc(), value.gc())?.map(|old| cx.checked(old)),
            // SAFETY: see `Obj`.
            Err(map) => unsafe { cx.raw.weak_map_insert(map, key.raw, value.raw)?.map(|old| cx.object(old)) },
        })
    }

    pub fn map_remove(self, key: Self) -> Option<Self> {
        let cx = self.cx;
        match self.map() {
            Ok(map) => map.remove(cx.m(), key.gc()).map(|value| cx.checked(value)),
            // SAFETY: see `Obj`.
            Err(map) => unsafe { cx.raw.weak_map_remove(map, key.raw).map(|value| cx.object(value)) },
        }
    }

    pub fn map_entries(self) -> Vec<(Self, Self)> {
        assert_eq!(self.kind(), Kind::Map);
        // SAFETY: see `Obj`.
        unsafe {
            let entries = self.cx.raw.weak_map_entries(self.inner()).into_iter();
            entries.map(|(key, value)| (self.cx.object(key), self.cx.object(value))).collect()
        }
    }

    /// A cleared reference from a queue. Its token is its wrapper, which the model may have forgotten.
    pub fn poll(self) -> Option<Id> {
        assert_eq!(self.kind(), Kind::Queue);
        // SAFETY: a queue holds references.
        let token = |m: &RawMutator, queue| unsafe { m.reference_token(m.poll_queue(queue)?) };
        self.read(ReferenceQueue::poll, token).map(Self::into_polled)
    }

    fn into_polled(self) -> Id {
        assert!(self.is_cleared(), "{:?} was queued, but not cleared", self.id);
        self.id
    }
}

impl Hold {
    /// Like [`Obj::poll`], but a safepoint.
    pub fn wait_for_queue(&self, m: &mut RawMutator, timeout: Duration) -> Option<Id> {
        assert_eq!(self.id.kind(), Kind::Queue);
        let queue = self.get(Cx::new(m)).inner();
        // SAFETY: the queue is valid, and so is the reference that the wait returns.
        unsafe {
            let reference = m.wait_for_queue(queue, timeout)?;
            let token = m.reference_token(reference).expect("a queued reference has a token");
            Some(Cx::new(m).object(token).into_polled())
        }
    }
}

pub struct WeakHold {
    pub id: Id,
    pub root: RawWeakRoot,
}

impl WeakHold {
    pub fn new(object: Obj<'_>) -> Self {
        // SAFETY: see `Obj`.
        Self { id: object.id, root: unsafe { object.cx.raw.weak_root(object.raw) } }
    }

    pub fn get<'m>(&self, cx: Cx<'m>) -> Option<Obj<'m>> {
        // SAFETY: the root gives a valid object, which has an id.
        self.root.get(cx.raw).map(|object| unsafe { cx.object(object) }.expect(self.id))
    }
}
