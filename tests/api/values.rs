//! Tagged values in both encodings, and all that holds them.

use coppice_gc::{
    CollectionKind, Encoding, LowBits, Mutator, NanBoxing, Trace, Value, ValueField, ValueStack, ValueVec,
};

use crate::support::{KINDS, LARGE, address, assert_panics, before_each_collection, collect_every_way, heap};

/// What a value holds, by asking for every kind.
#[derive(Clone, Debug, PartialEq)]
enum Held {
    Null,
    Text(String),
    Int(i64),
    Float(u64),
    Immediate(u32),
}

impl Held {
    fn of<E: Encoding>(value: Value<'_, E>) -> Self {
        let kinds = [
            value.is_null().then_some(Self::Null),
            value.as_object().map(|object| Self::Text(object.downcast::<str>().unwrap().to_string())),
            value.as_int().map(Self::Int),
            value.as_float().map(|float| Self::Float(float.to_bits())),
            value.as_immediate().map(Self::Immediate),
        ];
        let [kind] = kinds.into_iter().flatten().collect::<Vec<_>>().try_into().expect("exactly one kind");
        kind
    }

    fn random(random: &mut fastrand::Rng) -> Self {
        match random.u8(..6) {
            0 => Self::Null,
            1 => Self::Int(random.i64(-1 << 49..1 << 49)),
            2 => Self::Float((random.f64() - 0.5).to_bits()),
            3 => Self::Immediate(random.u32(..)),
            _ => Self::Text(random.u64(..).to_string()),
        }
    }

    fn value<'m, E: Encoding>(&self, m: &'m Mutator) -> Value<'m, E> {
        match *self {
            Self::Null => Value::NULL,
            Self::Text(ref text) => m.alloc_str(text).unwrap().into(),
            Self::Int(int) => Value::try_int(int).unwrap(),
            Self::Float(bits) => Value::try_float(f64::from_bits(bits)).unwrap(),
            Self::Immediate(immediate) => Value::immediate(immediate),
        }
    }
}

fn integers_fit<E: Encoding>(bits: u32) {
    let most = (1_i64 << (bits - 1)) - 1;
    for int in [0, 1, -1, most, -most - 1] {
        assert_eq!(Held::of(Value::<E>::try_int(int).unwrap()), Held::Int(int));
    }
    for int in [most + 1, -most - 2, i64::MAX, i64::MIN] {
        assert_eq!(Value::<E>::try_int(int), None);
    }
    assert_eq!(Held::of(Value::<E>::int(i32::MIN)), Held::Int(i32::MIN.into()));
    for immediate in [0, 1, u32::MAX] {
        assert_eq!(Held::of(Value::<E>::immediate(immediate)), Held::Immediate(immediate));
    }
}

#[test]
fn integers_and_immediates_keep_their_whole_range() {
    integers_fit::<NanBoxing>(50);
    integers_fit::<LowBits>(63);
}

#[test]
fn floats_keep_their_bits_or_are_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    for sign_and_exponent in 0..1_u64 << 12 {
        for mantissa in [0, 1, 8, 1 << 51, (1 << 52) - 1, random.u64(..1 << 52)] {
            let bits = sign_and_exponent << 52 | mantissa;
            let float = f64::from_bits(bits);
            let kept = if float.is_nan() { 0x7FF8 << 48 } else { bits };
            assert_eq!(Held::of(Value::float(float)), Held::Float(kept));
            let fits = float == 0.0 || (float.abs() > 2_f64.powi(-255) && float.abs() < 2_f64.powi(257));
            assert_eq!(Value::<LowBits>::try_float(float).map(Held::of), fits.then_some(Held::Float(bits)));
        }
    }
}

