"""The grammar of random programs with loops and branches, in the notation of effect_grammar.py.

| Variables | Hold |
| --- | --- |
| `a`, `b`, `x`, `y` | vectors of one length, of small whole floats, so that sums are exact |
| `g` | the same in a matrix of 3 columns |
| `part` | a vector of any length, often a view |
| `s`, `t`, `v` | small whole floats, of Python's or NumPy's type |
| `i`, `j`, `k` | small Python ints. Loops bind the first two, and `v`. |
| `n` | a Python int of any size |
| `u` | a float that may have a fraction, and that is never summed in an array |
| `e` | a NumPy scalar near the edge of its dtype |
| `z` | anything, or nothing: it starts unbound |
| `found` | a list of the function's own |
| `stack`, `marks` | its own lists of small whole numbers. The second is seldom empty. |
"""

from effect_grammar import EXPRESSIONS as OF_EFFECTS
from effect_grammar import lines

OPENING = {
    "count": "global count",
    "ticks": "nonlocal ticks",
    "a": "a = x + 1",
    "b": "b = y * 2",
    "g": "g = x[:, None] + np.arange(3.0)",
    "part": "part = y[1:]",
    "s": "s = 0.0",
    "t": "t = x.sum()",
    "v": "v = y.sum()",
    "i": "i = 0",
    "j": "j = k",
    "n": "n = k + 1",
    "u": "u = 0.5",
    "e": "e = np.int8(k + 120)",
    "flag": "flag = False",
    "found": "found = []",
    "stack": "stack = [1]",
    "marks": "marks = [0] * (len(x) + 1)",
}

EXPRESSIONS = {
    **{rule: OF_EFFECTS[rule] for rule in ("V", "local", "S", "numpy_stream", "python_stream")},
    "I": ["i", "i", "j"],
    "array": ["self.h", "other.h", "table['h']"],
    "counter": ["self.steps", "other.steps", "table['steps']", "count", "ticks"],
    "L": ["stack", "marks"],
    "item": ["{int} % 9", "{scalar} % 9", "{I} % 3", "{V}[{index}] % 9"],
    "compare": ["<", "<=", ">", ">=", "==", "!="],
    "step": ["2", "3", "-1", "-2", "k + 1", "-k - 1"],
    "small": ["{I}", "{I}", "k", "1", "2"],
    "number": ["{S}", "{S}", "v", "{I}", "2", "1.0"],
    "int": lines("""
        {small}
        {small}
        len(x)
        ({I} + {small})
        ({I} - {small})
        ({I} * {small} % 5)
        (n % 7)
        (len(x) - {I})
        ({I} // 2)
        min({I}, {small})
        abs({I} - 2)
        int({scalar})
    """),
    "index": ["{I} % len(x)", "{I} % len(x)", "{int} % len(x)", "0", "-1"],
    "slice": lines("""
        :{I}
        {I}:
        {I}:{I} + 2
        :{int}
        {int}:{int}
        {I}::2
        {I}::-1
        1:
    """),
    "vector": lines("""
        {V}
        {V}
        {V}[::-1]
        {V}.copy()
        g[:, {I} % 3]
        ({V} + {vector})
        ({vector} - {scalar})
        ({vector} * {V} % 7)
        np.where({V} > {scalar}, {vector}, 1.0)
        np.maximum({V}, {number})
        (np.cumsum({V}) % 5)
        np.roll({V}, {small})
        g.sum(axis=1)
        ({V} if {test} else {vector})
    """),
    "scalar": lines("""
        {number}
        {number}
        {V}[{index}]
        {V}[{index}]
        g[{index}, {I} % 3]
        float({V}[{index}])
        ({scalar} + {number})
        ({scalar} * {number} % 11)
        ({vector}.sum() % 11)
        ({V}[{slice}].sum() % 11)
        ({V} @ {V} % 5)
        ({V}[{V} > {number}].sum() % 7)
        part.sum()
        len(part)
        abs({scalar})
        max({number}, {scalar})
        min(3, {scalar})
        ({number} if {test} else {scalar})
        ({scalar} or {number})
        ({number} and {scalar})
    """),
    "simple_test": ["{I} % 2", "{S} > 2", "v < 1", "{I} > k", "flag"],
    "test": lines("""
        {simple_test}
        {scalar} {compare} {number}
        {V}[{index}] > {small}
        {int} {compare} {int}
        {V}.sum() % 2
        ({V} > {number}).any()
        u > 1.5
        n > 100
        k > 1
        0 < {scalar} <= 3
        {small} < {int} < len(x)
        not {test}
        ({test} and {test})
        ({test} or {test})
        (0 <= {I} < len(x) and x[i % len(x)] > 1)
    """),
    "edge": lines("""
        np.int8(-128)
        np.uint8(250)
        np.int32(2**31 - 3)
        np.int64(2**63 - 3)
        np.uint64(2**64 - 2)
        np.float32(2**24)
        np.float32(3e38)
        np.float64(1e308)
        np.float64('nan')
        np.True_
    """),
    "anything": ["{scalar}", "{int}", "{vector}", "{V}[{slice}]", "None", "u", "{test}", "'text'"],
}

