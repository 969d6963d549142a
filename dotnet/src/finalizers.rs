//! The objects that have finalizers, and those whose finalizers are due. The runtime's own thread runs them.

use coppice_host::{Heap, Mutex, Reference, Roots, Scope, Trace};

use crate::object::Object;
use crate::runtime::Suspended;

/// Objects with the old ones first, so that a scavenge reads only the others.
#[derive(Default)]
struct ByAge {
    objects: Vec<Reference>,
    old: usize,
}

impl ByAge {
    fn start_of(&self, scope: Scope) -> usize {
        if scope == Scope::Young { self.old } else { 0 }
    }

    fn pop(&mut self) -> Option<Reference> {
        let last = self.objects.pop();
        self.old = self.old.min(self.objects.len());
        last
    }

    fn age(&mut self, heap: &Heap) {
        for index in self.old..self.objects.len() {
            if !heap.is_young(self.objects[index]) {
                self.objects.swap(self.old, index);
                self.old += 1;
            }
        }
        self.objects.shrink_to(4 * self.objects.len().max(1024));
    }
}

#[derive(Default)]
struct Lists {
    /// An object is here once for each time that it was registered.
    registered: ByAge,
    /// Ordinary finalizers, and critical ones, which wait for those. These are roots.
    due: [ByAge; 2],
}

#[derive(Default)]
pub struct Finalizers(Mutex<Lists>);

impl Finalizers {
    pub fn register(&self, object: Reference) {
        self.0.lock().registered.objects.push(object);
    }

    pub fn take_due(&self) -> Option<Reference> {
        self.0.lock().due.iter_mut().find_map(ByAge::pop)
    }

    pub fn due(&self) -> usize {
        self.0.lock().due.iter().map(|list| list.objects.len()).sum()
    }

    // The rest is for a pause.

    pub fn scan(&self, scope: Scope, roots: &mut dyn Roots) {
        for list in &self.0.lock().due {
            list.objects[list.start_of(scope)..].iter().for_each(|&object| roots.keep(object));
        }
    }

    /// Makes the finalizers of the dead due, and keeps those objects.
    pub fn revive(&self, suspended: &Suspended, scope: Scope, trace: &mut dyn Trace) {
        let Lists { registered, due } = &mut *self.0.lock();
        let start = registered.start_of(scope);
        // All are found before any is kept, since one may be listed twice.
        let dead = Vec::from_iter(
            registered.objects.extract_if(start.., |object| trace.survivor(*object).is_none()),
        );
        registered.old = start;
        for reference in dead {
            // One that has been kept may have been copied already, and it is the copy's flag that counts.
            // SAFETY: nothing has been freed yet.
            let object = unsafe { Object::at(trace.survivor(reference).unwrap_or(reference)) };
            // SAFETY: as above.
            if !unsafe { suspended.finalize_eagerly(reference) } && !object.take_suppression() {
                due[usize::from(object.has_critical_finalizer())].objects.push(reference);
                trace.keep(reference);
            }
        }
    }

    pub fn update(&self, scope: Scope, survivor: &mut dyn FnMut(Reference) -> Option<Reference>) {
        let Lists { registered, due: [ordinary, critical] } = &mut *self.0.lock();
        for list in [registered, ordinary, critical] {
            let start = list.start_of(scope);
            for object in &mut list.objects[start..] {
                *object = survivor(*object).expect("the dead have been revived, or taken off the list");
            }
        }
    }

    /// For the end of a pause.
    pub fn age(&self, heap: &Heap) {
        let Lists { registered, due: [ordinary, critical] } = &mut *self.0.lock();
        [registered, ordinary, critical].into_iter().for_each(|list| list.age(heap));
    }
}
