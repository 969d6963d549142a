//! The two ways to pack a [`Value`](crate::Value) into a word.
//!
//! In both, null is zero and a reference is its plain address. Every other word is one that the collector
//! passes over: it is beyond any heap, or it is not a multiple of 8.

use crate::object::ADDRESS_BITS;

pub(super) mod sealed {
    /// No word that this makes is a reference, and each word decodes as at most one kind.
    pub trait Words {
        /// A word is null or a reference if none of these bits is set.
        const NOT_REFERENCE: u64;
        /// An immediate is shifted left by the first, and has the second added.
        const IMMEDIATE: (u32, u64);

        fn from_int(int: i64) -> Option<u64>;
        fn to_int(word: u64) -> Option<i64>;
        fn from_float(float: f64) -> Option<u64>;
        fn to_float(word: u64) -> Option<f64>;
        fn to_immediate(word: u64) -> Option<u32>;
    }
}

/// How a [`Value`](crate::Value) is packed: [`NanBoxing`] or [`LowBits`]. This trait is sealed.
pub trait Encoding: sealed::Words + 'static {}

/// Holds every float, and integers of 50 bits. All NaNs become one.
///
/// | word | holds |
/// |---|---|
/// | below 2<sup>49</sup> | null or a reference |
/// | from 2<sup>49</sup> | an immediate |
/// | from 2<sup>50</sup> | an integer |
/// | from 2<sup>51</sup> | a float's bits plus 2<sup>51</sup> |
#[derive(Debug)]
pub enum NanBoxing {}

impl NanBoxing {
    const IMMEDIATES: u64 = 1 << 49;
    const INTS: u64 = 2 * Self::IMMEDIATES;
    const FLOATS: u64 = 2 * Self::INTS;
    const NAN: u64 = 0x7FF8 << 48;

    #[inline(always)]
    pub(super) fn pack(float: f64) -> u64 {
        // Only a NaN's bits lie above those of minus infinity, and could wrap round to an address.
        if float.is_nan() {
            std::hint::cold_path();
            return Self::NAN + Self::FLOATS;
        }
        float.to_bits() + Self::FLOATS
    }
}

const _: () = assert!((ADDRESS_BITS as u64) < NanBoxing::IMMEDIATES);

impl Encoding for NanBoxing {}

impl sealed::Words for NanBoxing {
    const NOT_REFERENCE: u64 = !(Self::IMMEDIATES - 1);
    const IMMEDIATE: (u32, u64) = (0, Self::IMMEDIATES);

    #[inline(always)]
    fn from_int(int: i64) -> Option<u64> {
        let biased = int.cast_unsigned().wrapping_add(Self::INTS / 2);
        (biased < Self::INTS).then(|| Self::INTS + biased)
    }

    #[inline(always)]
    fn to_int(word: u64) -> Option<i64> {
        let biased = word.wrapping_sub(Self::INTS);
        (biased < Self::INTS).then(|| biased.wrapping_sub(Self::INTS / 2).cast_signed())
    }

    #[inline(always)]
    fn from_float(float: f64) -> Option<u64> {
        Some(Self::pack(float))
    }

    #[inline(always)]
    fn to_float(word: u64) -> Option<f64> {
        word.checked_sub(Self::FLOATS).map(f64::from_bits)
    }

    #[inline(always)]
    fn to_immediate(word: u64) -> Option<u32> {
        word.wrapping_sub(Self::IMMEDIATES).try_into().ok()
    }
}

/// Holds integers of 63 bits, both zeros, and every float whose magnitude is above 2<sup>-255</sup> and below
/// 2<sup>257</sup>. A runtime allocates the other floats.
///
/// | low bits | holds |
/// |---|---|
/// | `000` | null or a reference |
/// | `100` | an immediate |
/// | `10` | a float with 9 bits of exponent |
/// | `1` | an integer |
#[derive(Debug)]
pub enum LowBits {}

impl LowBits {
    /// The lowest exponent that fits, in a float whose sign has been rotated to the bottom.
    const LEAST: u64 = (1023 - 255) << 53;
}

impl Encoding for LowBits {}

impl sealed::Words for LowBits {
    const NOT_REFERENCE: u64 = 0b111;
    const IMMEDIATE: (u32, u64) = (3, 0b100);

    #[inline(always)]
    fn from_int(int: i64) -> Option<u64> {
        Some(int.checked_mul(2)?.cast_unsigned() | 1)
    }

    #[inline(always)]
    fn to_int(word: u64) -> Option<i64> {
        (word & 1 == 1).then_some(word.cast_signed() >> 1)
    }

    #[inline(always)]
    fn from_float(float: f64) -> Option<u64> {
        // The two zeros take the places of the two smallest magnitudes.
        let rotated = float.to_bits().rotate_left(1);
        let payload = match rotated {
            0 | 1 => rotated,
            _ => Some(rotated.wrapping_sub(Self::LEAST)).filter(|payload| (2..1 << 62).contains(payload))?,
        };
        Some(payload << 2 | 0b10)
    }

    #[inline(always)]
    fn to_float(word: u64) -> Option<f64> {
        let payload = word >> 2;
        let rotated = if payload < 2 { payload } else { payload + Self::LEAST };
        (word & 0b11 == 0b10).then_some(f64::from_bits(rotated.rotate_right(1)))
    }

    #[inline(always)]
    fn to_immediate(word: u64) -> Option<u32> {
        (word & 0b111 == 0b100).then_some((word >> 3) as u32)
    }
}
