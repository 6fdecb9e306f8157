"""The rules from which programs on scalars are made. A rule is a list of templates.

A hole such as `{float}` is filled by the rule of that name, and `{add|sub}` by one of several.
Lower case is for Python's numbers, and upper case for NumPy's scalars.

Every value is used, since one that is not may give no warning. Only `inexact` may round otherwise
than NumPy does, so it is stored at once, and nothing depends on its last bits.
"""


def each(text):
    return [template.strip() for template in text.replace("\n", ";").split(";") if template.strip()]


DTYPES = {"BOOL": "?", "INT": "bhiillllBHILL", "FLOAT": "effdddd", "COMPLEX": "FDD"}
"""The dtypes of each kind of NumPy scalar, the usual ones several times."""

LEAVES = {
    "bool": "bool({@INT}); {@BOOL}.item(); bool({@FLOAT}); True; False",
    "int": "int({@INT}); int({@INT}); {@INT}.item(); {$int}; {whole}; i",
    "float": "float({@FLOAT}); float({@FLOAT}); {@FLOAT}.item(); {$float}; {fraction}",
    "complex": "complex({@COMPLEX}); {@COMPLEX}.item(); {$complex}; 1j; (0.5 - 2j)",
    "BOOL": "{@BOOL}",
    "INT": "{@INT}; " * 7 + "{$INT}",
    "FLOAT": "{@FLOAT}; " * 7 + "{$FLOAT}",
    "COMPLEX": "{@COMPLEX}; " * 7 + "{$COMPLEX}",
}
"""`@` is an element of an array, and `$` an argument that is a single number."""

WORDS = {
    "whole": """0; 1; 1; 2; 2; 3; 7; (-1); (-3); 31; 64; 127; 255; 256; 65535; 2**31; 2**53 + 1
        0xFFFFFFFF; 2**62; (2**63 - 1); (-2**63); 2**63; 2**64 - 1""",
    "fraction": "0.0; (-0.0); 0.5; 1.0; (-1.0); 2.0; 2.5; 0.1; 1e308; 5e-324; math.inf; math.nan",
    "plus": "+; -; *",
    "divided": "/; /; //; %",
    "bitwise": "&; |; ^",
    "shifted": "<<; >>",
    "compared": "<; <=; >; >=; ==; !=",
    "equal": "==; !=",
    "small": "0; 1; 2; 2; 3; 5",
    "extremum": "min; max",
    "int_type": "int8; int16; int32; int64; uint8; uint16; uint32; uint64",
    "float_type": "float16; float32; float64",
    "complex_type": "complex64; complex128",
    "total": "sin; cos; atan; tanh; fabs; erf; erfc; asinh; cbrt; radians; degrees",
    "partial": """sqrt; sqrt; sqrt; exp; exp; log; log; expm1; exp2; log2; log10; log1p; tan; asin
        acos; sinh; cosh; acosh; atanh; gamma; lgamma""",
    "of_two": "atan2; hypot; hypot; pow; fmod; remainder; log",
    "of_complex": "exp; exp; exp; sqrt; sqrt; sqrt; log; log10; sin; cos; tanh; acos; atanh",
    "test": "isnan; isinf; isfinite",
    "ufunc": "add; subtract; multiply; maximum; minimum; floor_divide; remainder; fmod",
    "transcendental": """exp; log; sin; cos; tanh; expm1; log1p; log2; log10; exp2; tan; arcsin
        arccos; arctan; sinh; cosh; arcsinh""",
}

