//! The types that were defined at run time, and the search for those that no object has any more.
//!
//! Nothing is allocated with a type once it is released. So a mark that starts afterwards meets every live object that
//! has it, and if it meets none, only the sweep can still read the descriptor.

use std::collections::{HashMap, HashSet};

use crate::object::{Address, ObjectRef, TypeDescriptor};
use crate::sync::{AtomicBool, Mutex, Ordering};

#[derive(Default)]
struct Lists {
    defined: HashMap<Address, Box<TypeDescriptor>>,
    /// How many have ever been.
    count: usize,
    released: HashSet<Address>,
    /// Released before the running mark began, and not met by it so far.
    unmet: HashSet<Address>,
    /// Not met by a finished mark.
    unused: HashSet<Address>,
}

#[derive(Default)]
pub(crate) struct Types {
    lists: Mutex<Lists>,
    /// It changes only in pauses, so it is relaxed.
    searching: AtomicBool,
}

impl Types {
    /// Returns where the descriptor stays until it is unloaded.
    pub fn define(&self, descriptor: TypeDescriptor) -> Address {
        let (lists, mut descriptor) = (&mut *self.lists.lock(), Box::new(descriptor));
        lists.count += 1;
        descriptor.serial = lists.count;
        let address = Address::of(&raw const *descriptor);
        lists.defined.insert(address, descriptor);
        address
    }

    /// False if the type is not one of these, or has been released before.
    pub fn release(&self, descriptor: Address) -> bool {
        let Lists { defined, released, unmet, unused, .. } = &mut *self.lists.lock();
        let is_known = defined.contains_key(&descriptor);
        is_known
            && !unmet.contains(&descriptor)
            && !unused.contains(&descriptor)
            && released.insert(descriptor)
    }

    /// In the pause in which a mark or a full collection starts.
    pub fn start_search(&self) {
        let Lists { released, unmet, .. } = &mut *self.lists.lock();
        unmet.extend(released.drain());
        self.searching.store(!unmet.is_empty(), Ordering::Relaxed);
    }

    /// For whoever blackens objects, if any type is being looked for.
    pub fn search(&self) -> Option<TypeSearch<'_>> {
        self.searching.load(Ordering::Relaxed).then(|| TypeSearch {
            types: self,
            met: HashSet::new(),
            last: Address(0),
        })
    }

    /// In the pause in which all that is alive has been met.
    pub fn end_search(&self) {
        let Lists { unmet, unused, .. } = &mut *self.lists.lock();
        unused.extend(unmet.drain());
        self.searching.store(false, Ordering::Relaxed);
    }

    /// Gives up the descriptors that no object has. No dead object may be left to sweep.
    #[expect(clippy::vec_box, reason = "they are not moved for nothing")]
    pub fn take_unused(&self) -> Vec<Box<TypeDescriptor>> {
        let Lists { defined, unused, .. } = &mut *self.lists.lock();
        unused.drain().filter_map(|address| defined.remove(&address)).collect()
    }
}

/// One worker's part in the search.
pub(crate) struct TypeSearch<'a> {
    types: &'a Types,
    met: HashSet<Address>,
    last: Address,
}

impl TypeSearch<'_> {
    #[inline(never)]
    pub fn meet(&mut self, object: ObjectRef) {
        let address = Address::of(object.descriptor());
        if std::mem::replace(&mut self.last, address) != address && self.met.insert(address) {
            let lists = &mut *self.types.lists.lock();
            if lists.unmet.remove(&address) {
                lists.released.insert(address);
            }
        }
    }
}
