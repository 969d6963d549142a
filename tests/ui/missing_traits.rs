//! The traits that must not be implemented. Each assertion compiles only if its trait is missing, which keeps
//! the compiler's lists of other implementors out of the expected output.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};

use coppice_gc::raw::RawMutator;
use coppice_gc::{Field, Gc, GcVec, Init, Local, Mutator, Plain, Scope, Trace, Untyped, Var, Zeroed};

/// If the type has the trait, two impls apply, and the parameter cannot be inferred.
macro_rules! lacks {
    ($trait:path: $($type:ty),+ $(,)?) => {{
        trait Ambiguous<A> {
            fn check() {}
        }
        impl<T> Ambiguous<()> for T {}
        impl<T: $trait> Ambiguous<u8> for T {}
        $(<$type as Ambiguous<_>>::check();)+
    }};
}

#[derive(Trace)]
struct Generic<T>(T);

type Pointer = Gc<'static, u8>;

fn used_on_another_thread() {
    lacks!(Send: Pointer, Field<u8>, &Field<u8>, &GcVec<u8>, &Generic<Field<u8>>);
    lacks!(Send: &Mutator, &mut Mutator, &RawMutator, &mut RawMutator);
    lacks!(Send: &Scope<'_>, Local<'_, u8>, Var<'_, u8>);
    lacks!(Sync: Pointer, Local<'_, u8>, Var<'_, u8>);
}

fn field_built_outside_the_heap() {
    lacks!(Default: Field<u8>);
    lacks!(Clone: Field<u8>, GcVec<u8>, Mutator, Scope<'_>);
    lacks!(From<Option<Pointer>>: Field<u8>);
    lacks!(Init: Field<u8>, Generic<Field<u8>>);
    lacks!(std::ops::DerefMut: Pointer);
}

fn non_send_or_non_sync_value_stored() {
    lacks!(Trace: Rc<u8>, Cell<u8>, *const u8);
    lacks!(Trace: Plain<Rc<u8>>, Plain<Cell<u8>>, Plain<MutexGuard<'static, u8>>, Box<Cell<u8>>);
    lacks!(Init: Plain<Rc<u8>>, Plain<Cell<u8>>, Plain<MutexGuard<'static, u8>>, Box<dyn Fn()>);
}

fn pointer_hidden_in_a_type_parameter() {
    lacks!(Trace: Pointer, Generic<Pointer>, Plain<Pointer>, Option<Pointer>, Vec<Pointer>, Local<'static, u8>);
    lacks!(Trace: Plain<Field<u8>>, Box<Field<u8>>, Arc<Field<u8>>, Mutex<Field<u8>>, &'static Field<u8>);
    lacks!(Trace: Generic<Vec<Field<u8>>>, Plain<Generic<Field<u8>>>);
}

fn made_from_nothing() {
    lacks!(Trace: Untyped, GcVec<u8>);
    lacks!(Zeroed: String, Box<u8>, &'static u8, Plain<u8>, Generic<u8>);
}

fn main() {
    // The one expected error, which shows that the assertions can fail.
    lacks!(Send: coppice_gc::Root<Field<u8>>);
}

fn tagged_values_misused() {
    use coppice_gc::{LowBits, Value, ValueField, ValueVec};

    lacks!(Send: Value<'_>, ValueField, &ValueField, &ValueVec, &mut [Value<'_>], coppice_gc::raw::Stay);
    lacks!(Trace: Value<'static>, Plain<Value<'static>>, Box<ValueField>, (u8, Value<'static>), ValueVec);
    lacks!(Clone: ValueField, coppice_gc::ValueStack, coppice_gc::RootStack<u8>);
    lacks!(Default: ValueField);
    lacks!(From<u64>: Value<'static>);
    lacks!(From<Value<'static, LowBits>>: Value<'static>);
}
