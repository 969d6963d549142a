//! Every root with its kind and its label, for diagnostics.

use std::any::Any;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::gather::{Owner, RootVisitor};
use super::{RootCell, RootKind, RootScope, Roots, Slots, StoppedStack};
use crate::object::{ObjectRef, Slot};
use crate::space::Regions;
use crate::sync::{Arc, Weak};

/// Roots of one kind with one label.
pub(crate) struct RootGroup {
    pub kind: RootKind,
    pub label: Option<Arc<str>>,
    pub conservative: bool,
    pub objects: Vec<ObjectRef>,
}

/// The embedder's labels, by the address of the cell. Kept apart, so that a root without one pays nothing.
/// The weak share keeps the address from being reused.
#[derive(Default)]
pub(super) struct Labels(HashMap<usize, (Weak<dyn Any + Send + Sync>, Arc<str>)>);

impl Labels {
    fn of<T>(&self, cell: &Arc<T>) -> Option<Arc<str>> {
        self.0.get(&Arc::as_ptr(cell).addr()).map(|(_, label)| Arc::clone(label))
    }
}

/// The kind, the label, and whether the roots are conservative.
type GroupKey = (RootKind, Option<Arc<str>>, bool);

#[derive(Default)]
pub(crate) struct Survey(BTreeMap<GroupKey, Vec<ObjectRef>>);

impl Survey {
    pub fn add(&mut self, kind: RootKind, object: ObjectRef) {
        self.0.entry((kind, None, false)).or_default().push(object);
    }

    /// By kind, and then by label.
    pub fn into_groups(self) -> Vec<RootGroup> {
        let group = |((kind, label, conservative), objects)| RootGroup { kind, label, conservative, objects };
        self.0.into_iter().map(group).collect()
    }
}

struct Surveyor<'a> {
    regions: Regions,
    resolve: &'a dyn Fn(usize) -> Option<ObjectRef>,
    thread_names: Vec<Option<Arc<str>>>,
    labels: &'a Labels,
    /// The cells that the heap holds on the embedder's behalf.
    kinds: HashMap<*const RootCell, RootKind>,
    /// The current owner's group, and what has been found for it.
    key: GroupKey,
    objects: Vec<ObjectRef>,
    survey: Survey,
}

impl Surveyor<'_> {
    fn flush(&mut self) {
        if !self.objects.is_empty() {
            self.survey.0.entry(self.key.clone()).or_default().append(&mut self.objects);
        }
    }
}

impl RootVisitor for Surveyor<'_> {
    fn begin(&mut self, owner: Owner<'_>) {
        self.flush();
        self.key = match owner {
            Owner::Scope(thread) => (RootKind::Scope, self.thread_names[thread].clone(), false),
            Owner::NativeStack(thread) => (RootKind::NativeStack, self.thread_names[thread].clone(), true),
            Owner::Cell(cell) => {
                let kind = match self.kinds.get(&Arc::as_ptr(cell)) {
                    Some(&kind) => kind,
                    None if cell.is_finalizing() => RootKind::PendingFinalizer,
                    None if cell.pins() => RootKind::Pin,
                    None => RootKind::Root,
                };
                (kind, self.labels.of(cell), false)
            }
            Owner::Parted(cell) => match &cell.slots {
                Slots::Stack(_) => (RootKind::RootStack, self.labels.of(cell), false),
                Slots::Range(range) => (RootKind::AttachedRange, self.labels.of(cell), range.conservative),
                Slots::Source(source) => (RootKind::RootSource, Some(source.label().into()), false),
            },
            Owner::Source(source) => (RootKind::RootSource, Some(source.label().into()), false),
            Owner::Range(range) => (RootKind::AttachedRange, self.labels.of(range), range.conservative),
        };
    }

    fn precise(&mut self, slot: Slot) {
        self.objects.extend(self.regions.decode(slot.load()));
    }

    fn pinned(&mut self, slot: Slot) {
        self.precise(slot);
    }

    fn ambiguous(&mut self, word: usize) {
        self.objects.extend((self.resolve)(word));
    }
}

/// Finds the roots that hold one object.
struct HandleSearch {
    regions: Regions,
    kind: RootKind,
    object: ObjectRef,
    current: Option<usize>,
    found: HashSet<usize>,
}

/// The word that a clone of `cell` is.
fn handle_word<T>(cell: &Arc<T>) -> usize {
    // SAFETY: an `Arc` of a sized type is one pointer.
    unsafe { std::mem::transmute_copy::<Arc<T>, *const ()>(cell) }.addr()
}

impl RootVisitor for HandleSearch {
    fn begin(&mut self, owner: Owner<'_>) {
        self.current = match (owner, self.kind) {
            (Owner::Cell(cell), RootKind::Root | RootKind::Pin) => Some(handle_word(cell)),
            (Owner::Parted(cell), RootKind::RootStack) => Some(handle_word(cell)),
            _ => None,
        };
    }

    fn precise(&mut self, slot: Slot) {
        self.found.extend(self.current.filter(|_| self.regions.decode(slot.load()) == Some(self.object)));
    }

    fn pinned(&mut self, slot: Slot) {
        self.precise(slot);
    }

    fn ambiguous(&mut self, _: usize) {}
}

impl Roots {
    /// The words by which the embedder holds the roots of this kind that hold `object`. The world is stopped.
    pub fn handles_of(&self, kind: RootKind, object: ObjectRef) -> HashSet<usize> {
        let mut search =
            HandleSearch { regions: self.regions, kind, object, current: None, found: HashSet::new() };
        self.lists.lock().visit(self.regions, std::iter::empty(), RootScope::All, &mut search);
        search.found
    }

    pub fn label<T: Any + Send + Sync>(&self, cell: &Arc<T>, label: &str) {
        let labels = &mut self.lists.lock().labels.0;
        if labels.len() == labels.capacity() {
            labels.retain(|_, (cell, _)| cell.strong_count() != 0);
            labels.reserve(labels.len());
        }
        labels.insert(Arc::as_ptr(cell).addr(), (Arc::<T>::downgrade(cell), label.into()));
    }

    /// The strong roots. `resolve` finds the object that an ambiguous word keeps alive.
    pub fn survey<'a>(
        &self,
        threads: impl Iterator<Item = StoppedStack<'a>>,
        thread_names: Vec<Option<String>>,
        resolve: &dyn Fn(usize) -> Option<ObjectRef>,
    ) -> Survey {
        let lists = &mut *self.lists.lock();
        let fixed = lists.fixed.values().map(|cell| (Arc::as_ptr(cell), RootKind::Fixed));
        let permanent = lists.permanent.iter().map(|cell| (Arc::as_ptr(cell), RootKind::Permanent));
        let (kinds, labels) = (fixed.chain(permanent).collect(), std::mem::take(&mut lists.labels));
        let mut surveyor = Surveyor {
            regions: self.regions,
            resolve,
            thread_names: thread_names.into_iter().map(|name| name.map(Arc::from)).collect(),
            labels: &labels,
            kinds,
            key: (RootKind::Root, None, false),
            objects: Vec::new(),
            survey: Survey::default(),
        };
        lists.visit(self.regions, threads, RootScope::All, &mut surveyor);
        surveyor.flush();
        let survey = surveyor.survey;
        lists.labels = labels;
        survey
    }
}
