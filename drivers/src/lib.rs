//! The transfer layer.
