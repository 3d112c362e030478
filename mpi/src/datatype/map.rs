//! Type maps: where a datatype's elements lie, what they are, and its bounds.

use stratos::raw::Shape;

use super::predefined::Element;
use super::signature::Signature;
use crate::prelude::*;

/// A lower and an upper bound, whose difference does not overflow.
type Bounds = (isize, isize);

#[derive(Clone, Default)]
pub struct TypeMap {
    pub shape: Shape,
    pub signature: Signature,
    /// Both are `None` while it has nothing that bounds it.
    bounds: Option<Bounds>,
    true_bounds: Option<Bounds>,
    /// Its bounds come from a resize, and the parts that lack one do not count.
    is_resized: bool,
    alignment: usize,
}

fn too_large() -> Error {
    Error::new(MPI_ERR_VALUE_TOO_LARGE, "the datatype would be larger than any address")
}

pub fn times(a: isize, b: isize) -> Result<isize> {
    a.checked_mul(b).ok_or_else(too_large)
}

fn checked(lower: i128, upper: i128) -> Result<Bounds> {
    let [Ok(lower), Ok(upper), Ok(_)] = [lower, upper, upper - lower].map(isize::try_from) else {
        return Err(too_large());
    };
    Ok((lower, upper))
}

/// Bounds that take in `old`, and `new` at any distance from `near` to `far`.
fn widen(old: Option<Bounds>, new: Option<Bounds>, near: i128, far: i128) -> Result<Option<Bounds>> {
    let Some((lower, upper)) = new else { return Ok(old) };
    let (lower, upper) = (lower as i128 + near.min(far), upper as i128 + near.max(far));
    old.map_or(checked(lower, upper), |old| checked(lower.min(old.0 as i128), upper.max(old.1 as i128))).map(Some)
}

impl TypeMap {
    pub fn of(element: Element) -> TypeMap {
        let bounds = Some((0, element.size as isize));
        let (shape, signature) = (Shape::row(element.size), Signature::of(element));
        TypeMap { shape, signature, bounds, true_bounds: bounds, is_resized: false, alignment: element.alignment() }
    }

    pub fn size(&self) -> usize {
        self.shape.len()
    }

    pub fn bounds(&self) -> Bounds {
        self.bounds.unwrap_or_default()
    }

    pub fn true_bounds(&self) -> Bounds {
        self.true_bounds.unwrap_or_default()
    }

    pub fn extent(&self) -> isize {
        self.bounds().1 - self.bounds().0
    }

    /// Where the first byte lies, if any number of these are bytes in a row.
    pub fn as_row(&self) -> Option<isize> {
        self.shape.as_row().filter(|_| self.extent() == self.size() as isize)
    }

    /// Appends `count` copies of a map, the first at `distance` and each next `stride` bytes further.
    pub fn push(&mut self, distance: isize, part: &TypeMap, stride: isize, count: usize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let (near, far) = (distance as i128, distance as i128 + stride as i128 * (count - 1) as i128);
        self.true_bounds = widen(self.true_bounds, part.true_bounds, near, far)?;
        if part.is_resized || !self.is_resized {
            self.bounds = widen(self.bounds.filter(|_| part.is_resized == self.is_resized), part.bounds, near, far)?;
            self.is_resized = part.is_resized;
        }
        self.shape.push(distance, &part.shape, stride, count).map_err(|_| too_large())?;
        self.signature.push(&part.signature, count);
        self.alignment = self.alignment.max(part.alignment);
        Ok(())
    }

    /// `count` of these, `stride` bytes apart.
    pub fn repeated(&self, stride: isize, count: usize) -> Result<TypeMap> {
        let mut map = TypeMap::default();
        map.push(0, self, stride, count).map(|()| map)
    }

    /// `count` of these, as in an array.
    pub fn array(&self, count: usize) -> Result<TypeMap> {
        self.repeated(self.extent(), count)
    }

    pub fn resized(self, lower: isize, extent: isize) -> Result<TypeMap> {
        Ok(TypeMap { bounds: Some(checked(lower as i128, lower as i128 + extent as i128)?), is_resized: true, ..self })
    }

    /// With the padding that a C struct has at its end.
    pub fn padded(mut self) -> Result<TypeMap> {
        if let (Some((lower, _)), false) = (self.bounds, self.is_resized) {
            let extent = (self.extent() as usize).next_multiple_of(self.alignment);
            self.bounds = Some(checked(lower as i128, lower as i128 + extent as i128)?);
        }
        Ok(self)
    }
}
