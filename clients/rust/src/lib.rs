//! Check Rust kernels with opdiff. The guide is docs/rust.md, in the npm package that holds this crate.
//!
//! ```no_run
//! use opdiff::ops::silu_mul;
//!
//! fn kernel(t: &mut silu_mul::Operands, p: &silu_mul::Params) {
//!     for i in 0..p.count {
//!         t.y[i] = t.gate[i] / (1.0 + (-t.gate[i]).exp()) * t.up[i];
//!     }
//! }
//!
//! opdiff::test!(silu_mul_is_right, silu_mul::kernel(kernel));
//! ```
//!
//! [`ops`] has each op's operands and params. A [`Kernel`] says what it takes, and a [`Backend`] holds several.
//! [`test!`] makes a test of either, and [`serve`] a program for `opdiff run --backend exec:…`.

#![warn(missing_docs)]
#![deny(unsafe_op_in_unsafe_fn)]

#[cfg(target_endian = "big")]
compile_error!("opdiff's tensors are little-endian, and kernels see them in place");

mod backend;
mod call;
mod cargo_test;
mod dtype;
mod float;
mod frame;
mod json;
mod kernel;
mod macros;
mod memory;
pub mod ops;
mod params;
mod precision;
mod session;
mod stdio;
mod tensor;

pub use backend::Backend;
pub use dtype::{Dtype, Element};
pub use float::{e2m1, Bf16, Float, Fp8E4m3, Fp8E5m2, Ue8m0, F16};
pub use kernel::Kernel;
pub use params::{Key, OpParams, Value};
pub use precision::{Format, Precision};
pub use session::serve;
pub use tensor::{Input, Output};

/// What the macros expand to.
#[doc(hidden)]
pub mod internal {
    pub use crate::call::{Call, Operand};
    pub use crate::cargo_test::test;
    pub use crate::json::Json;
    pub use crate::params::param;
}