# Each kind of statement, with how often it is chosen. `; ` separates the lines of one choice.
WHOLE = {
    "arrays": (4, """
        {local} = {vector} % 9
        {local} = ({vector} + {vector}) % 9
        {local} = ({local} * 2 - {scalar}) % 13
        a, b = b, a
        a, b = b, (a + b) % 7
        x, a = a, x
        {local} = {V}
        {local} = {V}[::-1]
        g = (g + {V}[:, None]) % 5
        part = {V}[{slice}]
        part = part[1:]
        part = {V}[{V} > {number}]
    """),
    "scalars": (6, """
        {S} = {scalar} % 17
        {S} += {V}[{index}] % 3
        {S} += {V}[{index}] % 3
        {S} = ({S} * 3 + {scalar}) % 19
        s, t = t, s
        j = {int} % 5
        j += 1
        n += {int}
        n = (n * 31 + {int}) % 1009
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        n = (n << 1 ^ {I}) & 255
        u = u * 0.75 + {scalar} / 3
        u = math.sqrt(abs(u) + {I} * {I})
        u = math.sin(u) + math.exp(-abs({number}))
        u, j = u / 2, math.floor({scalar}) % 4
        flag = {test}
        flag = not flag
    """),
    "write": (5, """
        {V}[{index}] = {scalar} % 9
        {V}[{index}] = {scalar} % 9
        {V}[{index}] += {number} % 3
        {V}[{index}], {V}[0] = {V}[0], {V}[{index}]
        g[{index}, {I} % 3] = {scalar} % 9
        g[{index}] = {number} % 9
        {V} += {vector} % 3
        {V}[...] = {vector} % 9
        {V}[1:] = ({V}[:-1] + {V}[1:]) % 5
        {V}[{slice}] = {scalar} % 9
        {V}[{slice}] *= -1
        {V}[{V} > {number}] = k
        part += 1
        part[:1] = {number} % 9
    """),
    "lists": (4, """
        {L}.append({item})
        {L}.append({item})
        stack += [{item}, {small} % 3]
        if stack: {S} = stack.pop()
        if stack: stack[-1] = ({item} + stack[0]) % 9
        marks[{int} % len(marks)] = {item}
        marks[{I} % len(marks)] += 1
        {S} = marks[{int} % len(marks)]
        {S} = (marks[-1] + {number}) % 9
        {S} = (0, 2.0, 1)[{int} % 3]
        {S} = [s, t, 1][{I} % 3]
        j = len({L}) % 5
        {S} = (sum(marks) + max(marks)) % 7
        {S} = np.array(marks)[-1]
    """),
    "effect": (2, """
        found.append({scalar})
        found.append({int})
        found.append({V}.copy())
        history.append({scalar} % 9)
        {counter} += 1
        {counter} = {scalar} % 9
        {array} = {vector} % 9
        {array} += 1
        {S} = np.floor(4 * {numpy_stream}.random())
        {local} = np.floor(4 * {numpy_stream}.random(len(x)))
        j = {python_stream}.randint(0, 3)
        print({I}, {scalar})
        print(f"{{u:.3f}} {{{V}[:2]}}")
    """),
}  # fmt: skip

