"""Pure functions that have no record of their own. On constants they run while tracing.

`np.polynomial.legendre.leggauss(8)` or `scipy.signal.butter(4, 0.2)` then costs a plan nothing but
a copy of its result. A function is listed only if its result depends on its arguments alone, and it
changes none of them: `np.load` and `np.empty` are not here.
"""

from __future__ import annotations

from functools import partial

from anyshape._ops.lowering.folding import on_constants
from anyshape._ops.records import Function

_PURE = {
    "numpy": """base_repr binary_repr common_type format_float_positional format_float_scientific
        histogram_bin_edges histogramdd min_scalar_type mintypecode piecewise poly polyadd polyder
        polydiv polyint polymul polysub resize rollaxis roots setxor1d sort_complex trim_zeros
        packbits unpackbits unique_values iterable mask_indices""",
    "numpy.linalg": "tensorinv tensorsolve",
    "numpy.polynomial.chebyshev": """cheb2poly chebder chebgauss chebint chebpts1 chebpts2
        chebroots poly2cheb""",
    "numpy.polynomial.hermite": "herm2poly hermgauss hermroots",
    "numpy.polynomial.hermite_e": "herme2poly hermegauss hermeroots",
    "numpy.polynomial.laguerre": "lag2poly laggauss lagroots",
    "numpy.polynomial.legendre": "leg2poly legder leggauss legint legroots poly2leg",
    "scipy.fft": "next_fast_len prev_fast_len",
    "scipy.linalg": """block_diag circulant companion dft eig eigh eigvals eigvalsh hadamard hankel
        helmert hilbert invhilbert logm lu null_space orth pascal pinv qr solve_continuous_are
        solve_continuous_lyapunov solve_discrete_are solve_discrete_lyapunov sqrtm svd toeplitz""",
    "scipy.ndimage": "generate_binary_structure iterate_structure",
    "scipy.signal": """bessel bilinear butter buttord cheby1 cheby2 cont2discrete ellip firls firwin
        firwin2 get_window iirfilter iirnotch iirpeak kaiserord lfilter_zi remez savgol_coeffs
        sosfilt_zi tf2sos tf2zpk zpk2sos zpk2tf""",
    "scipy.signal.windows": """barthann bartlett blackman blackmanharris bohman boxcar chebwin
        cosine dpss exponential flattop gaussian hamming hann kaiser nuttall parzen triang tukey""",
    "scipy.special": """bernoulli comb factorial factorial2 jn_zeros perm roots_chebyt roots_hermite
        roots_hermitenorm roots_jacobi roots_laguerre roots_legendre""",
    "builtins": "ascii bin chr hex oct ord",
    "math": "nextafter ulp",
    "os.path": "basename dirname join splitext",
    "re": "escape findall split sub",
    "statistics": "fmean mean median pstdev pvariance stdev variance",
    "textwrap": "dedent fill indent shorten wrap",
}


ON_CONSTANTS = Function(
    *(f"{module}.{name}" for module, names in _PURE.items() for name in names.split()),
    lower_for=lambda real: partial(on_constants, real),
)

RECORDS = (ON_CONSTANTS, Function("typing.cast", lower=lambda kind, value, /: value))
