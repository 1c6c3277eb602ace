//! What a kernel says of its own arithmetic.

use crate::json::Json;
use crate::params::Value;

crate::choice! {
    /// A format that a kernel computes in. `Tf32` is for operands only, and `Q8` for `operands` and `activations`.
    Format { F32 "f32", Tf32 "tf32", F16 "f16", Bf16 "bf16", Q8 "q8" }
}

/// The arithmetic inside a kernel: f32 unless it says otherwise. Each word widens the bound, so say no more than it does.
///
/// ```
/// use opdiff::{Format, Precision};
///
/// let tensor_cores = Precision::new().operands(Format::Tf32).any_rounding();
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Precision(Vec<(&'static str, Json)>);

macro_rules! roles {
    ($($(#[$doc:meta])* $role:ident,)*) => {$(
        $(#[$doc])*
        pub fn $role(self, format: Format) -> Self {
            self.with(stringify!($role), format.to_json())
        }
    )*};
}

impl Precision {
    /// f32 throughout, rounded to nearest.
    pub fn new() -> Self {
        Self::default()
    }

    roles! {
        /// What it rounds operands to.
        operands,
        /// What it sums in.
        accumulate,
        /// The weights of a matrix product.
        weights,
        /// What the weights multiply, and every intermediate outside attention.
        activations,
        /// Keys and values, as attention reads them.
        cache,
        /// Queries, scores and softmax weights.
        attention,
        /// The sum of a matrix product.
        dot_sum,
        /// Attention's sum of q·k.
        score_sum,
        /// Attention's sum of weighted values.
        value_sum,
        /// Any other sum, such as a norm's squares.
        row_sum,
    }

    /// It may truncate, as tensor cores do.
    pub fn any_rounding(self) -> Self {
        self.with("rounding", "any".into())
    }

    /// Under [`Format::Q8`], this many activations share a step.
    pub fn q8_block(self, elements: usize) -> Self {
        self.with("q8_block", elements.to_json())
    }

    /// Under [`Format::Q8`], a whole row shares a step.
    pub fn q8_row(self) -> Self {
        self.with("q8_block", "row".into())
    }

    /// A rope adds its frequency once for each position, instead of multiplying.
    pub fn stepped_angle(self) -> Self {
        self.with("angle", "stepped".into())
    }

    fn with(mut self, key: &'static str, value: Json) -> Self {
        self.0.retain(|field| field.0 != key);
        self.0.push((key, value));
        self
    }

    pub(crate) fn into_json(self) -> Json {
        Json::object(self.0)
    }
}
