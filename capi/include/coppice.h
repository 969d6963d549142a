/* coppice-gc: a moving, generational, concurrent garbage collector for multithreaded language runtimes.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Your duties
 *   1. A reference that you keep across a safepoint is in a root, in an object that a root reaches, or on a
 *      stack that is scanned. Every function that is a safepoint says so, and keeps its own arguments alive.
 *   2. Every store to an object's slot goes through coppice_write or its kin. Only the stores that initialize
 *      the newest object, before the next safepoint and before it is shared, may be plain.
 *   3. A thread that is in the heap reaches a safepoint often, and waits only while it is blocking.
 *   4. A thread whose stack is scanned reaches no safepoint on another stack, such as an alternate signal stack,
 *      unless it has set its stack base there. That aborts, with a message.
 *   COPPICE_STRESS=1 COPPICE_VERIFY=1 in the environment names most breaches of these, and of a callback's rules.
 *
 * Arguments
 *   An object is the untagged address of its header. A slot is the address of an aligned word that may hold a
 *   reference. Strings are UTF-8, and are copied. Null, an unknown constant, another thread's mutator, another
 *   heap's handle and an address outside the heap are errors. A stale object or a freed handle cannot be told,
 *   and the inline paths check only for a null mutator or type. Their stores may also go to slots outside the heap.
 *
 * Errors
 *   A function returns a coppice_status, or else its result, which after a failure is null, zero or false.
 *   coppice_last_status and coppice_last_message then say what happened. A call that fails changes nothing.
 *
 * Ownership
 *   The _free functions accept null, on any thread, in or out of the heap. What a callback is shown lasts until
 *   it returns, and it must return: neither longjmp nor an exception may pass through the library.
 *
 * Growth
 *   Later versions may append members to the structs. Zero the ones that you fill in.
 */

/* Generated from capi/src by `UPDATE_HEADER=1 cargo test -p coppice-gc-capi header`. Do not edit. */

#ifndef COPPICE_H
#define COPPICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COPPICE_VERSION "0.1.0"

/* The constants of the inline paths. A thread's offsets count from its `coppice_mutator *`. */

// The first version of the fast paths. Code that was compiled for it runs with every later library.
#define COPPICE_FAST_PATH_VERSION 1

// The latest version. Code that was compiled for a later one must not run.
#define COPPICE_LATEST_FAST_PATH_VERSION 2

// The offset of the thread's status byte.
#define COPPICE_STATUS_OFFSET 0

// The status with which a poll has nothing to do.
#define COPPICE_STATUS_RUNNING 1

// The offset of the address of the thread's next object.
#define COPPICE_TLH_TOP_OFFSET 8

// The offset of the address that its objects may reach up to.
#define COPPICE_TLH_END_OFFSET 16

// How far past a new object to prefetch. It is only a hint, so it can change within a version.
#define COPPICE_PREFETCH_DISTANCE 2048

// The offset of the address that the table of log bits would have if the heap started at zero.
#define COPPICE_LOG_TABLE_OFFSET 24

// Shifts a slot's address to the index of its 64-bit word in that table.
#define COPPICE_LOG_BLOCK_SHIFT 9

// Shifts a slot's address so that the low six bits are its bit's number in that word.
#define COPPICE_LOG_BIT_SHIFT 3

// The offset of the address of the next entry in the thread's store buffer. It and the next nine are of version 2.
#define COPPICE_BUFFER_TOP_OFFSET 32

// The offset of the address at which the buffer is full.
#define COPPICE_BUFFER_END_OFFSET 40

// An entry is a slot's address, and then the word that the store overwrites.
#define COPPICE_BUFFER_ENTRY_SIZE 16

// The offset of the heap's lowest address.
#define COPPICE_HEAP_BASE_OFFSET 48

// The offset of the size of its range of addresses.
#define COPPICE_HEAP_BYTES_OFFSET 56

// The offset of the address of a table that has a byte for each region.
#define COPPICE_REGION_TABLE_OFFSET 64

// The offset of a byte that shifts an offset in the heap to an index in that table.
#define COPPICE_REGION_SHIFT_OFFSET 72

// The offset of a byte with the flags of those regions into which a stored reference must be logged.
#define COPPICE_REGION_MASK_OFFSET 73

// The offset of a byte that is not zero while every store must be logged.
#define COPPICE_LOG_ALL_OFFSET 74

// The bits of a tagged reference that are its address.
#define COPPICE_ADDRESS_MASK 281474976710648

// The offset of an array's length from its header.
#define COPPICE_LENGTH_OFFSET 8

// The bits of a header that the collector changes. The others are the address of the type's descriptor.
#define COPPICE_HEADER_FLAGS 255

// Every object's address and size is a multiple of this.
#define COPPICE_OBJECT_ALIGNMENT 8

/* The library. */

// Rises when the library gains a function, or a struct a member. A library serves its own version and all before it.
#define COPPICE_API_VERSION 2

// A heap flag: each thread's registers and whole stack are conservative roots, from `coppice_enter` on. So a
// local variable keeps its object alive and in place. It needs x86-64 or AArch64.
#define COPPICE_SCAN_STACKS 1

// A heap flag: finalizers run only in `coppice_run_finalizers`.
#define COPPICE_MANUAL_FINALIZERS 2

// A heap flag: the `COPPICE_` variables of the environment are ignored.
#define COPPICE_IGNORE_ENV 4

// A heap flag, for a `tag` in the high bits: a plain pointer is a reference too, in any slot. So a type can have NaN-boxed
// values beside pointer fields. A subnormal double may look like one, so set the lowest bit of each that is not zero
// before you store it.
#define COPPICE_PLAIN_POINTERS 8

// A timeout that never ends.
#define COPPICE_FOREVER 18446744073709551615ull

// A type flag: any aligned word of such an object that points into another keeps it alive and in place. These
// objects never move. Declared slots are ignored, and each store of what may be a pointer needs the barrier.
#define COPPICE_CONSERVATIVE_TYPE 1

// A type flag: its trace callback may report other slots each time, and slots outside the heap, as for a table from
// `malloc` or a union with a tag. Every change, the first included, needs `coppice_begin_change` in place of the
// barrier. No two objects may report the same slot. The callback must accept a new object, which is all zero. It
// still runs after a finalizer, so one that frees the table makes that a change too, and leaves nothing to report.
#define COPPICE_CONTAINER_TYPE 4

// A type flag: each object starts at a multiple of 16 bytes, as a struct with a `long double` or a vector needs. Others
// start at a multiple of 8. These objects never move, as with `COPPICE_UNMOVABLE`.
#define COPPICE_ALIGNED_TYPE 8

