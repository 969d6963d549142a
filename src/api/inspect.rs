//! Walks, the census and snapshots. See [`inspect`](crate::inspect).

use std::io;

use super::{Gc, Mutator, Object, Root, Untyped, WeakRoot};
use crate::inspect::{Census, Chain, Edge, ObjectView, Visit, WalkOptions};

impl<'a> ObjectView<'a> {
    /// The object's value, if it is a `T`. Its plain data can be read, and its [`Field`](crate::Field)s cannot,
    /// since the callback has no mutator:
    ///
    /// ```compile_fail,E0502
    /// # use coppice_gc::{Field, inspect::Visit};
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// m.walk(Default::default(), |edge| {
    ///     edge.target.downcast::<Field<str>>().unwrap().get(m);
    ///     Visit::Follow
    /// });
    /// # });
    /// ```
    ///
    /// Nor can the value outlast the call:
    ///
    /// ```compile_fail,E0521
    /// # use coppice_gc::inspect::Visit;
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// let mut kept = None;
    /// m.walk(Default::default(), |edge| {
    ///     kept = edge.target.downcast::<str>();
    ///     Visit::Follow
    /// });
    /// # });
    /// ```
    pub fn downcast<T: Object + ?Sized>(self) -> Option<&'a T> {
        // SAFETY: the object is valid, and the world is stopped during `'a`. The walk has borrowed this thread's
        // mutator, and it can enter no other heap. Without a mutator no `Gc` can be had from the result, so no dead object is revived.
        unsafe { Gc::<Untyped>::from_raw(self.to_raw()) }.downcast().map(Gc::to_ref)
    }
}

impl Mutator {
    /// Calls `callback` for each edge from a root, and for each edge of every object that it follows one to.
    ///
    /// Roots come first, in the order of [`RootKind`](crate::inspect::RootKind), and then objects, breadth first.
    /// An object's edges come together, without its null and tagged slots:
    ///
    /// | object | order |
    /// |---|---|
    /// | derived type | as declared, depth first through nested types |
    /// | raw type | declared slots by offset, then as its trace callback reports them, then the elements |
    /// | array | by index |
    /// | reference, ephemeron | `referent` or `key`, `token` or `value`, `queue`, `next` |
    ///
    /// Weak edges are reported and can be followed like any other, except those that a running mark has already
    /// condemned. A panic in `callback` ends the walk and unwinds. Every other thread is stopped meanwhile, so
    /// `callback` must not wait for one, or for a lock that one may hold.
    ///
    /// ```
    /// use coppice_gc::inspect::{Visit, WalkOptions};
    /// use coppice_gc::{Config, Field, Heap, Trace};
    ///
    /// #[derive(Trace)]
    /// struct Pair { left: Field<str>, right: Field<str> }
    ///
    /// Heap::new(Config::default())?.enter(|m| {
    ///     let _pair = m.root(m.alloc(PairInit { left: None, right: Some(m.alloc_str("leaf")?) })?);
    ///     let mut strings = Vec::new();
    ///     m.walk(WalkOptions::default(), |edge| {
    ///         if let (Some(field), Some(text)) = (edge.field, edge.target.downcast::<str>()) {
    ///             strings.push(format!("{field} = {text}"));
    ///         }
    ///         if edge.kind.is_weak() { Visit::Skip } else { Visit::Follow }
    ///     })?;
    ///     assert_eq!(strings, ["right = leaf"]);
    ///     Ok::<(), Box<dyn std::error::Error>>(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn walk(&mut self, options: WalkOptions, callback: impl FnMut(&Edge<'_>) -> Visit) -> io::Result<()> {
        self.as_raw_mut().walk(options, callback)
    }

    /// Like [`Self::walk`], but it starts with the edges of one object, which counts as seen.
    ///
    /// # Panics
    /// If `start` is of another heap.
    #[track_caller]
    pub fn walk_from<T: ?Sized>(
        &mut self,
        start: &Root<T>,
        options: WalkOptions,
        callback: impl FnMut(&Edge<'_>) -> Visit,
    ) -> io::Result<()> {
        let start = Gc::to_raw(start.get(self));
        // SAFETY: a `Gc` is a valid object of the heap that this thread is in.
        unsafe { self.as_raw_mut().walk_from(start, options, callback) }
    }

    /// The shortest chain of references that keeps an object alive, or `None` if it is garbage or gone. The
    /// object is given as a weak root, since any other root would itself be the answer.
    ///
    /// A chain through a soft reference, or from a dead object that has a finalizer, is given only if there is
    /// no strong one. The search takes 24 bytes outside the heap for each object that it passes.
    ///
    /// ```
    /// # use coppice_gc::{GcVec, inspect::RootKind};
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// let (cache, entry) = (m.root(GcVec::<str>::new(m)?), m.alloc_str("stale")?);
    /// cache.get(m).push(m, entry)?;
    /// let entry = m.weak_root(entry);
    ///
    /// let chain = m.why_alive(&entry)?.expect("it is in the cache");
    /// assert_eq!((chain.root, chain.links.len()), (RootKind::Root, 3));
    /// drop(cache);
    /// assert_eq!(m.why_alive(&entry)?, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    ///
    /// # Panics
    /// If `object` is of another heap.
    #[track_caller]
    pub fn why_alive<T: ?Sized>(&mut self, object: &WeakRoot<T>) -> io::Result<Option<Chain>> {
        self.as_raw_mut().why_alive(&object.0)
    }

    /// Counts the live objects and their bytes by type. Those that only soft references or finalizers keep are
    /// included.
    ///
    /// ```
    /// # coppice_gc::Heap::new(Default::default()).unwrap().enter(|m| {
    /// let _kept = m.root(m.alloc_str("kept")?);
    /// m.alloc_str("garbage")?;
    /// let census = m.census()?;
    /// assert_eq!((&*census.types[0].name, census.types[0].objects), ("str", 1));
    /// println!("{census}");
    /// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
    /// ```
    pub fn census(&mut self) -> io::Result<Census> {
        self.as_raw_mut().census()
    }

    /// Writes the objects that a [census](Self::census) counts, and their edges, in V8's `.heapsnapshot` format,
    /// for Chrome DevTools or memlab. It has types, sizes and field names, and none of the objects' data.
    ///
    /// `out` needs no buffer. Every other thread is stopped while it is written to, so it must not wait for one.
    /// This needs the `diagnostics` feature.
    ///
    /// ```
    /// # let path = std::env::temp_dir().join(format!("coppice-{}.heapsnapshot", std::process::id()));
    /// # let heap = coppice_gc::Heap::new(Default::default()).unwrap();
    /// let file = std::fs::File::create(&path)?;
    /// heap.enter(|m| m.write_snapshot(file))?;
    /// # std::fs::remove_file(path)?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[cfg(feature = "diagnostics")]
    pub fn write_snapshot(&mut self, out: impl io::Write) -> io::Result<()> {
        self.as_raw_mut().write_snapshot(out)
    }
}
