//! SIMD loops over one tile, chosen for the CPU at run time.
