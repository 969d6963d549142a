/* References, weak tables, finalizers and monitors. */
#include "harness.h"

TEST(references_clear_and_join_their_queue) {
    enum { QUEUE, REFERENT, SOFT, WEAK, PHANTOM, DROPPED };
    roots[QUEUE] = coppice_queue_new(m);
    roots[REFERENT] = cell(1);
    roots[SOFT] = coppice_reference_new(m, COPPICE_SOFT, cell(2), NULL, NULL);
    Cell *token = cell(3);
    roots[WEAK] = coppice_reference_new(m, COPPICE_WEAK, roots[REFERENT], roots[QUEUE], token);
    roots[PHANTOM] = coppice_reference_new(m, COPPICE_PHANTOM, roots[REFERENT], roots[QUEUE], NULL);
    roots[DROPPED] = coppice_reference_new(m, COPPICE_WEAK, roots[REFERENT], roots[QUEUE], NULL);
    OK(coppice_reference_clear(m, roots[DROPPED]));
    OK(coppice_collect(m, COPPICE_FULL));
    CHECK(((Cell *)coppice_reference_get(m, roots[SOFT]))->value == 2);
    CHECK(coppice_reference_get(m, roots[WEAK]) == roots[REFERENT] && !coppice_reference_get(m, roots[PHANTOM]));
    CHECK(!coppice_reference_is_cleared(m, roots[PHANTOM]) && coppice_reference_is_cleared(m, roots[DROPPED]));
    GIVES_NONE(coppice_queue_poll(m, roots[QUEUE], 1000), COPPICE_OK, "");

    roots[REFERENT] = NULL;
    pthread_t collector = spawn(collect_every_way);
    roots[DROPPED] = coppice_queue_poll(m, roots[QUEUE], COPPICE_FOREVER);
    join(collector);
    void *first = roots[DROPPED], *second = coppice_queue_poll(m, roots[QUEUE], 0);
    CHECK(first == roots[WEAK] ? second == roots[PHANTOM] : first == roots[PHANTOM] && second == roots[WEAK]);
    CHECK(!coppice_queue_poll(m, roots[QUEUE], 0) && !coppice_reference_get(m, roots[WEAK]));
    CHECK(((Cell *)coppice_reference_token(m, roots[WEAK]))->value == 3);
}

TEST(an_object_of_the_wrong_kind_is_an_error) {
    roots[0] = cell(1);
    roots[1] = coppice_ephemeron_new(m, roots[0], NULL);
    void *plain = roots[0], *ephemeron = roots[1];
    GIVES_NONE(coppice_reference_new(m, 3, plain, NULL, NULL), COPPICE_BAD_ARGUMENT, "strength");
    GIVES_NONE(coppice_reference_new(m, COPPICE_WEAK, NULL, NULL, NULL), COPPICE_BAD_ARGUMENT, "referent");
    GIVES_NONE(coppice_reference_new(m, COPPICE_WEAK, plain, plain, NULL), COPPICE_BAD_ARGUMENT, "`queue` is a \"Cell");
    GIVES_NONE(coppice_reference_get(m, plain), COPPICE_BAD_ARGUMENT, "Cell");
    GIVES_NONE(coppice_reference_is_cleared(m, plain), COPPICE_BAD_ARGUMENT, "Cell");
    FAILS(coppice_reference_clear(m, ephemeron), COPPICE_BAD_ARGUMENT, "Ephemeron");
    GIVES_NONE(coppice_reference_token(m, ephemeron), COPPICE_BAD_ARGUMENT, "Ephemeron");
    GIVES_NONE(coppice_queue_poll(m, ephemeron, 0), COPPICE_BAD_ARGUMENT, "Ephemeron");
    GIVES_NONE(coppice_ephemeron_get(m, plain), COPPICE_BAD_ARGUMENT, "Cell");
    GIVES_NONE(coppice_ephemeron_set(m, ephemeron, roots), COPPICE_BAD_ARGUMENT, "held");
    GIVES_NONE(coppice_weak_map_get(m, ephemeron, plain), COPPICE_BAD_ARGUMENT, "map");
    GIVES_NONE(coppice_weak_map_insert(m, plain, plain, plain), COPPICE_BAD_ARGUMENT, "map");
    GIVES_NONE(coppice_weak_map_remove(m, plain, plain), COPPICE_BAD_ARGUMENT, "map");
    GIVES_NONE(coppice_weak_map_entries(m, plain, NULL, NULL, 0), COPPICE_BAD_ARGUMENT, "map");
}

