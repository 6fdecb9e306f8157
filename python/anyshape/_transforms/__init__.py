"""What users apply to a function: `jit`, the derivatives, `checked`, `verify` and `trace`."""
