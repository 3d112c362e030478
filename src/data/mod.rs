//! What can be sent and received.

mod held;
mod layout;
#[cfg(test)]
mod layout_tests;
mod pieces;
mod segments;

use std::sync::Arc;

use bytemuck::Pod;
use bytes::{Bytes, BytesMut};

pub(crate) use self::held::Held;
pub(crate) use self::layout::Layout;
use self::sealed::{Describe, DescribeMut, Row};
pub use self::segments::{Segments, Strided};

/// Plain data that can be sent.
///
/// - A slice, array or `Vec` of any [`Pod`] type, a number, a string, [`Bytes`], or a reference to any of these.
/// - A tuple of up to eight such things, or [`Segments`]: they are sent end to end as one message.
/// - [`Strided`] elements, such as a column of a matrix.
///
/// A message is only its bytes: the two sides need not use the same type, or cut it into the same segments.
pub trait Data: Describe {}

/// [`Data`] that can be received into. A receive fills it from the front, and never changes its length.
pub trait DataMut: Data + DescribeMut {}

/// [`Data`] that a request can own, because its bytes stay put when it is moved: a `Vec`, a `String`, [`Bytes`],
/// [`BytesMut`], an `Arc<[T]>`, a `'static` reference, or segments made of these.
pub trait Owned: Data + Send + 'static {}

/// [`Data`] that a [`Scope`](crate::Scope) can lend: a reference, or segments made of references.
pub trait Borrowed: Data {}

/// [`Data`] whose elements lie in a row, so that [`Strided`] can pick from them, and collectives can part and combine
/// them. `Contiguous<Element = T>` names their type.
pub trait Contiguous: Data + Row {}

/// The library's safety rests on these being right, so they cannot be implemented outside it.
pub(crate) mod sealed {
    use super::Layout;

    pub trait Describe {
        /// Appends the addresses of this value's bytes.
        fn describe(&self, layout: &mut Layout);
    }

    pub trait DescribeMut {
        /// The same, for writing any bits to.
        fn describe_mut(&mut self, layout: &mut Layout);
    }

    pub trait Row {
        type Element: bytemuck::Pod;
    }
}

impl<D: Describe + ?Sized> Data for D {}
impl<D: Describe + DescribeMut + ?Sized> DataMut for D {}
impl<D: Describe + Row + ?Sized> Contiguous for D {}

#[inline]
pub(crate) fn layout_of(data: &(impl Data + ?Sized)) -> Layout {
    let mut layout = Layout::default();
    data.describe(&mut layout);
    layout
}

#[inline]
pub(crate) fn layout_of_mut(data: &mut (impl DataMut + ?Sized)) -> Layout {
    let mut layout = Layout::default();
    data.describe_mut(&mut layout);
    layout
}

impl<T: Pod> Describe for [T] {
    #[inline]
    fn describe(&self, layout: &mut Layout) {
        layout.push(self.as_ptr().cast_mut().cast(), size_of_val(self));
    }
}

impl<T: Pod> DescribeMut for [T] {
    #[inline]
    fn describe_mut(&mut self, layout: &mut Layout) {
        let len = size_of_val(self);
        layout.push(self.as_mut_ptr().cast(), len);
    }
}

impl<T: Pod> Row for [T] {
    type Element = T;
}

/// Types that are seen as a slice, for reading and, where a second view is given, for writing.
macro_rules! as_slice {
    ($([$($generics:tt)*] $type:ty, $element:ty, $view:expr $(, $view_mut:expr)?;)*) => {$(
        impl<$($generics)*> Describe for $type {
            #[inline]
            fn describe(&self, layout: &mut Layout) {
                <[$element]>::describe($view(self), layout);
            }
        }

        impl<$($generics)*> Row for $type {
            type Element = $element;
        }

        as_slice!(@mut [$($generics)*] $type, $element $(, $view_mut)?);
    )*};
    (@mut [$($generics:tt)*] $type:ty, $element:ty) => {};
    (@mut [$($generics:tt)*] $type:ty, $element:ty, $view_mut:expr) => {
        impl<$($generics)*> DescribeMut for $type {
            #[inline]
            fn describe_mut(&mut self, layout: &mut Layout) {
                <[$element]>::describe_mut($view_mut(self), layout);
            }
        }
    };
}

as_slice! {
    [T: Pod, const N: usize] [T; N], T, AsRef::as_ref, AsMut::as_mut;
    [T: Pod] Vec<T>, T, Vec::as_slice, Vec::as_mut_slice;
    [T: Pod] Box<[T]>, T, AsRef::as_ref, AsMut::as_mut;
    [T: Pod] Arc<[T]>, T, AsRef::as_ref;
    [] Bytes, u8, AsRef::as_ref;
    [] BytesMut, u8, AsRef::as_ref, AsMut::as_mut;
    [] str, u8, str::as_bytes;
    [] String, u8, String::as_bytes;
}

macro_rules! numbers {
    ($($number:ty)*) => {
        as_slice! { $([] $number, $number, std::slice::from_ref, std::slice::from_mut;)* }
    };
}

numbers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

impl<T: Pod + Send> Owned for Vec<T> {}
impl<T: Pod + Send + Sync> Owned for Arc<[T]> {}
impl Owned for Bytes {}
impl Owned for BytesMut {}
impl Owned for String {}
impl<D: Data + Sync + ?Sized> Owned for &'static D {}
impl<D: Data + Send + ?Sized> Owned for &'static mut D {}

macro_rules! references {
    ($($reference:ty),*) => {$(
        impl<D: Data + ?Sized> Describe for $reference {
            #[inline]
            fn describe(&self, layout: &mut Layout) {
                D::describe(self, layout);
            }
        }

        impl<D: Contiguous + ?Sized> Row for $reference {
            type Element = D::Element;
        }

        impl<D: Data + ?Sized> Borrowed for $reference {}
    )*};
}

references!(&D, &mut D);

impl<D: DataMut + ?Sized> DescribeMut for &mut D {
    #[inline]
    fn describe_mut(&mut self, layout: &mut Layout) {
        D::describe_mut(self, layout);
    }
}
