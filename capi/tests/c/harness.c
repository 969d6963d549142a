#include "harness.h"

#include <unistd.h>

coppice_heap *heap;
_Thread_local coppice_mutator *m;
const coppice_type *cell_type, *vector_type, *bytes_type;
void *roots[ROOTS];

static struct {
    const char *name;
    void (*run)(void);
} tests[128];
static size_t test_count;
static coppice_range *root_range;

void add_test(const char *name, void (*test)(void)) {
    CHECK(test_count < sizeof tests / sizeof *tests);
    tests[test_count].name = name;
    tests[test_count++].run = test;
}

void fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: failed: %s\nlast message: %s\n", file, line, condition, coppice_last_message());
    _exit(1);
}

static void stop(void) {
    if (!heap) return;
    OK(coppice_range_detach(m, root_range));
    OK(coppice_leave(m));
    OK(coppice_heap_free(heap));
}

void restart(coppice_options options) {
    stop();
    memset(roots, 0, sizeof roots);
    const char *const *small = SETTINGS("max_heap=16M");
    if (!options.settings) options.settings = small;
    CHECK(heap = coppice_heap_new(&options));
    cell_type = coppice_define(heap, &(coppice_type_spec){
        .name = "Cell", .size = sizeof(Cell),
        .slots = (size_t[]){offsetof(Cell, next)}, .slot_count = 1,
        .slot_names = (const char *[]){"next"}, .slot_numbers = (size_t[]){7},
    });
    vector_type = coppice_define(heap, &(coppice_type_spec){
        .name = "Vector", .size = offsetof(Vector, items),
        .element_size = sizeof(void *), .element_slots = (size_t[]){0}, .element_slot_count = 1,
    });
    bytes_type = coppice_define(heap, &(coppice_type_spec){
        .name = "Bytes", .size = offsetof(Bytes, bytes), .element_size = 1,
    });
    CHECK(cell_type && vector_type && bytes_type && (m = coppice_enter(heap)));
    CHECK(root_range = coppice_range_attach(m, roots, sizeof roots, COPPICE_PRECISE, "roots"));
}

Cell *cell(long value) {
    Cell *new = COPPICE_NEW(m, cell_type, Cell);
    CHECK(new && !new->next && !new->value);
    new->value = value;
    return new;
}

void build_list(void **root, long length) {
    *root = NULL;
    for (long value = 1; value <= length; value++) {
        Cell *new = cell(value);
        new->next = *root;
        *root = new;
    }
}

bool is_list(const Cell *head, long length) {
    for (; head && head->value == length; head = head->next) length--;
    return !head && !length;
}

void collect_every_way(void) {
    OK(coppice_collect(m, COPPICE_SCAVENGE));
    OK(coppice_collect(m, COPPICE_MARK));
    OK(coppice_collect(m, COPPICE_PARTIAL));
    OK(coppice_collect(m, COPPICE_FULL));
}

coppice_stats stats(void) {
    coppice_stats now;
    OK(coppice_get_stats(heap, &now));
    return now;
}

static void *run_in_heap(void *body) {
    void (*run)(void) = *(void (**)(void))body;
    free(body);
    CHECK(m = coppice_enter(heap));
    run();
    OK(coppice_leave(m));
    return NULL;
}

pthread_t spawn(void (*body)(void)) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, run_in_heap, memcpy(malloc(sizeof body), &body, sizeof body)));
    return thread;
}

void join(pthread_t thread) {
    OK(coppice_begin_blocking(m));
    CHECK(!pthread_join(thread, NULL));
    OK(coppice_end_blocking(m));
}

void in_another_heap(void (*body)(void)) {
    coppice_mutator *first = m;
    coppice_heap *other = coppice_heap_new(&(coppice_options){.settings = SETTINGS("max_heap=8M")});
    OK(coppice_begin_blocking(first));
    CHECK(m = coppice_enter(other));
    body();
    OK(coppice_leave(m));
    OK(coppice_heap_free(other));
    OK(coppice_end_blocking(m = first));
}

/* Runs the tests whose names contain the argument, or all. They write files in the current directory. */
int main(int argc, char **argv) {
    size_t passed = 0;
    for (size_t at = 0; at < test_count; at++) {
        if (argc > 1 && !strstr(tests[at].name, argv[1])) continue;
        fprintf(stderr, "%s\n", tests[at].name);
        alarm(300);
        restart((coppice_options){0});
        tests[at].run();
        passed++;
    }
    stop();
    printf("%zu passed\n", passed);
}
