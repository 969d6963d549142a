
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
