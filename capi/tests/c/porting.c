/* What an existing interpreter needs, to move over. */
#include "harness.h"
#include <setjmp.h>

static Cell *global;

TEST(a_store_may_go_outside_the_heap) {
    Cell *local = NULL, **allocated = calloc(1, sizeof *allocated);
    Cell **slots[] = {&global, &local, allocated};
    for (size_t at = 0; at < 3; at++) {
        Cell *new = cell(1);
        uintptr_t expected = (uintptr_t)new;
        OK(coppice_write(m, slots[at], new));
        OK(coppice_barrier(m, slots[at]));
        CHECK(coppice_compare_exchange(m, slots[at], &expected, 7) && coppice_read_word(slots[at]) == 7);
        CHECK(!coppice_contains(heap, slots[at]));
    }
    free(allocated);
}

TEST(each_byte_of_an_object_is_in_the_heap) {
    Bytes *large = coppice_alloc_array(m, bytes_type, MIB);
    CHECK(coppice_contains(heap, large) && coppice_contains(heap, &large->bytes[MIB - 1]));
    CHECK(!coppice_contains(heap, NULL) && coppice_last_status() == COPPICE_OK);
    GIVES_NONE(coppice_contains(NULL, large), COPPICE_BAD_ARGUMENT, "null");
    OK(coppice_collect(m, COPPICE_FULL));
    CHECK(!coppice_contains(heap, large));
}

TEST(a_type_has_boxed_values_beside_plain_pointers) {
    const uintptr_t tag = 0xFFFCull << 48;
    coppice_options low = {.flags = COPPICE_PLAIN_POINTERS, .tag = 1};
    GIVES_NONE(coppice_heap_new(&low), COPPICE_BAD_ARGUMENT, "high bits");
    restart((coppice_options){.flags = COPPICE_PLAIN_POINTERS, .tag = tag});
    roots[0] = coppice_alloc_array(m, vector_type, 3);
    build_list(&roots[1], 100);
    /* The second time, the holder is old. */
    for (long round = 0; round < 2; round++) {
        Cell *plain = cell(round);
        uintptr_t subnormal = (uintptr_t)plain | 1;
        OK(coppice_write(m, &((Vector *)roots[0])->items[0], plain));
        OK(coppice_write_word(m, &((Vector *)roots[0])->items[2], subnormal));
        Cell *boxed = cell(-round);
        OK(coppice_write_word(m, &((Vector *)roots[0])->items[1], (uintptr_t)boxed | tag));
        collect_every_way();
        uintptr_t *words = (uintptr_t *)((Vector *)roots[0])->items;
        CHECK(((Cell *)words[0])->value == round && ((Cell *)(words[1] ^ tag))->value == -round);
        CHECK(words[2] == subnormal && is_list(roots[1], 100));
    }
}

/* One points into its object. The other lies far before its own, whose base is kept compressed. */
static struct {
    long *interior;
    uintptr_t derived, base_over_8;
} frame;
static coppice_status from_an_object;

static void trace_frame(void *data, coppice_tracer *tracer) {
    (void)data;
    OK(coppice_visit_interior(tracer, frame.interior));
    OK(coppice_visit_interior(tracer, (void *)(frame.base_over_8 * 8)));
}

static void trace_wrongly(void *object, coppice_tracer *tracer) { from_an_object = coppice_visit_interior(tracer, object); }

TEST(a_root_source_has_interior_and_derived_pointers) {
    memset(&frame, 0, sizeof frame);
    coppice_root_source *source = coppice_root_source_add(m, trace_frame, NULL, NULL);
    frame.interior = &cell(1)->value;
    frame.base_over_8 = (uintptr_t)cell(2) / 8;
    frame.derived = frame.base_over_8 * 8 - MIB;
    coppice_weak_root *weak = coppice_weak_root_new(m, (void *)(frame.derived + MIB));
    for (int round = 0; round < 2; round++) {
        collect_every_way();
        build_list(&roots[0], 100);
    }
    CHECK(*frame.interior == 1 && ((Cell *)(frame.derived + MIB))->value == 2 && !coppice_weak_root_is_cleared(weak));
    OK(coppice_root_source_remove(m, source));
    coppice_type_spec spec = {.name = "T", .size = 16, .trace = trace_wrongly};
    roots[0] = coppice_alloc(m, coppice_define(heap, &spec), 16);
    OK(coppice_collect(m, COPPICE_FULL));
    CHECK(coppice_weak_root_is_cleared(weak) && from_an_object == COPPICE_BAD_STATE);
    coppice_weak_root_free(weak);
}

static Cell *table[4];

static void sweep_table(void *data, coppice_sweeper *sweeper) {
    for (Cell **entry = data; entry < table + 4; entry++) *entry = coppice_survivor(sweeper, *entry);
}

