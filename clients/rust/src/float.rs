//! The floats that Rust lacks, as their bits.

use crate::dtype::{Dtype, Element};

/// An element that stands for a number on its own. A kernel that is generic over it serves every `act_type`.
pub trait Float: Element {
    /// Its value, exactly.
    fn to_f32(self) -> f32;
    /// The nearest value, with ties to even. [`Ue8m0`] rounds up instead.
    fn from_f32(value: f32) -> Self;
}

/// A float laid out as in IEEE 754.
struct Layout {
    exponent_bits: u32,
    fraction_bits: u32,
    /// The codes, without their sign, of the largest finite value, of what overflows, and of infinity.
    largest: u32,
    overflow: u32,
    infinity: u32,
}

const HALF: Layout =
    Layout { exponent_bits: 5, fraction_bits: 10, largest: 0x7bff, overflow: 0x7c00, infinity: 0x7c00 };
const BRAIN: Layout =
    Layout { exponent_bits: 8, fraction_bits: 7, largest: 0x7f7f, overflow: 0x7f80, infinity: 0x7f80 };
const E4M3: Layout = Layout { exponent_bits: 4, fraction_bits: 3, largest: 0x7e, overflow: 0x7e, infinity: 0x7e };
const E5M2: Layout = Layout { exponent_bits: 5, fraction_bits: 2, largest: 0x7b, overflow: 0x7b, infinity: 0x7c };

