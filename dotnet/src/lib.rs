//! coppice-gc as the garbage collector of .NET 10, which loads this library when `DOTNET_GCPath` names it.
//!
//! `docs/dotnet.md` is the manual. The modules stand in the order in which they use each other:
//!
//! | modules | job |
//! |---|---|
//! | `table`, `runtime`, `object` | the runtime's side: how it is called, and what its objects look like |
//! | `handles` to `settings` | one thing each that the runtime expects its collector to keep |
//! | `host`, `plugin` | join those to the collector, for a pause and for a call |
//! | `interface` | the tables of methods that the runtime calls |

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod object;
mod runtime;
mod table;

mod context;
mod finalizers;
mod frozen;
mod handles;
mod history;
mod no_gc;
mod settings;
mod signals;
mod stacks;
mod types;

mod host;
mod plugin;

mod interface;

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicU32, Ordering};

use runtime::Runtime;

/// The version of the runtime's callbacks in .NET 10. The interface is internal, so any other may differ in any way.
const RUNTIME_VERSION: u32 = 4;
/// The version of the collector's methods that goes with it.
const COLLECTOR_VERSION: [u32; 3] = [5, 5, 0];

/// The `HRESULT`s of success and failure.
const OK: i32 = 0;
const FAILED: i32 = 0x8000_4005_u32 as i32;

/// What the runtime said that it is. One thread loads the library, so this is relaxed.
static OFFERED_VERSION: AtomicU32 = AtomicU32::new(0);

/// The runtime's `VersionInfo`.
#[repr(C)]
pub struct VersionInfo {
    version: [u32; 3],
    name: *const c_char,
}

fn complain(message: impl std::fmt::Display) -> i32 {
    eprintln!("coppice-gc: {message}");
    FAILED
}

/// Trades versions with the runtime, which calls this first.
#[unsafe(no_mangle)]
pub extern "C" fn GC_VersionInfo(info: &mut VersionInfo) {
    let offered = info.version[0];
    OFFERED_VERSION.store(offered, Ordering::Relaxed);
    // Here and not in `GC_Initialize`, which a later runtime may never call.
    if offered != RUNTIME_VERSION {
        complain(format_args!(
            "this runtime has version {offered} of the collector interface, and only version {RUNTIME_VERSION}, \
             of .NET 10, is supported; unset DOTNET_GCPath and DOTNET_GCName to use its own collector"
        ));
    }
    *info = VersionInfo { version: COLLECTOR_VERSION, name: c"coppice".as_ptr() };
}

/// Makes the heap, and gives the runtime the objects through which it calls the collector.
///
/// # Safety
/// `runtime` is the `IGCToCLR` of the runtime that has called [`GC_VersionInfo`], unless that was refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn GC_Initialize(
    runtime: *const c_void,
    heap: &mut *const c_void,
    handles: &mut *const c_void,
    _debugger_variables: *mut c_void,
) -> i32 {
    if OFFERED_VERSION.load(Ordering::Relaxed) != RUNTIME_VERSION {
        return FAILED;
    }
    // SAFETY: the caller's promise.
    if let Err(message) = plugin::start(unsafe { Runtime::connect(runtime) }) {
        return complain(message);
    }
    (*heap, *handles) = (interface::HEAP.as_ptr(), interface::HANDLE_MANAGER.as_ptr());
    OK
}
