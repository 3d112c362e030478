//! How series are told apart: by colours that stay distinct in colour blindness, and by markers besides.

use plotters::style::RGBColor;

#[derive(Clone, Copy)]
pub struct Style {
    pub colour: RGBColor,
    /// The corners of a polygon, in pixels from its point.
    pub marker: &'static [(i32, i32)],
}

const ROUND: &[(i32, i32)] = &[(-4, -2), (-2, -4), (2, -4), (4, -2), (4, 2), (2, 4), (-2, 4), (-4, 2)];
const SQUARE: &[(i32, i32)] = &[(-4, -4), (4, -4), (4, 4), (-4, 4)];
const DIAMOND: &[(i32, i32)] = &[(0, -6), (5, 0), (0, 6), (-5, 0)];
const UP: &[(i32, i32)] = &[(0, -6), (5, 4), (-5, 4)];
const DOWN: &[(i32, i32)] = &[(0, 6), (5, -4), (-5, -4)];
const HOURGLASS: &[(i32, i32)] = &[(-5, -5), (5, -5), (-5, 5), (5, 5)];

const fn style(rgb: u32, marker: &'static [(i32, i32)]) -> Style {
    let [_, red, green, blue] = rgb.to_be_bytes();
    Style { colour: RGBColor(red, green, blue), marker }
}

// From Okabe and Ito's palette.
pub const BLACK: Style = style(0x000000, HOURGLASS);
pub const BLUE: Style = style(0x0072b2, ROUND);
pub const VERMILION: Style = style(0xd55e00, SQUARE);
pub const GREEN: Style = style(0x009e73, UP);
pub const PURPLE: Style = style(0xcc79a7, DOWN);
pub const SKY: Style = style(0x56b4e9, DIAMOND);

// From light to dark, for two families of series that each have an order.
pub const BLUES: [Style; 4] =
    [style(0x8cc4e8, DOWN), style(0x4a9fd8, UP), style(0x0072b2, DIAMOND), style(0x08458a, ROUND)];
pub const ORANGES: [Style; 4] =
    [style(0xf5b96b, DOWN), style(0xee9033, UP), style(0xd55e00, DIAMOND), style(0x993d00, ROUND)];
