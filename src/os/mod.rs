//! Everything that depends on the operating system or the processor.

mod mapping;
mod memory_limit;
mod stack;

use std::fmt::Arguments;
use std::io::Write;

pub(crate) use mapping::{HUGE_PAGE, Mapping};
pub(crate) use memory_limit::memory_limit;
pub(crate) use stack::{CAN_SCAN_STACK, scan_stack};

/// Writes a line to standard error in one piece. Unlike `eprintln!` it survives a closed stream.
pub(crate) fn print_line(line: Arguments<'_>) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub(crate) fn warn(message: Arguments<'_>) {
    print_line(format_args!("coppice-gc: {message}"));
}

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
