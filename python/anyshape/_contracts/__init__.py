"""Shape contracts: jaxtyping's annotations, compiled once and matched in Rust."""