// How a call ended. Later versions may add codes.
enum coppice_status
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    COPPICE_OK,
    // An argument is null, out of range, of the wrong kind, or of another heap.
    COPPICE_BAD_ARGUMENT,
    // The calling thread may not do this now. For example, it is blocking, or the mutator is another thread's.
    COPPICE_BAD_STATE,
    // A setting or a `COPPICE_` variable is unknown, malformed, or in conflict with another.
    COPPICE_BAD_SETTING,
    // The program was compiled against a header that this library cannot serve.
    COPPICE_BAD_VERSION,
    // Live objects fill the heap, even after a full collection. The heap goes on working.
    COPPICE_OUT_OF_MEMORY,
    // The object is larger than the heap's limit.
    COPPICE_TOO_LARGE,
    // The calling thread does not hold the monitor.
    COPPICE_NOT_OWNER,
    // The system refused memory or a file, or lacks a feature.
    COPPICE_SYSTEM_ERROR,
    // A fault in the library.
    COPPICE_INTERNAL_ERROR,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coppice_status coppice_status;
#else
typedef uint32_t coppice_status;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The four collections.
enum coppice_collection_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Empties the nursery.
    COPPICE_SCAVENGE,
    // Also evacuates some old regions that the last mark found sparse.
    COPPICE_PARTIAL,
    // Marks old space beside the mutators, then sweeps it.
    COPPICE_MARK,
    // Marks and compacts the whole heap in one pause.
    COPPICE_FULL,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coppice_collection_kind coppice_collection_kind;
#else
typedef uint32_t coppice_collection_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How the words of a range are read.
enum coppice_scanning
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Each is a slot, and is updated when its object moves.
    COPPICE_PRECISE,
    // Any that points into an object keeps it alive and in place, and is never changed.
    COPPICE_CONSERVATIVE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coppice_scanning coppice_scanning;
#else
typedef uint32_t coppice_scanning;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// The kinds of object that never move. They are born old, and stores to their slots still need the barrier.
enum coppice_placement
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Collected when unreachable.
    COPPICE_UNMOVABLE,
    // A root until `coppice_free_fixed`.
    COPPICE_FIXED,
    // A root for as long as the heap lives.
    COPPICE_PERMANENT,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coppice_placement coppice_placement;
#else
typedef uint32_t coppice_placement;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How firmly a reference object holds its referent.
enum coppice_strength
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Like a weak one, but strong while it is in use and memory is ample.
    COPPICE_SOFT,
    // Cleared once the referent is unreachable, before its finalizer runs.
    COPPICE_WEAK,
    // Cleared once the referent is dead and past its finalizers. It never gives it back.
    COPPICE_PHANTOM,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coppice_strength coppice_strength;
#else
typedef uint32_t coppice_strength;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What a walk's callback makes of an edge.
enum coppice_step
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // Report the target's own edges later, unless it has been seen.
    COPPICE_FOLLOW,
    // Do not go this way. Another edge may still lead to the target.
    COPPICE_SKIP,
    // End the walk.
    COPPICE_STOP,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coppice_step coppice_step;
#else
typedef uint32_t coppice_step;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// How an edge holds its target. Later versions may add kinds.
enum coppice_edge_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    COPPICE_EDGE_STRONG,
    // A word that may only look like a pointer.
    COPPICE_EDGE_CONSERVATIVE,
    COPPICE_EDGE_SOFT,
    // A weak reference's referent, or a weak kind of root.
    COPPICE_EDGE_WEAK,
    COPPICE_EDGE_PHANTOM,
    COPPICE_EDGE_EPHEMERON_KEY,
    COPPICE_EDGE_EPHEMERON_VALUE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coppice_edge_kind coppice_edge_kind;
#else
typedef uint32_t coppice_edge_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// What holds an edge. Later versions may add kinds.
enum coppice_root_kind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
    // No root does, but an object.
    COPPICE_FROM_OBJECT,
    // A `coppice_root`, or a handle to a monitor.
    COPPICE_FROM_ROOT,
    COPPICE_FROM_PIN,
    COPPICE_FROM_FIXED,
    COPPICE_FROM_PERMANENT,
    COPPICE_FROM_ROOT_SOURCE,
    COPPICE_FROM_RANGE,
    COPPICE_FROM_NATIVE_STACK,
    // The target's finalizer is due or running.
    COPPICE_FROM_PENDING_FINALIZER,
    // The target has a finalizer that is not yet due. This and the next three are weak.
    COPPICE_FROM_UNFINALIZED,
    // A weak root, or an entry of an intern table.
    COPPICE_FROM_WEAK_ROOT,
    COPPICE_FROM_MONITOR,
    COPPICE_FROM_SYNCHRONIZER,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum coppice_root_kind coppice_root_kind;
#else
typedef uint32_t coppice_root_kind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Off-heap bytes that count toward starting collections.
typedef struct coppice_external coppice_external;

// A heap that any number of threads share.
typedef struct coppice_heap coppice_heap;

// A set of canonical objects that keeps none of them alive. Threads may share it.
typedef struct coppice_intern_table coppice_intern_table;

// A handle to an object's reentrant lock and wait set. It keeps the object alive. All handles for one object are
// the same monitor, which lasts, locked or not, until the object dies.
typedef struct coppice_monitor coppice_monitor;

// A thread, while it is in a heap. Only that thread may use it.
typedef struct coppice_mutator coppice_mutator;

// Keeps one object alive and in place.
typedef struct coppice_pin coppice_pin;

// Your own memory, whose words are roots. Each pause reads all of it: see also `coppice_tracked_range`.
typedef struct coppice_range coppice_range;

// Keeps one object alive, and follows its moves. While its object is old, it costs a scavenge nothing.
typedef struct coppice_root coppice_root;

// A callback that reports roots a part at a time. A pause asks only for the parts that have changed lately.
typedef struct coppice_root_parts coppice_root_parts;

// A callback that reports roots in each pause.
typedef struct coppice_root_source coppice_root_source;

// A place in the interpreted program. Allocations are recorded only under the settings `profile`,
// `sample_interval` and `count_allocations`.
typedef struct coppice_site coppice_site;

// Knows what has survived, through `coppice_survivor`.
typedef struct coppice_sweeper coppice_sweeper;

// Receives slots, through `coppice_visit`.
typedef struct coppice_tracer coppice_tracer;

// Your own memory, whose words are roots. A pause reads only those that have changed lately.
typedef struct coppice_tracked_range coppice_tracked_range;

// Follows one object without keeping it alive. It is cleared before the object's finalizer runs.
typedef struct coppice_weak_root coppice_weak_root;

// A callback that sweeps a weak table in each pause.
typedef struct coppice_weak_source coppice_weak_source;

// How to make a heap. Zero is the default of each member.
typedef struct coppice_options {
    // Heap flags, or-ed together.
    uint64_t flags;
    // Settings such as "max_heap=64M", ended by a null pointer. The `COPPICE_` variables override them.
    const char *const *settings;
    // The bits, among the low 3 and the high 16, that a reference in a slot has set beside its address. The
    // collector leaves a word with other bits there alone, so it can be an integer or a float.
    size_t tag;
    // The bits among those that are yours to use in a reference. They survive a move.
    size_t ignored_bits;
} coppice_options;

