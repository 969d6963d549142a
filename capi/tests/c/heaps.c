/* Versions, options, types and statistics. */
#include "harness.h"

TEST(a_header_of_another_version_is_refused) {
    CHECK(!strcmp(coppice_version(), COPPICE_VERSION));
    OK(coppice_check_version(COPPICE_API_VERSION, COPPICE_FAST_PATH_VERSION));
    OK(coppice_check_version(COPPICE_API_VERSION, COPPICE_LATEST_FAST_PATH_VERSION));
    CHECK(!*coppice_last_message());
    FAILS(coppice_check_version(COPPICE_API_VERSION + 1, COPPICE_FAST_PATH_VERSION), COPPICE_BAD_VERSION, "API");
    GIVES_NONE(coppice_heap_new_sized(NULL, 0, COPPICE_API_VERSION, COPPICE_LATEST_FAST_PATH_VERSION + 1),
               COPPICE_BAD_VERSION, "fast-path");
}

TEST(bad_options_are_explained) {
#define REFUSED(status, text, ...) GIVES_NONE(coppice_heap_new(&(coppice_options){__VA_ARGS__}), status, text)
    REFUSED(COPPICE_BAD_SETTING, "did you mean max_heap?", .settings = SETTINGS("maxheap=1G"));
    REFUSED(COPPICE_BAD_SETTING, "is not a setting", .settings = SETTINGS("=1G"));
    REFUSED(COPPICE_BAD_SETTING, "a size from 4M", .settings = SETTINGS("log=off", "max_heap=lots"));
    REFUSED(COPPICE_BAD_SETTING, "name=value", .settings = SETTINGS("log"));
    REFUSED(COPPICE_BAD_ARGUMENT, "UTF-8", .settings = SETTINGS("log=\xff"));
    REFUSED(COPPICE_SYSTEM_ERROR, "no/such", .settings = SETTINGS("stats=no/such/folder"));
    REFUSED(COPPICE_BAD_ARGUMENT, "heap flag", .flags = 1 << 20);
    REFUSED(COPPICE_BAD_ARGUMENT, "low 3", .tag = 8);
    REFUSED(COPPICE_BAD_ARGUMENT, "distinct", .tag = 1, .ignored_bits = 1);
    coppice_heap *plain = coppice_heap_new(NULL);
    CHECK(plain);
    OK(coppice_heap_free(plain));
    OK(coppice_heap_free(NULL));
}

TEST(structs_of_older_and_newer_headers_work) {
    struct {
        coppice_type_spec known;
        size_t later;
    } spec = {{.name = "Old", .size = 16, .flags = 1 << 20}, 0};
    CHECK(coppice_define_sized(heap, &spec.known, offsetof(coppice_type_spec, flags)));
    spec.known.flags = 0;
    CHECK(coppice_define_sized(heap, &spec.known, sizeof spec));
    spec.later = 1;
    GIVES_NONE(coppice_define_sized(heap, &spec.known, sizeof spec), COPPICE_BAD_VERSION, "does not know");
    GIVES_NONE(coppice_define_sized(heap, &spec.known, 3), COPPICE_BAD_ARGUMENT, "size");

    struct {
        coppice_stats known;
        uint64_t later;
    } read = {{.limit = 1, .target = 1}, 1};
    OK(coppice_get_stats_sized(heap, &read.known, offsetof(coppice_stats, target)));
    CHECK(read.known.limit == 16 * MIB && read.known.target == 1);
    OK(coppice_get_stats_sized(heap, &read.known, sizeof read));
    CHECK(read.known.target > 1 && read.later == 0);
    FAILS(coppice_get_stats(heap, NULL), COPPICE_BAD_ARGUMENT, "stats");
    FAILS(coppice_get_stats(NULL, &read.known), COPPICE_BAD_ARGUMENT, "heap");
}

