//! The integers of a function and of its large-count twin, so that one generic function serves both.

use crate::prelude::*;

/// Which of the standard's integer types it is.
#[derive(Clone, Copy)]
pub enum Width {
    Int,
    Aint,
    Count,
}

pub trait Integer: Copy + Send + TryFrom<i64> + 'static {
    const WIDTH: Width;

    fn signed(self) -> isize;

    /// As a number of things, which cannot be negative.
    #[inline(always)]
    fn count(self) -> Result<usize> {
        usize::try_from(self.signed()).map_err(|_| negative(self.signed()))
    }

    fn exactly(value: impl TryInto<i64>) -> Option<Self> {
        value.try_into().ok()?.try_into().ok()
    }

    /// For a result that must fit.
    fn fit(value: impl TryInto<i64>) -> Result<Self> {
        let problem = "the result is too large for an int: call the function's twin, whose name ends in _c";
        Self::exactly(value).ok_or_else(|| Error::new(MPI_ERR_VALUE_TOO_LARGE, problem))
    }

    /// For a result that is `MPI_UNDEFINED` if there is none, or if it does not fit.
    fn or_undefined(value: Option<usize>) -> Self {
        value.and_then(Self::exactly).or(Self::exactly(MPI_UNDEFINED)).expect("any of these holds an int")
    }
}

#[cold]
fn negative(count: isize) -> Error {
    Error::new(MPI_ERR_COUNT, format!("a count is {count}, and cannot be negative"))
}

macro_rules! integers {
    ($($type:ty: $width:ident),*) => {$(
        impl Integer for $type {
            const WIDTH: Width = Width::$width;

            #[inline(always)]
            fn signed(self) -> isize {
                self as isize
            }
        }
    )*};
}

integers!(c_int: Int, isize: Aint, i64: Count);

/// As an index below `len`, if it is one.
#[inline(always)]
pub fn index_below(index: c_int, len: usize) -> Option<usize> {
    usize::try_from(index).ok().filter(|&index| index < len)
}
