//! Installs Stratos into a scratch prefix, for the tests of its C libraries.