// Runs once after `object` has become unreachable, with all that it refers to intact, and by default on the
// heap's finalizer thread. It may allocate, block, collect or resurrect. During the call the object is pinned, and
// on x86-64 and AArch64 the finalizer's own frames are scanned conservatively.
typedef void (*coppice_finalizer_fn)(struct coppice_mutator *m, void *object, void *data);

// Calls `coppice_visit` for each root of one part.
typedef void (*coppice_trace_part_fn)(void *data, size_t part, struct coppice_tracer *tracer);

// A type, which lives as long as its heap or until it is released. Only the library makes one, and it has more members than these.
typedef struct coppice_type {
    // A new object's header word.
    size_t header;
    // A record's size, if it may be allocated inline, and otherwise `SIZE_MAX`.
    size_t inline_size;
    // An array of fewer elements than this may be allocated inline.
    size_t inline_lengths;
    // As in the spec.
    size_t size;
    // As in the spec.
    size_t element_size;
    // As in the spec.
    void *data;
} coppice_type;

// Reports the slots of an object, or of a root source, each once. It must not use the heap.
//
// It runs on any thread. For an object, mutators may be running too, so what it reads to find the slots must not
// change once the object has passed a safepoint, unless its type is a `COPPICE_CONTAINER_TYPE`. Only such a type may
// report slots that lie outside the object, such as in memory from `malloc`.
typedef void (*coppice_trace_fn)(void *traced, struct coppice_tracer *tracer);

// Describes a type to `coppice_define`. Zero is the default of each member but the first two.
typedef struct coppice_type_spec {
    // What diagnostics call it.
    const char *name;
    // The `sizeof` of a record's struct, or the `offsetof` of an array's elements. A multiple of 8.
    size_t size;
    // The `offsetof` of each member that may hold a reference.
    const size_t *slots;
    size_t slot_count;
    // The size of an element, which makes the type an array.
    size_t element_size;
    // The slots within each element. A single zero makes an array of references.
    const size_t *element_slots;
    size_t element_slot_count;
    // What diagnostics call each of `slots`, and then each of `element_slots`.
    const char *const *slot_names;
    // What a walk reports as their `field_number`, in the same order.
    const size_t *slot_numbers;
    // Reports any further slots.
    coppice_trace_fn trace;
    // Runs for every object of the type, with `data`.
    coppice_finalizer_fn finalizer;
    // Yours, such as a class. `coppice_type_of` leads to it.
    void *data;
    // Type flags, or-ed together.
    uint64_t flags;
} coppice_type_spec;

// Gets the `data` of a type that is gone. It runs on any thread, and must not use the heap.
typedef void (*coppice_unloaded_fn)(void *data);

// Whether `object` has the contents that `key` stands for. It may read objects, and must not use the heap.
typedef bool (*coppice_equal_fn)(const void *object, const void *key);

// Passes each reference of a weak table to `coppice_survivor` exactly once, and keeps the result in its place. It may read
// the objects that it gets back, but not follow their slots. It must not use the heap.
typedef void (*coppice_sweep_fn)(void *data, struct coppice_sweeper *sweeper);

// A heap's totals so far, and its sizes now, in bytes.
typedef struct coppice_stats {
    uint64_t scavenges;
    uint64_t partials;
    // Finished marks.
    uint64_t marks;
    uint64_t fulls;
    // Pauses of all kinds.
    uint64_t pauses;
    uint64_t total_pause_ns;
    uint64_t max_pause_ns;
    // Waits for threads to stop, which the pause times leave out.
    uint64_t total_time_to_safepoint_ns;
    uint64_t max_time_to_safepoint_ns;
    // Ever handed to mutators, counted a TLH at a time.
    uint64_t allocated;
    // Regions in use, which is the sum of the next three.
    uint64_t used;
    uint64_t nursery;
    uint64_t old;
    uint64_t large;
    // What has pages.
    uint64_t committed;
    // The most that may be committed.
    uint64_t limit;
    // The size that the heap now tries to stay under.
    uint64_t target;
    // What the last mark or full collection found alive.
    uint64_t live;
    // Free in old regions, and on free lists.
    uint64_t free_list_bytes;
    // Free in old regions, but in pieces too small to use.
    uint64_t dark_matter;
    // Bitmaps, remembered sets and the region table.
    uint64_t side_tables;
    // Declared by `coppice_external_new`.
    uint64_t external;
    // 1 while a mark runs, and otherwise 0.
    uint64_t marking;
    // All else that the collector keeps outside the heap: for roots, finalizers, monitors, intern tables and queues.
    uint64_t side_memory;
} coppice_stats;

// One pause. Sizes are in bytes.
typedef struct coppice_collection {
    // Counts the heap's pauses from zero.
    uint64_t id;
    coppice_collection_kind kind;
    // Threads that took part.
    uint32_t workers;
    // Why, such as "Allocation Failure".
    const char *cause;
    // When it ended, from the heap's creation.
    uint64_t at_ns;
    uint64_t pause_ns;
    uint64_t time_to_safepoint_ns;
    uint64_t used_before;
    uint64_t used_after;
    uint64_t committed;
    uint64_t target;
    uint64_t live;
    uint64_t allocated;
    // The line that `COPPICE_LOG` prints.
    const char *line;
    // This pause's part of `coppice_counters`, with its "compact_groups" too.
    const char *counters;
} coppice_collection;

// Hears of a pause after its end, on the thread that led it, which is then outside the heap.
typedef void (*coppice_listener_fn)(const struct coppice_collection *collection, void *data);

// One reference to an object. The objects may be garbage that no collection has freed yet, so read them, but do
// not keep them.
typedef struct coppice_edge {
    // The object that holds the reference, or null if a root does.
    const void *source;
    const void *target;
    coppice_edge_kind kind;
    coppice_root_kind root;
    // The slot's path in `source`, such as "left" or "[7].key", or else the root's label. It may be empty.
    const char *name;
    // The slot's position among those of the fields or of its element, or the number that its type gave it.
    size_t field_number;
    // The index of the element that the slot is in, or `SIZE_MAX`.
    size_t element;
    const char *target_type_name;
    size_t target_size;
    // Whether an earlier edge to the target was followed, or the walk started there.
    bool seen;
} coppice_edge;

// Sees one edge, while all other threads are stopped. It must not use the heap.
typedef coppice_step (*coppice_edge_fn)(const struct coppice_edge *edge, void *data);

// One row of a census.
typedef struct coppice_type_count {
    const char *name;
    size_t objects;
    // Headers included.
    size_t bytes;
} coppice_type_count;

