#include "harness.h"

/* A value as Lua has them, and a table of those from `malloc`. */
typedef struct {
    union {
        Cell *object;
        uintptr_t number;
    };
    bool is_object;
} Tagged;

typedef struct {
    coppice_header header;
    Tagged *items;
    size_t count;
} Table;

static atomic_int freed, unloaded;

static void trace_table(void *traced, coppice_tracer *tracer) {
    Table *table = traced;
    for (size_t at = 0; at < table->count; at++)
        if (table->items[at].is_object) coppice_visit(tracer, &table->items[at].object);
}

static void free_table(coppice_mutator *own, void *object, void *data) {
    Table *table = object;
    OK(coppice_begin_change(own, table));
    free(table->items);
    table->count = 0;
    ++*(atomic_int *)data;
}

static void note_unloaded(void *data) { unloaded += data == &freed; }

TEST(a_container_keeps_a_table_from_malloc_and_its_type_can_go) {
    const coppice_type *type = coppice_define(heap, &(coppice_type_spec){
        .name = "Table", .size = sizeof(Table), .trace = trace_table, .finalizer = free_table, .data = &freed,
        .flags = COPPICE_CONTAINER_TYPE});
    freed = unloaded = 0;
    roots[0] = coppice_alloc(m, type, sizeof(Table));
    OK(coppice_type_release(heap, type, note_unloaded));
    FAILS(coppice_type_release(heap, type, NULL), COPPICE_BAD_ARGUMENT, "released");
    for (long count = 1; count <= 20; count++) {
        Cell *item = cell(count);
        Table *table = roots[0];
        OK(coppice_begin_change(m, table));
        table->items = realloc(table->items, ++table->count * sizeof(Tagged));
        table->items[count - 1] = (Tagged){.object = item, .is_object = true};
        /* A number that looks like a reference is left alone. */
        uintptr_t number = (uintptr_t)item;
        table->items[0] = (Tagged){.number = number};
        if (count % 5 == 0) collect_every_way();
        else OK(coppice_collect(m, COPPICE_SCAVENGE));
        table = roots[0];
        CHECK(table->items[0].number == number);
        for (long at = 1; at < count; at++) CHECK(table->items[at].object->value == at + 1);
    }
    CHECK(!unloaded);
    roots[0] = NULL;
    for (int round = 0; round < 2; round++) {
        OK(coppice_collect(m, COPPICE_FULL));
        OK(coppice_run_finalizers(m));
    }
    CHECK(freed == 1 && unloaded == 1);
}

TEST(only_a_container_begins_a_change) {
    FAILS(coppice_begin_change(m, cell(1)), COPPICE_BAD_ARGUMENT, "not of a container type");
    coppice_type_spec both = {.name = "T", .size = 8, .flags = COPPICE_CONTAINER_TYPE | COPPICE_CONSERVATIVE_TYPE};
    GIVES_NONE(coppice_define(heap, &both), COPPICE_BAD_ARGUMENT, "both");
}

TEST(external_memory_is_resized) {
    coppice_external *external = coppice_external_new(m, 100);
    OK(coppice_external_resize(m, external, 30));
    CHECK(stats().external == 30);
    FAILS(coppice_external_resize(m, NULL, 1), COPPICE_BAD_ARGUMENT, "null");
    coppice_external_free(external);
}