fn numbers_are_never_followed<E: Encoding>() {
    heap().enter(|m| {
        let victim = m.alloc_str("victim").unwrap();
        let (weak, word) = (m.weak_root(victim), address(victim) as u64);
        // The address under every tag, as a denormal and in every NaN, and shifted as a payload would be.
        let tagged = (0..1 << 17).map(|top: u64| top << 47 | word);
        let mut stack = ValueStack::<E>::new(m);
        for bits in tagged.chain((1..4).map(|shift| word >> shift)) {
            let numbers = [Value::try_float(f64::from_bits(bits)), Value::try_int(bits.cast_signed())];
            numbers.into_iter().flatten().for_each(|number| stack.push(m, number));
        }
        let values = stack.as_slice(m);
        let before: Vec<_> = values.iter().map(|&value| Held::of(value)).collect();
        assert!(values.iter().all(|value| value.as_object().is_none()));
        let array = m.root(m.alloc_array_from_fn(values.len(), |index| Ok(values[index])).unwrap());
        collect_every_way(m);
        assert!(weak.get(m).is_none());
        assert!(stack.as_slice(m).iter().map(|&value| Held::of(value)).eq(before.iter().cloned()));
        assert!(array.get(m).iter().map(|field| Held::of(field.get(m))).eq(before));
    });
}

#[test]
fn no_number_can_forge_a_reference() {
    numbers_are_never_followed::<NanBoxing>();
    numbers_are_never_followed::<LowBits>();
}

#[derive(Trace)]
struct Pair<E: Encoding> {
    first: ValueField<E>,
    rest: [ValueField<E>; 2],
}

fn holders_follow_a_model<E: Encoding>() {
    let mut random = fastrand::Rng::with_seed(2);
    let (mut holders, mut roots, mut model) = (None, Vec::new(), vec![Held::Null; LARGE]);
    before_each_collection(|m| {
        let (array, stack) = holders.get_or_insert_with(|| {
            let mut stack = ValueStack::<E>::new(m);
            stack.resize(m, LARGE);
            (m.root(m.alloc_array::<ValueField<E>>(LARGE).unwrap()), stack)
        });
        let (array, slots) = (array.get(m), stack.as_mut_slice(m));
        assert!(array.iter().map(|field| Held::of(field.get(m))).eq(model.iter().cloned()));
        assert!(slots.iter().map(|&value| Held::of(value)).eq(model.iter().cloned()));
        for _ in 0..200 {
            let (held, len) = (Held::random(&mut random), random.usize(..200));
            let (from, to) = (random.usize(..LARGE - len), random.usize(..LARGE - len));
            match random.u8(..20) {
                0 => {
                    ValueField::fill(m, &array[to..to + len], held.value(m));
                    slots[to..to + len].fill(held.value(m));
                    model[to..to + len].fill(held);
                }
                1 => {
                    ValueField::copy(m, &array[from..from + len], &array[to..to + len]);
                    slots.copy_within(from..from + len, to);
                    let moved = model[from..from + len].to_vec();
                    model[to..to + len].clone_from_slice(&moved);
                }
                _ => {
                    array[to].set(m, held.value(m));
                    slots[to] = held.value(m);
                    model[to] = held;
                }
            }
        }
        let held = Held::random(&mut random);
        let pair = m.alloc(PairInit::<E> { first: held.value(m), rest: [Value::NULL, held.value(m)] });
        roots.push((m.root(pair.unwrap()), m.root_value::<E>(held.value(m)), held));
        for (pair, root, held) in &roots {
            let values = [pair.get(m).first.get(m), pair.get(m).rest[1].get(m), root.get(m)];
            assert!(values.into_iter().all(|value| Held::of(value) == *held));
        }
    });
}

#[test]
fn fields_arrays_stacks_and_roots_survive_every_collection() {
    holders_follow_a_model::<NanBoxing>();
    holders_follow_a_model::<LowBits>();
}