AWKWARD = {
    "numbers": (3, """
        n = n * 1000003 + {int}
        n = n * 2**40 - {I}
        n <<= 31
        n = -n - 2**62
        n = {int} ** ({I} % 40 * 9)
        n //= {int}
        j = {small} % {int}
        u = {small} / {int}
        u = 2 ** ({I} % 5 - 2)
        u = u / float({scalar})
        self.quotients.append(1 / {V}[{index}])
        u = u * u * 1e100
        u = math.log({scalar})
        u = math.sqrt({scalar})
        u = math.exp(300 * {int})
        u = n / 3
        z = float({scalar}) ** 0.5
        j = int(u) % 3
        j = round(u) % 3
        flag = n > u
    """),
    "dtypes": (2, """
        e = {edge}
        e += 1; self.quotients.append(e)
        e += {I}; self.quotients.append(e)
        e = e * 2; self.quotients.append(e)
        e = e - {edge}; self.quotients.append(e)
        e = -e; self.quotients.append(e)
        e = e // {small}; self.quotients.append(e)
        e = {edge} if {test} else e
        flag = e > {int}
        z = e + {number}; self.quotients.append(z)
        z = {V}.astype(np.float32)[{index}] / 3
    """),
    "change": (3, """
        z = {anything}
        z = {anything}
        z = z + 1
        found.append(z)
        print(z)
        del z
        {S} = {I}
        {S} = np.array({scalar} % 9)
        part = np.append(part[:4], {number})
        part = part.astype(np.float32)
        part = part[::2] * 1
        found.append({V})
        found.append(part)
        j = len(found) % 5
        z = found[-1]
        z = found.pop()
        z = [a, s]; z[0][:1] = 3
        {array} = {V}
        {S} = history[{int}] % 9
    """),
    "list_uses": (2, """
        {S} = {L}.pop()
        {S} = {L}[{int}]
        {L}[{int}] = {item}
        {L}.append({anything})
        {L}.append(n)
        {L}.append(e)
        {L}.extend({V}[:2] % 9)
        {L}.reverse()
        stack.clear()
        stack = []
        stack = marks
        stack = marks[{slice}]
        stack, marks = marks, stack
        marks = [{item}] * ({int} % 4)
        z = np.array({L})
        z = {L}
        found.append({L})
        self.quotients.append({L})
        print({L})
        flag = bool({L})
    """),
    "failure": (2, """
        {S} = {V}[{I}]
        {S} = {V}[{I} + 1] - {V}[{I} - 1]
        {S} = {V}[int({V}[{index}])]
        {S} = {V}[n]
        {S} = part[0]
        {S} = {V}[{slice}].max()
        {S} = ({V}[{slice}] + {V}[{slice}]).sum()
        {S} = {V}[{V}.astype(int)].sum() % 7
        {V}[{int}] = 1
        {V}[0] = 2; {V}[{I} + k] += 1
        {V}[0] = {V}[{int}] = 3
        {V}[{slice}] = part
        part = np.zeros({int} % 7 - 1)
        assert {test}, f"at {{{I}}}"
        if {test}: raise ValueError({scalar})
    """),
    "unknown": (0.5, """
        look({V}, {I})
        {S} = meddle(self, {V}) + {S}
        {local} = through({vector} % 9)
        warnings.warn('careful')
    """),
}  # fmt: skip

# Each turn of a `while` counts itself in the header, from which no shrinking can take that. `W`
# stands for a name that no loop around it has.
LOOPS = [
    *["for {I} in range(len(x)):"] * 4,
    "for {I} in range(k):",
    "for _ in range(k + 1):",
    "for {I} in range(1, len(x) - 1):",
    "for {I} in range(len(x) - 1, -1, -1):",
    "for {I} in range({small} % 4, {int} % 6, {step}):",
    "for j in range(i % 5):",
    "for {I} in range(int({scalar}) % 4):",
    "for {I} in range(3):",
    "for {I} in reversed(range(len(x))):",
    "for v in {V}:",
    "for v in {V}[{slice}]:",
    "for v in reversed({V}):",
    "for part in g:",
    "for {I}, v in enumerate({V}):",
    "for {I}, v in enumerate({vector}, 1):",
    "for v, t in zip({V}, {V}[{slice}]):",
    "for i, (v, t) in enumerate(zip({V}, reversed({V}))):",
    "for i, j in np.ndindex(len(x), 2):",
    "W = 0\nwhile W < len(x):\n    i = W; W += 1",
    "W = 0\nwhile W < 5 and {test}:\n    W += 1",
    "W = 0\nwhile {test} and W < k + 2:\n    W += 1",
    "W = float(k)\nwhile W > 0.3:\n    W /= 2",
    "W = 0\nwhile True:\n    W += 1\n    if W > k: break",
]
AWKWARD_LOOPS = [
    "for {I} in range(0, 3, {int}):",
    "for n in range(2**63 - 2, 2**63 + k):",
    "for v, t in zip({V}, part, strict=True):",
    "for z in {V}[{slice}]:",
    "for z in (a, 1, None):",
    "for z in {L}[:4]:",
    "for j, z in zip(range(4), {L}):",
    "W = 3\nwhile (W := W - 1) and {test}:",
]
BRANCHES = [
    ["if {test}:"],
    ["if {test}:"],
    ["if {test}:", "else:"],
    ["if {test}:", "else:"],
    ["if {test}:", "elif {test}:", "else:"],
]
AWKWARD_BLOCKS = [
    ["try:", "except (ArithmeticError, IndexError):"],
    ["with np.errstate(all='ignore'):"],
    ["with np.errstate(all='raise'):"],
    ["if {V}[{slice}] > 1:"],
]

CALLS = {
    "helper": "helper(self, other, {V}, {V}, {small} % 3)",
    "method": "other.method(self, {V}, {vector} % 9, k)",
}
# A helper gives a scalar, and a method a vector. Both may write to what they are given.
USES = {
    "helper": ["{S} = ({number} + CALL * {V}[{index}]) % 11", "flag = {test} and CALL > 1", "CALL"],
    "method": ["{local} = ({V} + CALL - {V}) % 9", "{local} = CALL", "{S} = CALL[{index}] % 9"],
}
RESULTS = {
    "f": ["{vector}, {scalar}", "a, b", "{S}", "part, {V}", "found"],
    "method": ["{vector} % 9", "{V}"],
    "helper": ["{scalar} % 9", "{S} % 9"],
}
