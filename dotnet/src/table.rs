//! C++ interfaces, as the Itanium ABI lays them out: an object starts with a pointer to its table of methods.

use std::ffi::c_void;

/// The first argument of each of our methods. They keep their state elsewhere.
pub type This = *const c_void;

/// More than any interface has, since a minor version may add some.
const METHODS: usize = 128;

#[repr(transparent)]
pub struct Table(pub [*const (); METHODS]);

// SAFETY: the pointers are those of functions.
unsafe impl Sync for Table {}

impl Table {
    /// Each method does nothing, and returns zero, false or null.
    pub const EMPTY: Self = {
        extern "C" fn nothing() -> usize {
            0
        }
        Self([nothing as *const (); METHODS])
    };
}

#[repr(transparent)]
pub struct Interface(pub &'static Table);

impl Interface {
    pub fn as_ptr(&'static self) -> *const c_void {
        std::ptr::from_ref(self).cast()
    }
}

/// Makes an [`Interface`] with these functions at these indices.
macro_rules! interface {
    ($($index:literal => $method:path,)*) => {
        $crate::table::Interface(&const {
            let mut table = $crate::table::Table::EMPTY;
            $(table.0[$index] = $method as *const ();)*
            table
        })
    };
}
pub(crate) use interface;
