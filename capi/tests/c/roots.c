/* Handles, ranges, root sources and native stacks. */
#include "harness.h"

#include <ucontext.h>

static coppice_root *root;
static coppice_weak_root *weak;
static coppice_range *range;
static coppice_root_source *source;

static void use_foreign_handles(void) {
    GIVES_NONE(coppice_root_get(m, root), COPPICE_BAD_ARGUMENT, "another heap");
    GIVES_NONE(coppice_weak_root_get(m, weak), COPPICE_BAD_ARGUMENT, "another heap");
}

TEST(handles_keep_and_follow_objects) {
    build_list(&roots[0], 3);
    Cell *pinned = roots[0];
    coppice_pin *pin = coppice_pin_new(m, pinned);
    roots[0] = NULL;
    root = coppice_root_new(m, cell(7), NULL);
    weak = coppice_weak_root_new(m, coppice_root_get(m, root));
    coppice_weak_root *was_pinned = coppice_weak_root_new(m, pinned);
    collect_every_way();
    Cell *kept = coppice_root_get(m, root);
    CHECK(kept->value == 7 && coppice_weak_root_get(m, weak) == kept && !coppice_weak_root_is_cleared(weak));
    CHECK(coppice_weak_root_get(m, was_pinned) == pinned && is_list(pinned, 3));
    in_another_heap(use_foreign_handles);

    coppice_root_free(root);
    coppice_pin_free(pin);
    OK(coppice_collect(m, COPPICE_FULL));
    GIVES_NONE(coppice_weak_root_get(m, weak), COPPICE_OK, "");
    CHECK(coppice_weak_root_is_cleared(weak) && coppice_weak_root_is_cleared(was_pinned));

    GIVES_NONE(coppice_root_new(m, NULL, NULL), COPPICE_BAD_ARGUMENT, "object");
    GIVES_NONE(coppice_pin_new(m, roots), COPPICE_BAD_ARGUMENT, "object");
    GIVES_NONE(coppice_root_get(m, NULL), COPPICE_BAD_ARGUMENT, "root");
    GIVES_NONE(coppice_weak_root_is_cleared(NULL), COPPICE_BAD_ARGUMENT, "root");
    coppice_root_free(NULL);
    root = coppice_root_new(m, cell(1), "outlives its heap");
    restart((coppice_options){0});
    coppice_root_free(root);
    coppice_weak_root_free(weak);
    coppice_weak_root_free(was_pinned);
}

static void trace_one(void *slot, coppice_tracer *tracer) {
    if (m) FAILS(coppice_collect(m, COPPICE_FULL), COPPICE_BAD_STATE, "by a root source");
    OK(coppice_visit(tracer, slot));
}

static void remove_from_elsewhere(void) {
    FAILS(coppice_range_reattach(m, range, NULL, 0), COPPICE_BAD_ARGUMENT, "another heap");
    FAILS(coppice_range_detach(m, range), COPPICE_BAD_ARGUMENT, "another heap");
    FAILS(coppice_root_source_remove(m, source), COPPICE_BAD_ARGUMENT, "another heap");
}

TEST(ranges_and_sources_are_roots_until_removed) {
    void *small[1] = {0}, *large[2] = {0}, *reported = NULL;
    range = coppice_range_attach(m, small, sizeof small, COPPICE_CONSERVATIVE, NULL);
    source = coppice_root_source_add(m, trace_one, &reported, NULL);
    build_list(&reported, 3);
    Cell *held = cell(9);
    small[0] = &held->value;
    coppice_weak_root *watch[] = {coppice_weak_root_new(m, held), coppice_weak_root_new(m, reported)};
    collect_every_way();
    large[1] = small[0];
    small[0] = NULL;
    OK(coppice_range_reattach(m, range, large, sizeof large));
    collect_every_way();
    CHECK(coppice_weak_root_get(m, watch[0]) == held && held->value == 9 && is_list(reported, 3));

    in_another_heap(remove_from_elsewhere);
    OK(coppice_range_detach(m, range));
    OK(coppice_root_source_remove(m, source));
    OK(coppice_collect(m, COPPICE_FULL));
    for (size_t at = 0; at < 2; at++) {
        CHECK(coppice_weak_root_is_cleared(watch[at]));
        coppice_weak_root_free(watch[at]);
    }

    GIVES_NONE(coppice_range_attach(m, NULL, 8, COPPICE_PRECISE, NULL), COPPICE_BAD_ARGUMENT, "start");
    GIVES_NONE(coppice_range_attach(m, large, 9, COPPICE_PRECISE, NULL), COPPICE_BAD_ARGUMENT, "whole words");
    GIVES_NONE(coppice_range_attach(m, large, SIZE_MAX - 7, COPPICE_PRECISE, NULL), COPPICE_BAD_ARGUMENT, "end");
    GIVES_NONE(coppice_range_attach(m, large, 8, 2, NULL), COPPICE_BAD_ARGUMENT, "scanning");
    GIVES_NONE(coppice_root_source_add(m, NULL, NULL, NULL), COPPICE_BAD_ARGUMENT, "trace");
    FAILS(coppice_range_detach(m, NULL), COPPICE_BAD_ARGUMENT, "range");
    FAILS(coppice_root_source_remove(m, NULL), COPPICE_BAD_ARGUMENT, "source");
}

/* Every cell of the list is in a local variable, and in nothing else. */
static Cell *build_in_locals(long length) {
    if (!length) {
        collect_every_way();
        return NULL;
    }
    Cell *head = cell(length), *tail = build_in_locals(length - 1);
    OK(coppice_write(m, &head->next, tail));
    return head;
}

static void keep_locals(void) {
    CHECK(is_list(build_in_locals(20), 20));
}

