/* Allocation, stores, tagged values, and objects that stay in place. */
#include "harness.h"

static void use_a_foreign_type(void) {
    GIVES_NONE(COPPICE_NEW(m, cell_type, Cell), COPPICE_BAD_ARGUMENT, "another heap");
    GIVES_NONE(coppice_identity_hash(m, cell_type), COPPICE_BAD_ARGUMENT, "not an object of this heap");
}

TEST(bad_allocations_are_errors) {
    cell(1);
    GIVES_NONE(coppice_alloc(NULL, cell_type, sizeof(Cell)), COPPICE_BAD_ARGUMENT, "mutator");
    GIVES_NONE(coppice_alloc(m, NULL, 8), COPPICE_BAD_ARGUMENT, "type");
    GIVES_NONE(coppice_alloc(m, cell_type, 16), COPPICE_BAD_ARGUMENT, "size");
    GIVES_NONE(coppice_alloc(m, vector_type, 16), COPPICE_BAD_ARGUMENT, "is an array");
    GIVES_NONE(coppice_alloc(m, vector_type, SIZE_MAX), COPPICE_BAD_ARGUMENT, "is an array");
    GIVES_NONE(coppice_alloc_array(m, cell_type, 0), COPPICE_BAD_ARGUMENT, "not an array");
    GIVES_NONE(coppice_alloc_array(m, NULL, 0), COPPICE_BAD_ARGUMENT, "type");
    GIVES_NONE(coppice_alloc_array(m, bytes_type, 16 * MIB + 1), COPPICE_TOO_LARGE, "limit");
    GIVES_NONE(coppice_alloc_array(m, bytes_type, SIZE_MAX), COPPICE_TOO_LARGE, "limit");
    GIVES_NONE(coppice_alloc_array(m, vector_type, SIZE_MAX / 8 + 1), COPPICE_TOO_LARGE, "limit");
    GIVES_NONE(coppice_alloc_placed(m, cell_type, 0, 3), COPPICE_BAD_ARGUMENT, "placement");
    in_another_heap(use_a_foreign_type);
    CHECK(coppice_alloc_slow(m, cell_type, sizeof(Cell)) && coppice_last_status() == COPPICE_OK);
    CHECK(((Bytes *)coppice_alloc_array_slow(m, bytes_type, 5))->header.length == 5);
}

TEST(arrays_are_zero_in_reused_memory) {
    for (size_t round = 0; round < 2; round++) {
        for (size_t length = 0; length < MIB; length += length < 20 ? 1 : 2 * length) {
            Bytes *new = coppice_alloc_array(m, bytes_type, length);
            CHECK(new && new->header.length == length && (uintptr_t)new % COPPICE_OBJECT_ALIGNMENT == 0);
            for (size_t at = 0; at < length; at++) CHECK(!new->bytes[at]);
            memset(new->bytes, 0xAB, length);
        }
        OK(coppice_collect(m, COPPICE_FULL));
    }
}

TEST(running_out_of_memory_loses_nothing) {
    restart((coppice_options){.flags = COPPICE_IGNORE_ENV, .settings = SETTINGS("max_heap=4M")});
    long length = 0;
    for (Cell *new; (new = COPPICE_NEW(m, cell_type, Cell)); roots[0] = new) {
        new->next = roots[0];
        new->value = ++length;
    }
    CHECK(coppice_last_status() == COPPICE_OUT_OF_MEMORY && length > 100000 && is_list(roots[0], length));

    /* The library's own objects fill it too, while their arguments move. */
    build_list(&roots[0], 3);
    roots[1] = coppice_weak_map_new(m);
    for (void *new; (new = coppice_reference_new(m, COPPICE_WEAK, roots[0], NULL, roots[2]));) roots[2] = new;
    CHECK(coppice_last_status() == COPPICE_OUT_OF_MEMORY);
    for (length = 0; roots[2]; length++, roots[2] = coppice_reference_token(m, roots[2]))
        CHECK(coppice_reference_get(m, roots[2]) == roots[0]);
    CHECK(length > 50000);
    build_list(&roots[0], 100000);
}