impl Layout {
    #[inline]
    fn sign(&self) -> u32 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    #[inline]
    fn bias(&self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    #[inline]
    fn decode(&self, bits: u32) -> f32 {
        let code = bits & (self.sign() - 1);
        let size = if code <= self.largest {
            // With its fields in an f32's places, subnormals included, it is off only by the difference of the biases.
            f32::from_bits(code << (23 - self.fraction_bits)) * f32::from_bits(((254 - self.bias()) as u32) << 23)
        } else if code == self.infinity {
            f32::INFINITY
        } else {
            f32::NAN
        };
        f32::from_bits(size.to_bits() | u32::from(bits != code) << 31)
    }

    #[inline]
    fn encode(&self, value: f32) -> u32 {
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        if !value.is_finite() {
            return sign | if value.is_nan() { self.sign() - 1 } else { self.infinity };
        }
        let bits = value.abs().to_bits();
        let old_exponent = (bits >> 23).max(1);
        let significand = bits - ((old_exponent - 1) << 23);
        let exponent = old_exponent as i32 - 127 + self.bias();
        // A subnormal result loses one more bit for each binade below the normal ones.
        let lost = (23 - self.fraction_bits + (1 - exponent).max(0) as u32).min(31);
        let rounded = (significand + (1 << (lost - 1)) - 1 + (significand >> lost & 1)) >> lost;
        let code = ((exponent.max(1) as u32 - 1) << self.fraction_bits) + rounded;
        sign | if code > self.largest { self.overflow } else { code }
    }
}

fn decode_power(bits: u32) -> f32 {
    match bits {
        0 => f32::MIN_POSITIVE / 2.0,
        255 => f32::NAN,
        _ => f32::from_bits(bits << 23),
    }
}

fn encode_power(value: f32) -> u32 {
    match value.abs() {
        size if size.is_nan() => 255,
        size if size <= decode_power(0) => 0,
        size => ((size.to_bits() + (1 << 23) - 1) >> 23).min(254),
    }
}

macro_rules! floats {
    ($($(#[$doc:meta])* $name:ident($bits:ty) in $holds:expr, $decode:expr, $encode:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        #[repr(transparent)]
        pub struct $name(pub $bits);

        // SAFETY: it is an integer.
        unsafe impl Element for $name {
            fn holds(dtype: Dtype) -> bool {
                $holds(dtype.name())
            }
        }

        impl Float for $name {
            #[inline]
            fn to_f32(self) -> f32 {
                $decode(self.0.into())
            }

            #[inline]
            fn from_f32(value: f32) -> Self {
                Self($encode(value) as $bits)
            }
        }
    )*};
}

floats! {
    /// IEEE 754's half precision.
    F16(u16) in |name| name == "f16", |bits| HALF.decode(bits), |value| HALF.encode(value);
    /// The upper half of an f32.
    Bf16(u16) in |name| name == "bf16", |bits: u32| f32::from_bits(bits << 16), |value| BRAIN.encode(value);
    /// PyTorch's `float8_e4m3fn`, and the codes of the scaled formats `fp8_e4m3_…`. It saturates at 448.
    Fp8E4m3(u8) in |name: &str| name.starts_with("fp8_e4m3"), |bits| E4M3.decode(bits), |value| E4M3.encode(value);
    /// PyTorch's `float8_e5m2`, and the codes of the scaled formats `fp8_e5m2_…`. Finite values saturate at 57,344.
    Fp8E5m2(u8) in |name: &str| name.starts_with("fp8_e5m2"), |bits| E5M2.decode(bits), |value| E5M2.encode(value);
    /// A scale that is a power of two. A value becomes the one at or above its size, as quantizers choose it.
    Ue8m0(u8) in |name| name == "ue8m0", decode_power, encode_power;
}

impl Float for f32 {
    #[inline]
    fn to_f32(self) -> f32 {
        self
    }

    #[inline]
    fn from_f32(value: f32) -> f32 {
        value
    }
}

/// The value of the FP4 code in the low nibble, as in MXFP4 and NVFP4.
pub fn e2m1(code: u8) -> f32 {
    let size = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][usize::from(code & 7)];
    if code & 8 == 0 {
        size
    } else {
        -size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each finite code stands for itself, and between two neighbours the nearer wins, or at a tie the even one.
    fn rounds_to_nearest_even(layout: &Layout) {
        for code in 0..layout.largest {
            let (low, high) = (layout.decode(code), layout.decode(code + 1));
            let tie = ((f64::from(low) + f64::from(high)) / 2.0) as f32;
            let (below, above) = (f32::from_bits(tie.to_bits() - 1), f32::from_bits(tie.to_bits() + 1));
            let codes = [low, below, tie, above, -high].map(|value| layout.encode(value));
            assert_eq!(codes, [code, code, code + code % 2, code + 1, layout.sign() + code + 1]);
        }
    }

    #[test]
    fn rounding() {
        [HALF, BRAIN, E4M3, E5M2].iter().for_each(rounds_to_nearest_even);
    }

    #[test]
    fn limits() {
        let halves = [0x0001, 0x0400, 0x3c00, 0xc000, 0x7bff, 0xfc00].map(|bits| F16(bits).to_f32());
        assert_eq!(halves, [1.0 / 16777216.0, 1.0 / 16384.0, 1.0, -2.0, 65504.0, f32::NEG_INFINITY]);
        assert_eq!([65519.9, 65520.0, 1e-30].map(|value| F16::from_f32(value).0), [0x7bff, 0x7c00, 0]);
        assert_eq!([1.0, f32::MAX].map(|value| Bf16::from_f32(value).0), [0x3f80, 0x7f80]);
        assert_eq!([1e9, f32::NEG_INFINITY].map(|value| Fp8E4m3::from_f32(value).0), [0x7e, 0xfe]);
        assert_eq!([1e9, f32::NEG_INFINITY].map(|value| Fp8E5m2::from_f32(value).0), [0x7b, 0xfc]);
        assert_eq!([0.0, 1.0, 1.01, f32::INFINITY].map(|value| Ue8m0::from_f32(value).0), [0, 127, 128, 254]);
        assert!([HALF, BRAIN, E4M3, E5M2].iter().all(|layout| layout.decode(layout.encode(f32::NAN)).is_nan()));
        assert_eq!([0x01, 0x17, 0x0d].map(e2m1), [0.5, 6.0, -3.0]);
    }
}
