//! The values and names of params.

use crate::json::Json;
use std::marker::PhantomData;

/// The type of a param: `usize`, `f32`, `f64`, `bool`, `String`, [`Dtype`](crate::Dtype) or an op's enum.
pub trait Value: Sized {
    #[doc(hidden)]
    fn from_json(json: &Json) -> Option<Self>;
    #[doc(hidden)]
    fn to_json(&self) -> Json;
}

macro_rules! values {
    ($($type:ty: $from:expr, $to:expr;)*) => {$(
        impl Value for $type {
            fn from_json(json: &Json) -> Option<Self> {
                let from: fn(&Json) -> Option<Self> = $from;
                from(json)
            }

            fn to_json(&self) -> Json {
                let to: fn(&Self) -> Json = $to;
                to(self)
            }
        }
    )*};
}

values! {
    usize: Json::size, |size| Json::Number(*size as f64);
    f64: Json::number, |real| Json::Number(*real);
    // By its shortest digits, so that 1e-6 is opdiff's 1e-6.
    f32: |json| json.number().map(|real| real as f32), |real| Json::parse(&real.to_string()).unwrap_or(Json::Null);
    bool: |json| matches!(json, Json::Bool(_)).then_some(*json == Json::Bool(true)), |flag| Json::Bool(*flag);
    String: |json| json.text().map(str::to_owned), |text| text.as_str().into();
}

/// The name of a param whose values are `T`.
pub struct Key<T>(pub(crate) &'static str, PhantomData<T>);

impl<T> Key<T> {
    #[doc(hidden)]
    pub fn new(field: &'static str) -> Self {
        Key(wire_name(field), PhantomData)
    }
}

/// The `Params` of an op. [`op!`](crate::op) implements it.
pub trait OpParams: 'static {
    /// A [`Key`] for each convention.
    type Conventions: Default;
    /// A [`Key`] for each other param.
    type Shapes: Default;
    /// The op's name.
    const OP: &'static str;
    #[doc(hidden)]
    fn read(params: &Json) -> Self;
}

/// A field that is named like a keyword is written `r#type`.
pub(crate) fn wire_name(field: &str) -> &str {
    field.trim_start_matches("r#")
}

pub(crate) fn names<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(String::as_str).collect::<Vec<_>>().join(", ")
}

/// Reads one field of a `Params`.
#[track_caller]
pub fn param<T: Value>(params: &Json, field: &str) -> T {
    let name = wire_name(field);
    match (T::from_json(&params[name]), &params[name]) {
        (Some(value), _) => value,
        (None, Json::Null) => {
            panic!("the op has no param {name}. It has {}", names(params.fields().iter().map(|field| &field.0)))
        }
        (None, given) => panic!("the param {name} is {given}, which is no {}", std::any::type_name::<T>()),
    }
}