TEST(every_kind_of_store_keeps_a_young_object) {
    enum { LENGTH = 400 };
    roots[0] = coppice_alloc_array(m, vector_type, LENGTH);
    void *old;
    for (long round = 1; round <= 3; round++) {
        OK(coppice_collect(m, COPPICE_FULL));
        if (round == 2) OK(coppice_start_mark(m));
#define ITEM(at) (&((Vector *)roots[0])->items[at])
        Cell *young = cell(round);
        OK(coppice_write(m, ITEM(0), young));
        young = cell(10);
        OK(coppice_write_word(m, ITEM(1), (uintptr_t)young));
        young = cell(20);
        OK(round == 1 ? coppice_barrier(m, ITEM(2)) : coppice_barrier_slow(m, ITEM(2)));
        __atomic_store_n(ITEM(2), young, __ATOMIC_RELEASE);
        young = cell(30);
        uintptr_t expected = 1;
        CHECK(!coppice_compare_exchange(m, ITEM(3), &expected, (uintptr_t)young));
        CHECK(expected == coppice_read_word(ITEM(3)));
        CHECK(coppice_compare_exchange(m, ITEM(3), &expected, (uintptr_t)young));
        young = cell(40);
        OK(coppice_fill(m, ITEM(4), 196, (uintptr_t)young));
        OK(coppice_copy(m, ITEM(200), ITEM(0), 200));
        OK(coppice_copy(m, ITEM(201), ITEM(200), 199));
        OK(coppice_collect(m, COPPICE_SCAVENGE));
        collect_every_way();
        for (long at = 0; at < LENGTH; at++) {
            long from = at < 200 ? at : at == 200 ? 0 : at - 201;
            CHECK(((Cell *)coppice_read(ITEM(at)))->value == (from == 0 ? round : from < 4 ? 10 * from : 40));
        }
    }
    old = *ITEM(0);
    FAILS(coppice_write(NULL, ITEM(0), NULL), COPPICE_BAD_ARGUMENT, "mutator");
    FAILS(coppice_barrier_slow(m, roots), COPPICE_BAD_ARGUMENT, "slots of this heap");
    FAILS(coppice_fill(m, ITEM(0), SIZE_MAX, 0), COPPICE_BAD_ARGUMENT, "first");
    FAILS(coppice_fill(m, (char *)ITEM(0) + 1, 1, 0), COPPICE_BAD_ARGUMENT, "first");
    FAILS(coppice_copy(m, ITEM(0), roots, 1), COPPICE_BAD_ARGUMENT, "from");
    FAILS(coppice_copy(m, NULL, ITEM(0), 1), COPPICE_BAD_ARGUMENT, "to");
    OK(coppice_fill(m, NULL, 0, 0));
    OK(coppice_copy(m, NULL, NULL, 0));
    CHECK(*ITEM(0) == old);
}

TEST(many_stores_by_both_barriers_keep_young_objects) {
    enum { LENGTH = 3000 };
    roots[0] = coppice_alloc_array(m, vector_type, LENGTH);
    OK(coppice_collect(m, COPPICE_FULL));
    for (long round = 0; round < 2; round++) {
        roots[1] = cell(round);
        if (round == 1) OK(coppice_start_mark(m));
        for (long at = 0; at < LENGTH; at++) {
            OK(at % 5 ? coppice_barrier_for(m, ITEM(at), (uintptr_t)roots[1]) : coppice_barrier(m, ITEM(at)));
            __atomic_store_n(ITEM(at), roots[1], __ATOMIC_RELEASE);
        }
        OK(coppice_collect(m, COPPICE_SCAVENGE));
        collect_every_way();
        for (long at = 0; at < LENGTH; at++) CHECK(*ITEM(at) == roots[1]);
    }
    FAILS(coppice_barrier_for(NULL, ITEM(0), 0), COPPICE_BAD_ARGUMENT, "mutator");
}

