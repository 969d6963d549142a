/* Two of the collector's benchmarks, with conservative stack roots: a local variable is all that an object needs.
 *
 *     cc -O2 workloads.c $(pkg-config --cflags --libs coppice-static) -o workloads
 *     ./workloads trees|splay [--quick]
 *
 * It exits with 1 if the checksum is wrong. */
#define _POSIX_C_SOURCE 200809L
#include <coppice.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct Node {
    coppice_header header;
    struct Node *left, *right;
    uint64_t value;
} Node;

typedef struct Entry {
    coppice_header header;
    struct Entry *left, *right;
    Node *payload;
    int64_t key;
} Entry;

typedef struct {
    coppice_array_header header;
    uint64_t items[];
} Words;

#define GOLDEN UINT64_C(0x9E3779B97F4A7C15)
enum { MAX_GAPS = 1 << 16, TICK_DEPTH = 14, PAYLOAD_DEPTH = 4 };

static coppice_mutator *m;
static const coppice_type *node_type, *entry_type, *words_type;
static uint64_t state, hash, last_tick, gaps[MAX_GAPS];
static size_t gap_count;

static void *checked(void *result) {
    if (!result) {
        fprintf(stderr, "%s\n", coppice_last_message());
        exit(1);
    }
    return result;
}

static uint64_t next(void) {
    uint64_t z = state += GOLDEN;
    z = (z ^ z >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ z >> 27) * UINT64_C(0x94D049BB133111EB);
    return z ^ z >> 31;
}

static void fold(uint64_t x) {
    hash = ((hash << 23 | hash >> 41) ^ x) * GOLDEN;
}

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Records the time since the last tick. It also polls, for the loops that do not allocate. */
static void tick(void) {
    coppice_safepoint(m);
    uint64_t now = now_ns();
    if (gap_count < MAX_GAPS) gaps[gap_count++] = now - last_tick;
    last_tick = now;
}

static inline Node *node(Node *left, Node *right, uint64_t value) {
    Node *new = checked(COPPICE_NEW(m, node_type, Node));
    new->left = left;
    new->right = right;
    new->value = value;
    return new;
}

static Node *bottom_up(int depth, uint64_t value) {
    if (depth == 0) return node(NULL, NULL, value);
    if (depth == TICK_DEPTH) tick();
    Node *left = bottom_up(depth - 1, 2 * value), *right = bottom_up(depth - 1, 2 * value + 1);
    return node(left, right, value);
}

static void populate(Node *parent, int depth) {
    if (depth == 0) return;
    if (depth == TICK_DEPTH) tick();
    coppice_write(m, &parent->left, node(NULL, NULL, 2 * parent->value));
    coppice_write(m, &parent->right, node(NULL, NULL, 2 * parent->value + 1));
    populate(parent->left, depth - 1);
    populate(parent->right, depth - 1);
}

static Node *top_down(int depth, uint64_t value) {
    Node *root = node(NULL, NULL, value);
    populate(root, depth);
    return root;
}

static uint64_t check(const Node *tree, int depth) {
    if (!tree->left) return tree->value;
    if (depth == TICK_DEPTH) tick();
    return tree->value + 3 * check(tree->left, depth - 1) + 5 * check(tree->right, depth - 1);
}

/* Short-lived trees beside one long-lived tree and a big array. */
static void trees(bool quick) {
    const int long_depth = quick ? 16 : 20, max_depth = quick ? 16 : 18, work = quick ? 18 : 22;
    const size_t length = (size_t)1 << (quick ? 18 : 22), batch = 32768;
    Node *volatile sink;
    state = 100;
    Words *array = checked(coppice_alloc_array(m, words_type, length));
    last_tick = now_ns();
    for (size_t at = 0; at < length; at++) {
        array->items[at] = next();
        if ((at + 1) % batch == 0) tick();
    }
    Node *long_lived = top_down(long_depth, next());
    for (int depth = 4; depth <= max_depth; depth += 2) {
        const long per_tick = depth < TICK_DEPTH ? 1L << (TICK_DEPTH - depth) : 1;
        for (long round = 1; round <= 1L << (work - depth); round++) {
            sink = top_down(depth, next());
            fold(check(sink, depth));
            sink = NULL;
            sink = bottom_up(depth, next());
            fold(check(sink, depth));
            sink = NULL;
            if (round % per_tick == 0) tick();
        }
    }
    fold(check(long_lived, long_depth));
    for (size_t at = 0; at < length; at++) {
        fold(array->items[at]);
        if ((at + 1) % batch == 0) tick();
    }
}

/* Brings the entry nearest to `key` to the root, top-down. */
static Entry *splay_to(Entry *top, int64_t key) {
    Entry *less = NULL, *less_tail = NULL, *greater = NULL, *greater_tail = NULL;
    while (key != top->key) {
        if (key < top->key) {
            Entry *child = top->left;
            if (!child) break;
            if (key < child->key) {
                coppice_write(m, &top->left, child->right);
                coppice_write(m, &child->right, top);
                top = child;
                if (!top->left) break;
            }
            if (greater_tail) coppice_write(m, &greater_tail->left, top);
            else greater = top;
            greater_tail = top;
            top = top->left;
        } else {
            Entry *child = top->right;
            if (!child) break;
            if (key > child->key) {
                coppice_write(m, &top->right, child->left);
                coppice_write(m, &child->left, top);
                top = child;
                if (!top->right) break;
            }
            if (less_tail) coppice_write(m, &less_tail->right, top);
            else less = top;
            less_tail = top;
            top = top->right;
        }
    }
    if (less_tail) {
        coppice_write(m, &less_tail->right, top->left);
        coppice_write(m, &top->left, less);
    }
    if (greater_tail) {
        coppice_write(m, &greater_tail->left, top->right);
        coppice_write(m, &top->right, greater);
    }
    return top;
}

