//! Tensor types, symbolic sizes and dimension names, with PyTorch's semantics.