TEST(bad_types_are_explained) {
#define BAD_TYPE(text, ...) \
    GIVES_NONE(coppice_define(heap, &(coppice_type_spec){__VA_ARGS__}), COPPICE_BAD_ARGUMENT, text)
    BAD_TYPE("name", .size = 8);
    BAD_TYPE("covers the header", .name = "T");
    BAD_TYPE("covers the header", .name = "T", .size = 8, .element_size = 1);
    BAD_TYPE("multiple of 8", .name = "T", .size = 20, .element_size = 1);
    BAD_TYPE("4 GiB", .name = "T", .size = SIZE_MAX - 7);
    BAD_TYPE("`slots` is null", .name = "T", .size = 16, .slot_count = 1);
    BAD_TYPE("absurd", .name = "T", .size = 16, .slots = (size_t[]){8}, .slot_count = SIZE_MAX);
    BAD_TYPE("offset 0", .name = "T", .size = 16, .slots = (size_t[]){0}, .slot_count = 1);
    BAD_TYPE("offset 16", .name = "T", .size = 16, .slots = (size_t[]){16}, .slot_count = 1);
    BAD_TYPE("offset 0", .name = "T", .size = 16, .element_slots = (size_t[]){0}, .element_slot_count = 1);
    BAD_TYPE("slot_names", .name = "T", .size = 16, .slots = (size_t[]){8}, .slot_count = 1,
             .slot_names = (const char *[]){NULL});
    BAD_TYPE("type flag", .name = "T", .size = 8, .flags = 2);
    GIVES_NONE(coppice_define(heap, NULL), COPPICE_BAD_ARGUMENT, "null");
    GIVES_NONE(coppice_define(NULL, &(coppice_type_spec){.name = "T", .size = 8}), COPPICE_BAD_ARGUMENT, "heap");
}

typedef struct {
    coppice_header header;
    bool is_reference;
    void *either;
} Union;

static void trace_union(void *object, coppice_tracer *tracer) {
    Union *it = object;
    FAILS(coppice_visit(tracer, NULL), COPPICE_BAD_ARGUMENT, "slot");
    FAILS(coppice_visit(NULL, &it->either), COPPICE_BAD_ARGUMENT, "tracer");
    if (it->is_reference) OK(coppice_visit(tracer, &it->either));
}

static void trace_odd_items(void *object, coppice_tracer *tracer) {
    Vector *it = object;
    for (size_t at = 1; at < it->header.length; at += 2) OK(coppice_visit(tracer, &it->items[at]));
}

TEST(trace_callbacks_report_slots) {
    static int class;
    const coppice_type *record = coppice_define(heap, &(coppice_type_spec){
        .name = "Union", .size = sizeof(Union), .trace = trace_union, .data = &class});
    const coppice_type *array = coppice_define(heap, &(coppice_type_spec){
        .name = "Odd", .size = offsetof(Vector, items), .element_size = 8, .trace = trace_odd_items});
    build_list(&roots[0], 3);
    Union *holder = COPPICE_NEW(m, record, Union);
    holder->is_reference = true;
    holder->either = roots[0];
    roots[0] = holder;
    Vector *outer = coppice_alloc_array(m, array, 2);
    void *untraced = outer->items[0] = outer->items[1] = roots[0];
    roots[0] = outer;
    collect_every_way();

    outer = roots[0];
    holder = outer->items[1];
    CHECK(outer->items[0] == untraced && is_list(holder->either, 3));
    CHECK(coppice_type_of(holder) == record && record->data == &class && coppice_type_of(outer) == array);
    coppice_identity_hash(m, holder);
    CHECK(coppice_has_type(holder, record) && !coppice_has_type(holder, array));
    GIVES_NONE(coppice_type_of(coppice_queue_new(m)), COPPICE_OK, "");
    GIVES_NONE(coppice_type_of(NULL), COPPICE_BAD_ARGUMENT, "object");
}