EXPRESSIONS = {
    "bool": """({int|float} {compared} {int|float|bool}); ({float} {compared} {float})
        (not {number}); bool({number}); math.{test}({real}); ({bool} {bitwise} {bool})
        ({int|float} < {int|float} <= {int|float}); ({bool} and {bool}); ({bool} or {bool})
        ({complex} {equal} {complex|float|int}); cmath.{test}({number})
        math.isclose({real}, {real})""",
    "int": """({int} {plus} {int|bool}); ({int} {plus} {int}); ({int} // {int}); ({int} % {int})
        ({int} {bitwise} {int}); ({int} {shifted} {int} % 70); ({int} >> {int}); (-{int|bool})
        (~{int}); abs({int}); {int} ** {small}; pow({int}, {int} % 5); int({real}); round({real})
        math.floor({real}); math.ceil({real}); math.trunc({int|float}); {extremum}({int}, {int})
        math.gcd({int}, {int|INT}); math.isqrt({int}); math.factorial({int} % 25); round({int}, -1)
        pow({int}, {int}, {int}); math.frexp({real})[1]; divmod({int}, {int})[1]
        ({int} if {truth} else {int})""",
    "float": """({float} {plus} {float|int|bool}); ({float|int} {plus} {float}); ({int} / {int})
        ({float} {divided} {float|int}); ({float|int} {divided} {float}); (-{float}); abs({float})
        {float} ** {small}; {float} ** -1; abs({float}) ** {float}; float({real})
        math.{total}({real}); math.{partial}({real}); math.{partial}({float}); {complex}.real
        math.{of_two}({real}, {real}); math.copysign({real}, {@FLOAT}); {complex}.imag
        {extremum}({float}, {float}); round({float}, {small}); divmod({float}, {float})[0]
        math.modf({real})[0]; math.ldexp({float}, {int}); math.hypot({real}, {real}, {real})
        math.dist(({real}, {real}), ({real}, 1)); cmath.polar({number})[0]
        cmath.phase({complex}); ({float} if {truth} else {float})""",
    "complex": """({complex} {plus} {complex|float|int}); ({float|int} {plus} {complex})
        ({complex} / {complex|float|int}); ({float} / {complex}); (-{complex}); {complex} ** {small}
        {complex} ** -2; {complex} ** {float|complex}; complex({real}, {real})
        {complex}.conjugate()
        cmath.{of_complex}({complex|float|COMPLEX}); cmath.rect({float}, {float})""",
    "BOOL": """({INT|FLOAT} {compared} {real}); ({FLOAT} {compared} {FLOAT|float})
        ({real} {compared} {INT|FLOAT}); ({COMPLEX} {equal} {number}); np.{test}({FLOAT|COMPLEX})
        ({BOOL} {bitwise} {BOOL|bool}); (~{BOOL}); np.logical_and({real}, {real})
        np.logical_not({number}); np.signbit({@FLOAT}); np.bool_({number})""",
    "INT": """({INT} {plus} {INT|int|BOOL}); ({INT|int} {plus} {INT}); ({INT} // {INT|int})
        ({INT} % {INT|int}); ({INT} {bitwise} {INT|int}); ({INT} {shifted} {INT|int}); (-{INT})
        (~{INT}); np.abs({INT}); {INT} ** {small}; np.{ufunc}({INT}, {INT|int}); np.sign({INT})
        np.{int_type}({INT|int|BOOL}); {INT}.astype(np.{int_type}); {extremum}({INT}, {INT})
        divmod({INT}, {INT})[0]; np.gcd({INT}, {INT}); ({INT} if {truth} else {INT})""",
    "FLOAT": """({FLOAT} {plus} {FLOAT}); ({FLOAT} {plus} {real}); ({real} {plus} {FLOAT})
        ({FLOAT} / {FLOAT}); ({FLOAT} {divided} {real}); ({real} {divided} {FLOAT}); (-{FLOAT})
        ({INT} / {INT|int}); abs({FLOAT}); np.sqrt({FLOAT|INT|float}); np.square({FLOAT})
        np.floor({FLOAT}); np.ceil({FLOAT}); np.rint({FLOAT}); np.trunc({FLOAT}); np.sign({FLOAT})
        np.{ufunc}({FLOAT}, {real}); np.copysign({FLOAT}, {@FLOAT}); np.reciprocal({FLOAT})
        np.{float_type}({real}); {INT|FLOAT}.astype(np.{float_type}); {COMPLEX}.real; {COMPLEX}.imag
        {extremum}({FLOAT}, {FLOAT|float}); ({FLOAT} if {truth} else {FLOAT|float})""",
    "COMPLEX": """({COMPLEX} {plus} {number}); ({COMPLEX} {plus} {COMPLEX}); (-{COMPLEX})
        ({COMPLEX} / {number}); ({FLOAT} {plus} {complex}); np.conj({COMPLEX})
        np.{complex_type}({number})""",
}

