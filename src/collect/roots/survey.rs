//! Every root with its kind and its label, for diagnostics. Collections use `Roots::gather` instead.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use super::{Frame, Lists, RootCell};
use crate::collect::{Halt, Inside, What};
use crate::object::{ObjectRef, Slot, Tracer};
use crate::sync::{AbortOnPanic, Arc, Ordering, Weak};

/// What refers to an object from outside the heap. The last four kinds are [weak](Self::is_weak).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum RootKind {
    /// A [`Local`](crate::Local) or a [`Var`](crate::Var). Its label names the thread.
    Scope,
    /// An entry of a [`RootStack`](crate::RootStack).
    RootStack,
    /// A [`Root`](crate::Root).
    Root,
    /// A [`Pinned`](crate::Pinned) or a [`RawPin`](crate::raw::RawPin).
    Pin,
    /// An object from [`RawMutator::alloc_fixed`](crate::raw::RawMutator::alloc_fixed) that is not yet freed.
    Fixed,
    /// An object from [`Mutator::alloc_permanent`](crate::Mutator::alloc_permanent) or its raw form.
    Permanent,
    /// A slot that a [`RootSource`](crate::raw::RootSource) reports.
    RootSource,
    /// A word of an [`AttachedRange`](crate::raw::AttachedRange).
    AttachedRange,
    /// A register, or a word of a native stack that is scanned conservatively. Its label names the thread.
    NativeStack,
    /// An object that was found dead, and whose finalizer is due or running.
    PendingFinalizer,
    /// An object with a finalizer that is not yet due.
    Unfinalized,
    /// A [`WeakRoot`](crate::WeakRoot), or an entry of an [`InternTable`](crate::InternTable).
    WeakRoot,
    /// An object that has a [`Monitor`](crate::Monitor).
    Monitor,
    /// An object given to [`Mutator::register_synchronizer`](crate::Mutator::register_synchronizer).
    Synchronizer,
}

impl RootKind {
    /// Whether such a root lets its object die.
    pub fn is_weak(self) -> bool {
        matches!(self, Self::Unfinalized | Self::WeakRoot | Self::Monitor | Self::Synchronizer)
    }
}

impl fmt::Display for RootKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Scope => "scope",
            Self::RootStack => "root stack",
            Self::Root => "root",
            Self::Pin => "pin",
            Self::Fixed => "fixed object",
            Self::Permanent => "permanent object",
            Self::RootSource => "root source",
            Self::AttachedRange => "attached range",
            Self::NativeStack => "native stack",
            Self::PendingFinalizer => "pending finalizer",
            Self::Unfinalized => "unfinalized object",
            Self::WeakRoot => "weak root",
            Self::Monitor => "monitor",
            Self::Synchronizer => "synchronizer",
        })
    }
}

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

impl Inside<'_> {
    pub fn label_root<T: Any + Send + Sync>(self, cell: &Arc<T>, label: &str) {
        let labels = &mut self.gc.roots.0.lock().labels.0;
        if labels.len() == labels.capacity() {
            labels.retain(|_, (cell, _)| cell.strong_count() != 0);
            labels.reserve(labels.len());
        }
        labels.insert(Arc::as_ptr(cell).addr(), (Arc::<T>::downgrade(cell), label.into()));
    }
}

#[derive(Default)]
struct Survey(BTreeMap<GroupKey, Vec<ObjectRef>>);

/// The kind, the label, and whether the roots are conservative.
type GroupKey = (RootKind, Option<Arc<str>>, bool);

impl Survey {
    fn group(&mut self, kind: RootKind, label: Option<Arc<str>>, conservative: bool) -> &mut Vec<ObjectRef> {
        self.0.entry((kind, label, conservative)).or_default()
    }
}

