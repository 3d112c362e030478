//! The constants of the standard ABI, and the types of its callbacks.

pub use self::constants::*;

// The table has those of the unsupported functions too.
#[allow(dead_code)]
mod constants {
    use std::ffi::c_int;

    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

/// They have the header's names, by which the exports find them.
#[allow(non_camel_case_types)]
pub mod callbacks {
    use crate::comm::Comm;
    use crate::datatype::Datatype;
    use crate::prelude::*;
    use crate::status::Status;

    pub type UserFunction<Count> = unsafe extern "C" fn(*const u8, *mut u8, *mut Count, *mut Handle<Datatype>);
    pub type User_function = UserFunction<c_int>;
    pub type User_function_c = UserFunction<i64>;

    /// The first argument of each is the handle of whatever has the attribute.
    pub type Copy_function = unsafe extern "C" fn(usize, c_int, Memory, Memory, *mut Memory, *mut c_int) -> c_int;
    pub type Delete_function = unsafe extern "C" fn(usize, c_int, Memory, Memory) -> c_int;
    pub type Comm_copy_attr_function = Copy_function;
    pub type Comm_delete_attr_function = Delete_function;
    pub type Type_copy_attr_function = Copy_function;
    pub type Type_delete_attr_function = Delete_function;

    pub type Comm_errhandler_function = unsafe extern "C" fn(*mut Handle<Comm>, *mut c_int, ...);

    pub type Grequest_query_function = unsafe extern "C" fn(Memory, *mut Status) -> c_int;
    pub type Grequest_free_function = unsafe extern "C" fn(Memory) -> c_int;
    pub type Grequest_cancel_function = unsafe extern "C" fn(Memory, c_int) -> c_int;
}
