//! Nothing leaves the heap, the scope or the stay that it belongs to.

use coppice_gc::{Field, Gc, Heap, Mutator, Plain};

fn gc_used_with_another_heap(m: &mut Mutator, other: &Heap) {
    let gc = m.alloc(0_u8).unwrap();
    m.blocking(|| other.enter(|other| other.root(gc)));
}

fn field_used_with_another_heap(m: &mut Mutator, other: &Heap) {
    let field: &Field<u8> = &Gc::to_ref(m.alloc_array(1).unwrap())[0];
    m.blocking(|| other.enter(|other| field.set(other, other.alloc(0_u8).ok())));
}

fn mutators_swapped(m: &mut Mutator, other: &Heap) {
    m.blocking(|| other.enter(|other| std::mem::swap(m, other)));
}

fn mutator_moved_to_be_forgotten(m: &mut Mutator) {
    std::mem::forget(*m);
}

fn scope_moved_to_be_forgotten(m: &mut Mutator) {
    m.scope(|_, scope| std::mem::forget(*scope));
}

fn scopes_swapped(m: &mut Mutator) {
    m.scope(|m, mut outer| m.scope(|_, mut inner| std::mem::swap(&mut outer, &mut inner)));
}

fn local_out_of_its_scope(m: &mut Mutator) {
    m.scope(|m, scope| scope.root(m.alloc(0_u8).unwrap()));
}

fn var_out_of_its_scope(m: &mut Mutator) {
    m.scope(|m, scope| scope.var::<u8>(m));
}

fn field_moved_out(fields: Gc<'_, [Field<u8>]>) -> Field<u8> {
    fields[0]
}

fn fields_swapped(first: Gc<'_, Field<u8>>, second: &mut Field<u8>) {
    std::mem::swap(&mut *first, second);
}

fn borrowed_value_stored(m: &Mutator, text: &str) {
    let _ = m.alloc(Plain(text));
}

fn reference_to_an_object_stored(m: &Mutator) {
    let _ = m.alloc(Plain(Gc::to_ref(m.alloc(0_u8).unwrap())));
}

fn unique_slice_kept(m: &Mutator) {
    let mut kept = None;
    let _ = m.alloc_array_with::<u8>(1, |slice| kept = Some(slice));
}

fn main() {}