TEST(tagged_references_move_and_other_words_stay) {
    const struct {
        uintptr_t tag, ignored, mark;
    } schemes[] = {{1, 0, 0}, {1, 6, 4}, {0xFFFCull << 48, 3ull << 48, 1ull << 48}};
    for (size_t at = 0; at < 3; at++) {
        uintptr_t tag = schemes[at].tag, bits = tag | schemes[at].mark;
        restart((coppice_options){.tag = tag, .ignored_bits = schemes[at].ignored});
        Vector *globals = coppice_alloc_placed(m, vector_type, 2, COPPICE_PERMANENT);
        uintptr_t first = (uintptr_t)cell(5);
        OK(coppice_write_word(m, &globals->items[0], first | bits));
        OK(coppice_write_word(m, &globals->items[1], first));
        roots[0] = (void *)(first | tag);
        coppice_root *weak = coppice_root_new(m, coppice_reference_new(m, COPPICE_WEAK, (void *)first, 0, 0), NULL);
        collect_every_way();
        Cell *moved = coppice_reference_get(m, coppice_root_get(m, weak));
        CHECK(moved->value == 5 && coppice_read_word(&globals->items[0]) == ((uintptr_t)moved | bits));
        CHECK((uintptr_t)roots[0] == ((uintptr_t)moved | tag) && coppice_read_word(&globals->items[1]) == first);
        coppice_root_free(weak);
    }
}

TEST(a_hash_survives_moves) {
    restart((coppice_options){.flags = COPPICE_IGNORE_ENV, .settings = SETTINGS("promote_in_place=off")});
    void *before = roots[0] = cell(1);
    uint64_t hash = coppice_identity_hash(m, roots[0]);
    CHECK(hash != coppice_identity_hash(m, cell(1)));
    OK(coppice_collect(m, COPPICE_SCAVENGE));
    CHECK(roots[0] != before && coppice_identity_hash(m, roots[0]) == hash);
    GIVES_NONE(coppice_identity_hash(m, NULL), COPPICE_BAD_ARGUMENT, "null");
    GIVES_NONE(coppice_identity_hash(m, (char *)roots[0] + 1), COPPICE_BAD_ARGUMENT, "not an object");
}

TEST(placed_objects_stay_and_live_as_promised) {
    Cell *unmovable = roots[0] = coppice_alloc_placed(m, cell_type, 0, COPPICE_UNMOVABLE);
    Cell *permanent = coppice_alloc_placed(m, cell_type, 0, COPPICE_PERMANENT);
    Vector *fixed = coppice_alloc_placed(m, vector_type, 2, COPPICE_FIXED);
    Cell *child = cell(1);
    OK(coppice_write(m, &fixed->items[1], child));
    coppice_weak_root *weak[3] = {coppice_weak_root_new(m, unmovable), coppice_weak_root_new(m, permanent)};
    collect_every_way();
    CHECK(roots[0] == unmovable && is_list(fixed->items[1], 1));

    GIVES_NONE(coppice_realloc_fixed(m, fixed, SIZE_MAX), COPPICE_TOO_LARGE, "limit");
    Vector *grown = coppice_realloc_fixed(m, fixed, 50);
    CHECK(grown->header.length == 50 && is_list(grown->items[1], 1) && !grown->items[49]);
    FAILS(coppice_free_fixed(m, fixed), COPPICE_BAD_ARGUMENT, "not fixed");
    GIVES_NONE(coppice_realloc_fixed(m, fixed, 1), COPPICE_BAD_ARGUMENT, "not a fixed array");
    Cell *record = coppice_alloc_placed(m, cell_type, 0, COPPICE_FIXED);
    GIVES_NONE(coppice_realloc_fixed(m, record, 1), COPPICE_BAD_ARGUMENT, "not a fixed array");
    weak[2] = coppice_weak_root_new(m, grown);
    OK(coppice_free_fixed(m, grown));
    roots[0] = NULL;
    OK(coppice_collect(m, COPPICE_FULL));
    CHECK(!coppice_weak_root_get(m, weak[0]) && !coppice_weak_root_get(m, weak[2]));
    CHECK(coppice_weak_root_get(m, weak[1]) == permanent);
    for (size_t at = 0; at < 3; at++) coppice_weak_root_free(weak[at]);
}

TEST(a_conservative_object_holds_what_it_points_into) {
    const coppice_type *type = coppice_define(heap, &(coppice_type_spec){
        .name = "Blob", .size = offsetof(Vector, items), .element_size = 8, .flags = COPPICE_CONSERVATIVE_TYPE});
    cell(0);
    Vector *blob = roots[0] = coppice_alloc_array(m, type, 4);
    build_list(&roots[1], 3);
    Cell *list = roots[1];
    OK(coppice_write(m, &blob->items[2], &list->value));
    roots[1] = NULL;
    collect_every_way();
    CHECK(roots[0] == blob && blob->items[2] == &list->value && is_list(list, 3));
}
