"""Splits: running a function that cannot be compiled whole as plans with Python between them.

`rewrite` makes the code of a split function, `sites` has the objects that this code calls, and
`segment` the compiled runs of statements behind them. `split` keeps what is known of one
function, `splitter` learns from each failed trace where to cut, and `report` tells the user.
`shipping` sends source along with a pickle.
"""
