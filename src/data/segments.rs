//! Messages whose bytes do not lie in a row: tuples, lists and strides.

use super::sealed::{Describe, DescribeMut};
use super::{Borrowed, Contiguous, Data, DataMut, Layout, Owned, layout_of, layout_of_mut};
use crate::{Error, Failed};

/// A list of buffers that make one message. For a fixed number of them, of any types, use a tuple.
#[derive(Clone, Debug, Default)]
pub struct Segments<B>(pub Vec<B>);

impl<B: Data> Describe for Segments<B> {
    fn describe(&self, layout: &mut Layout) {
        self.0.iter().for_each(|segment| segment.describe(layout));
    }
}

impl<B: DataMut> DescribeMut for Segments<B> {
    fn describe_mut(&mut self, layout: &mut Layout) {
        self.0.iter_mut().for_each(|segment| segment.describe_mut(layout));
    }
}

impl<B: Owned> Owned for Segments<B> {}
impl<B: Borrowed> Borrowed for Segments<B> {}

macro_rules! tuples {
    ($(($($name:ident $index:tt)*))*) => {$(
        impl<$($name: Data),*> Describe for ($($name,)*) {
            fn describe(&self, layout: &mut Layout) {
                $(self.$index.describe(layout);)*
            }
        }

        impl<$($name: DataMut),*> DescribeMut for ($($name,)*) {
            fn describe_mut(&mut self, layout: &mut Layout) {
                $(self.$index.describe_mut(layout);)*
            }
        }

        impl<$($name: Owned),*> Owned for ($($name,)*) {}
        impl<$($name: Borrowed),*> Borrowed for ($($name,)*) {}
    )*};
}

tuples! {
    (A 0 B 1)
    (A 0 B 1 C 2)
    (A 0 B 1 C 2 D 3)
    (A 0 B 1 C 2 D 3 E 4)
    (A 0 B 1 C 2 D 3 E 4 F 5)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7)
}

/// Elements, or blocks of them, at a fixed distance in a buffer.
///
/// ```
/// # use stratos::Strided;
/// let matrix = vec![0.0_f64; 3 * 4]; // 3 rows of 4
/// let column = Strided::new(&matrix, 2, 4, 3)?; // from element 2, every 4th, 3 of them
/// # Ok::<(), stratos::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Strided<B> {
    buffer: B,
    first: usize,
    block: usize,
    stride: usize,
    count: usize,
}

impl<B: Contiguous> Strided<B> {
    /// `count` elements, from the one at index `first`, `stride` elements apart.
    pub fn new(buffer: B, first: usize, stride: usize, count: usize) -> Result<Self, Failed<B>> {
        Strided::blocks(buffer, first, 1, stride, count)
    }

    /// `count` blocks of `block` elements, from index `first`, whose starts are `stride` elements apart.
    ///
    /// Blocks that overlap or that run past the buffer's end are an error.
    pub fn blocks(buffer: B, first: usize, block: usize, stride: usize, count: usize) -> Result<Self, Failed<B>> {
        let elements = layout_of(&buffer).len().checked_div(size_of::<B::Element>()).unwrap_or(usize::MAX);
        let end = first as u128 + stride as u128 * count.saturating_sub(1) as u128 + block as u128;
        let problem = if count == 0 || block == 0 || size_of::<B::Element>() == 0 {
            return Ok(Strided { buffer, first: 0, block: 0, stride: 0, count: 0 });
        } else if count > 1 && stride < block {
            format!("blocks of {block} elements overlap at a stride of {stride}")
        } else if end > elements as u128 {
            format!("the strided elements end at {end}, but the buffer has {elements}")
        } else {
            return Ok(Strided { buffer, first, block, stride: if count > 1 { stride } else { 0 }, count });
        };
        Err(Failed { error: Error::invalid(problem), buffer })
    }

    /// Gives the whole buffer back.
    pub fn into_inner(self) -> B {
        self.buffer
    }

    fn pick(&self, whole: Layout, layout: &mut Layout) {
        let size = size_of::<B::Element>();
        let start = whole.contiguous().expect("the buffer is contiguous").wrapping_add(self.first * size);
        layout.push_strided(start, self.block * size, (self.stride * size) as isize, self.count);
    }
}

impl<B: Contiguous> Describe for Strided<B> {
    fn describe(&self, layout: &mut Layout) {
        self.pick(layout_of(&self.buffer), layout);
    }
}

impl<B: Contiguous + DataMut> DescribeMut for Strided<B> {
    fn describe_mut(&mut self, layout: &mut Layout) {
        let whole = layout_of_mut(&mut self.buffer);
        self.pick(whole, layout);
    }
}

impl<B: Contiguous + Owned> Owned for Strided<B> {}
impl<B: Contiguous + Borrowed> Borrowed for Strided<B> {}
