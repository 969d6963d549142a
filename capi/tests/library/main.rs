//! The header, and C programs built against the installed library.
#![cfg(target_os = "linux")]

mod header;
mod installed;
mod programs;
