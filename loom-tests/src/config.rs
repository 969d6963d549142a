//! The settings that the collector's `space` reads.

#[derive(Default)]
pub(crate) struct Settings {
    pub region_size: usize,
    pub max_heap: usize,
    pub huge_pages: bool,
    pub pretouch: bool,
    pub verify: bool,
}
