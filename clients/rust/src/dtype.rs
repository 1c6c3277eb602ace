//! Number formats, and the Rust types that hold them.

use crate::json::Json;
use crate::params::Value;

macro_rules! dtypes {
    ($($variant:ident $name:literal $elements:literal $bytes:literal,)*) => {
        /// The format of an operand, and the value of a convention such as `act_type` or `w_type`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Dtype {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        const DTYPES: &[(Dtype, &str, usize, usize)] = &[$((Dtype::$variant, $name, $elements, $bytes),)*];
    };
}

include!("generated/dtypes.rs");

impl Dtype {
    /// Its name in opdiff, such as `q4_k`.
    pub fn name(self) -> &'static str {
        DTYPES[self as usize].1
    }

    /// The elements of a block, which is the unit of storage: 1 for a float, 32 for `q8_0`.
    pub fn block_elements(self) -> usize {
        DTYPES[self as usize].2
    }

    /// The bytes of a block.
    pub fn block_bytes(self) -> usize {
        DTYPES[self as usize].3
    }

    /// The bytes of this many elements, which are a whole number of blocks.
    pub fn bytes(self, elements: usize) -> usize {
        elements / self.block_elements() * self.block_bytes()
    }
}

impl Value for Dtype {
    fn from_json(json: &Json) -> Option<Self> {
        DTYPES.iter().find(|row| Some(row.1) == json.text()).map(|row| row.0)
    }

    fn to_json(&self) -> Json {
        self.name().into()
    }
}

/// A type as which an operand's memory can be seen. Implement it for your own `#[repr(C)]` block or half type.
///
/// # Safety
///
/// Every pattern of bits must be a valid value, and the type must have no padding and no interior mutability.
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// Whether an operand of this format consists of such values.
    fn holds(dtype: Dtype) -> bool;
}

macro_rules! numbers {
    ($($(#[$doc:meta])* $number:ty: $dtypes:pat,)*) => {$(
        $(#[$doc])*
        // SAFETY: any bits are a number.
        unsafe impl Element for $number {
            #[inline]
            fn holds(dtype: Dtype) -> bool {
                matches!(dtype, $dtypes)
            }
        }
    )*};
}

numbers! {
    f32: Dtype::F32,
    i32: Dtype::I32,
    /// The bits of f16 or bf16.
    u16: Dtype::F16 | Dtype::Bf16,
    /// The bytes of any format.
    u8: _,
}

/// One block of any format whose blocks have `N` bytes.
// SAFETY: it is bytes.
unsafe impl<const N: usize> Element for [u8; N] {
    fn holds(dtype: Dtype) -> bool {
        dtype.block_bytes() == N
    }
}