// Sees one row.
typedef void (*coppice_type_count_fn)(const struct coppice_type_count *row, void *data);

// Stores up to `capacity` sites of the interpreter's stack, innermost first, and returns how many. It runs within
// an allocation, and must not use the heap. Null entries, and sites of another heap, are left out.
typedef size_t (*coppice_stack_fn)(const struct coppice_site **frames, size_t capacity, void *data);

// Code that runs in the heap.
typedef void (*coppice_body_fn)(struct coppice_mutator *m, void *data);

// What one site has allocated of one type, dead or alive.
typedef struct coppice_site_count {
    const char *name;
    const char *file;
    const char *type_name;
    uint64_t count;
    uint64_t bytes;
    uint32_t line;
} coppice_site_count;

// Sees one row.
typedef void (*coppice_site_count_fn)(const struct coppice_site_count *row, void *data);

// The first member of a record's struct. It belongs to the collector.
typedef struct coppice_header {
    size_t word;
} coppice_header;

// The first member of an array's struct. Only read it.
typedef struct coppice_array_header {
    size_t word;
    // The number of elements.
    size_t length;
} coppice_array_header;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// How this thread's latest call into the library ended. The inline paths make no call while they succeed, and
// these two functions do not count.
coppice_status coppice_last_status(void);

// One line on why that call failed, or an empty string. It lasts until this thread's next call.
const char *coppice_last_message(void);

// Frees a string that the library returned as `char *`.
void coppice_string_free(char *string);

// The library's release, such as "0.1.0".
const char *coppice_version(void);

// Whether the library serves code that was made for this `COPPICE_API_VERSION` and version of the fast paths.
// `coppice_heap_new` checks its caller. A plug-in, or a cache of compiled code, can check itself with this.
coppice_status coppice_check_version(uint32_t api_version, uint32_t fast_path_version);

// What `coppice_heap_new` calls, with the size of the struct and the two versions that the caller knows.
struct coppice_heap *coppice_heap_new_sized(const struct coppice_options *options,
                                            size_t size,
                                            uint32_t api_version,
                                            uint32_t fast_path_version);

// Gives up the heap. Once no thread is in it, its own threads end, and its objects and types are gone. That waits
// for a finalizer that is running, and starts no other. Handles can still be freed afterwards.
coppice_status coppice_heap_free(struct coppice_heap *heap);

// Whether `address` lies in a part of the heap that is in use, as each byte of an object does. Static data, stacks and
// memory from `malloc` never do. Any thread may ask, even in a callback.
bool coppice_contains(const struct coppice_heap *heap,
                      const void *address);

// Changes the size that the heap tries to stay under. That never makes an allocation fail.
coppice_status coppice_set_soft_max_heap(const struct coppice_heap *heap, size_t bytes);

// Enters the heap. Any thread may, and needs no registration. A safepoint.
//
// Collections wait for every thread that is inside. A thread is in one heap at a time, and can enter again while
// it is blocking. A thread that ends, or calls `exit`, leaves.
struct coppice_mutator *coppice_enter(const struct coppice_heap *heap);

// Undoes `coppice_enter`. Only roots keep objects from here on.
coppice_status coppice_leave(struct coppice_mutator *m);

// The calling thread's mutator, or null if it is blocking or in no heap.
struct coppice_mutator *coppice_current_mutator(void);

// Steps out of the heap before something that may wait, such as a lock or a read. Until `coppice_end_blocking`
// the thread touches no slot, no precise root, and no object that can move. What its scanned stack held stays,
// if the thread takes no object's only reference out of a frame that is over 16 KiB from the innermost one.
coppice_status coppice_begin_blocking(struct coppice_mutator *m);

// Steps back in. A safepoint.
coppice_status coppice_end_blocking(struct coppice_mutator *m);

// `coppice_safepoint` as a function, and its slow path.
coppice_status coppice_safepoint_slow(struct coppice_mutator *m);

// Scans this thread's registers, and the stack that it is on up to `base`, conservatively, until it leaves. Null
// stops that. Returns the previous base.
//
// A runtime with coroutines calls this at each switch, and attaches suspended stacks as conservative ranges.
const void *coppice_set_stack_base(struct coppice_mutator *m, const void *base);

// Runs a collection that starts after this call, and waits for its end. A safepoint.
coppice_status coppice_collect(struct coppice_mutator *m, coppice_collection_kind kind);

// Starts a mark unless one is running, and does not wait for it. A safepoint.
coppice_status coppice_start_mark(struct coppice_mutator *m);

// Gives up to this much time to marking, sweeping and returning pages, and says whether work is left. The thread
// is in no heap, or else in this one, for which it is a safepoint.
bool coppice_idle(const struct coppice_heap *heap, uint64_t nanoseconds);

// Gives one object a finalizer. It may have several.
coppice_status coppice_add_finalizer(struct coppice_mutator *m,
                                     void *object,
                                     coppice_finalizer_fn finalizer,
                                     void *data);

// Returns once all finalizers that were due have run, here or on another thread. A safepoint.
coppice_status coppice_run_finalizers(struct coppice_mutator *m);

// Declares that some object owns this much memory outside the heap, so that it is collected as promptly as a large
// object would be. Free the result along with the memory.
struct coppice_external *coppice_external_new(struct coppice_mutator *m, size_t bytes);

// Declares this many bytes instead, as the memory grows or shrinks.
coppice_status coppice_external_resize(struct coppice_mutator *m,
                                       const struct coppice_external *external,
                                       size_t bytes);

// Stops counting the bytes.
void coppice_external_free(struct coppice_external *external);

// As `coppice_range_attach`, for a large table or a suspended stack. From now on, announce each change of a word
// to or from a reference with `coppice_tracked_range_changed`. `COPPICE_VERIFY` checks that.
struct coppice_tracked_range *coppice_tracked_range_attach(struct coppice_mutator *m,
                                                           void *start,
                                                           size_t bytes,
                                                           coppice_scanning scanning,
                                                           const char *label);

// Announces that `count` words, from the one with index `first`, have changed or are about to. No safepoint may come
// between the two.
coppice_status coppice_tracked_range_changed(struct coppice_mutator *m,
                                             const struct coppice_tracked_range *range,
                                             size_t first,
                                             size_t count);

// Follows the memory after it has moved, grown or shrunk. No safepoint may come between the two. The words that it
// had before count as unchanged, and the others as changed.
coppice_status coppice_tracked_range_reattach(struct coppice_mutator *m,
                                              const struct coppice_tracked_range *range,
                                              void *start,
                                              size_t bytes);

// Stops treating the memory as roots, and frees the handle.
coppice_status coppice_tracked_range_detach(struct coppice_mutator *m, struct coppice_tracked_range *range);

