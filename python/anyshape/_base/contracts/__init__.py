"""Shape contracts: annotations in jaxtyping's notation, read once and then matched in Rust."""
