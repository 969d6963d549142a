/* Entering, leaving, blocking, safepoints, and fork. */
#include "harness.h"

#include <sys/wait.h>
#include <unistd.h>

static coppice_mutator *first;

static void use_another_threads_mutator(void) {
    CHECK(m != first);
    FAILS(coppice_collect(first, COPPICE_FULL), COPPICE_BAD_STATE, "another thread's");
    FAILS(coppice_end_blocking(first), COPPICE_BAD_STATE, "not blocking");
}

TEST(calls_out_of_order_are_errors) {
    CHECK(coppice_current_mutator() == (first = m));
    GIVES_NONE(coppice_enter(heap), COPPICE_BAD_STATE, "in a heap");
    GIVES_NONE(coppice_enter(NULL), COPPICE_BAD_ARGUMENT, "heap");
    FAILS(coppice_safepoint(NULL), COPPICE_BAD_ARGUMENT, "mutator");
    FAILS(coppice_end_blocking(NULL), COPPICE_BAD_ARGUMENT, "mutator");
    FAILS(coppice_end_blocking(m), COPPICE_BAD_STATE, "not blocking");
    join(spawn(use_another_threads_mutator));

    cell(1);
    OK(coppice_begin_blocking(m));
    CHECK(!coppice_current_mutator());
    GIVES_NONE(COPPICE_NEW(m, cell_type, Cell), COPPICE_BAD_STATE, "blocking");
    FAILS(coppice_safepoint(m), COPPICE_BAD_STATE, "blocking");
    FAILS(coppice_begin_blocking(m), COPPICE_BAD_STATE, "blocking");
    FAILS(coppice_leave(m), COPPICE_BAD_STATE, "blocking");
    CHECK(coppice_enter(heap));
    FAILS(coppice_end_blocking(m), COPPICE_BAD_STATE, "entered again");
    OK(coppice_leave(m));
    OK(coppice_end_blocking(m));

    OK(coppice_leave(m));
    FAILS(coppice_leave(m), COPPICE_BAD_STATE, "has left");
    CHECK(m = coppice_enter(heap));
}

static atomic_bool stop;
static atomic_int running;

static void poll_until_stopped(void) {
    running++;
    while (!stop) {
        OK(coppice_safepoint(m));
        sched_yield();
    }
}

static void push_cells(void) {
    for (int count = 0; count < 25; count++) {
        Cell *new = cell(1);
        Cell **head = &((Cell *)roots[0])->next;
        uintptr_t expected = coppice_read_word(head);
        do new->next = (Cell *)expected;
        while (!coppice_compare_exchange(m, head, &expected, (uintptr_t)new));
        if (count % 10 == 0) collect_every_way();
    }
}

TEST(threads_share_a_list_while_another_only_polls) {
    roots[0] = cell(0);
    stop = false;
    pthread_t poller = spawn(poll_until_stopped), pushers[] = {spawn(push_cells), spawn(push_cells), spawn(push_cells)};
    for (size_t at = 0; at < 3; at++) join(pushers[at]);
    stop = true;
    join(poller);
    long sum = 0;
    for (Cell *at = roots[0]; at; at = at->next) sum += at->value;
    CHECK(sum == 75);
}

static void end_inside(void) {
    cell(1);
    pthread_exit(NULL);
}

static void end_blocking(void) {
    OK(coppice_begin_blocking(m));
    pthread_exit(NULL);
}

TEST(a_thread_that_ends_inside_holds_up_nothing) {
    restart((coppice_options){.flags = COPPICE_SCAN_STACKS});
    join(spawn(end_inside));
    join(spawn(end_blocking));
    join(spawn(collect_every_way));
    collect_every_way();
}

TEST(a_heap_lasts_until_its_last_thread_leaves) {
    coppice_heap *brief = coppice_heap_new(NULL);
    const coppice_type *type = coppice_define(brief, &(coppice_type_spec){.name = "T", .size = 8});
    OK(coppice_begin_blocking(m));
    coppice_mutator *last = coppice_enter(brief);
    OK(coppice_heap_free(brief));
    CHECK(coppice_alloc(last, type, 8) && !coppice_collect(last, COPPICE_FULL));
    OK(coppice_leave(last));
    OK(coppice_end_blocking(m));
}

static void await_child(pid_t child, int code) {
    int status;
    OK(coppice_begin_blocking(m));
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == code);
    OK(coppice_end_blocking(m));
}

static void keep_busy(void) {
    running++;
    while (!stop) {
        cell(0);
        OK(coppice_start_mark(m));
        sched_yield();
    }
}

static void work_after_exit(void) {
    CHECK(!coppice_current_mutator() && (m = coppice_enter(heap)));
    collect_every_way();
    CHECK(is_list(roots[0], 30));
    GIVES_NONE(coppice_enter(heap), COPPICE_BAD_STATE, "in a heap");
    _exit(42);
}

TEST(both_processes_go_on_after_a_fork) {
    FAILS(coppice_after_fork_in_parent(), COPPICE_BAD_STATE, "has not called");
    FAILS(coppice_after_fork_in_child(), COPPICE_BAD_STATE, "has not called");
    FAILS(coppice_before_fork(NULL, 1), COPPICE_BAD_ARGUMENT, "heaps");
    FAILS(coppice_before_fork((coppice_heap *[]){heap, NULL}, 2), COPPICE_BAD_ARGUMENT, "heap");
    build_list(&roots[0], 30);
    stop = running = 0;
    pthread_t others[] = {spawn(keep_busy), spawn(poll_until_stopped)};
    while (running < 2) OK(coppice_safepoint(m));
    for (int round = 0; round < 3; round++) {
        OK(coppice_start_mark(m));
        OK(coppice_before_fork((coppice_heap *[]){heap, heap}, 2));
        FAILS(coppice_before_fork(&heap, 1), COPPICE_BAD_STATE, "fork");
        GIVES_NONE(coppice_counters(heap), COPPICE_BAD_STATE, "fork");
        pid_t child = fork();
        OK(child ? coppice_after_fork_in_parent() : coppice_after_fork_in_child());
        if (!child) alarm(300);
        build_list(&roots[1], 10);
        join(spawn(collect_every_way));
        CHECK(is_list(roots[0], 30) && is_list(roots[1], 10));
        if (!child) {
            atexit(work_after_exit);
            exit(1);
        }
        await_child(child, 42);
    }
    stop = true;
    join(others[0]);
    join(others[1]);
}