TEST(a_runtime_sweeps_its_own_weak_table) {
    static Cell constant;
    coppice_collection_kind kinds[] = {COPPICE_SCAVENGE, COPPICE_MARK, COPPICE_FULL};
    memset(table, 0, sizeof table);
    GIVES_NONE(coppice_weak_source_add(m, NULL, NULL), COPPICE_BAD_ARGUMENT, "null");
    coppice_weak_source *source = coppice_weak_source_add(m, sweep_table, table);
    for (long kind = 0; kind < 3; kind++) {
        table[0] = roots[0] = cell(kind);
        table[1] = roots[1] = cell(-1);
        table[2] = &constant;
        if (kinds[kind] != COPPICE_SCAVENGE) OK(coppice_collect(m, COPPICE_FULL));
        roots[1] = NULL;
        OK(coppice_collect(m, getenv("COPPICE_STRESS") ? COPPICE_FULL : kinds[kind]));
        CHECK(table[0] == roots[0] && table[0]->value == kind && !table[1] && table[2] == &constant && !table[3]);
    }
    /* It is taken from the table only after a mark has found it unreachable. */
    roots[0] = NULL;
    OK(coppice_start_mark(m));
    if (table[0]) {
        OK(coppice_keep_alive(m, roots[0] = table[0]));
        OK(coppice_collect(m, COPPICE_MARK));
        CHECK(table[0] == roots[0] && table[0]->value == 2);
    }
    OK(coppice_weak_source_remove(m, source));
}

TEST(objects_of_an_aligned_type_start_at_a_multiple_of_16) {
    coppice_type_spec spec = {.name = "Wide", .size = 16, .element_size = 8, .flags = COPPICE_ALIGNED_TYPE};
    const coppice_type *array = coppice_define(heap, &spec);
    spec.size = 24, spec.element_size = 0;
    const coppice_type *record = coppice_define(heap, &spec);
    size_t lengths[] = {0, 1, 1, 2, 3001, 3001, 16381, 16382, 16383, 40001, 40001};
    roots[0] = coppice_alloc_array(m, vector_type, 22);
    for (size_t at = 0; at < 22; at++) {
        void *new = at % 2 ? coppice_alloc(m, record, 24) : coppice_alloc_array(m, array, lengths[at / 2]);
        OK(coppice_write(m, &((Vector *)roots[0])->items[at], new));
    }
    collect_every_way();
    for (size_t at = 0; at < 22; at++) {
        void *object = ((Vector *)roots[0])->items[at];
        CHECK((uintptr_t)object % 16 == 0 && coppice_has_type(object, at % 2 ? record : array));
    }
}

TEST(any_array_is_resized) {
    for (int placed = -1; placed <= COPPICE_PERMANENT; placed++) {
        Vector *vector = placed < 0 ? coppice_alloc_array(m, vector_type, 1) : coppice_alloc_placed(m, vector_type, 1, placed);
        roots[0] = vector;
        size_t lengths[] = {2, 200000, 3};
        for (long step = 0; step < 3; step++) {
            Cell *item = cell(step);
            OK(coppice_write(m, &((Vector *)roots[0])->items[step], item));
            vector = roots[0], roots[0] = NULL;
            vector = roots[0] = coppice_resize(m, vector, lengths[step]);
            collect_every_way();
            CHECK(placed < 0 || vector == roots[0]);
            vector = roots[0];
            CHECK(vector->header.length == lengths[step] && (step == 2 || !vector->items[lengths[step] - 1]));
            for (long at = 0; at <= step; at++) CHECK(((Cell *)vector->items[at])->value == at);
        }
        CHECK((coppice_free_fixed(m, vector) == COPPICE_OK) == (placed == COPPICE_FIXED));
    }
    GIVES_NONE(coppice_resize(m, cell(1), 1), COPPICE_BAD_ARGUMENT, "no array");
}

static size_t count_call(const coppice_site **frames, size_t capacity, void *calls) {
    (void)frames, (void)capacity;
    ++*(int *)calls;
    return 0;
}

TEST(a_longjmp_crosses_pushed_stacks) {
    static int calls[3];
    static size_t outer, inner;
    static jmp_buf handler;
    restart((coppice_options){.settings = SETTINGS("count_allocations=on")});
    memset(calls, 0, sizeof calls);
    outer = coppice_push_stack(m, count_call, &calls[0]);
    inner = coppice_push_stack(m, count_call, &calls[1]);
    if (!setjmp(handler)) {
        CHECK(coppice_push_stack(m, count_call, &calls[2]) && cell(1));
        longjmp(handler, 1);
    }
    OK(coppice_pop_stack(m, inner));
    FAILS(coppice_pop_stack(m, inner), COPPICE_BAD_ARGUMENT, "popped");
    FAILS(coppice_pop_stack(m, 0), COPPICE_BAD_ARGUMENT, "popped");
    CHECK(outer && cell(1) && calls[0] == 1 && calls[1] == 0 && calls[2] == 1);
    /* Leaving pops the rest. */
    OK(coppice_leave(m));
    CHECK((m = coppice_enter(heap)) && cell(1) && calls[0] == 1);
}
