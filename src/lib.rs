//! Message passing for clusters, with quality of service.