TEST(an_ephemeron_holds_its_value_while_its_key_lives) {
    roots[0] = cell(1);
    Cell *held = cell(2);
    held->next = roots[0];
    roots[1] = coppice_ephemeron_new(m, roots[0], held);
    collect_every_way();
    CHECK(coppice_reference_get(m, roots[1]) == roots[0] && is_list(coppice_ephemeron_get(m, roots[1]), 2));
    CHECK(coppice_ephemeron_set(m, roots[1], roots[0]) && coppice_ephemeron_get(m, roots[1]) == roots[0]);
    roots[0] = NULL;
    OK(coppice_collect(m, COPPICE_FULL));
    CHECK(coppice_reference_is_cleared(m, roots[1]) && !coppice_ephemeron_get(m, roots[1]));
    GIVES_NONE(coppice_ephemeron_set(m, roots[1], NULL), COPPICE_OK, "");
}

TEST(a_weak_map_forgets_dead_keys) {
    roots[0] = coppice_weak_map_new(m);
    build_list(&roots[1], 20);
    for (roots[2] = roots[1]; roots[2]; roots[2] = ((Cell *)roots[2])->next) {
        Cell *held = cell(-((Cell *)roots[2])->value);
        GIVES_NONE(coppice_weak_map_insert(m, roots[0], roots[2], held), COPPICE_OK, "");
    }
    CHECK(coppice_weak_map_entries(m, roots[0], NULL, NULL, 0) == 20);
    while (((Cell *)roots[1])->value > 4) roots[1] = ((Cell *)roots[1])->next;
    collect_every_way();

    void *keys[5] = {0}, *held[5] = {0};
    CHECK(coppice_weak_map_entries(m, roots[0], keys, held, 3) == 4 && !keys[3] && !held[3]);
    for (size_t at = 0; at < 3; at++)
        CHECK(((Cell *)held[at])->value == -((Cell *)keys[at])->value && coppice_weak_map_get(m, roots[0], keys[at]) == held[at]);
    GIVES_NONE(coppice_weak_map_entries(m, roots[0], keys, NULL, 1), COPPICE_BAD_ARGUMENT, "buffer");
    CHECK(((Cell *)coppice_weak_map_insert(m, roots[0], roots[1], roots[1]))->value == -4);
    CHECK(coppice_weak_map_remove(m, roots[0], roots[1]) == roots[1] && !coppice_weak_map_get(m, roots[0], roots[1]));
}

static bool has_value(const void *object, const void *value) {
    FAILS(coppice_safepoint_slow(m), COPPICE_BAD_STATE, "in a comparison");
    return ((const Cell *)object)->value == *(const long *)value;
}

TEST(an_intern_table_has_one_object_for_equal_contents) {
    coppice_intern_table *table = coppice_intern_table_new(m);
    for (long value = 0; value < 4; value++) {
        GIVES_NONE(coppice_intern(m, table, 1, has_value, &value, NULL), COPPICE_OK, "");
        roots[value] = cell(value);
        CHECK(coppice_intern(m, table, 1, has_value, &value, roots[value]) == roots[value]);
    }
    roots[0] = roots[2] = NULL;
    collect_every_way();
    Cell *twin = cell(3);
    CHECK(coppice_intern(m, table, 1, has_value, &(long){3}, twin) == roots[3]);
    CHECK(coppice_intern(m, table, 1, has_value, &(long){1}, NULL) == roots[1]);
    CHECK(!coppice_intern(m, table, 1, has_value, &(long){2}, NULL) && coppice_intern_table_count(m, table) == 2);
    GIVES_NONE(coppice_intern(m, table, 1, NULL, NULL, NULL), COPPICE_BAD_ARGUMENT, "equal");
    GIVES_NONE(coppice_intern_table_count(m, NULL), COPPICE_BAD_ARGUMENT, "table");
    coppice_intern_table_free(table);
}

static atomic_long finalized;

static void add_value(coppice_mutator *finalizing, void *object, void *weight) {
    /* Nothing but a local variable holds this, and `object` stays where it is. */
    Cell *scratch = COPPICE_NEW(finalizing, cell_type, Cell);
    scratch->value = *(long *)weight;
    OK(coppice_collect(finalizing, COPPICE_FULL));
    finalized += scratch->value * ((Cell *)object)->value;
    FAILS(coppice_leave(finalizing), COPPICE_BAD_STATE, "callback");
    OK(coppice_begin_blocking(finalizing));
}

static void resurrect(coppice_mutator *finalizing, void *object, void *root) {
    CHECK(coppice_current_mutator() == finalizing);
    *(void **)root = object;
}

