"""The list of pure functions, which run while tracing where their arguments are constants.

`np.polynomial.legendre.leggauss(8)` or `scipy.signal.butter(4, 0.2)` then costs a plan nothing but
a copy of its result. A function is listed only if its result depends on its arguments alone, and it
changes none of them: `np.load` and `heapq.heappush` are not here. Nor is a function of NumPy or
SciPy that has a record of its own, since `folding_if_refused` does the same for all of those.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from anyshape._ops.lowering.folding import on_constants
from anyshape._ops.records import Function
from anyshape._tracer.trace import current
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import is_symbolic
from anyshape._tracer.values.proxy import Proxy
from anyshape._tracer.vocabulary import Lowering

_SERIES = {
    "chebyshev": "cheb",
    "hermite": "herm",
    "hermite_e": "herme",
    "laguerre": "lag",
    "legendre": "leg",
}
_OF_A_SERIES = """{0}2poly poly2{0} {0}add {0}companion {0}der {0}div {0}fit {0}fromroots {0}gauss
    {0}int {0}line {0}mul {0}mulx {0}pow {0}roots {0}sub {0}val {0}vander {0}weight"""

_PURE = {
    "numpy": """base_repr binary_repr common_type einsum_path format_float_positional
        format_float_scientific fromiter fromstring histogram_bin_edges histogramdd
        mask_indices min_scalar_type mintypecode packbits piecewise poly polyadd polyder polydiv
        polyint polymul polysub resize rollaxis roots setxor1d sort_complex trim_zeros
        unique_values unpackbits""",
    "numpy.lib.scimath": "arccos arcsin arctanh log log10 log2 logn power sqrt",
    "numpy.linalg": "tensorinv tensorsolve",
    **{f"numpy.polynomial.{name}": _OF_A_SERIES.format(short) for name, short in _SERIES.items()},
    "numpy.polynomial.polynomial": """polyadd polycompanion polyder polydiv polyfit polyfromroots
        polyint polyline polymul polymulx polypow polyroots polysub polyvander""",
    "scipy.constants": "convert_temperature lambda2nu nu2lambda",
    "scipy.fft": "next_fast_len prev_fast_len",
    "scipy.integrate": "newton_cotes",
    "scipy.linalg": """companion convolution_matrix cosm dft eig eigh_tridiagonal eigvals fiedler
        hadamard helmert hessenberg hilbert invhilbert invpascal ldl leslie lu null_space orth
        pascal polar rq schur sinm""",
    "scipy.ndimage": "generate_binary_structure iterate_structure",
    "scipy.signal": """bessel bilinear bilinear_zpk buttap butter buttord cheb1ap cheb1ord cheb2ap
        cheb2ord cheby1 cheby2 cont2discrete correlation_lags ellip ellipap ellipord firls firwin
        firwin2 freqs freqz freqz_zpk gammatone get_window group_delay iircomb iirdesign iirfilter
        iirnotch iirpeak kaiser_atten kaiser_beta kaiserord lfilter_zi lfiltic lp2bp lp2bs lp2hp
        lp2lp minimum_phase normalize remez residue residuez savgol_coeffs sos2tf sos2zpk sosfilt_zi
        ss2tf ss2zpk tf2sos tf2ss tf2zpk unit_impulse zpk2sos zpk2ss zpk2tf""",
    "scipy.signal.windows": """barthann bartlett blackman blackmanharris bohman boxcar chebwin
        cosine dpss exponential flattop gaussian general_cosine general_gaussian general_hamming
        hamming hann kaiser lanczos nuttall parzen taylor triang tukey""",
    "scipy.special": """ai_zeros bernoulli euler factorial2 factorialk jn_zeros jnp_zeros
        roots_chebyt roots_chebyu roots_gegenbauer roots_genlaguerre roots_hermite roots_hermitenorm
        roots_jacobi roots_laguerre roots_legendre roots_sh_legendre yn_zeros""",
    "bisect": "bisect_left bisect_right",
    "builtins": "ascii bin chr hex oct ord",
    "os.path": "basename dirname isabs join normpath split splitext",
    "re": "escape findall split sub subn",
    "statistics": """fmean geometric_mean harmonic_mean mean median mode pstdev pvariance quantiles
        stdev variance""",
    "struct": "calcsize pack unpack",
    "textwrap": "dedent fill indent shorten wrap",
}
_PURE["numpy.polynomial.chebyshev"] += " chebpts1 chebpts2"


def is_constant(value: Any) -> bool:
    """Whether `value` is made of literals, and of numbers that are read from globals."""
    if type(value) in (tuple, list):
        return all(map(is_constant, value))
    if type(value) is TracedArray:
        return not value.pending and value.node in current().scope.literals
    if is_symbolic(value):
        return str(value.value) in current().scope.captured_numbers
    return not issubclass(type(value), Proxy)


def constants_first(lower_for: Callable[[Any], Lowering]) -> Callable[[Any], Lowering]:
    """`lower_for`, but a call on constants gives a constant, which may then be a size."""

    def folding(real: Callable[..., object]) -> Lowering:
        lowering = lower_for(real)

        @wraps(lowering)
        def function(*args: object, **kwargs: object) -> object:
            if is_constant([*args, *kwargs.values()]):
                return on_constants(real, *args, **kwargs)
            return lowering(*args, **kwargs)

        return function

    return folding


ON_CONSTANTS = Function(
    *(f"{module}.{name}" for module, names in _PURE.items() for name in names.split()),
    lower_for=lambda real: partial(on_constants, real),
)

RECORDS = (ON_CONSTANTS, Function("typing.cast", lower=lambda kind, value, /: value))