// As `coppice_root_source_add`, for roots in numbered parts of a few hundred slots each. There are none until they
// are announced with `coppice_root_parts_changed`.
struct coppice_root_parts *coppice_root_parts_add(struct coppice_mutator *m,
                                                  coppice_trace_part_fn trace,
                                                  void *data,
                                                  const char *label);

// Announces that `count` parts, from `first` on, are new, have changed, or are about to. No safepoint may come
// between the two. Parts are numbered from zero, and below 2^28.
coppice_status coppice_root_parts_changed(struct coppice_mutator *m,
                                          const struct coppice_root_parts *parts,
                                          size_t first,
                                          size_t count);

// Stops the calls, and frees the handle.
coppice_status coppice_root_parts_remove(struct coppice_mutator *m, struct coppice_root_parts *parts);

// What `coppice_define` calls, with the size of the struct that the caller knows.
const struct coppice_type *coppice_define_sized(const struct coppice_heap *heap,
                                                const struct coppice_type_spec *spec,
                                                size_t size);

// Lets a type go once no object has it, which a later mark or full collection finds out, or with its heap. Then
// `unloaded` runs, unless it is null. Nothing more may be allocated with the type, and it may be used only through an
// object that has it.
coppice_status coppice_type_release(const struct coppice_heap *heap,
                                    const struct coppice_type *type,
                                    coppice_unloaded_fn unloaded);

// The type that `object` was allocated with, or null if it is one of the library's own. Callbacks may call this.
const struct coppice_type *coppice_type_of(const void *object);

// Reports one slot from a `coppice_trace_fn`. The collector may read and rewrite it after the callback has returned, so
// it cannot be a temporary. It holds the start of an object, and no pointer into one.
coppice_status coppice_visit(struct coppice_tracer *tracer,
                             void *slot);

// From a root source's callback: keeps the object that `pointer` lies in alive and in place, if it lies in one. So an
// interior pointer needs no update. For a derived pointer that may lie outside its object, or a compressed reference,
// pass the base. It fails in the callback of an object or of a parted source.
coppice_status coppice_visit_interior(struct coppice_tracer *tracer,
                                      const void *pointer);

// `coppice_alloc` as a function, and its slow path.
void *coppice_alloc_slow(struct coppice_mutator *m, const struct coppice_type *type, size_t size);

// `coppice_alloc_array` as a function, and its slow path.
void *coppice_alloc_array_slow(struct coppice_mutator *m, const struct coppice_type *type, size_t length);

// Allocates a zeroed object that never moves. For a record, `length` is ignored. A safepoint.
void *coppice_alloc_placed(struct coppice_mutator *m,
                           const struct coppice_type *type,
                           size_t length,
                           coppice_placement placement);

// Replaces a fixed array with a copy of another length, and frees it. New elements are zero. If this fails,
// nothing changes. A safepoint.
void *coppice_realloc_fixed(struct coppice_mutator *m, void *array, size_t length);

// Returns a copy of any array with another length. New elements are zero. A fixed array is treated as by
// `coppice_realloc_fixed`. Any other stays as it is until it is unreachable, and if it could not move, nor can the copy.
// A type's finalizer runs for both, so clear what the first no longer owns. A container cannot be copied. A safepoint.
void *coppice_resize(struct coppice_mutator *m,
                     void *array,
                     size_t length);

// Hands a fixed object back to the collector, which frees it once it is unreachable.
coppice_status coppice_free_fixed(struct coppice_mutator *m, void *object);

// `coppice_barrier` as a function, and its slow path.
coppice_status coppice_barrier_slow(struct coppice_mutator *m, void *slot);

// Lets this thread change an object of a `COPPICE_CONTAINER_TYPE` with plain stores, until its next safepoint. Threads
// that share one order their own reads and changes, and call this under the same lock as the change. A pause reads
// the whole of each that has changed.
coppice_status coppice_begin_change(struct coppice_mutator *m,
                                    void *container);

// Stores `word` in `count` adjacent slots of one object, with the barrier.
coppice_status coppice_fill(struct coppice_mutator *m, void *first, size_t count, size_t word);

// Copies `count` adjacent slots between objects, with the barrier. As with `memmove`, the runs may overlap.
coppice_status coppice_copy(struct coppice_mutator *m, void *to, const void *from, size_t count);

// `coppice_fill` for a long run, which starts `offset` bytes into `object`. It passes a safepoint after every few
// thousand slots, so that no other thread's collection waits for it.
coppice_status coppice_fill_in_steps(struct coppice_mutator *m,
                                     void *object,
                                     size_t offset,
                                     size_t count,
                                     size_t word);

// The same for `coppice_copy`.
coppice_status coppice_copy_in_steps(struct coppice_mutator *m,
                                     void *to,
                                     size_t to_offset,
                                     const void *from,
                                     size_t from_offset,
                                     size_t count);

// A hash that never changes, and does not pin.
uint64_t coppice_identity_hash(struct coppice_mutator *m, const void *object);

// Makes a root. Diagnostics show its `label`, which may be null.
struct coppice_root *coppice_root_new(struct coppice_mutator *m, void *object, const char *label);

// The object, where it is now.
void *coppice_root_get(struct coppice_mutator *m, const struct coppice_root *root);

// Lets the object go.
void coppice_root_free(struct coppice_root *root);

// Makes a weak root.
struct coppice_weak_root *coppice_weak_root_new(struct coppice_mutator *m, void *object);

// The object, or null if it has died.
void *coppice_weak_root_get(struct coppice_mutator *m, const struct coppice_weak_root *root);

// Whether a collection has cleared it. This keeps nothing alive, and works on any thread.
bool coppice_weak_root_is_cleared(const struct coppice_weak_root *root);

// Frees the handle.
void coppice_weak_root_free(struct coppice_weak_root *root);

// Pins an object. Its plain data may then be used while blocking, as the buffer of a read for example.
struct coppice_pin *coppice_pin_new(struct coppice_mutator *m, void *object);

// Unpins it.
void coppice_pin_free(struct coppice_pin *pin);

// Makes roots of the words at `start`, such as globals or a value stack. Change them only from inside the heap,
// with no barrier. Diagnostics show `label`, which may be null.
struct coppice_range *coppice_range_attach(struct coppice_mutator *m,
                                           void *start,
                                           size_t bytes,
                                           coppice_scanning scanning,
                                           const char *label);

// Follows the memory after it has moved, grown or shrunk. No safepoint may come between the two.
coppice_status coppice_range_reattach(struct coppice_mutator *m,
                                      const struct coppice_range *range,
                                      void *start,
                                      size_t bytes);

// Stops treating the memory as roots, and frees the handle.
coppice_status coppice_range_detach(struct coppice_mutator *m, struct coppice_range *range);

