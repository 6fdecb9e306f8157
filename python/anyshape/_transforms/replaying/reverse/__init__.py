"""Reverse mode through loops and branches.

For `for i in range(n): s = sin(s) * x[i]`, with `g` as the cotangent of `s`, the passes make:

    stack = empty(n)
    for i in range(n):              # `Saving`: the forward pass, which also fills the stack
        stack[i] = s
        s = sin(s) * x[i]
    for i in reversed(range(n)):    # `Restoring`: the reverse, which takes from the stack
        s = stack[i]
        dx[i] += g * sin(s)
        g = g * x[i] * cos(s)

`linearized` runs them in this order:

1. The traced function is retracted, and copied so that each loop counts its turns.
2. `reversing` makes the reverse as a block outside the graph, which reads forward values freely.
3. `residuals` decides how the reverse can have those. `cut` chooses what to save on the `stacks`,
   and the rest is computed again.
4. If the stacks would be too large, the loop is split into segments, and the passes start over.
5. `Saving` adds the forward pass to the graph. `Restoring` adds the reverse, for each cotangent.
"""
