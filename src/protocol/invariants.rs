//! What holds of the core between any two calls.
