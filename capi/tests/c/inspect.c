/* The walker, the census, snapshots and allocation sites. */
#include "harness.h"

static bool file_starts_with(const char *path, const char *start) {
    char read[16] = {0};
    FILE *file = fopen(path, "rb");
    CHECK(file && fread(read, 1, strlen(start), file) && !fclose(file));
    return !strcmp(read, start);
}

typedef struct {
    coppice_step step;
    size_t edges, seen, by_kind[16], by_root[16];
} Tally;

static coppice_step tally(const coppice_edge *edge, void *data) {
    Tally *it = data;
    GIVES_NONE(COPPICE_NEW(m, cell_type, Cell), COPPICE_BAD_STATE, "during a walk");
    it->edges++, it->seen += edge->seen, it->by_kind[edge->kind]++, it->by_root[edge->root]++;
    CHECK(!edge->source == (edge->root != COPPICE_FROM_OBJECT));
    if (edge->root == COPPICE_FROM_RANGE) CHECK(!strcmp(edge->name, "roots"));
    if (coppice_has_type(edge->target, cell_type))
        CHECK(!strcmp(edge->target_type_name, "Cell") && edge->target_size >= sizeof(Cell));
    if (edge->source && coppice_type_of(edge->source) == cell_type)
        CHECK(!strcmp(edge->name, "next") && edge->field_number == 7 && edge->element == SIZE_MAX);
    if (edge->source && coppice_type_of(edge->source) == vector_type)
        CHECK(edge->name[0] == '[' && ((const Vector *)edge->source)->items[edge->element] == edge->target);
    return it->step;
}

static Tally walk(void *start, size_t queue_slots, coppice_step step) {
    Tally found = {.step = step};
    OK(coppice_walk(m, start, queue_slots, tally, &found));
    return found;
}

TEST(a_walk_reports_each_edge_once) {
    build_list(&roots[1], 5);
    Vector *vector = roots[0] = coppice_alloc_array(m, vector_type, 3);
    vector->items[0] = vector->items[2] = roots[1];
    Tally all = walk(NULL, 0, COPPICE_FOLLOW), from = walk(roots[0], 1, COPPICE_FOLLOW);
    CHECK(all.edges == 8 && all.seen == 2 && all.by_root[COPPICE_FROM_RANGE] == 2);
    CHECK(from.edges == 6 && from.seen == 1 && from.by_kind[COPPICE_EDGE_STRONG] == 6);
    CHECK(walk(NULL, 0, COPPICE_SKIP).edges == 2 && walk(NULL, 0, COPPICE_STOP).edges == 1);
    FAILS(coppice_walk(m, NULL, 0, tally, &(Tally){.step = 3}), COPPICE_BAD_ARGUMENT, "coppice_step");
    FAILS(coppice_walk(m, NULL, 0, NULL, NULL), COPPICE_BAD_ARGUMENT, "callback");
    FAILS(coppice_walk(m, roots, 0, tally, NULL), COPPICE_BAD_ARGUMENT, "start");
}

static void do_nothing(coppice_mutator *finalizing, void *object, void *data) {
    (void)finalizing, (void)object, (void)data;
}

static void visit_data(void *slot, coppice_tracer *tracer) {
    OK(coppice_visit(tracer, slot));
}

__attribute__((noinline)) static Tally walk_with_a_local(void *object) {
    void *volatile local = object;
    Tally found = walk(NULL, 0, COPPICE_FOLLOW);
    CHECK(local);
    return found;
}

TEST(a_walk_names_every_kind_of_edge_and_root) {
    restart((coppice_options){.flags = COPPICE_MANUAL_FINALIZERS});
    OK(coppice_add_finalizer(m, cell(0), do_nothing, NULL));
    OK(coppice_collect(m, COPPICE_FULL));
    void *fixed = coppice_alloc_placed(m, cell_type, 0, COPPICE_FIXED);
    coppice_alloc_placed(m, cell_type, 0, COPPICE_PERMANENT);
    for (coppice_strength strength = COPPICE_SOFT; strength <= COPPICE_PHANTOM; strength++)
        roots[strength] = coppice_reference_new(m, strength, fixed, NULL, NULL);
    roots[3] = coppice_ephemeron_new(m, fixed, fixed);
    OK(coppice_add_finalizer(m, fixed, do_nothing, NULL));
    OK(coppice_register_synchronizer(m, fixed));
    coppice_pin *pin = coppice_pin_new(m, fixed);
    coppice_weak_root *weak = coppice_weak_root_new(m, fixed);
    coppice_monitor *monitor = coppice_monitor_new(m, fixed);
    coppice_root_source *source = coppice_root_source_add(m, visit_data, &fixed, "source");
    coppice_set_stack_base(m, __builtin_frame_address(0));

    Tally found = walk_with_a_local(fixed);
    for (int kind = COPPICE_EDGE_STRONG; kind <= COPPICE_EDGE_EPHEMERON_VALUE; kind++) CHECK(found.by_kind[kind]);
    for (int root = COPPICE_FROM_OBJECT; root <= COPPICE_FROM_SYNCHRONIZER; root++) CHECK(found.by_root[root]);
    coppice_set_stack_base(m, NULL);
    OK(coppice_root_source_remove(m, source));
    coppice_pin_free(pin);
    coppice_weak_root_free(weak);
    coppice_monitor_free(monitor);
}