TEST(finalizers_run_once_in_each_mode) {
    static long one = 1, hundred = 100;
    const coppice_options modes[] = {{0}, {.settings = SETTINGS("concurrent=off")}, {.flags = COPPICE_MANUAL_FINALIZERS}};
    for (size_t mode = 0; mode < 3; mode++) {
        restart(modes[mode]);
        finalized = 0;
        const coppice_type *type = coppice_define(heap, &(coppice_type_spec){
            .name = "File", .size = sizeof(Cell), .finalizer = add_value, .data = &one});
        build_list(&roots[0], 3);
        OK(coppice_add_finalizer(m, roots[0], resurrect, &roots[1]));
        OK(coppice_add_finalizer(m, roots[0], add_value, &hundred));
        FAILS(coppice_add_finalizer(m, roots[0], NULL, NULL), COPPICE_BAD_ARGUMENT, "finalizer");
        for (long value = 1; value <= 4; value++) COPPICE_NEW(m, type, Cell)->value = value;
        roots[0] = NULL;
        OK(coppice_collect(m, COPPICE_FULL));
        CHECK(!modes[mode].flags || !finalized);
        OK(coppice_run_finalizers(m));
        CHECK(finalized == 310 && is_list(roots[1], 3));
        roots[1] = NULL;
        OK(coppice_collect(m, COPPICE_FULL));
        OK(coppice_run_finalizers(m));
        CHECK(finalized == 310 && !roots[1]);
    }
}

static void free_external(coppice_mutator *finalizing, void *object, void *external) {
    (void)finalizing, (void)object;
    coppice_external_free(external);
}

TEST(external_memory_starts_collections) {
    restart((coppice_options){.flags = COPPICE_IGNORE_ENV});
    coppice_external *declared = coppice_external_new(m, 1000);
    CHECK(stats().external == 1000);
    coppice_external_free(declared);
    for (int count = 0; count < 500; count++) {
        Cell *wrapper = cell(0);
        OK(coppice_add_finalizer(m, wrapper, free_external, coppice_external_new(m, MIB)));
    }
    CHECK(stats().scavenges > 0);
    OK(coppice_collect(m, COPPICE_FULL));
    OK(coppice_run_finalizers(m));
    CHECK(stats().external == 0);
}

static int waiting, woken;

static void wait_on_first_root(void) {
    coppice_monitor *monitor = coppice_monitor_new(m, roots[0]);
    OK(coppice_monitor_lock(m, monitor));
    waiting++;
    woken += coppice_monitor_wait(m, monitor, COPPICE_FOREVER);
    OK(coppice_monitor_unlock(monitor));
    coppice_monitor_free(monitor);
}

static void fail_to_lock(void) {
    coppice_monitor *monitor = coppice_monitor_new(m, roots[0]);
    GIVES_NONE(coppice_monitor_try_lock(monitor), COPPICE_OK, "");
    FAILS(coppice_monitor_unlock(monitor), COPPICE_NOT_OWNER, "does not hold");
    FAILS(coppice_monitor_notify_one(monitor), COPPICE_NOT_OWNER, "does not hold");
    FAILS(coppice_monitor_notify_all(monitor), COPPICE_NOT_OWNER, "does not hold");
    GIVES_NONE(coppice_monitor_wait(m, monitor, 0), COPPICE_NOT_OWNER, "does not hold");
    coppice_monitor_free(monitor);
}

TEST(a_monitor_locks_waits_and_notifies_across_moves) {
    coppice_monitor *monitor = coppice_monitor_new(m, roots[0] = cell(0));
    pthread_t waiters[] = {spawn(wait_on_first_root), spawn(wait_on_first_root), spawn(wait_on_first_root)};
    CHECK(coppice_monitor_try_lock(monitor) || !coppice_monitor_lock(m, monitor));
    while (waiting < 3) CHECK(!coppice_monitor_wait(m, monitor, 1000000));
    collect_every_way();
    join(spawn(fail_to_lock));
    OK(coppice_monitor_notify_one(monitor));
    while (!woken) coppice_monitor_wait(m, monitor, 1000000);
    CHECK(!coppice_monitor_wait(m, monitor, 1000000) && woken == 1 && coppice_monitor_try_lock(monitor));
    OK(coppice_monitor_notify_all(monitor));
    OK(coppice_monitor_unlock(monitor));
    OK(coppice_monitor_unlock(monitor));
    for (size_t at = 0; at < 3; at++) join(waiters[at]);
    CHECK(woken == 3);
    FAILS(coppice_monitor_lock(m, NULL), COPPICE_BAD_ARGUMENT, "monitor");
    coppice_monitor_free(monitor);
}

TEST(synchronizers_are_listed_until_they_die) {
    OK(coppice_register_synchronizer(m, roots[0] = cell(0)));
    OK(coppice_register_synchronizer(m, roots[1] = cell(1)));
    CHECK(coppice_synchronizers(m, NULL, 0) == 2);
    roots[0] = NULL;
    OK(coppice_collect(m, COPPICE_FULL));
    void *listed[2];
    CHECK(coppice_synchronizers(m, listed, 2) == 1 && listed[0] == roots[1]);
}