// Has each pause call `trace` with `data`, perhaps several times, while all mutators are stopped. Change what it
// reports only from inside the heap. Diagnostics show `label`, which may be null.
struct coppice_root_source *coppice_root_source_add(struct coppice_mutator *m,
                                                    coppice_trace_fn trace,
                                                    void *data,
                                                    const char *label);

// Stops the calls, and frees the handle.
coppice_status coppice_root_source_remove(struct coppice_mutator *m, struct coppice_root_source *source);

// Allocates a reference object. If it is still reachable when a collection clears it, it is added to `queue`. It
// holds `token` strongly, for whoever polls the queue. Those two may be null. A safepoint.
void *coppice_reference_new(struct coppice_mutator *m,
                            coppice_strength strength,
                            void *referent,
                            void *queue,
                            void *token);

// The referent of a weak or soft reference, or an ephemeron's key. Null if it is cleared or a phantom reference.
void *coppice_reference_get(struct coppice_mutator *m, void *reference);

// Whether a reference or an ephemeron has been cleared. This keeps nothing alive.
bool coppice_reference_is_cleared(struct coppice_mutator *m, void *reference);

// Clears a reference, without adding it to its queue.
coppice_status coppice_reference_clear(struct coppice_mutator *m, void *reference);

// A reference's token, or null if it has none.
void *coppice_reference_token(struct coppice_mutator *m, void *reference);

// Allocates an empty reference queue. A safepoint.
void *coppice_queue_new(struct coppice_mutator *m);

// Removes a cleared reference from the queue, in no particular order. If none comes within the timeout, the
// result is null. Unless the timeout is zero, this is a safepoint, and it waits outside the heap.
void *coppice_queue_poll(struct coppice_mutator *m, void *queue, uint64_t nanoseconds);

// Allocates an ephemeron, which holds `held`, or null, only while something else holds `key`. A safepoint.
void *coppice_ephemeron_new(struct coppice_mutator *m, void *key, void *held);

// What an ephemeron holds, or null if it has been cleared.
void *coppice_ephemeron_get(struct coppice_mutator *m, void *ephemeron);

// Replaces what an ephemeron holds. Returns false, and does nothing, if it has been cleared.
bool coppice_ephemeron_set(struct coppice_mutator *m, void *ephemeron, void *held);

// Allocates an empty weak map: ephemerons keyed by identity. Each operation on it is atomic. A safepoint.
void *coppice_weak_map_new(struct coppice_mutator *m);

// What the map holds for `key`, or null.
void *coppice_weak_map_get(struct coppice_mutator *m, void *map, void *key);

// Has the map hold `held` for `key`. Returns what it held before, or null. A safepoint.
void *coppice_weak_map_insert(struct coppice_mutator *m, void *map, void *key, void *held);

// Removes the entry for `key`. Returns what it held, or null.
void *coppice_weak_map_remove(struct coppice_mutator *m, void *map, void *key);

// Counts the entries that have not been cleared, and stores up to `capacity` of them in the two buffers. With a
// capacity of zero this keeps none alive.
size_t coppice_weak_map_entries(struct coppice_mutator *m, void *map, void **keys, void **held, size_t capacity);

// Makes an empty intern table for this heap.
struct coppice_intern_table *coppice_intern_table_new(struct coppice_mutator *m);

// The live object of this `hash` that is `equal` to `key`. If there is none, `candidate` is added and returned,
// or may be null only to look. Of threads that race to add equal objects, all get the same one.
void *coppice_intern(struct coppice_mutator *m,
                     const struct coppice_intern_table *table,
                     uint64_t hash,
                     coppice_equal_fn equal,
                     const void *key,
                     void *candidate);

// Counts the entries that no collection has cleared.
size_t coppice_intern_table_count(struct coppice_mutator *m, const struct coppice_intern_table *table);

// Frees the table.
void coppice_intern_table_free(struct coppice_intern_table *table);

// Has each pause call `sweep` with `data`, perhaps several times, while all mutators are stopped, and before finalizers
// revive anything. Change the table only from inside the heap, and pass whatever you take from it to `coppice_keep_alive`.
// Pauses grow with the table, which those of a `coppice_intern_table` do not.
struct coppice_weak_source *coppice_weak_source_add(struct coppice_mutator *m,
                                                    coppice_sweep_fn sweep,
                                                    void *data);

// Stops the calls, and frees the handle.
coppice_status coppice_weak_source_remove(struct coppice_mutator *m, struct coppice_weak_source *source);

// From a `coppice_sweep_fn`: where `object` is now, or null if it has died. Null, and any address outside the heap, come back
// as they are.
void *coppice_survivor(struct coppice_sweeper *sweeper,
                       void *object);

// Tells a running mark that an object from a weak source's table is in use again. Call it before you store the object, or
// hold it across a safepoint. Comparing its plain data first needs no call.
coppice_status coppice_keep_alive(struct coppice_mutator *m,
                                  void *object);

// Makes a handle to the object's monitor.
struct coppice_monitor *coppice_monitor_new(struct coppice_mutator *m, void *object);

// Locks it, once more if this thread holds it. A safepoint, which waits outside the heap.
coppice_status coppice_monitor_lock(struct coppice_mutator *m, const struct coppice_monitor *monitor);

// Locks it if that takes no waiting, and says whether it did.
bool coppice_monitor_try_lock(const struct coppice_monitor *monitor);

// Undoes one locking.
coppice_status coppice_monitor_unlock(const struct coppice_monitor *monitor);

// Releases it wholly, waits to be notified or for the timeout, and takes it back. Returns whether the thread was
// notified, which is never spurious. A safepoint.
bool coppice_monitor_wait(struct coppice_mutator *m, const struct coppice_monitor *monitor, uint64_t nanoseconds);

// Wakes the thread that has waited longest, if any.
coppice_status coppice_monitor_notify_one(const struct coppice_monitor *monitor);

// Wakes every waiting thread.
coppice_status coppice_monitor_notify_all(const struct coppice_monitor *monitor);

// Frees the handle. That does not unlock the monitor.
void coppice_monitor_free(struct coppice_monitor *monitor);

// Lists the object among the synchronizers until it dies, as a runtime's report of deadlocks needs.
coppice_status coppice_register_synchronizer(struct coppice_mutator *m, void *object);

// Counts the synchronizers that no collection has found dead, and stores up to `capacity` of them.
size_t coppice_synchronizers(struct coppice_mutator *m, void **objects, size_t capacity);

// What `coppice_get_stats` calls, with the size of the struct that the caller knows.
coppice_status coppice_get_stats_sized(const struct coppice_heap *heap, struct coppice_stats *stats, size_t size);

// The nanoseconds that this `fraction` of the pauses, from 0 to 1, did not exceed.
uint64_t coppice_pause_quantile(const struct coppice_heap *heap, double fraction);

// Every detailed counter, summed over all pauses, as a JSON object with the members "phases_us", "scavenger" and
// "references" of the statistics file.
char *coppice_counters(const struct coppice_heap *heap);

