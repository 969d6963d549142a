//! Weak references, pins and finalizers give no way to keep an object past a safepoint or to change its type.

use coppice_gc::{Ephemeron, Field, Gc, InternTable, Mutator, Phantom, Pinned, ReferenceQueue, Soft, Weak};
use coppice_gc::{WeakMap, WeakRoot};

type General = for<'a> fn(&'a u8);
type Special = fn(&'static u8);

fn upgrade_outlives_a_safepoint(m: &mut Mutator, root: &WeakRoot<u64>) -> u64 {
    let object = root.get(m).unwrap();
    m.safepoint();
    *object
}

fn interned_string_outlives_a_safepoint(m: &mut Mutator, symbols: &InternTable) -> usize {
    let name = symbols.intern(m, "name").unwrap();
    m.run_finalizers();
    name.len()
}

fn pinned_bytes_outlive_their_pin(pin: Pinned<[u8]>) -> u8 {
    let bytes: &[u8] = &pin;
    drop(pin);
    bytes[0]
}

fn pinned_bytes_outlive_a_resize(m: &Mutator, mut pin: Pinned<[u8]>) -> u8 {
    let bytes: &[u8] = &pin;
    Pinned::resize(&mut pin, m, 1).unwrap();
    bytes[0]
}

fn pinned_fields_are_read_without_a_mutator(pin: &Pinned<[Field<u8>]>) -> &[Field<u8>] {
    pin
}

fn phantom_gives_its_object_back(m: &Mutator, phantom: &Phantom<u8>) {
    phantom.get(m);
}

fn finalizer_borrows(m: &Mutator, object: Gc<'_, u8>) {
    let name = String::new();
    m.add_finalizer(object, |_, _| println!("{name}"));
}

fn weak(it: &Weak<General>) -> &Weak<Special> {
    it
}

fn soft(it: &Soft<General>) -> &Soft<Special> {
    it
}

fn queue(it: &ReferenceQueue<General>) -> &ReferenceQueue<Special> {
    it
}

fn ephemeron(it: &Ephemeron<u8, General>) -> &Ephemeron<u8, Special> {
    it
}

fn map(it: &WeakMap<u8, General>) -> &WeakMap<u8, Special> {
    it
}

fn weak_root(it: WeakRoot<General>) -> WeakRoot<Special> {
    it
}

fn pinned(it: Pinned<General>) -> Pinned<Special> {
    it
}

/// If the type can reach another thread, two impls apply, and the parameter cannot be inferred.
trait StaysOnItsThread<A> {
    fn check() {}
}
impl<T> StaysOnItsThread<()> for T {}
impl<T: Send> StaysOnItsThread<u8> for T {}

fn main() {
    <&Weak<u8> as StaysOnItsThread<_>>::check();
    <&Soft<u8> as StaysOnItsThread<_>>::check();
    <&Phantom<u8> as StaysOnItsThread<_>>::check();
    <&ReferenceQueue<u8> as StaysOnItsThread<_>>::check();
    <&Ephemeron<u8, u8> as StaysOnItsThread<_>>::check();
    <&WeakMap<u8, u8> as StaysOnItsThread<_>>::check();
}
