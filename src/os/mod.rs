//! Everything that depends on the operating system or the processor.

mod cgroups;
mod cpu_time;
mod limits;
mod mapping;
#[cfg_attr(windows, path = "pages_windows.rs")]
mod pages;
mod process;
mod reservation;
mod stack;
mod stack_bounds;

use std::fmt::Arguments;
use std::io::Write;

pub(crate) use cpu_time::CpuTimer;
pub(crate) use limits::{address_space_limit, cores, huge_page_size, memory_limit};
pub(crate) use mapping::Mapping;
pub(crate) use process::{duplicate_stream, without_signals};
pub(crate) use reservation::Reservation;
pub(crate) use stack::{CAN_SCAN_STACK, read_stack, scan_stack};
pub(crate) use stack_bounds::{has_left_own_stack, is_own_stack, thread_stack_base};

/// Pages are opened and given back in about this many bytes, and the heap is aligned to it. It is the usual huge page.
pub(crate) const GRANULE: usize = 2 << 20;

/// Writes a line to standard error in one piece. Unlike `eprintln!` it survives a closed stream.
pub(crate) fn print_line(line: Arguments<'_>) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub(crate) fn warn(message: Arguments<'_>) {
    print_line(format_args!("coppice-gc: {message}"));
}

/// For a misuse after which neither going on nor unwinding would be sound.
#[cold]
pub(crate) fn abort(why: &str) -> ! {
    warn(format_args!("{why}: aborting"));
    std::process::abort()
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
