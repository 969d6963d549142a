//! What the heap shares with the rest of its process: signals and the standard streams.

use std::fs::File;
use std::io;
use std::path::Path;

/// Runs `spawn`, whose new thread then takes no signal but those that its own faults raise. A runtime's handlers expect
/// its own threads, and a signal that all of those block must stay pending.
#[cfg(unix)]
pub(crate) fn without_signals<R>(spawn: impl FnOnce() -> R) -> R {
    // SAFETY: an empty set is all zeros, and each call gets valid sets.
    unsafe {
        let (mut blocked, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}

#[cfg(not(unix))]
pub(crate) fn without_signals<R>(spawn: impl FnOnce() -> R) -> R {
    spawn()
}

/// A duplicate of the descriptor that a path such as `/dev/stderr` names. Opening the path would fail for a socket, and for
/// a file would give a second position, whose writes the first's overwrite.
#[cfg(unix)]
pub(crate) fn duplicate_stream(path: &Path) -> Option<io::Result<File>> {
    use std::os::fd::FromRawFd;
    let descriptor = match path.to_str()? {
        "/dev/stdout" => libc::STDOUT_FILENO,
        "/dev/stderr" => libc::STDERR_FILENO,
        path => path.strip_prefix("/dev/fd/").or(path.strip_prefix("/proc/self/fd/"))?.parse().ok()?,
    };
    // SAFETY: the call refuses a descriptor that is not open, and the new one has no other owner.
    Some(unsafe {
        match libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3) {
            -1 => Err(io::Error::last_os_error()),
            duplicate => Ok(File::from_raw_fd(duplicate)),
        }
    })
}

#[cfg(not(unix))]
pub(crate) fn duplicate_stream(_: &Path) -> Option<io::Result<File>> {
    None
}
