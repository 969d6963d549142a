//! A toy interpreter with a planted leak, for the allocation profile to find.
//!
//! ```sh
//! COPPICE_PROFILE=leak.pb.gz cargo run --release --example leak
//! go tool pprof -top -cum leak.pb.gz
//! ```
//!
//! Each of 400,000 requests allocates a string of 80 bytes in `parse`, which dies, and a `Session<u64>` of 24
//! bytes in `remember`, which stays.

use std::cell::RefCell;
use std::error::Error;

use coppice_gc::{AllocError, Config, Field, Heap, Mutator, Site, Trace};

#[derive(Trace)]
struct Session<T> {
    next: Field<Session<T>>,
    user: T,
}

/// The interpreted program's calls, outermost first.
#[derive(Default)]
struct Calls(RefCell<Vec<Site>>);

impl Calls {
    fn call<R>(&self, site: Site, body: impl FnOnce() -> R) -> R {
        self.0.borrow_mut().push(site);
        let result = body();
        self.0.borrow_mut().pop();
        result
    }
}

fn serve(heap: &Heap, m: &mut Mutator, calls: &Calls) -> Result<(), AllocError> {
    let [handle, parse, remember] = [("handle", 20), ("parse", 4), ("remember", 11)]
        .map(|(name, line)| heap.site(name, "server.lox", line));
    // The stack is empty here, so this is charged to this line of Rust.
    let sessions = m.root(m.alloc_array::<Field<Session<u64>>>(1)?);
    for user in 0..400_000_u64 {
        calls.call(handle, || {
            calls.call(parse, || m.alloc_str(&format!("{user:64}")))?;
            let newest = &sessions.get(m)[0];
            let session = calls.call(remember, || m.alloc(SessionInit { next: newest.get(m), user }))?;
            newest.set(m, Some(session));
            Ok(())
        })?;
        m.safepoint();
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let (heap, calls) = (Heap::new(Config::default())?, Calls::default());
    let stack = |frames: &mut Vec<Site>| frames.extend(calls.0.borrow().iter().rev());
    heap.enter(|m| m.with_stack(stack, |m| serve(&heap, m, &calls)))?;
    for site in heap.allocation_sites() {
        println!("{:>10} bytes {:>8} objects  {} at {}", site.bytes, site.count, site.type_name, site.name);
    }
    Ok(())
}
