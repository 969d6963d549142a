//! Conservative roots in stacks and in each register that a call preserves.

use std::hint::black_box;
use std::sync::Barrier;

use coppice_gc::raw::RawWeakRoot;

use super::*;

/// A word with these bits flipped points nowhere.
const DISGUISE: usize = 0x5555 << 48;

/// Makes a node that only the result, once it is undisguised, can keep.
#[inline(never)]
fn disguised(m: &mut RawMutator, of: &TypeDescriptor) -> (usize, RawWeakRoot) {
    let new = node(m, of, 7);
    // SAFETY: it is valid.
    (new.to_word() ^ DISGUISE, unsafe { m.weak_root(new) })
}

#[inline(never)]
fn wipe_stack() {
    black_box([0_usize; 8192]);
}

extern "C" fn collect(m: &mut RawMutator) {
    m.collect(CollectionKind::Full);
}

/// Collects with the undisguised word in one register, and nowhere else. `$set` and `$reset` move it in and out.
macro_rules! holding_in {
    ($($register:tt: $set:literal $reset:literal,)*) => {
        [$(($register, (|word: usize, m: &mut RawMutator| {
            // SAFETY: it follows the calling convention, and puts back each register that it may not change.
            #[cfg(target_arch = "x86_64")]
            unsafe {
                std::arch::asm!(
                    "push rbx; push rbp; sub rsp, 32; xor rax, r10", $set, "xor eax, eax; call r11", $reset,
                    "add rsp, 32; pop rbp; pop rbx",
                    in("rax") word, in("r10") DISGUISE, in("r11") collect, in("rcx") &raw mut *m, inout("rdi") &raw mut *m => _,
                    out("rsi") _, out("r12") _, out("r13") _, out("r14") _, out("r15") _, out("xmm6") _, out("xmm15") _,
                    clobber_abi("C"),
                );
            }
            // SAFETY: as above.
            #[cfg(target_arch = "aarch64")]
            unsafe {
                std::arch::asm!(
                    "stp x19, x29, [sp, #-16]!", "eor x1, x1, x2", $set, "mov x1, xzr", "blr x3", $reset, "ldp x19, x29, [sp], #16",
                    in("x0") &raw mut *m, in("x1") word, in("x2") DISGUISE, in("x3") collect,
                    out("x20") _, out("x21") _, out("x22") _, out("x23") _, out("x24") _, out("x25") _, out("x26") _,
                    out("x27") _, out("x28") _, clobber_abi("C"),
                );
            }
        }) as fn(usize, &mut RawMutator)),)*]
    };
}

#[test]
fn each_preserved_register_is_a_root() {
    #[cfg(all(target_arch = "x86_64", not(windows)))]
    let ways = holding_in! {
        "none": "" "", "rbx": "mov rbx, rax" "", "rbp": "mov rbp, rax" "", "r12": "mov r12, rax" "xor r12, r12",
        "r13": "mov r13, rax" "xor r13, r13", "r14": "mov r14, rax" "xor r14, r14", "r15": "mov r15, rax" "xor r15, r15",
    };
    #[cfg(all(target_arch = "x86_64", windows))]
    let ways = holding_in! {
        "none": "" "", "rbx": "mov rbx, rax" "", "rbp": "mov rbp, rax" "", "r12": "mov r12, rax" "xor r12, r12",
        "r15": "mov r15, rax" "xor r15, r15", "rsi": "mov rsi, rax" "xor esi, esi", "rdi": "mov rdi, rax" "xor edi, edi",
        "xmm6": "movq xmm6, rax" "pxor xmm6, xmm6", "xmm15": "movq xmm15, rax" "pxor xmm15, xmm15",
    };
    #[cfg(target_arch = "aarch64")]
    let ways = holding_in! {
        "none": "" "", "x19": "mov x19, x1" "", "x20": "mov x20, x1" "mov x20, xzr", "x21": "mov x21, x1" "mov x21, xzr",
        "x22": "mov x22, x1" "mov x22, xzr", "x23": "mov x23, x1" "mov x23, xzr", "x24": "mov x24, x1" "mov x24, xzr",
        "x25": "mov x25, x1" "mov x25, xzr", "x26": "mov x26, x1" "mov x26, xzr", "x27": "mov x27, x1" "mov x27, xzr",
        "x28": "mov x28, x1" "mov x28, xzr", "d8": "fmov d8, x1" "fmov d8, xzr", "d15": "fmov d15, x1" "fmov d15, xzr",
    };
    for (register, collect_holding) in ways {
        let heap = RawHeap::new(config().max_heap(16 * MIB).threads(1)).unwrap();
        // On another thread, so that this one has never seen the address. Nor is it the heap's own first one.
        let make = || heap.enter(|m| [(); 9].map(|()| disguised(m, node_type(&heap))));
        let [.., (word, weak)] = std::thread::scope(|threads| threads.spawn(make).join().unwrap());
        heap.enter(|m| {
            // SAFETY: the thread stays on its own stack.
            unsafe { m.scan_thread_stack() }.unwrap();
            wipe_stack();
            collect_holding(word, m);
            let expected = (register != "none").then_some(word);
            assert_eq!(weak.get(m).map(|found| found.to_word() ^ DISGUISE), expected, "{register}");
        });
    }
}

/// Holds a node in each of `depth` frames, through an interior pointer.
#[inline(never)]
fn recurse(m: &mut RawMutator, of: &TypeDescriptor, depth: usize, bottom: &dyn Fn(&mut RawMutator)) {
    let frame = black_box([node(m, of, depth).to_word() + 24; 32]);
    if depth == 0 {
        bottom(m)
    } else {
        recurse(m, of, depth - 1, bottom)
    }
    // SAFETY: the frame has kept the node in place.
    assert_eq!(unsafe { *std::ptr::with_exposed_provenance::<usize>(black_box(&frame)[0]) }, depth);
}

#[test]
fn deep_stacks_are_roots_while_they_run_and_while_they_block() {
    let (heap, turn) = (RawHeap::new(config().max_heap(16 * MIB).verify(true)).unwrap(), Barrier::new(2));
    let run = |bottom: &dyn Fn(&mut RawMutator)| {
        heap.enter(|m| {
            // SAFETY: the thread stays on its own stack.
            unsafe { m.scan_thread_stack() }.unwrap();
            recurse(m, node_type(&heap), 500, bottom);
        });
    };
    std::thread::scope(|threads| {
        threads.spawn(|| run(&|m| m.blocking(|| _ = [turn.wait(), turn.wait()])));
        turn.wait();
        run(&collect_every_way);
        turn.wait();
    });
}
