//! Every shape of type that the derive takes keeps its references through every kind of collection.

#![forbid(unsafe_code)]

use std::marker::PhantomData;

use coppice_gc::{Field, Gc, Plain, Trace};

use crate::support::{read, survives, text};

/// Its initializer is public too, and must satisfy the same lints.
#[derive(Debug, Trace)]
#[non_exhaustive]
pub struct Named {
    /// Small fields around the slots invite the compiler to reorder them.
    pub flag: bool,
    /// A slot.
    pub first: Field<str>,
    count: u16,
    private: Private,
}

#[derive(Debug, Trace)]
struct Private(u8, Field<str>);

/// The lints that it allows are allowed in its initializer.
#[derive(Debug, Trace)]
#[expect(missing_docs, non_snake_case)]
pub enum Lenient {
    #[allow(non_camel_case_types)]
    lower_case(u8),
    #[non_exhaustive]
    Open { UpperCase: u8 },
}

#[test]
fn named_tuple_and_nested_structs() {
    survives(
        |m| {
            let private = PrivateInit(3, text(m, "b"));
            m.alloc(NamedInit { flag: true, first: text(m, "a"), count: 7, private }).unwrap()
        },
        |m, it| {
            assert_eq!((it.flag, it.count, it.private.0), (true, 7, 3));
            assert_eq!([read(m, &it.first), read(m, &it.private.1)], ["a", "b"]);
        },
    );
}

#[test]
fn types_without_fields_are_their_own_initializers() {
    #[derive(Trace)]
    struct Unit;
    #[derive(Trace)]
    struct Braces {}
    #[derive(Trace)]
    enum Never {}
    #[derive(Clone, Copy, Debug, PartialEq, Trace)]
    enum Color {
        Red = 1,
        Blue = 200,
    }
    #[derive(Trace)]
    struct All(Field<Unit>, Braces, Option<Never>, [Color; 2]);
    survives(
        |m| m.alloc(AllInit(m.alloc(Unit).ok(), Braces {}, None, [Color::Red, Color::Blue])).unwrap(),
        |m, it| assert!(it.0.get(m).is_some() && it.2.is_none() && it.3 == [Color::Red, Color::Blue]),
    );
}

#[test]
fn enums_whose_variants_overlay_slots_and_data() {
    #[derive(Trace)]
    #[repr(u8)]
    enum Value {
        Nil = 4,
        Bits(u64) = 9,
        Pair { left: Field<str>, right: Field<str> },
    }
    survives(
        |m| {
            let pair = ValueInit::Pair { left: text(m, "l"), right: text(m, "r") };
            m.alloc([ValueInit::Nil, ValueInit::Bits(8), pair]).unwrap()
        },
        |m, it| {
            let [Value::Nil, Value::Bits(8), Value::Pair { left, right }] = &*it else { panic!() };
            assert_eq!([read(m, left), read(m, right)], ["l", "r"]);
        },
    );
}

#[test]
fn generics_with_bounds_defaults_and_const_and_unsized_parameters() {
    #[derive(Trace)]
    struct Generic<K: Copy, T: ?Sized = str, V = Field<T>, const N: usize = 2>
    where
        K: Default,
    {
        key: K,
        target: Field<T>,
        values: [V; N],
        marker: PhantomData<fn(K)>,
    }
    survives::<Generic<u8>>(
        |m| {
            let values = [text(m, "0"), text(m, "1")];
            m.alloc(GenericInit { key: 5, target: text(m, "t"), values, marker: PhantomData }).unwrap()
        },
        |m, it| {
            assert_eq!(it.key, 5);
            assert_eq!([&it.target, &it.values[0], &it.values[1]].map(|it| read(m, it)), ["t", "0", "1"]);
        },
    );
}

#[test]
fn associated_types() {
    trait Language {
        type Name;
    }
    impl Language for () {
        type Name = Field<str>;
    }
    #[derive(Trace)]
    struct Symbol<L: Language>(L::Name);
    survives(|m| m.alloc(SymbolInit::<()>(text(m, "s"))).unwrap(), |m, it| assert_eq!(read(m, &it.0), "s"));
}

#[test]
fn recursion_by_name_and_through_self() {
    #[derive(Trace)]
    struct Ring<T> {
        next: Field<Self>,
        all: Field<[Field<Ring<T>>]>,
        value: T,
    }
    survives::<Ring<u32>>(
        |m| {
            let all = m.alloc_array(1).unwrap();
            let ring = m.alloc(RingInit { next: None, all: Some(all), value: 6 }).unwrap();
            ring.next.set(m, Some(ring));
            all[0].set(m, Some(ring));
            ring
        },
        |m, it| {
            assert!(Gc::ptr_eq(it, it.next.get(m).unwrap()));
            assert_eq!(it.all.get(m).unwrap()[0].get(m).unwrap().value, 6);
        },
    );
}

#[test]
fn self_in_an_array_length() {
    #[derive(Trace)]
    struct Branch([Field<str>; Self::WIDTH]);
    impl Branch {
        const WIDTH: usize = 2;
    }
    survives(
        |m| m.alloc(BranchInit([None, text(m, "x")])).unwrap(),
        |m, it| assert_eq!(read(m, &it.0[1]), "x"),
    );
}