// Calls `listener` after each pause, for as long as the heap lives.
coppice_status coppice_on_collection(const struct coppice_heap *heap, coppice_listener_fn listener, void *data);

// Shows `callback` every edge once, from `start` or, if that is null, from all roots. A safepoint, which stops
// the other threads and changes nothing.
//
// `queue_slots` objects can wait in a queue, or 65,536 if it is zero. Any number gives the same edges.
coppice_status coppice_walk(struct coppice_mutator *m,
                            void *start,
                            size_t queue_slots,
                            coppice_edge_fn callback,
                            void *data);

// Counts the objects that a full collection would keep, and then shows `callback` each type, most bytes first. A
// safepoint.
coppice_status coppice_census(struct coppice_mutator *m, coppice_type_count_fn callback, void *data);

// The shortest chain of references from a root to the object, as lines of text, or null if nothing holds it. A
// safepoint.
char *coppice_why_alive(struct coppice_mutator *m, const struct coppice_weak_root *object);

// Writes a heap snapshot that Chrome DevTools opens. A safepoint.
coppice_status coppice_write_snapshot(struct coppice_mutator *m, const char *path);

// Names a site. Equal arguments give the same site.
struct coppice_site *coppice_site_new(const struct coppice_heap *heap,
                                      const char *name,
                                      const char *file,
                                      uint32_t line);

// Frees the handle. What was charged to the site stays.
void coppice_site_free(struct coppice_site *site);

// Charges this thread's allocations to `site` from now on, or with null to none.
coppice_status coppice_set_site(struct coppice_mutator *m, const struct coppice_site *site);

// Runs `body`, and asks `stack` for the callers of each allocation that is recorded meanwhile. Both get `data`.
coppice_status coppice_with_stack(struct coppice_mutator *m,
                                  coppice_stack_fn stack,
                                  coppice_body_fn body,
                                  void *data);

// The same with no callback around your interpreter, so that `longjmp` and exceptions can cross it. It lasts until
// `coppice_pop_stack` gets the result, which is not zero, or until the thread leaves the heap.
size_t coppice_push_stack(struct coppice_mutator *m, coppice_stack_fn stack, void *data);

// Undoes the `coppice_push_stack` that gave `pushed`, and any later ones, such as those that a `longjmp` has skipped.
coppice_status coppice_pop_stack(struct coppice_mutator *m,
                                 size_t pushed);

// Shows `callback` what each site has allocated of each type, most bytes first.
coppice_status coppice_allocation_sites(const struct coppice_heap *heap,
                                        coppice_site_count_fn callback,
                                        void *data);

// Writes what has been recorded so far as a pprof profile.
coppice_status coppice_write_profile(const struct coppice_heap *heap, const char *path);

// Stops all other threads of `heaps`, which should be all that the child will use or free. The caller may be in a
// heap, for which this is a safepoint. It uses no heap until it has made one of the next two calls.
coppice_status coppice_before_fork(struct coppice_heap *const *heaps, size_t count);

// Lets the heaps go on as they were. This is also the call for a fork that failed.
coppice_status coppice_after_fork_in_parent(void);

