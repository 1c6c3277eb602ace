//! Operands as a kernel sees them. Every slice of their memory is made here.

use crate::call::View;
use crate::dtype::{Dtype, Element};
use crate::float::{Bf16, Float, Fp8E4m3, Fp8E5m2, Ue8m0, F16};
use std::any::type_name;
use std::marker::PhantomData;
use std::mem::{align_of, size_of};
use std::ops::{Deref, DerefMut, Range};
use std::slice;
use std::sync::atomic::Ordering::Relaxed;

/// An operand that the op reads. It dereferences to `[T]`, with the padding of its rows under `strided`.
///
/// Where a convention chooses the format, `T` is `f32`, and [`cast`](Self::cast) gives any other. Elements that are used
/// as the wrong type panic.
#[derive(Clone, Copy)]
pub struct Input<'a, T = f32>(Typed<'a, T>);

/// An operand that the op writes or updates. It is like an [`Input`], and dereferences to `&mut [T]` too.
pub struct Output<'a, T = f32>(Typed<'a, T>);

#[derive(Clone, Copy)]
struct Typed<'a, T> {
    view: &'a View,
    /// How many `T` the operand has, if it may be a slice of them. Indexing then checks only this.
    length: Option<usize>,
    element: PhantomData<T>,
}

impl<'a, T: Element> Typed<'a, T> {
    fn new(view: &'a View) -> Self {
        let is_aligned = (view.buffer as usize + view.offset) % align_of::<T>() == 0;
        let fits = T::holds(view.dtype) && is_aligned && view.overwritten_by.is_none();
        Typed { view, length: view.span.checked_div(size_of::<T>()).filter(|_| fits), element: PhantomData }
    }

    #[inline]
    fn pointer(&self) -> *mut T {
        self.view.buffer.wrapping_add(self.view.offset).cast()
    }

    #[inline]
    #[track_caller]
    fn length(&self) -> usize {
        match self.length {
            Some(length) => length,
            None => refuse(self.view, type_name::<T>()),
        }
    }

    #[track_caller]
    fn row(&self, row: usize) -> Range<usize> {
        let View { name, dtype, shape, rows, row_stride, .. } = self.view;
        assert!(row < *rows, "{name} has no row {row}: it has {rows}");
        let start = dtype.bytes(row * row_stride) / size_of::<T>();
        start..start + dtype.bytes(*shape.last().unwrap_or(&1)) / size_of::<T>()
    }
}

#[cold]
#[track_caller]
fn refuse(View { name, dtype, overwritten_by, .. }: &View, element: &str) -> ! {
    match overwritten_by {
        Some(output) => {
            panic!("under in_place, {name} lies in {output}: read it from there, or through {name}.as_ptr()")
        }
        None => panic!("{name} is {}, not {element}: use {name}.cast() for its own type", dtype.name()),
    }
}

/// Evaluates `$work` with `$float` as the operand's own type.
macro_rules! as_float {
    ($view:expr, $float:ident => $work:expr) => {
        as_float!($view, $float => $work; F32 f32, F16 F16, Bf16 Bf16, Fp8E4m3 Fp8E4m3, Fp8E5m2 Fp8E5m2, Ue8m0 Ue8m0)
    };
    ($view:expr, $float:ident => $work:expr; $($dtype:ident $type:ty),*) => {
        match $view.dtype {
            $(Dtype::$dtype => {
                type $float = $type;
                $work
            })*
            other => panic!("{0} is {1}, which is no float: use {0}.cast() for its elements", $view.name, other.name()),
        }
    };
}

