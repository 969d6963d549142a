//! Plants a leak, finds it with the census and `why_alive`, and writes a snapshot for Chrome DevTools.
//!
//! ```sh
//! cargo run --example leak_snapshot -- leak.heapsnapshot
//! ```

use std::error::Error;
use std::fs::File;

use coppice_gc::{Config, Field, GcVec, Heap, Trace, Weak};

#[derive(Trace)]
struct Server {
    /// The leak: nothing is ever removed.
    listeners: Field<GcVec<Session>>,
    latest: Field<Weak<Session>>,
}

#[derive(Trace)]
struct Session {
    id: u64,
    buffer: Field<[u8]>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: leak_snapshot FILE.heapsnapshot")?;
    let file = File::create(&path).map_err(|error| format!("cannot write to {}: {error}", path.display()))?;
    Heap::new(Config::default())?.enter(|m| {
        let server = m.root(m.alloc(ServerInit { listeners: Some(GcVec::new(m)?), latest: None })?);
        server.set_label(m, "server");
        let mut suspect = None;
        for id in 0..10_000 {
            let session = m.alloc(SessionInit { id, buffer: Some(m.alloc_array(1008)?) })?;
            // One session in ten forgets to unsubscribe.
            if id % 10 == 9 {
                server.get(m).listeners.get(m).ok_or("no listeners")?.push(m, session)?;
                suspect = Some(m.weak_root(session));
            }
            server.get(m).latest.set(m, Some(Weak::new(m, session)?));
            m.safepoint();
        }

        println!("{}\n", m.census()?);
        let chain = m.why_alive(&suspect.ok_or("nothing leaked")?)?;
        println!("{}", chain.ok_or("the session is garbage")?);
        Ok(m.write_snapshot(file)?)
    })
}