static void print_type(const coppice_type_count *row, void *text) {
    sprintf(strchr(text, 0), "%s %zu %zu;", row->name, row->objects, row->bytes);
}

TEST(the_census_chains_and_snapshots_show_what_lives) {
    build_list(&roots[0], 4);
    coppice_root *root = coppice_root_new(m, roots[0], "the list");
    coppice_weak_root *last = coppice_weak_root_new(m, ((Cell *)roots[0])->next->next->next);
    roots[0] = coppice_alloc_array(m, bytes_type, 8);
    cell(0);
    char text[100] = "";
    OK(coppice_census(m, print_type, text));
    CHECK(!strcmp(text, "Cell 4 96;Bytes 1 24;"));
    char *chain = coppice_why_alive(m, last);
    CHECK(!strcmp(chain, "root (the list)\n  -> Cell (24 bytes)\n  next -> Cell (24 bytes), 3 times"));
    coppice_string_free(chain);
    OK(coppice_write_snapshot(m, "test.heapsnapshot"));
    CHECK(file_starts_with("test.heapsnapshot", "{\"snapshot\""));

    coppice_root_free(root);
    GIVES_NONE(coppice_why_alive(m, last), COPPICE_OK, "");
    GIVES_NONE(coppice_why_alive(m, NULL), COPPICE_BAD_ARGUMENT, "object");
    FAILS(coppice_census(m, NULL, NULL), COPPICE_BAD_ARGUMENT, "callback");
    FAILS(coppice_write_snapshot(m, "no/such/folder"), COPPICE_SYSTEM_ERROR, "no/such/folder");
    FAILS(coppice_write_snapshot(m, NULL), COPPICE_BAD_ARGUMENT, "path");
    coppice_weak_root_free(last);
}

static coppice_site *outer, *inner;

static size_t list_frames(const coppice_site **frames, size_t capacity, void *data) {
    CHECK(capacity >= 3 && data == &outer);
    FAILS(coppice_set_site(m, NULL), COPPICE_BAD_STATE, "listing frames");
    frames[0] = NULL, frames[1] = inner, frames[2] = outer;
    return 3;
}

static void allocate_two(coppice_mutator *given, void *data) {
    CHECK(given == m && data == &outer);
    FAILS(coppice_leave(m), COPPICE_BAD_STATE, "callback");
    build_list(&roots[0], 2);
}

static void print_site(const coppice_site_count *row, void *text) {
    sprintf(strchr(text, 0), "%s %s:%u %s %d %d;", row->name, row->file, row->line, row->type_name, (int)row->count,
            (int)row->bytes);
}

static void use_a_foreign_site(void) {
    FAILS(coppice_set_site(m, outer), COPPICE_BAD_ARGUMENT, "another heap");
}

TEST(inline_allocations_are_charged_to_sites) {
    FAILS(coppice_write_profile(heap, "test.pb.gz"), COPPICE_BAD_STATE, "records no allocations");
    restart((coppice_options){.settings = SETTINGS("count_allocations=on")});
    outer = coppice_site_new(heap, "main", "a.lox", 1);
    inner = coppice_site_new(heap, "make", "b.lox", 2);
    OK(coppice_set_site(m, outer));
    build_list(&roots[0], 5);
    OK(coppice_set_site(m, NULL));
    OK(coppice_with_stack(m, list_frames, allocate_two, &outer));
    char text[200] = "";
    OK(coppice_allocation_sites(heap, print_site, text));
    CHECK(!strcmp(text, "main a.lox:1 Cell 5 120;make b.lox:2 Cell 2 48;"));
    OK(coppice_write_profile(heap, "test.pb.gz"));
    CHECK(file_starts_with("test.pb.gz", "\x1f\x8b"));

    in_another_heap(use_a_foreign_site);
    GIVES_NONE(coppice_site_new(heap, NULL, "", 0), COPPICE_BAD_ARGUMENT, "name");
    FAILS(coppice_with_stack(m, list_frames, NULL, NULL), COPPICE_BAD_ARGUMENT, "body");
    FAILS(coppice_allocation_sites(heap, NULL, NULL), COPPICE_BAD_ARGUMENT, "callback");
    coppice_site_free(outer);
    coppice_site_free(inner);
}
