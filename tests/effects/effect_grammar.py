"""The grammar of random programs with effects. `{name}` stands for one line of the rule `name`.

Every number that is summed or compared is a small whole one, so answers are exact in any order.
What accumulates from call to call is reduced with `%` first, and fractions go only to `noise`.
Each `vector` has the length of `x`. An `array` is outside the function, and may have any length.
"""


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


EXPRESSIONS = {
    "V": ["a", "a", "b", "b", "x", "y"],
    "local": ["a", "b"],
    "S": ["s", "t"],
    "key": ["'p'", "'q'", "'r'", "k"],
    "legacy": ["np.random", "np.random", "state"],
    "numpy_stream": ["np.random", "state", "rng"],
    "python_stream": ["random", "dice"],
    "list": ["history", "history", "self.log", "other.log", "table['log']"],
    "dict": ["cache", "cache", "self.memo", "other.memo"],
    "counter": lines("""
        self.steps
        self.steps
        other.steps
        self.inner.steps
        slots.steps
        gauge.steps
        watched.steps
        table['steps']
        count
        ticks
    """),
    "array": lines("""
        self.h
        self.h
        other.h
        self.__h
        self.inner.h
        slots.h
        gauge.h
        watched.h
        table['h']
        arrays[0]
        arrays[-1]
        kept
        cell
    """),
    "vector": lines("""
        {V}
        {V}
        {V}[::-1]
        {V}.copy()
        ({V} + {vector})
        ({vector} - {scalar})
        ({vector} * {V} % 7)
        (abs({vector}) * 2 + 1)
        np.where({V} > {scalar}, {vector}, 1.0)
        (np.cumsum({V}) % 5)
        np.roll({V}, 1)
        ({V}[:, None] * np.arange(3.0)).sum(axis=1)
        (np.arange(len(x)) % 4 + {V})
    """),
    "scalar": lines("""
        {S}
        {S}
        k
        2
        len(x)
        {counter}
        {counter}
        ({vector}.sum() % 11)
        ({V} @ {V} % 5)
        ({V}.max() % 9)
        {V}[0]
        ({array}.sum() % 13)
        {array}[-1]
        len({array})
        len({list})
        {list}[-1]
        recent[0]
        len({dict})
        {dict}.get({key}, 1)
    """),
    "draw": lines("""
        np.floor(4 * {numpy_stream}.random(len(x)))
        np.floor({numpy_stream}.normal(0, 3, x.shape))
        np.floor({numpy_stream}.uniform(0, abs({V}) + 1))
        np.floor(3 * {legacy}.randn(*x.shape))
        {legacy}.randint(0, len(x), size=len(x)) * 1.0
        rng.integers(5, size=x.shape) * 1.0
        {V}[{numpy_stream}.permutation(len(x))]
        {numpy_stream}.choice({V}, len(x))
        ({numpy_stream}.random(x.shape) > 0.5) * {vector}
    """),
    "known_test": lines("""
        k > 1
        len(x) % 2
        {key} in {dict}
        self.lazy is None
    """),
    "test": lines("""
        {scalar} > 2
        {vector}.sum() % 2
        ({V} > 3).any()
        other is self
        0 < {V}[0] < 4 or {counter} % 2
        {S} > 1 and {list}.pop() > 1
        not {python_stream}.randrange(3)
        (t := {V}[-1]) > 0
    """),
    "exception": ["Exception", "Exception", "IndexError", "ValueError", "(LookupError, Warning)"],
}