#[test]
fn options_of_fields() {
    #[derive(Trace)]
    struct Options([Option<Field<str>>; 3], Option<Private>);
    survives(
        |m| {
            let fields = [None, Some(None), Some(text(m, "a"))];
            m.alloc(OptionsInit(fields, Some(PrivateInit(0, text(m, "b"))))).unwrap()
        },
        |m, it| {
            let Options([None, Some(null), Some(a)], Some(Private(_, b))) = &*it else { panic!() };
            assert!(null.get(m).is_none());
            assert_eq!([read(m, a), read(m, b)], ["a", "b"]);
        },
    );
}

#[test]
fn slots_on_both_sides_of_the_64th_word() {
    #[derive(Trace)]
    #[repr(C)]
    struct Wide<const N: usize>(Field<str>, [u64; N], [Field<str>; 2]);
    fn check<const N: usize>() {
        survives(
            |m| m.alloc(WideInit(text(m, "a"), [8; N], [text(m, "b"), text(m, "c")])).unwrap(),
            |m, it| {
                assert_eq!(it.1, [8; N]);
                assert_eq!([&it.0, &it.2[0], &it.2[1]].map(|it| read(m, it)), ["a", "b", "c"]);
            },
        );
    }
    check::<60>();
    check::<61>();
    check::<62>();
    check::<63>();
    // The largest small object, and the smallest large one.
    check::<2044>();
    check::<2045>();
}

#[test]
fn raw_identifiers_and_conditional_fields() {
    #[derive(Trace)]
    #[allow(non_camel_case_types)]
    struct r#struct {
        #[cfg(not(test))]
        absent: NoSuchType,
        #[cfg(test)]
        r#type: Field<str>,
    }
    survives(
        |m| m.alloc(structInit { r#type: text(m, "t") }).unwrap(),
        |m, it| assert_eq!(read(m, &it.r#type), "t"),
    );
}

#[test]
fn types_declared_by_macros() {
    macro_rules! slot {
        ($target:ty) => { Field<$target> };
    }
    macro_rules! declare {
        ($name:ident, $field:ident: $type:ty) => {
            #[derive(Trace)]
            struct $name {
                $field: $type,
                next: Field<Self>,
            }
        };
    }
    declare!(Declared, name: slot!(str));
    survives(
        |m| m.alloc(DeclaredInit { name: text(m, "n"), next: None }).unwrap(),
        |m, it| assert_eq!(read(m, &it.name), "n"),
    );
}

#[test]
fn names_in_scope_do_not_change_what_is_traced() {
    mod core {}
    mod coppice_gc {}
    #[derive(Trace)]
    struct T {
        __tracer: Field<str>,
        __field0: Plain<u8>,
    }
    #[expect(dead_code)]
    impl T {
        const SLOTS: u8 = 0;
        fn trace(&self) {}
    }
    #[derive(Trace)]
    struct Outer(Option<T>);
    survives(
        |m| m.alloc(OuterInit(Some(TInit { __tracer: text(m, "t"), __field0: Plain(1) }))).unwrap(),
        |m, it| assert_eq!(read(m, &it.0.as_ref().unwrap().__tracer), "t"),
    );
}

/// If the derive's own items were in scope where it repeats a field's type, that type could mean something
/// else there, and `Deref` would hide the mismatch.
#[test]
fn the_derives_own_names_do_not_change_a_fields_type() {
    trait TracedTypesCannotImplementDrop {}
    struct Probe<T: ?Sized>(PhantomData<T>);
    impl Probe<dyn TracedTypesCannotImplementDrop> {
        const LEN: usize = 1;
    }
    #[allow(dead_code)]
    trait Fallback {
        const LEN: usize = 0;
    }
    impl<T: ?Sized> Fallback for Probe<T> {}

    #[derive(Trace)]
    struct Slots<const N: usize>([Field<str>; N]);
    impl std::ops::Deref for Slots<1> {
        type Target = Slots<0>;
        fn deref(&self) -> &Slots<0> {
            &Slots([])
        }
    }
    #[derive(Trace)]
    struct Holder(Slots<{ Probe::<dyn TracedTypesCannotImplementDrop>::LEN }>);
    survives(
        |m| m.alloc(HolderInit(SlotsInit([text(m, "seen")]))).unwrap(),
        |m, it| assert_eq!(read(m, &it.0.0[0]), "seen"),
    );
}

#[test]
fn tuples_are_traced() {
    #[derive(Trace)]
    struct Entries((u8, Field<str>, (Option<Field<str>>, u16)));

    survives(
        |m| m.alloc(EntriesInit((1, text(m, "outer"), (Some(text(m, "inner")), 2)))).unwrap(),
        |m, entries| {
            let (first, outer, (inner, last)) = &entries.0;
            assert_eq!(
                (*first, read(m, outer), read(m, inner.as_ref().unwrap()), *last),
                (1, "outer", "inner", 2)
            );
        },
    );
    survives(
        |m| m.alloc_array_from_fn(3, |index| Ok((index as u8, text(m, "value")))).unwrap(),
        |m, pairs| assert_eq!((pairs[2].0, read(m, &pairs[2].1)), (2, "value")),
    );
}

#[test]
fn the_crate_may_go_by_another_path() {
    mod runtime {
        pub use coppice_gc as gc;
    }

    #[derive(Trace)]
    #[trace(crate = runtime::gc)]
    struct Named(Field<str>);

    survives(
        |m| m.alloc(NamedInit(text(m, "name"))).unwrap(),
        |m, named| assert_eq!(read(m, &named.0), "name"),
    );
}