#[test]
fn compare_exchange_counts_across_threads_and_kinds() {
    let heap = &heap();
    let counter = &heap.enter(|m| m.root(m.alloc(Value::<LowBits>::int(0)).unwrap()));
    let count = |value: Value<'_, LowBits>| value.as_int().unwrap_or_else(|| *value.downcast().unwrap());
    std::thread::scope(|threads| {
        for kind in KINDS {
            threads.spawn(move || {
                heap.enter(|m| {
                    for round in 0..1000 {
                        let (field, mut seen) = (counter.get(m), Value::int(0));
                        // Odd counts are boxed, so the field keeps changing its kind.
                        let next = |seen| match count(seen) + 1 {
                            odd if odd % 2 == 1 => m.alloc(odd).unwrap().into(),
                            even => Value::try_int(even).unwrap(),
                        };
                        while let Err(held) = field.compare_exchange(m, seen, next(seen)) {
                            seen = held;
                        }
                        if round % 250 == 0 { m.collect(kind) } else { m.safepoint() }
                    }
                })
            });
        }
    });
    heap.enter(|m| assert_eq!(count(counter.get(m).get(m)), 4000));
}

#[test]
fn a_vector_holds_every_kind() {
    let (mut root, mut model, mut random) = (None, Vec::new(), fastrand::Rng::with_seed(3));
    before_each_collection(|m| {
        let vec = root.get_or_insert_with(|| m.root(ValueVec::<LowBits>::new(m).unwrap())).get(m);
        assert!(vec.iter(m).map(Held::of).eq(model.iter().cloned()));
        for _ in 0..LARGE / 8 {
            let held = Held::random(&mut random);
            vec.push(m, held.value(m)).unwrap();
            model.push(held);
        }
        assert_eq!(vec.pop(m).map(Held::of), model.pop());
        let replaced = vec.replace(m, 7, Value::NULL).map(Held::of);
        assert_eq!(replaced, Some(std::mem::replace(&mut model[7], Held::Null)));
        model.truncate(model.len() - 20);
        vec.truncate(m, model.len());
    });
}

#[test]
fn a_reader_never_sees_the_null_that_a_pop_leaves() {
    let heap = &heap();
    let vec = &heap.enter(|m| m.root(<ValueVec>::with_capacity(m, 1).unwrap()));
    std::thread::scope(|threads| {
        let writer = threads.spawn(|| {
            heap.enter(|m| {
                for _ in 0..200_000 {
                    vec.get(m).push(m, Value::int(1)).unwrap();
                    vec.get(m).pop(m);
                }
            })
        });
        while !writer.is_finished() {
            heap.enter(|m| assert_ne!(vec.get(m).get(m, 0), Some(Value::NULL)));
        }
    });
}

#[test]
fn a_truncated_stack_lets_go() {
    heap().enter(|m| {
        let (mut stack, text) = (<ValueStack>::new(m), m.alloc_str("popped").unwrap());
        let weak = m.weak_root(text);
        stack.push(m, text.into());
        stack.resize(m, 0);
        stack.resize(m, 1);
        m.collect(CollectionKind::Full);
        assert!(weak.get(m).is_none() && stack.pop(m) == Some(Value::NULL));
    });
}

#[test]
fn holders_refuse_another_heap() {
    let first = heap();
    let (mut stack, root) = first
        .enter(|m| (<ValueStack>::new(m), m.root_value::<LowBits>(m.alloc_str("first").unwrap().into())));
    heap().enter(|m| {
        assert_panics("another heap", || stack.as_slice(m).len());
        assert_panics("another heap", || stack.as_mut_slice(m).len());
        assert_panics("another heap", || root.get(m));
    });
}

#[test]
fn a_safepoint_falls_due_with_allocation() {
    let heap = heap();
    heap.enter(|m| {
        assert!(!m.is_safepoint_due());
        while !m.is_safepoint_due() {
            m.alloc(0_u64).unwrap();
        }
        m.safepoint();
        assert_eq!(heap.stats().scavenges, 1);
    });
}
