//! The progress layer.
