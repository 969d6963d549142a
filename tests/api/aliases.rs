//! Objects that go by another name than their Rust type's.

use coppice_gc::{Gc, Heap};

use crate::support::{Drops, Owner, OwnerInit, assert_panics, collect_every_way, config, heap, read, text};

#[test]
fn only_the_name_differs() {
    let (heap, drops) = (Heap::new(config().count_allocations(true)).unwrap(), Drops::default());
    let aliases = ["Cat", "Dog", "Cat"].map(|name| heap.alias::<Owner>(name));
    heap.enter(|m| {
        let init = || OwnerInit { name: text(m, "pet"), token: drops.token() };
        let pets = aliases.map(|alias| m.root(Gc::erase(m.alloc_aliased(alias, init()).unwrap())));
        collect_every_way(m);
        assert!(pets.iter().all(|pet| read(m, &pet.get(m).downcast::<Owner>().unwrap().name) == "pet"));
        let census = m.census().unwrap();
        let counts: Vec<_> = census.types.iter().map(|count| (&*count.name, count.objects)).collect();
        assert_eq!(counts, [("str", 3), ("Cat", 2), ("Dog", 1)]);
    });
    assert!(heap.allocation_sites().iter().any(|site| site.type_name == "Cat" && site.count == 2));
    drop(heap);
    assert_eq!(drops.count(), 3);
}

#[test]
fn an_alias_is_refused_by_another_heap() {
    let alias = heap().alias::<u64>("Gone");
    heap().enter(|m| assert_panics("another heap", || m.alloc_aliased(alias, 1_u64).is_ok()));
}
