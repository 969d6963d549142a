/* Each test gets a new heap with precise roots, and starts inside it. The tests also run with COPPICE_STRESS, where
 * every safepoint collects, so they keep whatever they need in `roots`. */
#pragma once
#define _GNU_SOURCE
#include <coppice.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Cell {
    coppice_header header;
    struct Cell *next;
    long value;
} Cell;

typedef struct {
    coppice_array_header header;
    void *items[];
} Vector;

typedef struct {
    coppice_array_header header;
    char bytes[];
} Bytes;

enum { ROOTS = 8, MIB = 1 << 20 };

extern coppice_heap *heap;
extern _Thread_local coppice_mutator *m;
extern const coppice_type *cell_type, *vector_type, *bytes_type;
extern void *roots[ROOTS];

/* Replaces the heap. */
void restart(coppice_options options);
#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

Cell *cell(long value);
/* Makes a list in `*root` whose values count down to 1, and checks one. */
void build_list(void **root, long length);
bool is_list(const Cell *head, long length);
void collect_every_way(void);
coppice_stats stats(void);
/* Runs `body` on a new thread that is in the heap. */
pthread_t spawn(void (*body)(void));
void join(pthread_t thread);

/* Runs `body` while in another heap. It can compare what happens there with the first. */
void in_another_heap(void (*body)(void));

_Noreturn void fail(const char *file, int line, const char *condition);
void add_test(const char *name, void (*test)(void));

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == COPPICE_OK)
/* The call returns `result`, and reports `status` with `text` in its message. */
#define REPORTS(call, result, status, text) \
    CHECK((call) == (result) && coppice_last_status() == (status) && strstr(coppice_last_message(), text))
#define FAILS(call, status, text) REPORTS(call, status, status, text)
#define GIVES_NONE(call, status, text) REPORTS(call, 0, status, text)

#define TEST(name)                                                                  \
    static void name(void);                                                         \
    __attribute__((constructor)) static void add_##name(void) { add_test(#name, name); } \
    static void name(void)