TEST(locals_are_roots_on_every_thread_and_while_blocking) {
    restart((coppice_options){.flags = COPPICE_SCAN_STACKS});
    Cell *list = build_in_locals(20);
    pthread_t threads[] = {spawn(keep_locals), spawn(keep_locals)};
    join(threads[0]);
    join(threads[1]);
    /* A nested stay must leave the outer one's stack scanned. */
    OK(coppice_begin_blocking(m));
    CHECK(coppice_enter(heap) == m);
    keep_locals();
    OK(coppice_leave(m));
    CHECK(!pthread_join(spawn(keep_locals), NULL));
    OK(coppice_end_blocking(m));
    collect_every_way();
    CHECK(is_list(list, 20));
}

static ucontext_t caller, coroutine;
static _Alignas(16) char coroutine_stack[1 << 20];

static void run_coroutine(void) {
    CHECK(!coppice_set_stack_base(m, coroutine_stack + sizeof coroutine_stack));
    Cell *list = build_in_locals(10);
    CHECK(coppice_set_stack_base(m, NULL) == coroutine_stack + sizeof coroutine_stack);
    swapcontext(&coroutine, &caller);
    CHECK(is_list(list, 10));

    coppice_heap *scanning = coppice_heap_new(&(coppice_options){.flags = COPPICE_SCAN_STACKS});
    OK(coppice_begin_blocking(m));
    GIVES_NONE(coppice_enter(scanning), COPPICE_SYSTEM_ERROR, "not on its own stack");
    OK(coppice_end_blocking(m));
    OK(coppice_heap_free(scanning));
}

TEST(a_coroutine_keeps_its_locals) {
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = coroutine_stack, .ss_size = sizeof coroutine_stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, run_coroutine, 0);
    swapcontext(&caller, &coroutine);
    range = coppice_range_attach(m, coroutine_stack, sizeof coroutine_stack, COPPICE_CONSERVATIVE, "stack");
    coppice_range *registers = coppice_range_attach(m, &coroutine, sizeof coroutine, COPPICE_CONSERVATIVE, NULL);
    collect_every_way();
    build_list(&roots[0], 20);
    swapcontext(&caller, &coroutine);
    OK(coppice_range_detach(m, range));
    OK(coppice_range_detach(m, registers));
}

enum { TABLE = 1000, PART = 100 };
static void *table[TABLE];
static int parts_traced;

static void trace_part(void *data, size_t part, coppice_tracer *tracer) {
    CHECK(data == table);
    parts_traced++;
    for (size_t at = 0; at < PART; at++) coppice_visit(tracer, &table[part * PART + at]);
}

TEST(a_tracked_range_follows_what_is_announced) {
    coppice_tracked_range *tracked = coppice_tracked_range_attach(m, table, sizeof table / 2, COPPICE_PRECISE, "table");
    table[300] = cell(1);
    OK(coppice_tracked_range_changed(m, tracked, 300, 1));
    collect_every_way();
    table[TABLE - 1] = cell(2);
    FAILS(coppice_tracked_range_changed(m, tracked, TABLE - 1, 1), COPPICE_BAD_ARGUMENT, "end");
    OK(coppice_tracked_range_reattach(m, tracked, table, sizeof table));
    collect_every_way();
    CHECK(((Cell *)table[300])->value == 1 && ((Cell *)table[TABLE - 1])->value == 2 && stats().side_memory > 0);
    FAILS(coppice_tracked_range_changed(m, tracked, 1, SIZE_MAX), COPPICE_BAD_ARGUMENT, "end");
    OK(coppice_tracked_range_detach(m, tracked));
    FAILS(coppice_tracked_range_detach(m, NULL), COPPICE_BAD_ARGUMENT, "range");
}

TEST(a_source_in_parts_is_asked_for_those_that_are_announced) {
    memset(table, 0, sizeof table);
    coppice_root_parts *parts = coppice_root_parts_add(m, trace_part, table, NULL);
    collect_every_way();
    CHECK(parts_traced == 0);
    table[7 * PART] = cell(7);
    OK(coppice_root_parts_changed(m, parts, 7, 1));
    collect_every_way();
    CHECK(parts_traced > 0 && ((Cell *)table[7 * PART])->value == 7);
    FAILS(coppice_root_parts_changed(m, parts, (size_t)1 << 28, 1), COPPICE_BAD_ARGUMENT, "too high");
    GIVES_NONE(coppice_root_parts_add(m, NULL, NULL, NULL), COPPICE_BAD_ARGUMENT, "trace");
    OK(coppice_root_parts_remove(m, parts));
}

TEST(long_fills_and_copies_follow_their_objects) {
    enum { LENGTH = 40000 };
    const size_t items = offsetof(Vector, items);
    roots[0] = coppice_alloc_array(m, vector_type, LENGTH);
    roots[1] = coppice_alloc_array(m, vector_type, LENGTH);
    roots[2] = cell(5);
    OK(coppice_fill_in_steps(m, roots[0], items, LENGTH - 1, (uintptr_t)roots[2]));
    OK(coppice_copy_in_steps(m, roots[1], items + sizeof(void *), roots[0], items, LENGTH - 1));
    collect_every_way();
    for (size_t at = 0; at < LENGTH; at++) CHECK(((Vector *)roots[1])->items[at] == (at ? roots[2] : NULL));
    FAILS(coppice_fill_in_steps(m, roots[0], items, LENGTH + 1, 0), COPPICE_BAD_ARGUMENT, "within");
    FAILS(coppice_copy_in_steps(m, roots[0], items, roots[1], items + 1, 1), COPPICE_BAD_ARGUMENT, "within");
}
