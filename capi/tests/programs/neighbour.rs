//! Another Rust library, for `neighbour.c`.

#[unsafe(no_mangle)]
extern "C" fn neighbour_catches_a_panic() -> i32 {
    std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err().into()
}
