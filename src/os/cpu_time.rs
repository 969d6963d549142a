//! Timing work by the processor time of the thread that does it, which stands still while the host runs others.

use std::time::{Duration, Instant};

pub(crate) struct CpuTimer {
    wall: Instant,
    #[cfg(unix)]
    cpu: Duration,
}

impl CpuTimer {
    pub fn start() -> Self {
        Self {
            #[cfg(unix)]
            cpu: thread_time(),
            wall: Instant::now(),
        }
    }

    /// Windows counts a thread's time in ticks that are longer than a pause, so there it is the time that has passed.
    pub fn elapsed(&self) -> Duration {
        #[cfg(unix)]
        return thread_time().saturating_sub(self.cpu);
        #[cfg(not(unix))]
        self.wall.elapsed()
    }

    /// Cheap enough for a loop: it takes a system call only once that much time has passed.
    pub fn exceeds(&self, limit: Duration) -> bool {
        self.wall.elapsed() > limit && self.elapsed() > limit
    }
}

#[cfg(unix)]
fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn time_off_the_processor_does_not_count() {
        let timer = CpuTimer::start();
        std::thread::sleep(Duration::from_millis(200));
        assert!(!timer.exceeds(Duration::from_millis(100)));
        while !timer.exceeds(Duration::from_millis(1)) {}
    }
}
