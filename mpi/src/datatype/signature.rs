//! Type signatures: the sequence of a datatype's basic elements, wherever they lie.

use std::sync::Arc;

use super::predefined::Element;

/// The places of the two [measures](Part::measure).
const BYTES: usize = 0;
const ELEMENTS: usize = 1;

#[derive(Clone, Default)]
pub struct Signature {
    bytes: usize,
    elements: usize,
    /// Each part, and how many times it repeats. Neighbours that would be alike are one.
    parts: Arc<Vec<(Part, usize)>>,
}

#[derive(Clone)]
enum Part {
    Element(Element),
    Nested(Signature),
}

impl Part {
    /// Its bytes, and its elements.
    fn measure(&self) -> [usize; 2] {
        match self {
            Part::Element(element) => [element.size, 1],
            Part::Nested(signature) => [signature.bytes, signature.elements],
        }
    }

    fn is_like(&self, other: &Part) -> bool {
        match (self, other) {
            (Part::Element(one), Part::Element(other)) => one == other,
            (Part::Nested(one), Part::Nested(other)) => Arc::ptr_eq(&one.parts, &other.parts),
            _ => false,
        }
    }
}

impl Signature {
    pub fn of(element: Element) -> Signature {
        Signature { bytes: element.size, elements: 1, parts: Arc::new(vec![(Part::Element(element), 1)]) }
    }

    /// Appends `count` copies of another. Their bytes must not overflow.
    pub fn push(&mut self, other: &Signature, count: usize) {
        let (part, repeats) = match &other.parts[..] {
            [] => return,
            [(only, repeats)] => (only.clone(), repeats * count),
            _ => (Part::Nested(other.clone()), count),
        };
        (self.bytes, self.elements) = (self.bytes + other.bytes * count, self.elements + other.elements * count);
        let parts = Arc::make_mut(&mut self.parts);
        match parts.last_mut() {
            Some((last, earlier)) if last.is_like(&part) => *earlier += repeats,
            _ => parts.push((part, repeats)),
        }
    }

    /// What it is a repetition of, if that is one element or a pair of them.
    pub fn unit(&self) -> Option<(Element, Option<Element>)> {
        match self.parts[..] {
            [(Part::Element(only), _)] => Some((only, None)),
            [(Part::Element(first), 1), (Part::Element(second), 1)] => Some((first, Some(second))),
            [(Part::Nested(ref only), _)] => only.unit(),
            _ => None,
        }
    }

    /// The number of elements in the first `bytes` of a message of these, if those end with a whole one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, BYTES, ELEMENTS)
    }

    /// The inverse.
    pub fn bytes_of(&self, elements: usize) -> Option<usize> {
        self.convert(elements, ELEMENTS, BYTES)
    }

    /// Turns an amount in one of the [measures](Part::measure) into the other.
    fn convert(&self, amount: usize, from: usize, to: usize) -> Option<usize> {
        let whole = [self.bytes, self.elements];
        let Some(repeats) = amount.checked_div(whole[from]) else { return (amount == 0).then_some(0) };
        let (mut left, mut converted) = (amount % whole[from], 0);
        for (part, count) in self.parts.iter() {
            let (each, taken) = (part.measure(), (left / part.measure()[from]).min(*count));
            (left, converted) = (left - taken * each[from], converted + taken * each[to]);
            match part {
                _ if left == 0 => break,
                _ if taken == *count => {}
                Part::Element(_) => return None,
                Part::Nested(nested) => {
                    converted += nested.convert(left, from, to)?;
                    break;
                }
            }
        }
        repeats.checked_mul(whole[to])?.checked_add(converted)
    }

    /// The sum of a measure over its elements.
    pub fn sum(&self, measure: fn(&Element) -> usize) -> usize {
        let of_part = |(part, count): &(Part, usize)| match part {
            Part::Element(element) => count * measure(element),
            Part::Nested(nested) => count * nested.sum(measure),
        };
        self.parts.iter().map(of_part).sum()
    }

    /// Calls `each` for the elements of `count` of these, in order.
    pub fn visit<E>(&self, count: usize, each: &mut impl FnMut(Element) -> Result<(), E>) -> Result<(), E> {
        for (part, repeats) in std::iter::repeat_n(&self.parts[..], if self.bytes == 0 { 0 } else { count }).flatten() {
            match part {
                Part::Element(element) => (0..*repeats).try_for_each(|_| each(*element))?,
                Part::Nested(nested) => nested.visit(*repeats, each)?,
            }
        }
        Ok(())
    }
}