// Lets the heaps go on without the other threads. Call it before starting a thread. Remove any range or root
// source that lies on a vanished thread's stack before the next safepoint, having forked from inside its heap.
coppice_status coppice_after_fork_in_child(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

/* The inline paths. A JIT can emit the same steps. Their slow paths are ordinary C functions, which preserve only the
 * registers that the platform's calling convention says. */

#if !defined(__GNUC__) && !defined(__clang__)
#error "coppice.h needs the __atomic built-ins of GCC or Clang"
#endif

#ifdef __cplusplus
#define COPPICE_PRIVATE_CAST(type, value) reinterpret_cast<type>(value)
#define COPPICE_PRIVATE_NEW(type, value) static_cast<type *>(value)
#else
#define COPPICE_PRIVATE_CAST(type, value) ((type)(value))
#define COPPICE_PRIVATE_NEW(type, value) ((type *)(value))
#endif

/* A word of memory of any declared type. */
typedef uintptr_t __attribute__((__may_alias__)) coppice_private_word;

static inline coppice_private_word *coppice_private_at(const void *base, size_t offset) {
    return COPPICE_PRIVATE_CAST(coppice_private_word *, COPPICE_PRIVATE_CAST(uintptr_t, base) + offset);
}

static inline bool coppice_private_is_undisturbed(const coppice_mutator *m) {
    return m && __atomic_load_n(COPPICE_PRIVATE_CAST(const uint8_t *, m) + COPPICE_STATUS_OFFSET,
                                __ATOMIC_RELAXED) == COPPICE_STATUS_RUNNING;
}

static inline bool coppice_private_has_room(const coppice_mutator *m, size_t size) {
    return coppice_private_is_undisturbed(m) &&
           size <= *coppice_private_at(m, COPPICE_TLH_END_OFFSET) - *coppice_private_at(m, COPPICE_TLH_TOP_OFFSET);
}

static inline void *coppice_private_bump(coppice_mutator *m, const coppice_type *type, size_t size) {
    coppice_private_word *top = coppice_private_at(m, COPPICE_TLH_TOP_OFFSET);
    coppice_private_word *object = COPPICE_PRIVATE_CAST(coppice_private_word *, *top);
    *top += size;
    for (size_t offset = 0; offset < size && offset < COPPICE_PREFETCH_DISTANCE; offset += 64)
        __builtin_prefetch(coppice_private_at(object, COPPICE_PREFETCH_DISTANCE + offset));
    *object = type->header;
    __builtin_memset(object + 1, 0, size - sizeof *object);
    return object;
}

/** Makes a heap. `options` may be null. It reserves address space, and starts no thread until it must. */
static inline coppice_heap *coppice_heap_new(const coppice_options *options) {
    return coppice_heap_new_sized(options, sizeof *options, COPPICE_API_VERSION, COPPICE_LATEST_FAST_PATH_VERSION);
}

/** Adds a type to the heap. Any thread may, at any time. */
static inline const coppice_type *coppice_define(const coppice_heap *heap, const coppice_type_spec *spec) {
    return coppice_define_sized(heap, spec, sizeof *spec);
}

/** Reads the statistics. Any thread may, at any time, and nothing is paused. */
static inline coppice_status coppice_get_stats(const coppice_heap *heap, coppice_stats *stats) {
    return coppice_get_stats_sized(heap, stats, sizeof *stats);
}

/** A safepoint. Call it in loops that do not allocate. */
static inline coppice_status coppice_safepoint(coppice_mutator *m) {
    if (__builtin_expect(coppice_private_is_undisturbed(m), 1)) return COPPICE_OK;
    return coppice_safepoint_slow(m);
}

/** Allocates a zeroed record, whose `size` is that of the type. A safepoint. */
static inline void *coppice_alloc(coppice_mutator *m, const coppice_type *type, size_t size) {
    bool plausible = size - sizeof(coppice_header) <= UINT32_MAX; /* Lets the compiler see the bounds. */
    if (__builtin_expect(plausible && type && size == type->inline_size && coppice_private_has_room(m, size), 1))
        return coppice_private_bump(m, type, size);
    return coppice_alloc_slow(m, type, size);
}

/** `coppice_alloc` for a struct. */
#define COPPICE_NEW(m, type, Struct) COPPICE_PRIVATE_NEW(Struct, coppice_alloc((m), (type), sizeof(Struct)))

/** Allocates a zeroed array. A safepoint. */
static inline void *coppice_alloc_array(coppice_mutator *m, const coppice_type *type, size_t length) {
    if (__builtin_expect(type && length < type->inline_lengths, 1)) {
        size_t size = type->size + length * type->element_size + (COPPICE_OBJECT_ALIGNMENT - 1);
        size -= size % COPPICE_OBJECT_ALIGNMENT;
        if (__builtin_expect(coppice_private_has_room(m, size), 1)) {
            void *array = coppice_private_bump(m, type, size);
            *coppice_private_at(array, COPPICE_LENGTH_OFFSET) = length;
            return array;
        }
    }
    return coppice_alloc_array_slow(m, type, length);
}

/** Whether `object`, which is not null, was allocated with `type`. */
static inline bool coppice_has_type(const void *object, const coppice_type *type) {
    uintptr_t header = __atomic_load_n(coppice_private_at(object, 0), __ATOMIC_RELAXED);
    return header - (header & COPPICE_HEADER_FLAGS) == type->header;
}

static inline bool coppice_private_is_armed(const coppice_mutator *m, const void *slot) {
    uintptr_t address = COPPICE_PRIVATE_CAST(uintptr_t, slot);
    if (address - *coppice_private_at(m, COPPICE_HEAP_BASE_OFFSET) >= *coppice_private_at(m, COPPICE_HEAP_BYTES_OFFSET))
        return false;
    uintptr_t word = *coppice_private_at(m, COPPICE_LOG_TABLE_OFFSET) + (address >> COPPICE_LOG_BLOCK_SHIFT) * 8;
    uint64_t bits = __atomic_load_n(COPPICE_PRIVATE_CAST(const uint64_t *, word), __ATOMIC_ACQUIRE);
    return bits >> (address >> COPPICE_LOG_BIT_SHIFT & 63) & 1;
}

static inline uint8_t coppice_private_byte(uintptr_t address) {
    return __atomic_load_n(COPPICE_PRIVATE_CAST(const uint8_t *, address), __ATOMIC_RELAXED);
}

static inline bool coppice_private_matters(const coppice_mutator *m, uintptr_t word) {
    uintptr_t thread = COPPICE_PRIVATE_CAST(uintptr_t, m);
    if (coppice_private_byte(thread + COPPICE_LOG_ALL_OFFSET)) return true;
    uintptr_t offset = (word & COPPICE_ADDRESS_MASK) - *coppice_private_at(m, COPPICE_HEAP_BASE_OFFSET);
    if (offset >= *coppice_private_at(m, COPPICE_HEAP_BYTES_OFFSET)) return false;
    uintptr_t region = offset >> coppice_private_byte(thread + COPPICE_REGION_SHIFT_OFFSET);
    return coppice_private_byte(*coppice_private_at(m, COPPICE_REGION_TABLE_OFFSET) + region) &
           coppice_private_byte(thread + COPPICE_REGION_MASK_OFFSET);
}

/** The write barrier alone, for any value. Follow it with a release store or an atomic update, before the next
 * safepoint. It does nothing for a slot outside the heap, so one store can serve objects and roots alike. Such a slot
 * keeps nothing alive unless it is a root, or belongs to a container that has begun a change. */
static inline coppice_status coppice_barrier(coppice_mutator *m, void *slot) {
    if (__builtin_expect(m && !coppice_private_is_armed(m, slot), 1)) return COPPICE_OK;
    return coppice_barrier_slow(m, slot);
}

/** The same, for a store of `word` and no other. That is cheaper if the object is old. */
static inline coppice_status coppice_barrier_for(coppice_mutator *m, void *slot, uintptr_t word) {
    if (__builtin_expect(!!m, 1)) {
        if (__builtin_expect(!coppice_private_is_armed(m, slot), 1)) return COPPICE_OK;
        if (!coppice_private_matters(m, word)) return COPPICE_OK;
        coppice_private_word *top = coppice_private_at(m, COPPICE_BUFFER_TOP_OFFSET);
        if (__builtin_expect(*top != *coppice_private_at(m, COPPICE_BUFFER_END_OFFSET), 1)) {
            coppice_private_word *entry = COPPICE_PRIVATE_CAST(coppice_private_word *, *top);
            entry[0] = COPPICE_PRIVATE_CAST(uintptr_t, slot);
            entry[1] = __atomic_load_n(coppice_private_at(slot, 0), __ATOMIC_ACQUIRE);
            *top += COPPICE_BUFFER_ENTRY_SIZE;
            return COPPICE_OK;
        }
    }
    return coppice_barrier_slow(m, slot);
}

/** Stores a tagged value, or any other word, in an object's slot. */
static inline coppice_status coppice_write_word(coppice_mutator *m, void *slot, uintptr_t word) {
    coppice_status status = coppice_barrier_for(m, slot, word);
    if (status == COPPICE_OK) __atomic_store_n(coppice_private_at(slot, 0), word, __ATOMIC_RELEASE);
    return status;
}

/** Stores a pointer, as it is, in an object's slot. In a tagged heap it needs its tag, or COPPICE_PLAIN_POINTERS. */
static inline coppice_status coppice_write(coppice_mutator *m, void *slot, const void *pointer) {
    return coppice_write_word(m, slot, COPPICE_PRIVATE_CAST(uintptr_t, pointer));
}

/** Stores `word` if the slot holds `*expected`, and says whether it did. If not, `*expected` gets what it held. */
static inline bool coppice_compare_exchange(coppice_mutator *m, void *slot, uintptr_t *expected, uintptr_t word) {
    return coppice_barrier_for(m, slot, word) == COPPICE_OK &&
           __atomic_compare_exchange_n(coppice_private_at(slot, 0), expected, word, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

/** Reads a slot that another thread may be storing to. Any other can be read plainly: there is no read barrier. */
static inline uintptr_t coppice_read_word(const void *slot) {
    return __atomic_load_n(coppice_private_at(slot, 0), __ATOMIC_ACQUIRE);
}

/** The same, for a pointer. */
static inline void *coppice_read(const void *slot) {
    return COPPICE_PRIVATE_CAST(void *, coppice_read_word(slot));
}

#endif /* COPPICE_H */
