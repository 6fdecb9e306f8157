"""What a traced function does to the world outside it, which the trace records and the plan does.

    self.t += 1               a write: noted in the `Journal`, and seen by later reads
    noise = rng.normal()      a known effect: a host call on the real object, in order
    self.last = noise         another write

The plan commits the writes so far before each step that can raise or look at them, and at its end.
So an error leaves the world as plain Python would, and the trace itself still changes nothing.
"""
