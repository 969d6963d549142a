//! What `why_alive` says.

use coppice_gc::CollectionKind::Full;
use coppice_gc::inspect::{EdgeKind, RootKind};
use coppice_gc::{Ephemeron, Gc, Heap, Mutator, Soft, Weak, WeakRoot};

use crate::common::*;
use crate::support::*;

fn kinds(m: &mut Mutator, object: &WeakRoot<str>) -> Option<(RootKind, Vec<EdgeKind>)> {
    let chain = m.why_alive(object).unwrap()?;
    Some((chain.root, chain.links.iter().map(|link| link.kind).collect()))
}

#[test]
fn a_chain_prints_a_line_for_each_link_and_folds_runs() {
    with_heap(serial(), |_, m| {
        let text = m.alloc_str("leaked").unwrap();
        let list = (0..4).fold(hold(m, text), |next, _| hold(m, next));
        let root = m.root(m.alloc_array_from_fn(3, |index| Ok((index == 2).then_some(list))).unwrap());
        root.set_label(m, "two\nlines \u{1b}[31m\u{202e}é");
        let suspect = m.weak_root(text);
        let printed = m.why_alive(&suspect).unwrap().unwrap().to_string();
        assert_eq!(
            printed.replace("inspect::support::", "").replace("coppice_gc::api::field::", ""),
            "root (two\\nlines \\u{1b}[31m\\u{202e}é)
  -> [Field<Holder>] (40 bytes)
  [2] -> Holder (16 bytes)
  held -> Holder (16 bytes), 4 times
  held -> str (24 bytes)"
        );
    });
}

#[test]
fn the_firmest_hold_is_the_answer() {
    use EdgeKind::Strong;
    with_heap(serial().manual_finalizers(), |_, m| {
        let text = m.alloc_str("text").unwrap();
        let (suspect, _weak) = (m.weak_root(text), m.root(Weak::new(m, text).unwrap()));
        let (strong, soft) = (m.root(hold(m, hold(m, text))), m.root(Soft::new(m, text).unwrap()));
        let finalizable = m.root(hold(m, text));
        m.add_finalizer(finalizable.get(m), |_, _| {});
        let owner = m.weak_root(finalizable.get(m));
        drop(finalizable);

        assert_eq!(kinds(m, &suspect), Some((RootKind::Root, vec![Strong; 3])));
        drop(strong);
        assert_eq!(kinds(m, &suspect), Some((RootKind::Root, vec![Strong, EdgeKind::Soft])));
        drop(soft);
        assert_eq!(kinds(m, &suspect), Some((RootKind::Unfinalized, vec![EdgeKind::Weak, Strong])));
        owner.get(m).unwrap().held.set(m, None);
        assert_eq!((kinds(m, &suspect), suspect.is_cleared()), (None, false));
        m.collect(Full);
        assert_eq!((kinds(m, &suspect), suspect.is_cleared()), (None, true));
    });
}

#[test]
fn an_ephemeron_holds_its_value_only_while_its_key_is_held() {
    with_heap(serial(), |_, m| {
        let (key, value) = (m.alloc(1_u8).unwrap(), m.alloc_str("value").unwrap());
        // A value that refers to its own key must not keep itself alive.
        let pair = m.alloc([Some(Gc::erase(key)), Some(Gc::erase(value))]).unwrap();
        let (suspect, _ephemeron) = (m.weak_root(value), m.root(Ephemeron::new(m, key, pair).unwrap()));
        let (near, far) = (m.root(key), m.root(hold(m, hold(m, key))));
        let fields = |m: &mut Mutator| {
            let links = m.why_alive(&suspect).unwrap()?.links.into_iter();
            Some(
                links
                    .map(|link| link.field.unwrap_or(format!("{:?}", link.kind)))
                    .collect::<Vec<_>>()
                    .join(" "),
            )
        };
        assert_eq!(fields(m).as_deref(), Some("Strong value [1]"));
        drop(near);
        assert_eq!(fields(m).as_deref(), Some("Strong held held EphemeronValue [1]"));
        drop(far);
        assert_eq!(fields(m), None);
    });
}

#[test]
#[should_panic(expected = "another heap")]
fn a_weak_root_of_another_heap_is_refused() {
    let foreign = Heap::new(serial()).unwrap().enter(|m| m.weak_root(m.alloc(1_u8).unwrap()));
    with_heap(serial(), |_, m| drop(m.why_alive(&foreign)));
}
