//! The standard ABI of MPI 5.0, on Stratos.
