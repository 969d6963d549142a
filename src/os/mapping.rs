//! Memory that is all usable from the start, and whose pages come by first touch.

use std::io;

use memmap2::{MmapOptions, MmapRaw};

/// Zeroed anonymous memory, unmapped on drop. All of it counts against the system's limits, so it suits small tables.
pub(crate) struct Mapping(MmapRaw);

impl Mapping {
    pub fn new(len: usize) -> io::Result<Self> {
        fault!(Map, return Err(io::ErrorKind::OutOfMemory.into()));
        let map = MmapRaw::from(MmapOptions::new().len(len).no_reserve_swap().map_anon()?);
        // A kernel without transparent huge pages refuses, which is as good.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::NoHugePage);
        Ok(Self(map))
    }

    /// It is aligned to a page.
    pub fn base(&self) -> usize {
        self.0.as_mut_ptr().expose_provenance()
    }
}
