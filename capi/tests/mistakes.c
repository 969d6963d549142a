/* Makes the mistake that its argument names, and then collects. With "none" it makes none. */
#define _GNU_SOURCE
#include <coppice.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

typedef struct Box {
    coppice_header header;
    struct Box *inner, **outside;
} Box;

static coppice_mutator *m;
static const char *mistake;
static Box *root;

static bool is(const char *name) { return !strcmp(mistake, name); }

static void visit_a_copy(Box *box, coppice_tracer *tracer) { coppice_visit(tracer, &box); }

static void trace_box(void *box, coppice_tracer *tracer) {
    if (((Box *)box)->outside) coppice_visit(tracer, ((Box *)box)->outside);
    if (is("temporary-in-object")) visit_a_copy(((Box *)box)->inner, tracer);
}

static void trace_root(void *data, coppice_tracer *tracer) {
    if (is("temporary-in-source")) visit_a_copy(root, tracer);
    else coppice_visit(tracer, data);
}

static void collect(int signal) {
    (void)signal;
    coppice_collect(m, COPPICE_SCAVENGE);
}

int main(int argc, char **argv) {
    mistake = argv[argc - 1];
    uintptr_t tag = strncmp(mistake, "untagged", 8) ? 0 : 0xFFFCull << 48;
    coppice_heap *heap = coppice_heap_new(&(coppice_options){.flags = COPPICE_SCAN_STACKS, .tag = tag});
    coppice_type_spec spec = {.name = "Box", .size = sizeof(Box), .slots = (size_t[]){8}, .slot_count = 1, .trace = trace_box};
    const coppice_type *box = coppice_define(heap, &spec);
    spec.flags = is("conservative") || is("none") ? COPPICE_CONSERVATIVE_TYPE : 0;
    m = coppice_enter(heap);
    coppice_root_source_add(m, trace_root, &root, NULL);
    Box *old = coppice_alloc_placed(m, coppice_define(heap, &spec), 0, COPPICE_PERMANENT);
    coppice_collect(m, COPPICE_FULL);

    Box *young = COPPICE_NEW(m, box, Box);
    root = (Box *)((uintptr_t)young | (is("untagged-root") ? 0 : tag));
    if (is("conservative") || is("barrier")) old->inner = young;
    else coppice_write_word(m, &old->inner, (uintptr_t)young | (is("untagged") ? 0 : tag));
    if (is("malloc")) young->outside = calloc(1, sizeof(Box *));
    if (is("interior")) young->inner = (Box *)&young->outside;
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 20), .ss_size = 1 << 20}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = collect, .sa_flags = is("signal-stack") ? SA_ONSTACK : 0}, NULL);
    raise(SIGUSR1);
    collect(0);
}
