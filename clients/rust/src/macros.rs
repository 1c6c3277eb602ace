//! The macros that declare ops and tests.

/// Declares a `#[test]` of this name that has opdiff check a [`Kernel`](crate::Kernel) or a [`Backend`](crate::Backend).
///
/// A third argument gives flags of `opdiff run`. The kernels run in a second copy of the test binary, and only there is
/// the second argument evaluated.
///
/// ```no_run
/// use opdiff::ops::cast;
///
/// opdiff::test!(copies, cast::kernel(|t, _| t.y.copy_from_slice(&t.x)), ["--level", "quick"]);
/// ```
#[macro_export]
macro_rules! test {
    ($(#[$attribute:meta])* $name:ident, $backend:expr $(, [$($flag:expr),* $(,)?])? $(,)?) => {
        #[::core::prelude::v1::test]
        $(#[$attribute])*
        fn $name() {
            let path = concat!(module_path!(), "::", stringify!($name));
            $crate::internal::test(path, &[$($($flag),*)?], &|| $crate::Backend::from($backend));
        }
    };
}

/// Declares a module like those of [`ops`](crate::ops), for an op of your own whose spec `--op-module` names.
///
/// List the operands and params that the kernel uses. A name that the spec lacks is an error of each case.
///
/// ```
/// opdiff::op! {
///     scaled_add {
///         operands { x: Input<'a>, ids: Input<'a, i32>, bias: Option<Input<'a>>, y: Output<'a> }
///         params { count: usize, scale: f32, order: Order }
///         conventions { act_type: Dtype }
///         enum Order { Rows "rows", Columns "columns" }
///     }
/// }
/// ```
///
/// In [`ops`](crate::ops), a name that the op lacks does not compile, and nor does a store to an input:
///
/// ```compile_fail,E0609
/// opdiff::ops::cast::kernel(|t, p| t.y[p.cuont] = 0.0);
/// ```
/// ```compile_fail,E0594
/// opdiff::ops::cast::kernel(|t, _| t.x[0] = 0.0);
/// ```
#[macro_export]
macro_rules! op {
    ($(
        $(#[$doc:meta])*
        $op:ident {
            operands { $($operand:ident: $operand_type:ty $(= $operand_doc:literal)?),+ $(,)? }
            params { $($param:ident: $param_type:ty $(= $param_doc:literal)?),* $(,)? }
            $(conventions { $($convention:ident: $convention_type:ty $(= $convention_doc:literal)?),* $(,)? })?
            $($(#[$choice_attribute:meta])* enum $choice:ident $values:tt)*
        }
    )*) => {$(
        $(#[$doc])*
        #[allow(dead_code, unused_imports)]
        pub mod $op {
            use super::*;
            use $crate::internal::{param, Json, Operand};
            use $crate::{Dtype, Fp8E4m3, Input, Kernel, Key, OpParams, Output, Ue8m0};

            $($crate::choice! { #[doc = "The values of the param of this name."] $(#[$choice_attribute])* $choice $values })*

            /// The tensors of one call.
            #[non_exhaustive]
            pub struct Operands<'a> {
                $($(#[doc = $operand_doc])? pub $operand: $operand_type,)+
            }

            /// The params of one call, conventions included.
            #[derive(Clone, Debug)]
            #[non_exhaustive]
            pub struct Params {
                $($(#[doc = $param_doc])? pub $param: $param_type,)*
                $($($(#[doc = $convention_doc])? pub $convention: $convention_type,)*)?
            }

            $crate::keys! { #[doc = "What `Kernel::params` chooses from."] Shapes $($param $param_type,)* }
            $crate::keys! { #[doc = "What `Kernel::accepts` chooses from."] Conventions $($($convention $convention_type,)*)? }

            impl OpParams for Params {
                type Conventions = Conventions;
                type Shapes = Shapes;
                const OP: &'static str = stringify!($op);

                #[inline]
                fn read(_params: &Json) -> Self {
                    Params {
                        $($param: param(_params, stringify!($param)),)*
                        $($($convention: param(_params, stringify!($convention)),)*)?
                    }
                }
            }

            /// A kernel for this op. It must write every element of its outputs, which start dirty.
            pub fn kernel(mut run: impl FnMut(&mut Operands, &Params) + 'static) -> Kernel<Params> {
                Kernel::new(Box::new(move |call| {
                    let params = Params::read(call.params());
                    let mut operands = Operands { $($operand: Operand::take(call, stringify!($operand)),)+ };
                    call.launch(&mut || run(&mut operands, &params));
                }))
            }
        }
    )*};
}

#[doc(hidden)]
#[macro_export]
macro_rules! keys {
    (#[$doc:meta] $name:ident $($key:ident $type:ty,)*) => {
        #[$doc]
        #[non_exhaustive]
        pub struct $name {
            $(#[doc = "The param of this name."] pub $key: Key<$type>,)*
        }

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                $name { $($key: Key::new(stringify!($key)),)* }
            }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $text:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] $variant,)+
        }

        impl $crate::Value for $name {
            #[inline]
            fn from_json(json: &$crate::internal::Json) -> Option<Self> {
                match json.text()? {
                    $($text => Some(Self::$variant),)+
                    _ => None,
                }
            }

            #[inline]
            fn to_json(&self) -> $crate::internal::Json {
                match self {
                    $(Self::$variant => $text,)+
                }
                .into()
            }
        }
    };
}