/* Adds an entry under a new key, which it stores. Returns the new root. */
static Entry *insert(Entry *root, uint64_t *stored_key) {
    int64_t key = (int64_t)(*stored_key = next());
    Node *payload = bottom_up(PAYLOAD_DEPTH, (uint64_t)key);
    Entry *new = checked(COPPICE_NEW(m, entry_type, Entry));
    new->payload = payload;
    new->key = key;
    if (!root) return new;
    /* No safepoint comes in here, so the stores to `new` still initialize it. */
    root = splay_to(root, key);
    if (key < root->key) {
        new->left = root->left;
        new->right = root;
        coppice_write(m, &root->left, NULL);
    } else {
        new->right = root->right;
        new->left = root;
        coppice_write(m, &root->right, NULL);
    }
    return new;
}

/* A splay tree of constant size, whose entries are replaced at random. */
static void splay(bool quick) {
    const uint64_t size = quick ? 10000 : 100000, operations = quick ? 40000 : 400000, batch = 100;
    state = 2;
    Words *keys = checked(coppice_alloc_array(m, words_type, size));
    Entry *root = NULL;
    last_tick = now_ns();
    for (uint64_t at = 0; at < size; at++) {
        root = insert(root, &keys->items[at]);
        if ((at + 1) % batch == 0) tick();
    }
    for (uint64_t done = 1; done <= operations; done++) {
        uint64_t *key = &keys->items[(next() >> 32) * size >> 32];
        Entry *removed = splay_to(root, (int64_t)*key);
        if (removed->left) {
            root = splay_to(removed->left, removed->key);
            coppice_write(m, &root->right, removed->right);
        } else {
            root = removed->right;
        }
        fold(check(removed->payload, PAYLOAD_DEPTH));
        fold((uint64_t)root->key);
        root = insert(root, key);
        if (done % batch == 0) tick();
    }
}

static const struct Workload {
    const char *name;
    void (*run)(bool quick);
    /* The full size's, then the quick one's. */
    const char *limits[2];
    uint64_t checksums[2];
} workloads[] = {
    {"trees", trees, {"max_heap=400M", "max_heap=40M"}, {1012461328011851158u, 2832318293840110658u}},
    {"splay", splay, {"max_heap=384M", "max_heap=40M"}, {5090312512759636129u, 2962934143659339469u}},
};

static void enter_a_heap(const char *limit) {
    coppice_heap *heap = checked(coppice_heap_new(&(coppice_options){
        .flags = COPPICE_SCAN_STACKS, .settings = (const char *[]){limit, "pretouch=on", NULL}}));
    node_type = coppice_define(heap, &(coppice_type_spec){
        .name = "Node", .size = sizeof(Node),
        .slots = (size_t[]){offsetof(Node, left), offsetof(Node, right)}, .slot_count = 2});
    entry_type = coppice_define(heap, &(coppice_type_spec){
        .name = "Entry", .size = sizeof(Entry),
        .slots = (size_t[]){offsetof(Entry, left), offsetof(Entry, right), offsetof(Entry, payload)}, .slot_count = 3});
    words_type = coppice_define(heap, &(coppice_type_spec){
        .name = "Words", .size = offsetof(Words, items), .element_size = sizeof(uint64_t)});
    m = checked(coppice_enter(heap));
    /* It lasts until this thread leaves. */
    coppice_heap_free(heap);
}

static int compare(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

int main(int argc, char **argv) {
    const struct Workload *workload = NULL;
    for (size_t at = 0; argc > 1 && at < sizeof workloads / sizeof *workloads; at++)
        if (!strcmp(argv[1], workloads[at].name)) workload = &workloads[at];
    bool quick = argc == 3 && !strcmp(argv[2], "--quick");
    if (!workload || argc != 2 + quick) {
        fprintf(stderr, "usage: %s trees|splay [--quick]\n", argv[0]);
        return 2;
    }
    enter_a_heap(workload->limits[quick]);
    workload->run(true);
    workload->run(true);
    coppice_collect(m, COPPICE_FULL);

    hash = gap_count = 0;
    uint64_t started = now_ns();
    workload->run(quick);
    uint64_t wall = now_ns() - started, checksum = hash * GOLDEN;
    coppice_leave(m);
    qsort(gaps, gap_count, sizeof *gaps, compare);
    printf("workload=%s threads=1 checksum=%" PRIu64 " wall_ms=%" PRIu64 " max_gap_us=%" PRIu64 " p99_gap_us=%" PRIu64 "\n",
           workload->name, checksum, wall / 1000000, gaps[gap_count - 1] / 1000, gaps[gap_count * 99 / 100] / 1000);
    return checksum != workload->checksums[quick];
}
