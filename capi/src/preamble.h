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