impl Halt<'_> {
    /// The groups that are not empty, by kind and then by label. No lock is held afterwards.
    pub fn roots(&self) -> Vec<RootGroup> {
        let mut survey = Survey::default();
        // A panic in a root source aborts here as it does in a collection.
        AbortOnPanic::run(|| {
            let lists = self.gc.roots.0.lock();
            self.survey_threads(&mut survey);
            self.survey_cells(&lists, &mut survey);
            self.survey_outside_memory(&lists, &mut survey);
        });
        self.survey_watches(&mut survey);
        let groups = survey.0.into_iter().filter(|(_, objects)| !objects.is_empty());
        groups
            .map(|((kind, label, conservative), objects)| RootGroup { kind, label, conservative, objects })
            .collect()
    }

    fn survey_threads(&self, survey: &mut Survey) {
        for (thread, name) in self.threads().zip(self.gc.world.names()) {
            let name = name.map(Arc::from);
            // SAFETY: the world is stopped.
            let scoped =
                unsafe { Frame::of(thread) }.flat_map(Frame::slots).filter_map(|slot| self.read(slot));
            survey.group(RootKind::Scope, name.clone(), false).extend(scoped);
            // SAFETY: the world is stopped.
            let words = unsafe { thread.local() }.stack_words.iter();
            survey
                .group(RootKind::NativeStack, name, true)
                .extend(words.filter_map(|&word| self.resolve(word)));
        }
    }

    fn survey_cells(&self, lists: &Lists, survey: &mut Survey) {
        let fixed = lists.fixed.values().map(|cell| (Arc::as_ptr(cell), RootKind::Fixed));
        let permanent = lists.permanent.iter().map(|cell| (Arc::as_ptr(cell), RootKind::Permanent));
        let owned_by_heap: HashMap<_, _> = fixed.chain(permanent).collect();
        let kind_of = |cell: &Arc<RootCell>| match owned_by_heap.get(&Arc::as_ptr(cell)) {
            Some(&kind) => kind,
            None if cell.finalizing => RootKind::PendingFinalizer,
            None if cell.pins => RootKind::Pin,
            None => RootKind::Root,
        };
        // SAFETY: the world is stopped.
        let new = self.threads().flat_map(|thread| &unsafe { thread.local() }.roots);
        for cell in lists.cells.iter().chain(new) {
            if Arc::strong_count(cell) > 1 {
                survey.group(kind_of(cell), lists.labels.of(cell), false).extend(self.read(cell.slot()));
            }
        }
        for stack in &lists.stacks {
            // The heap has a second share of a young one. Relaxed: see the field.
            if Arc::strong_count(stack) > 1 + usize::from(stack.young.load(Ordering::Relaxed)) {
                let objects = stack.slots().filter_map(|slot| self.read(slot));
                survey.group(RootKind::RootStack, lists.labels.of(stack), false).extend(objects);
            }
        }
    }

    fn survey_outside_memory(&self, lists: &Lists, survey: &mut Survey) {
        for source in &lists.sources {
            let objects = survey.group(RootKind::RootSource, Some(source.label().into()), false);
            source.trace(&mut Tracer::new(&mut |slot| objects.extend(self.read(slot))));
        }
        for range in &lists.ranges {
            let read =
                |slot: Slot| if range.conservative { self.resolve(slot.load()) } else { self.read(slot) };
            // SAFETY: whoever attached the range vouches for it.
            let objects = unsafe { range.words.lock().slots() }.filter_map(read);
            survey.group(RootKind::AttachedRange, lists.labels.of(range), range.conservative).extend(objects);
        }
    }

    fn survey_watches(&self, survey: &mut Survey) {
        let mut add = |object, what: &What| {
            let kind = match what {
                What::Finalizer(_) if self.is_condemned(object) => RootKind::PendingFinalizer,
                What::Finalizer(_) => RootKind::Unfinalized,
                What::WeakRoot(cell) if Arc::strong_count(cell) == 1 || self.is_condemned(object) => return,
                What::WeakRoot(_) => RootKind::WeakRoot,
                What::Monitor(_) | What::Synchronizer if self.is_past_revival(object) => return,
                What::Monitor(_) => RootKind::Monitor,
                What::Synchronizer => RootKind::Synchronizer,
                What::Drop => return,
            };
            survey.group(kind, None, false).push(object);
        };
        self.gc.lifecycle.for_each(&mut add);
        for thread in self.threads() {
            // SAFETY: the world is stopped.
            unsafe { thread.local() }.watched.iter().for_each(|watch| add(watch.object, &watch.what));
        }
        let doomed = self.gc.cycle.doomed().into_iter().filter_map(|slot| self.read(slot));
        survey.group(RootKind::PendingFinalizer, None, false).extend(doomed);
    }
}