macro_rules! readers {
    ($($operand:ident),*) => {$(
        impl<'a, T: Element> $operand<'a, T> {
            pub(crate) fn new(view: &'a View) -> Self {
                Self(Typed::new(view))
            }

            /// Its format.
            pub fn dtype(&self) -> Dtype {
                self.0.view.dtype
            }

            /// The size of each axis, in elements, outermost first.
            pub fn shape(&self) -> &'a [usize] {
                &self.0.view.shape
            }

            /// The elements from the start of one row (the last axis) to the next.
            pub fn row_stride(&self) -> usize {
                self.0.view.row_stride
            }

            /// One row, without its padding. Rows are counted over all axes but the last.
            #[track_caller]
            pub fn row(&self, row: usize) -> &[T] {
                &self[self.0.row(row)]
            }

            /// A dense copy of its values, whichever float it holds.
            #[track_caller]
            pub fn to_f32(&self) -> Vec<f32> {
                let mut values = Vec::new();
                as_float!(self.0.view, Own => {
                    let own = Input::<Own>::new(self.0.view);
                    for row in 0..self.0.view.rows {
                        values.extend(own.row(row).iter().map(|value| value.to_f32()));
                    }
                });
                values
            }

            /// Its first element, which is aligned to 256 bytes. A stray access through this meets the guard bands.
            #[inline]
            pub fn as_ptr(&self) -> *const T {
                self.0.pointer()
            }

            /// The whole buffer that it lies in, guard bands included, to upload to a device.
            #[track_caller]
            pub fn buffer(&self) -> &[u8] {
                Typed::<u8>::new(self.0.view).length();
                // SAFETY: as for `deref`, since `length` refuses an input that lies in an output.
                unsafe { slice::from_raw_parts(self.0.view.buffer, self.0.view.length) }
            }

            /// The byte of [`buffer`](Self::buffer) at which it starts.
            pub fn offset(&self) -> usize {
                self.0.view.offset
            }
        }

        impl<T: Element> Deref for $operand<'_, T> {
            type Target = [T];

            #[inline]
            #[track_caller]
            fn deref(&self) -> &[T] {
                // SAFETY: the elements are in the buffer and aligned, and any bits are a `T`. Only an `Output` writes
                // them: either this one, which is borrowed, or one that overwrites this input, which then has no length.
                unsafe { slice::from_raw_parts(self.0.pointer(), self.0.length()) }
            }
        }
    )*};
}

readers!(Input, Output);

impl<'a, T: Element> Input<'a, T> {
    /// The same memory as elements of another type: `cast::<F16>()`, `cast::<u8>()`, or `cast::<[u8; 34]>()` for q8_0.
    pub fn cast<U: Element>(&self) -> Input<'a, U> {
        Input::new(self.0.view)
    }

    /// What the kernel's [`pack`](crate::Kernel::pack) made of this operand, which is `w`.
    #[track_caller]
    pub fn packed<P: Send + Sync + 'static>(&self) -> &'a P {
        match self.0.view.packed.as_ref().and_then(|packed| packed.downcast_ref()) {
            Some(packed) => packed,
            None => panic!("no pack() has made a {} of {}", type_name::<P>(), self.0.view.name),
        }
    }

    /// Hands over the device's copy of [`buffer`](Self::buffer), downloaded after the kernel ran, to be checked for stores.
    #[track_caller]
    pub fn read_back(&self, buffer: &[u8]) {
        let View { name, length, read_back, .. } = self.0.view;
        assert!(buffer.len() == *length, "{name}.read_back() got {} bytes, of a buffer of {length}", buffer.len());
        *read_back.lock().unwrap() = Some(buffer.to_vec());
    }
}

impl<T: Element> Output<'_, T> {
    /// The same memory as elements of another type, as for an [`Input`](Input::cast).
    pub fn cast<U: Element>(&mut self) -> Output<'_, U> {
        Output::new(self.0.view)
    }

    /// One row, without its padding.
    #[track_caller]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        let range = self.0.row(row);
        &mut self[range]
    }

    /// Rounds dense values to whichever float it holds, and stores them in its rows.
    #[track_caller]
    pub fn store(&mut self, values: &[f32]) {
        let View { name, shape, .. } = self.0.view;
        assert!(values.len() == shape.iter().product(), "{name} is {shape:?}, and got {} values", values.len());
        let cols = shape.last().map_or(1, |cols| 1.max(*cols));
        as_float!(self.0.view, Own => {
            let mut own = self.cast::<Own>();
            for (row, values) in values.chunks(cols).enumerate() {
                own.row_mut(row).iter_mut().zip(values).for_each(|(to, value)| *to = Own::from_f32(*value));
            }
        })
    }

    /// Its first element. Under `in_place` that is also the input's [`as_ptr`](Input::as_ptr), and both stay valid.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.0.pointer()
    }

    /// The whole buffer that it lies in, guard bands included, to download into from a device.
    pub fn buffer_mut(&mut self) -> &mut [u8] {
        self.0.view.lent_whole.store(true, Relaxed);
        // SAFETY: as for `deref_mut`.
        unsafe { slice::from_raw_parts_mut(self.0.view.buffer, self.0.view.length) }
    }
}

impl<T: Element> DerefMut for Output<'_, T> {
    #[inline]
    #[track_caller]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: a call hands out one `Output` for this memory, and an input that shares it gives no slice.
        unsafe { slice::from_raw_parts_mut(self.0.pointer(), self.0.length()) }
    }
}
