/* A plug-in that loads the collector that TIMER_COLLECTOR names, and times its pauses from the call that suspends the
 * runtime to the return of the one that restarts it. So all collectors are timed alike. It keeps the longest and the total,
 * in seconds, as two doubles in the file that TIMER_FILE names, which others may read or zero at any time. */

#include <dlfcn.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { CALLBACKS = 52 };

static void **runtime_table, *table[CALLBACKS], **wrapper = table;
static double started, *figures;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void suspend(void *self, int reason) {
    double requested = now();
    ((void (*)(void *, int))runtime_table[0])(self, reason);
    started = requested;
}

static void restart(void *self, bool has_collected) {
    double start = started;
    ((void (*)(void *, bool))runtime_table[1])(self, has_collected);
    double pause = now() - start;
    figures[0] = pause > figures[0] ? pause : figures[0];
    figures[1] += pause;
}

static void *function(const char *name) {
    void *library = dlopen(getenv("TIMER_COLLECTOR"), RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return dlsym(library, name);
}

void GC_VersionInfo(void *info) { ((void (*)(void *))function("GC_VersionInfo"))(info); }

int GC_Initialize(void ***runtime, void *heap, void *handles, void *debugger) {
    figures = mmap(NULL, 2 * sizeof *figures, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("TIMER_FILE"), O_RDWR), 0);
    if (figures == MAP_FAILED) {
        perror("TIMER_FILE");
        exit(1);
    }
    runtime_table = *runtime;
    memcpy(table, runtime_table, sizeof table);
    table[0] = (void *)suspend;
    table[1] = (void *)restart;
    return ((int (*)(void *, void *, void *, void *))function("GC_Initialize"))(&wrapper, heap, handles, debugger);
}
