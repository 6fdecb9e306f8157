"""Shape contracts: jaxtyping's annotations, compiled once and matched in Rust.

`annotations` makes each annotation, `reading` turns one into an `Expectation`, and `terms` gathers
those of a function into the contract that `checked` holds it to.
"""
