//! Everything that depends on the operating system or the processor.

mod cpu_time;
#[cfg_attr(windows, path = "mapping_windows.rs")]
mod mapping;
mod memory_limit;
mod stack;
mod stack_bounds;

use std::fmt::Arguments;
use std::io::Write;
use std::ops::Range;

pub(crate) use cpu_time::CpuTimer;
pub(crate) use mapping::Mapping;
pub(crate) use memory_limit::memory_limit;
pub(crate) use stack::{CAN_SCAN_STACK, read_stack, scan_stack};
pub(crate) use stack_bounds::{is_own_stack, thread_stack_base};

pub(crate) const HUGE_PAGE: usize = 2 << 20;
/// The smallest page of any supported system, so touching at this stride misses none.
const SMALL_PAGE: usize = 4096;

impl Mapping {
    /// Faults pages in now, by writing a zero to each.
    ///
    /// # Safety
    /// The range lies in the usable part of this mapping, and nobody else uses it or needs its contents.
    pub unsafe fn touch(&self, range: Range<usize>) {
        for page in range.step_by(SMALL_PAGE) {
            // SAFETY: the caller owns the range.
            unsafe { std::ptr::with_exposed_provenance_mut::<u8>(page).write_volatile(0) };
        }
    }
}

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
