//! What the fuzz targets need of the core.
