//! What a heap writes about itself: the log, the statistics file and the allocation profile.

mod file;
mod journal;
#[cfg(feature = "diagnostics")]
mod json;
#[cfg(feature = "diagnostics")]
mod pprof;

pub(crate) use file::Output;
#[cfg(feature = "diagnostics")]
pub(crate) use file::with_process_id;
pub(crate) use journal::Journal;
#[cfg(feature = "diagnostics")]
use json::write_line;
#[cfg(feature = "diagnostics")]
pub(crate) use pprof::write_profile;
#[cfg(not(feature = "diagnostics"))]
use unsupported::write_line;
#[cfg(not(feature = "diagnostics"))]
pub(crate) use unsupported::write_profile;

/// Stands in for the serializers, so that their callers are the same in both builds.
#[cfg(not(feature = "diagnostics"))]
mod unsupported {
    use std::io::{Error, ErrorKind, Result, Write};
    use std::time::Duration;

    use crate::stats::{CollectionStats, StackStats};

    fn refuse() -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "coppice-gc was built without its `diagnostics` feature"))
    }

    pub fn write_line(_: &CollectionStats, _: u32, _: Duration, _: &mut dyn Write) -> Result<()> {
        refuse()
    }

    pub fn write_profile(_: &[StackStats], _: usize, _: Duration, _: &mut dyn Write) -> Result<()> {
        refuse()
    }
}
