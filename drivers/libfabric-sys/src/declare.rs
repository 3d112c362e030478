//! The macros that declare each struct and constant and also list it, for the test that checks them against C.

/// Every struct that this crate declares.
pub const STRUCTS: &[&[Struct]] = &[crate::info::STRUCTS, crate::objects::STRUCTS, crate::transfers::STRUCTS];
/// Every constant that this crate declares, with its value.
pub const CONSTANTS: &[(&str, i128)] = crate::constants::LIST;

pub struct Struct {
    pub name: &'static str,
    pub size: usize,
    pub align: usize,
    pub fields: &'static [Field],
}

pub struct Field {
    pub name: &'static str,
    /// As it is written in the declaration.
    pub rust_type: &'static str,
    pub offset: usize,
    pub size: usize,
}

/// A pointer that only holds its place: nothing here follows it.
pub type Unused = *const std::ffi::c_void;
/// Zeroed room at the end of a struct that the caller allocates, for the fields that later versions add.
pub type Spare = [u64; 8];

macro_rules! structs {
    ($($(#[$meta:meta])* struct $name:ident { $($vis:vis $field:ident: $type:ty,)* })*) => {
        $(
            $(#[$meta])*
            #[repr(C)]
            #[derive(Clone, Copy, Debug)]
            pub struct $name { $($vis $field: $type,)* }
        )*

        pub(crate) const STRUCTS: &[$crate::declare::Struct] = &[$($crate::declare::Struct {
            name: stringify!($name),
            size: size_of::<$name>(),
            align: align_of::<$name>(),
            fields: &[$($crate::declare::Field {
                name: stringify!($field),
                rust_type: stringify!($type),
                offset: std::mem::offset_of!($name, $field),
                size: size_of::<$type>(),
            },)*],
        },)*];
    };
}

macro_rules! constants {
    ($($(#[$meta:meta])* const $name:ident: $type:ty = $value:expr;)*) => {
        $($(#[$meta])* pub const $name: $type = $value;)*

        pub(crate) const LIST: &[(&str, i128)] = &[$((stringify!($name), $name as i128),)*];
    };
}

/// Gives a `Default` of all zeros to structs that hold only numbers and raw pointers.
macro_rules! zero_by_default {
    ($($name:ident),*) => {$(
        impl Default for $name {
            fn default() -> Self {
                // SAFETY: zero is a value of every number and raw pointer.
                unsafe { std::mem::zeroed() }
            }
        }
    )*};
}

pub(crate) use {constants, structs, zero_by_default};
