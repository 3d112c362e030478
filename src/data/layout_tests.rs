//! Nested layouts against a flat list of addresses.

use ntest::timeout;
use proptest::prelude::*;

use super::Layout;
use crate::raw::{Buffer, Shape};

/// How a shape is made.
#[derive(Clone, Debug)]
enum Recipe {
    Row(usize),
    Parts(Vec<Part>),
}

/// Copies of a shape. With no distance or stride it takes the one that lets it merge with what comes before.
#[derive(Clone, Debug)]
struct Part {
    distance: Option<isize>,
    recipe: Recipe,
    stride: Option<isize>,
    count: usize,
}

fn recipe() -> impl Strategy<Value = Recipe> {
    (0..5_usize).prop_map(Recipe::Row).prop_recursive(4, 40, 3, |inner| {
        let (offset, count) = (|| prop::option::of(-12..12_isize), prop_oneof![Just(1), 0..4_usize]);
        let part = (offset(), inner, offset(), count).prop_map(|(distance, recipe, stride, count)| Part {
            distance,
            recipe,
            stride,
            count,
        });
        prop_oneof![3 => prop::collection::vec(part.clone(), 0..3), 1 => prop::collection::vec(part, 8..13)]
            .prop_map(Recipe::Parts)
    })
}

/// A shape, and the distance of each of its bytes from the origin. Parts are left out once it is large.
fn make(recipe: &Recipe) -> (Shape, Vec<isize>) {
    let parts = match recipe {
        &Recipe::Row(len) => return (Shape::row(len), (0..len as isize).collect()),
        Recipe::Parts(parts) => parts,
    };
    let (mut shape, mut flat) = (Shape::default(), Vec::<isize>::new());
    for part in parts {
        if flat.len() > 500 {
            break;
        }
        let (inner, bytes) = make(&part.recipe);
        let (first, last) = (bytes.first().unwrap_or(&0), bytes.last().unwrap_or(&0));
        let distance = part.distance.unwrap_or(flat.last().map_or(0, |end| end + 1 - first));
        // One more step of the size of its last gap continues a strided run.
        let gap = bytes.windows(2).map(|pair| pair[1] - pair[0]).rfind(|&gap| gap != 1).unwrap_or(1);
        let stride = part.stride.unwrap_or(last + gap - first);
        shape.push(distance, &inner, stride, part.count).unwrap();
        flat.extend(
            (0..part.count as isize).flat_map(|copy| bytes.iter().map(move |byte| distance + copy * stride + byte)),
        );
    }
    (shape, flat)
}

fn place(shape: &Shape, origin: *const u8) -> Layout {
    let mut buffer = Buffer::default();
    buffer.push_shape(origin, shape, 0, 1).unwrap();
    buffer.0
}

fn addresses(layout: &Layout, offset: usize, len: usize) -> Vec<usize> {
    layout.pieces(offset, len).flat_map(|(start, len)| start.addr()..start.addr() + len).collect()
}

/// Memory that holds every byte of a shape, and where its origin is in that.
fn memory_for(flat: &[isize]) -> (Vec<u8>, isize) {
    let (low, high) = (flat.iter().min().unwrap_or(&0), flat.iter().max().unwrap_or(&0));
    ((0..=high - low).map(|index| (index % 251) as u8).collect(), -low)
}

const ORIGIN: usize = 1 << 30;

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    #[timeout(120_000)]
    fn pieces_from_any_offset_are_those_of_the_flat_list(recipe in recipe(), most in 1..40_usize) {
        let (shape, flat) = make(&recipe);
        let layout = place(&shape, std::ptr::without_provenance(ORIGIN));
        let expected: Vec<_> = flat.iter().map(|&byte| ORIGIN.wrapping_add_signed(byte)).collect();
        prop_assert_eq!((shape.len(), &addresses(&layout, 0, layout.len())), (flat.len(), &expected));
        for offset in 0..=flat.len() {
            let len = most.min(flat.len() - offset);
            prop_assert_eq!(&addresses(&layout, offset, len), &expected[offset..][..len]);
        }
    }

    #[test]
    #[timeout(120_000)]
    fn bytes_that_follow_each_other_merge_into_a_row(recipe in recipe()) {
        let (shape, flat) = make(&recipe);
        let in_a_row = flat.windows(2).all(|pair| pair[1] == pair[0] + 1);
        prop_assert_eq!(shape.as_row(), in_a_row.then(|| flat.first().copied().unwrap_or(0)));
    }

    #[test]
    #[timeout(120_000)]
    fn appending_changes_neither_the_source_nor_an_earlier_copy(recipes in [recipe(), recipe()], distance in -9..9_isize) {
        let [mut first, second] = recipes.map(|recipe| place(&make(&recipe).0, std::ptr::without_provenance(ORIGIN)));
        let all = |layout: &Layout| addresses(layout, 0, layout.len());
        let (earlier, front, back) = (first.clone(), all(&first), all(&second));
        first.append(&second, distance);
        let moved = back.iter().map(|address| address.wrapping_add_signed(distance));
        prop_assert_eq!(all(&first), front.iter().copied().chain(moved).collect::<Vec<_>>());
        prop_assert_eq!((all(&earlier), all(&second)), (front, back));
    }

    #[test]
    #[timeout(120_000)]
    fn a_copy_in_slices_moves_each_byte_to_its_place(recipes in [recipe(), recipe()], slice in 1..50_usize) {
        let [(from_shape, from_flat), (to_shape, to_flat)] = recipes.map(|recipe| make(&recipe));
        let ((source, from_origin), (mut sink, to_origin)) = (memory_for(&from_flat), memory_for(&to_flat));
        sink.fill(255);
        let mut expected = sink.clone();
        for (from, to) in from_flat.iter().zip(&to_flat) {
            expected[(to_origin + to) as usize] = source[(from_origin + from) as usize];
        }
        let from = place(&from_shape, source.as_ptr().wrapping_offset(from_origin));
        let to = place(&to_shape, sink.as_mut_ptr().wrapping_offset(to_origin));
        let len = from.len().min(to.len());
        for offset in (0..len).step_by(slice) {
            // SAFETY: each layout lies in its own vector.
            unsafe { from.copy_to(&to, offset, slice.min(len - offset)) };
        }
        prop_assert_eq!(sink, expected);
    }
}

#[test]
#[timeout(120_000)]
fn a_huge_shape_is_cheap_to_make_and_to_enter_but_has_a_limit() {
    let mut shape = Shape::row(1);
    for depth in 0..39 {
        let inner = std::mem::take(&mut shape);
        shape.push(0, &inner, 2 * 3_isize.pow(depth) + depth as isize, 3).unwrap();
    }
    let layout = place(&shape, std::ptr::null());
    let last: usize = (0..39).map(|depth| 2 * (2 * 3_usize.pow(depth) + depth as usize)).sum();
    assert_eq!(addresses(&layout, 3_usize.pow(39) - 1, 1), [last]);
    assert!(Shape::default().push(0, &shape, 0, 3).is_err());
}