CHOICES = {
    "truth": "{bool}; {BOOL}; {BOOL}; {real}",
    "real": "{int}; {float}; {INT}; {FLOAT}; {int}; {float}; {INT}; {FLOAT}; {bool|BOOL}",
    "number": "{real}; {real}; {real}; {real}; {real}; {complex|COMPLEX}",
    "value": "{number}; " * 18 + "{extremum}({real}, {real}); {extremum}({real}, {real}, {real})",
    "inexact": """np.{transcendental}({@FLOAT}); np.{transcendental}({@FLOAT|@INT|@COMPLEX})
        {@FLOAT} ** {@FLOAT|@INT|small|fraction}; np.hypot({@FLOAT}, {@FLOAT}); abs({@COMPLEX})
        abs({@COMPLEX}.item())
        np.arctan2({@FLOAT}, {@FLOAT}); np.sqrt({@COMPLEX}); {@COMPLEX} ** {small}""",
}
"""These add no depth to an expression."""

HEADERS = ["range(len(out))"] * 6 + each(
    "range(1, len(out)); range(len(out) - 1, -1, -1); range(0, len(out), 2)"
)

# Each loop is a weight and the lines of a body. `{T}` is one kind of number throughout, and `{@T}`
# an element that suits it. `out` and `extra` are written, `index` has positions, and `grid` rows.

INDEPENDENT = [
    (30, "out[i] = {value}"),
    (6, "out[i] = {inexact}"),
    (5, "out[i] = {value}\nextra[i] = {value}"),
    (4, "t = {T}\nout[i] = t {plus} {@T} * t"),
    (4, "out[i] {plus}= {T}"),
    (6, "if {truth}:\n    out[i] = {T}\nelse:\n    out[i] = {T}"),
    (4, "if {truth}:\n    out[i] = {value}"),
    (2, "extra[i] = {value}\nif {truth}:\n    continue\nout[i] = {value}"),
    (2, "out[i], extra[i] = divmod({real}, {real})"),
    (2, "pair = ({value}, {value})\nextra[i], out[i] = pair"),
    (2, "out[i], extra[i] = spread({T}, {T})"),
    (2, "out[i] = clamped({real}, {real})"),
    (3, "t = {T}\nfor j in range(grid.shape[1]):\n    t = t {plus} grid[i, j]\nout[i] = t"),
    (2, "t = {T}\nfor j in range(1 + i % 4):\n    t = t {plus} {T}\nout[i] = t"),
    (2, "t, j = {T}, 0\nwhile t != 0 and j < 6:\n    t = t * t + {@T}\n    j += 1\nout[i] = j"),
    (1, "for j in range(grid.shape[1]):\n    grid[i, j] = grid[i, j] {plus} {@T}"),
    (2, "out[i] = {@T} {plus} source[index[i]]"),
    # The rest only look independent.
    (3, "out[i] = out[i - {small}] {plus} {T}"),
    (1, "out[i] = out[(i + {small}) % len(out)] {plus} {T}"),
    (2, "out[index[i]] {plus}= {T}"),
    (1, "out[i // 2] = {T} {plus} out[i // 2]"),
    (2, "if {truth} and i > 20:\n    break\nout[i] = {value}"),
]

CARRIED = [
    (20, "s = {value}\nout[i] = s"),
    (8, "s = s {plus} {T}\nout[i] = s"),
    (4, "s += {value}"),
    (3, "s = {extremum}(s, {real})"),
    (3, "if {truth}:\n    s = {T}\nout[i] = s"),
    (2, "s, out[i] = {value}, s\nextra[i] = s"),
    (2, "s = spread(s, {T})\nout[i], s = s"),
    (2, "out[i] = s = {value}\nif {truth}:\n    return s, i"),
    (6, "out[i] = {value}"),
    (2, "out[i] = {inexact}"),
]
"""These begin with a value in `s`, and return it."""

STARTS = each("0; 0; 0.0; 0.0; 1; False; {$int}; {$float}; {$INT}; {$FLOAT}")

HELPERS = {
    "spread": "def spread(x, y):\n    return x + y, x * y\n",
    "clamped": "def clamped(x, limit):\n    if x > limit:\n        return limit\n    return x\n",
}