static void hear(const coppice_collection *pause, void *data) {
    uint64_t *heard = data;
    CHECK(pause->id == *heard && pause->kind == (*heard ? COPPICE_FULL : COPPICE_SCAVENGE));
    CHECK(!strcmp(pause->cause, "Explicit") && strstr(pause->line, *heard ? "Pause Full" : "Pause Young"));
    CHECK(pause->workers == 1 && pause->pause_ns && pause->at_ns >= pause->pause_ns + pause->time_to_safepoint_ns);
    CHECK(pause->used_before && pause->used_after && pause->committed >= pause->used_after && pause->target);
    CHECK(pause->allocated >= 100 * sizeof(Cell) && pause->live == (*heard ? 100 * sizeof(Cell) : 0));
    CHECK(strstr(pause->counters, *heard ? "\"flip_count\":0," : "\"flip_count\":100,"));
    CHECK(strstr(pause->counters, "\"compact_groups\":[]"));
    /* It is outside, cannot end its caller's stay, and has what it leaves open ended for it. */
    CHECK(!coppice_current_mutator());
    FAILS(coppice_end_blocking(m), COPPICE_BAD_STATE, "not blocking");
    CHECK(coppice_enter(heap) && !coppice_begin_blocking(m));
    ++*heard;
}

TEST(statistics_count_what_happened) {
    restart((coppice_options){
        .flags = COPPICE_IGNORE_ENV,
        .settings = SETTINGS("max_heap=64M", "threads=1", "concurrent=off", "promote_in_place=off"),
    });
    static uint64_t heard;
    OK(coppice_on_collection(heap, hear, &heard));
    FAILS(coppice_on_collection(heap, NULL, NULL), COPPICE_BAD_ARGUMENT, "listener");
    build_list(&roots[0], 100);
    CHECK(stats().nursery == stats().used && stats().used);
    OK(coppice_collect(m, COPPICE_SCAVENGE));
    OK(coppice_collect(m, COPPICE_FULL));
    FAILS(coppice_collect(m, 9), COPPICE_BAD_ARGUMENT, "9 is not a known `kind`");

    coppice_stats now = stats();
    CHECK(heard == 2 && now.pauses == 2 && now.scavenges == 1 && now.fulls == 1 && !now.marks && !now.partials);
    CHECK(now.live == 100 * sizeof(Cell) && now.allocated >= now.live && now.old == now.used && !now.large);
    CHECK(now.max_pause_ns < now.total_pause_ns && now.committed >= now.used && now.side_tables);
    CHECK(coppice_pause_quantile(heap, 1) >= now.max_pause_ns);
    GIVES_NONE(coppice_pause_quantile(heap, 99), COPPICE_BAD_ARGUMENT, "fraction");
    char *counters = coppice_counters(heap);
    CHECK(strstr(counters, "\"flip_count\":100,") && strstr(counters, "\"phases_us\"") && strstr(counters, "weak_"));
    coppice_string_free(counters);
    coppice_string_free(NULL);

    CHECK(now.target > 8 * MIB);
    OK(coppice_set_soft_max_heap(heap, 8 * MIB));
    CHECK(stats().target <= 8 * MIB);
}

static void donate_from_elsewhere(void) {
    GIVES_NONE(coppice_idle(heap, 1), COPPICE_BAD_STATE, "in a heap");
}

TEST(donated_time_ends_a_mark) {
    restart((coppice_options){.flags = COPPICE_IGNORE_ENV, .settings = SETTINGS("concurrent=off")});
    build_list(&roots[0], 1000);
    OK(coppice_start_mark(m));
    CHECK(stats().marking && coppice_idle(heap, 0));
    CHECK(!coppice_idle(heap, COPPICE_FOREVER) && !stats().marking && stats().marks == 1);
    OK(coppice_start_mark(m));
    in_another_heap(donate_from_elsewhere);
    OK(coppice_begin_blocking(m));
    CHECK(!coppice_idle(heap, COPPICE_FOREVER) && stats().marks == 2);
    OK(coppice_end_blocking(m));
}
