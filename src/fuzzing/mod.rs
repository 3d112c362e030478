//! The bodies of the fuzz targets, which the tests run too.
