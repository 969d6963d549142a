//! What diagnostics call an object's slots. No collection reads any of this.

use std::fmt;

use super::{DescriptorError, Slot, TypeDescriptor, WORD};

/// The way from an object to a part of it, innermost step first, built on the native stack. For the derive.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub enum FieldPath<'a> {
    Whole,
    Member(&'a Self, &'a str),
    Index(&'a Self, usize),
    /// A slot that has no name, by its offset in bytes.
    Offset(&'a Self, usize),
}

impl fmt::Display for FieldPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Whole => f.write_str("(value)"),
            Self::Member(Self::Whole, name) => f.write_str(name),
            Self::Member(outer, name) => write!(f, "{outer}.{name}"),
            Self::Index(Self::Whole, index) => write!(f, "[{index}]"),
            Self::Index(outer, index) => write!(f, "{outer}[{index}]"),
            Self::Offset(Self::Whole, offset) => write!(f, "+{offset}"),
            Self::Offset(outer, offset) => write!(f, "{outer}+{offset}"),
        }
    }
}

/// Receives slots with their paths. For the derive.
#[doc(hidden)]
pub type NameVisitor<'a> = dyn FnMut(Slot, &FieldPath<'_>) + 'a;

/// Visits every slot of the data at the pointer, which `path` leads to: a record's fields, or one element.
pub(crate) type NamedFn = unsafe fn(data: *mut u8, path: &FieldPath<'_>, visit: &mut NameVisitor<'_>);

/// What a descriptor made at run time says of one slot.
#[derive(Clone, Default)]
pub(crate) struct SlotLabel {
    pub name: Option<String>,
    pub number: Option<usize>,
}

impl TypeDescriptor {
    /// Names slots, for [`inspect`](crate::inspect). Offsets count from the header, and one within an array's
    /// first element stands for that slot of every element.
    ///
    /// ```
    /// use coppice_gc::raw::TypeDescriptor;
    ///
    /// // The slots are `parent`, `[0].key`, `[0].value`, `[1].key` and so on.
    /// let table = TypeDescriptor::array("Table", 8, 16)?.with_slots(&[16])?.with_element_slots(&[0, 8])?;
    /// let table = table.with_slot_names(&[(16, "parent"), (24, "key"), (32, "value")])?;
    /// assert!(table.with_slot_names(&[(40, "past the first element")]).is_err());
    /// # Ok::<(), coppice_gc::raw::DescriptorError>(())
    /// ```
    pub fn with_slot_names(mut self, names: &[(usize, &str)]) -> Result<Self, DescriptorError> {
        for &(offset, name) in names {
            self.label_mut(offset)?.name = Some(name.to_owned());
        }
        Ok(self)
    }

    /// Gives slots the runtime's own [numbers](crate::inspect::FieldName::number), as pairs of an offset and a
    /// number. Offsets are as for [`Self::with_slot_names`]. The order of a walk does not change.
    pub fn with_slot_numbers(mut self, numbers: &[(usize, usize)]) -> Result<Self, DescriptorError> {
        for &(offset, number) in numbers {
            self.label_mut(offset)?.number = Some(number);
        }
        Ok(self)
    }

    /// Any aligned word will do, since only a trace callback may know that it is a slot.
    fn label_mut(&mut self, offset: usize) -> Result<&mut SlotLabel, DescriptorError> {
        let words = self.fields_offset()..=self.size + self.element_size - WORD;
        if words.contains(&offset) && offset.is_multiple_of(WORD) {
            Ok(self.labels.entry(offset).or_default())
        } else {
            Err(DescriptorError::Slot { offset })
        }
    }

    pub(crate) const fn named_by(mut self, named: NamedFn) -> Self {
        self.named = Some(named);
        self
    }
}

/// Defines the [`NamedFn`] of a record whose slots are its first fields.
macro_rules! first_slots_are {
    ($($name:literal),*) => {
        |data, path, visit| {
            for (index, name) in [$($name),*].into_iter().enumerate() {
                // SAFETY: the descriptor declares a slot there.
                let slot = unsafe { crate::object::Slot::from_ptr(data.cast::<usize>().add(index).cast()) };
                visit(slot, &crate::object::FieldPath::Member(path, name));
            }
        }
    };
}

pub(crate) use first_slots_are;