# Each kind of statement, with how often it is chosen. `; ` separates the lines of one choice.
WHOLE = {
    "work": (5, """
        {local} = {vector}
        {local} = {vector} + {vector}
        {local} = {vector} * 2 - {scalar}
        {S} = {scalar} % 17
        a, b = b, a
    """),
    "write": (2, """
        {V} += {vector} % 5
        {V}[...] = {vector} % 9
        {V}[0] = {scalar} % 9
        {V}[1:] -= {V}[:-1] % 3
        view = {V}[::2]; view *= -1
        {V}[{V} > 2] = k
        np.add({vector} % 5, 1, out={V})
        {array} += 1
        {array}[0] = {scalar} % 9
    """),
    "store": (5, """
        {counter} += 1
        {counter} += 1
        {counter} = {counter} + {scalar} % 5
        {counter}, {counter} = {counter}, k
        {array} = {vector}
        {array} = {V}
        {array} = {array}
        {array} = {array} = {vector} + 1
        {array} = {V}[: len(x) // 2 + 1]
        {array} = {array} + {scalar} % 3
        {stored} = {vector}; {local} = {stored} + {V}
        {stored} = {vector}; {counter} += 1; {V} += 1; {local} = {stored}
        {stored} = np.zeros(len(x)); {stored}[1:] = {vector}[:-1] % 9
        self.lazy = {vector}
        self.lazy = None
        self.extra = {scalar}; del self.extra
        self.fresh = [{V}, {scalar}]; self.fresh.append(self.log)
        self.inner = other.inner
        self.log = history
        gauge.limit = {scalar} % 16
    """),
    "container": (3, """
        {list}.append({scalar} % 9)
        {list}.append({scalar} % 9)
        {list}.extend([{scalar} % 9, k])
        {list} += [k]
        {list}.insert(0, {scalar} % 9)
        {list}[0] = {scalar} % 9
        {S} = {list}.pop()
        del {list}[0]
        arrays.append({vector})
        arrays.append({V}); {local} = arrays[-1] + 1
        arrays.append({vector}); {local} = arrays.pop()
        recent.append({scalar} % 9)
        recent.appendleft(k); {S} = recent.pop()
        {dict}[{key}] = {scalar} % 9
        {S} = {dict}.setdefault({key}, {scalar} % 9)
        {S} = {dict}.pop({key}, 0)
        {dict}.update(q={scalar} % 9, p=k)
        {dict}.update({{{key}: 3}})
        cache['old'] = k; del cache['old']
        {dict}.clear()
    """),
    "draw": (3, """
        {local} = {draw}
        {local} = {draw} + {vector}
        {local} = {draw} - {draw}
        {array} = {draw}
        {draw}
        self.noise = {numpy_stream}.standard_normal((2, len(x))) * {V} + 0.1
        self.noise = {legacy}.rand() * 3, {python_stream}.gauss(0, 1), rng.random()
        {numpy_stream}.random(k + 1)
        {numpy_stream}.shuffle({V})
        {S} = {legacy}.randint(5)
        {S} = {python_stream}.randint(0, len(x))
        {python_stream}.random()
        np.random.seed(k)
    """),
    "output": (2, """
        print('step', {counter}, {scalar})
        print(f"{{{scalar}:.1f}} of {{len(x)}}: {{{V}[:3]}}")
        print('%d and %s' % (k, {scalar}), end='!\\n')
        print({V}[:2], {V}.shape, sep=' | ')
        self.label = f"{{{counter}!r}} {{{V}.dtype}}"
        logger.info('loss %s at %d', {scalar}, {counter})
        logger.debug('unseen %s', {list}.pop())
        logger.warning('size {{}}'.format(len(x)))
        warnings.warn('careful')
        warnings.warn(f"value {{{scalar}}}", FutureWarning)
    """),
    "failure": (1, """
        {S} = {V}[k + 1]
        {S} = {V}[np.array([0, k, -k])].sum() % 7
        {S} = {V}[{V}.astype(int) % (len(x) + k // 3)].sum() % 7
        {V}[2 * k] = 1
        {S} = {list}[k + 2]
        {S} = {dict}['p']
        {local} = {V} + {array}
        {S} = ({V}[:3] + np.ones(3)).sum() % 7
        {S} = 6 // k
        self.noise = np.linalg.inv(np.eye(2) * ({V}[0] % 3))
        self.noise = np.linalg.solve(np.diag({V}[:2] % 2), np.ones(len(x[:2])))
        self.quotients.append(1 / {vector})
        assert {V}[0] != 3, f"three at step {{{counter}}}"
        if {V}[-1] > 3: raise ValueError(f"{{{V}[-1]}} is over 3, for {{len(x)}} values")
        if k == 3: raise KeyError('k is %d' % k)
    """),
}  # fmt: skip

UNKNOWN = {
    "unknown": (5, """
        {S} = zlib.crc32({vector}.tobytes()) % 7
        struct.pack_into('d', buffer, 0, {scalar} % 9); {S} = buffer.sum()
        memoryview({V})[0] = 5
        operator.setitem({V}, -1, {scalar} % 9)
        heapq.heappush({list}, {scalar} % 9)
        {S} = next(tickets, 0)
        file.write(f"{{{scalar}}},")
        look({vector})
        look({list}, {counter})
        meddle(self, {V})
        meddle(other, {array})
        {local} = through({vector})
        {local} = {vector} + meddle(self, {V}) + {counter} + {V}
        {list}.sort(key=lambda item: look(item, s) - item)
        {S} = sum(item + meddle(other, a) for item in {V}[:2]) % 9
        {S} = [item for item in {V}[:3] if item > {scalar}].count(2)
        later = lambda: a + s; a = {vector}; b = through(later)()
        {local} = {vector} if {test} else {vector}
        {S} = int({V}.sum()) % 5 or meddle(self, {V})
        b = {vector}; del a; a = b
        if k == 3: del {S}
    """),
}  # fmt: skip

# A compound statement is the headers of its clauses.
WHOLE_BLOCKS = [
    ["if {known_test}:"],
    ["if {known_test}:", "else:"],
    ["for i in range(2):"],
]
OTHER_BLOCKS = [
    ["if {test}:"],
    ["if {test}:", "else:"],
    ["if {test}:", "elif {test}:", "else:"],
    ["for i in range(int({scalar}) % 3):"],
    ["for t in {V}[:2]:", "else:"],
    ["for t in countdown(self, k):"],
    ["while next(tickets, 0) % 3 and ({test}):"],
    ["try:", "except {exception}:"],
    ["try:", "except {exception} as error:"],
    ["try:", "except {exception}:", "else:", "finally:"],
    ["try:", "finally:"],
    ["with Span(self) as t:"],
    ["with contextlib.suppress({exception}):"],
    ["with np.errstate(divide='raise'):"],
    ["with warnings.catch_warnings(action='error'):"],
]

# What the caller does between calls, which a plan must notice.
BETWEEN = lines("""
    model.h = vector(4, 1)
    model.h = kept
    model.h[0] += 1
    model.steps = 2.0
    model.log = history
    model.lazy = None
    model.inner = second.inner
    second.memo = cache
    history = [1, 2, 3, 4]
    history.append(5)
    cache.clear()
    count += 10
    rng = np.random.default_rng(7)
    state = np.random.RandomState(7)
    random.seed(7)
    logger.setLevel(logging.DEBUG)
    warnings.simplefilter('error')
    warnings.simplefilter('error')
    warnings.simplefilter('error')
    warnings.simplefilter('always')
""")
