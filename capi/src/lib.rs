//! The C interface of Stratos.
