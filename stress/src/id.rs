//! What the heap and the model have in common: the names of objects, and what a slot holds.

use std::fmt;

macro_rules! kinds {
    ($($(#[$about:meta])* $kind:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind {
            $($(#[$about])* $kind,)*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];
        }
    };
}

kinds! {
    // Raw types.
    Record,
    /// Has slots beyond the reach of a descriptor's bitmap.
    Wide,
    /// Has a trace callback.
    Traced,
    /// Its descriptor has a finalizer.
    RawMortal,
    Array,
    /// An array whose elements are a slot and a number.
    Pairs,
    Bytes,
    Conservative,
    // These have no room for an id, so each is the inner object of a wrapper that has one.
    Weak,
    Soft,
    Phantom,
    Ephemeron,
    Map,
    Queue,
    // The rest need the safe API.
    Fields,
    NanValues,
    LowValues,
    Vector,
    Text,
    /// An array whose elements have `Drop`.
    Guards,
    // These are not wrapped.
    Node,
    /// Holds an enum.
    Shape,
    /// Has `Drop`, and external memory.
    Owner,
    /// Implements `Finalize`.
    Mortal,
    Numbers,
}

impl Kind {
    pub fn is_safe(self) -> bool {
        self >= Self::Fields
    }

    pub fn is_wrapped(self) -> bool {
        (Self::Weak..=Self::Guards).contains(&self)
    }

    pub fn is_reference(self) -> bool {
        matches!(self, Self::Weak | Self::Soft | Self::Phantom)
    }

    pub fn has_counter(self) -> bool {
        matches!(self, Self::Record | Self::Node)
    }

    /// Whether bulk stores work on its slots.
    pub fn is_slot_array(self) -> bool {
        matches!(self, Self::Array | Self::Conservative | Self::Fields | Self::NanValues | Self::LowValues)
    }

    /// The number of its slots, given the length that was asked for.
    pub fn slot_count(self, len: usize) -> usize {
        match self {
            Self::Record | Self::Node | Self::Traced => 3,
            Self::Wide => 5,
            Self::RawMortal | Self::Mortal | Self::Owner => 1,
            Self::Shape => len % 3,
            Self::Pairs | Self::Vector => len,
            _ if self.is_slot_array() => len,
            _ => 0,
        }
    }
}

/// Names an object for life, and is stored in it. It has a checksum, so that stray memory is no id.
///
/// ```text
/// 0 | checksum (62..48) | serial (47..16) | owner (15..8) | raced | kind (6..0)
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u64);

pub fn mix(number: u64) -> u64 {
    let spread = number.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    spread ^ spread >> 29
}

impl Id {
    const NAME: u64 = (1 << 48) - 1;
    pub const MIN: Self = Self(0);

    pub fn new(kind: Kind, owner: usize, serial: u32, raced: bool) -> Self {
        Self::sealed(u64::from(serial) << 16 | (owner as u64) << 8 | u64::from(raced) << 7 | kind as u64)
    }

    fn sealed(name: u64) -> Self {
        Self(mix(name) >> 49 << 48 | name)
    }

    pub fn from_bits(bits: u64) -> Option<Self> {
        Some(Self::sealed(bits & Self::NAME)).filter(|id| id.0 == bits && bits & 127 < Kind::ALL.len() as u64)
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    pub fn kind(self) -> Kind {
        Kind::ALL[self.0 as usize & 127]
    }

    pub fn owner(self) -> usize {
        self.0 as usize >> 8 & 255
    }

    /// Any thread may store to it: by exchange to the first half of its slots, and plainly to the rest.
    pub fn is_raced(self) -> bool {
        self.0 & 128 != 0
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}#{}.{}", self.kind(), self.owner(), self.0 >> 16 & 0xFFFF_FFFF)
    }
}

/// The content of a slot: null, an id or an immediate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Word(u64);

impl Word {
    pub const NULL: Self = Self(0);

    pub fn immediate(number: u16) -> Self {
        Self(1 << 63 | u64::from(number))
    }

    pub fn id(self) -> Option<Id> {
        (self.0 as i64 > 0).then_some(Id(self.0))
    }

    /// Exchanges can be applied in any order, since each removes what another put there.
    pub fn exchanged(self, old: Self, new: Self) -> Self {
        Self(self.0.wrapping_sub(old.0).wrapping_add(new.0))
    }
}

impl From<Id> for Word {
    fn from(id: Id) -> Self {
        Self(id.0)
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Id::from_bits(self.0) {
            Some(id) => id.fmt(f),
            None => write!(f, "{:#x}", self.0),
        }
    }
}
