//! No reference gets past a safepoint by way of a cell, a held value, a trait object, a tail, a table or a retry.

use coppice_gc::{
    AllocError, CellMut, Dyn, Field, Gc, GcCell, Held, Interner, Mutator, Root, Tailed, Value, ValueMap,
};

type Cell = GcCell<Vec<Value<'static>>>;

macro_rules! across {
    ($($name:ident: |$m:ident, $it:ident: $type:ty| $get:expr;)*) => {$(
        fn $name($m: &mut Mutator, $it: $type) {
            let kept = $get;
            $m.safepoint();
            drop(kept);
        }
    )*};
}

across! {
    reader: |m, it: Root<Cell>| it.get(m).borrow(m);
    writer: |m, it: Root<Cell>| it.get(m).borrow_mut(m);
    item: |m, it: Root<Cell>| it.get(m).borrow(m)[0];
    taken: |m, it: Root<Cell>| std::mem::take(&mut *it.get(m).borrow_mut(m));
    leaked: |m, it: Root<Cell>| Box::leak(Box::new(it.get(m).borrow_mut(m)));
    held: |m, it: Held<'_, Value<'static>>| it.get(m);
    trait_object: |m, it: Root<Dyn<dyn Send>>| &**Gc::to_ref(it.get(m));
    tail: |m, it: Root<Tailed<u8, Field<u8>>>| Gc::to_ref(it.get(m)).tail();
    interned: |m, it: Interner<u8>| { let mut seen = None; it.get(m, 0, |other| seen.replace(other).is_some()); seen };
    key: |m, it: Root<ValueMap>| { let mut seen = None; it.get(m).get_by(m, 0, |key| seen.replace(key).is_some()); seen };
    retried: |m, _it: ()| m.retry_object(|m| m.alloc(0_u8));
}

fn static_item(m: &Mutator, cell: Gc<'_, Cell>) -> Value<'static> {
    cell.borrow(m)[0]
}

fn kept_between_attempts(m: &mut Mutator) {
    let mut kept = None;
    let _ = m.retry_object(|m| m.alloc(0_u8).inspect(|&it| kept = Some(it)));
}

fn reference_out_of_a_step(m: &mut Mutator) {
    let _ = m.retry_or::<_, AllocError>(|m| m.alloc(0_u8));
}

fn held_out_of_its_scope(m: &mut Mutator) {
    let _ = m.scope(|_, scope| scope.hold(0_u8));
}

fn shorter_contents<'a, 'b: 'a>(guard: CellMut<'a, Vec<Value<'b>>>) -> CellMut<'a, Vec<Value<'a>>> {
    guard
}

fn pin_dropped_while_lent(pin: coppice_gc::Pinned<GcCell<[u8]>>) {
    let lent = coppice_gc::Pinned::lend(&pin);
    drop(pin);
    drop(lent);
}

fn main() {}
