//! Reading the calling thread's registers and stack, for conservative scanning.

use std::ops::Range;

/// Whether [`scan_stack`] knows this processor's registers.
pub(crate) const CAN_SCAN_STACK: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Copies into `words` what the callers hold in callee-saved registers, and on the stack up to `base`. Before that,
/// `keep` is shown that part of the stack, and says how much of its inner end to copy. Returns the rest.
///
/// # Safety
/// `base` is an address in a caller's frame on the current stack.
// Never inlined, so that the callers have put their other registers on the stack.
#[inline(never)]
pub(crate) unsafe fn scan_stack(
    base: usize,
    words: &mut Vec<usize>,
    keep: impl FnOnce(Range<usize>) -> usize,
) -> Range<usize> {
    let mut registers = [0_usize; 28];
    #[allow(unused_mut, unused_assignments, reason = "it depends on the processor")]
    let mut top = base;
    // A register that this function has already reused was first saved in its frame, above `top`.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it writes within `registers`. Windows also preserves rsi, rdi and xmm6 to xmm15.
    unsafe {
        std::arch::asm!(
            "mov [rax], rbx; mov [rax + 8], rbp; mov [rax + 16], rsi; mov [rax + 24], rdi",
            "mov [rax + 32], r12; mov [rax + 40], r13; mov [rax + 48], r14; mov [rax + 56], r15",
            "movups [rax + 64], xmm6; movups [rax + 80], xmm7; movups [rax + 96], xmm8",
            "movups [rax + 112], xmm9; movups [rax + 128], xmm10; movups [rax + 144], xmm11",
            "movups [rax + 160], xmm12; movups [rax + 176], xmm13; movups [rax + 192], xmm14",
            "movups [rax + 208], xmm15",
            "mov rax, rsp",
            inout("rax") registers.as_mut_ptr().expose_provenance() => top,
            options(preserves_flags),
        );
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it writes within `registers`.
    unsafe {
        std::arch::asm!(
            "stp x19, x20, [x9]", "stp x21, x22, [x9, #16]", "stp x23, x24, [x9, #32]",
            "stp x25, x26, [x9, #48]", "stp x27, x28, [x9, #64]", "str x29, [x9, #80]",
            "stp d8, d9, [x9, #96]", "stp d10, d11, [x9, #112]", "stp d12, d13, [x9, #128]",
            "stp d14, d15, [x9, #144]",
            "mov x9, sp",
            inout("x9") registers.as_mut_ptr().expose_provenance() => top,
            options(preserves_flags),
        );
    }
    // `registers` is in this frame, so this covers it.
    let stack = top..(base & !7).max(top);
    let len = keep(stack.clone()).min(stack.len()) / 8;
    words.clear();
    words.reserve(len);
    // SAFETY: the stack is mapped from its pointer up to `base`. The compiler knows nothing of what is at an address
    // that came from assembly, so whatever is there is a number.
    unsafe {
        words.as_mut_ptr().copy_from_nonoverlapping(std::ptr::with_exposed_provenance(top), len);
        words.set_len(len);
    }
    std::hint::black_box(&mut registers);
    top + 8 * len..stack.end
}

/// The words of part of another thread's stack, which that thread may be writing.
///
/// # Safety
/// It stays mapped while the result is in use.
pub(crate) unsafe fn read_stack(stack: Range<usize>) -> impl Iterator<Item = usize> {
    // SAFETY: the caller's promise. An aligned word is read whole, and any value will do.
    stack
        .step_by(8)
        .map(|address| unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_volatile() })
}
