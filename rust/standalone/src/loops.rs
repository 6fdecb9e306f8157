//! What takes the place of NumPy's inner loops: matrix products, and functions with no kernel.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use anyshape_runtime::{BorrowedLoop, Loops, StridedLoop};
use anyshape_types::DType;
use matrixmultiply::CGemmOption::Standard;

use crate::host::Standalone;

/// A function of floats. One of a single float is given it twice.
type Function = fn(f64, f64) -> f64;

/// Most have a kernel too, but only on a CPU with FMA.
static FUNCTIONS: &[(&str, Function)] = &[
    ("arccos", |x, _| x.acos()),
    ("arccosh", |x, _| libm::acosh(x)),
    ("arcsin", |x, _| x.asin()),
    ("arcsinh", |x, _| libm::asinh(x)),
    ("arctan", |x, _| x.atan()),
    ("arctan2", f64::atan2),
    ("arctanh", |x, _| libm::atanh(x)),
    ("cbrt", |x, _| x.cbrt()),
    ("conjugate", |x, _| x),
    ("cos", |x, _| x.cos()),
    ("cosh", |x, _| x.cosh()),
    ("erf", |x, _| libm::erf(x)),
    ("erfc", |x, _| libm::erfc(x)),
    ("exp", |x, _| x.exp()),
    ("exp2", |x, _| x.exp2()),
    ("expit", |x, _| 1.0 / (1.0 + (-x).exp())),
    ("expm1", |x, _| x.exp_m1()),
    ("float_power", f64::powf),
    ("gammaln", |x, _| if x.is_infinite() { x } else { libm::lgamma(x) }),
    ("hypot", f64::hypot),
    ("log", |x, _| x.ln()),
    ("log10", |x, _| x.log10()),
    ("log1p", |x, _| x.ln_1p()),
    ("log2", |x, _| x.log2()),
    ("log_expit", |x, _| x.min(0.0) - (-x.abs()).exp().ln_1p()),
    ("logaddexp", |x, y| match x == y {
        true => x + std::f64::consts::LN_2,
        false => x.max(y) + (-(x - y).abs()).exp().ln_1p(),
    }),
    ("ndtr", |x, _| 0.5 * libm::erfc(-x * std::f64::consts::FRAC_1_SQRT_2)),
    ("power", f64::powf),
    ("sin", |x, _| x.sin()),
    ("sinh", |x, _| x.sinh()),
    ("tan", |x, _| x.tan()),
    ("tanh", |x, _| x.tanh()),
    ("xlogy", |x, y| if x == 0.0 && !y.is_nan() { 0.0 } else { x * y.ln() }),
];

trait Float: Copy + Into<f64> {
    fn rounded(value: f64) -> Self;
}

impl Float for f32 {
    fn rounded(value: f64) -> Self {
        value as Self
    }
}

impl Float for f64 {
    fn rounded(value: f64) -> Self {
        value
    }
}

/// Applies the [`Function`] that `function` points to.
unsafe extern "C" fn elementwise<T: Float, const INPUTS: usize>(
    _: *mut c_void,
    pointers: *const *mut u8,
    sizes: *const isize,
    strides: *const isize,
    function: *mut c_void,
) -> c_int {
    // SAFETY: the runtime gives a pointer and a stride for each input, and then for the output.
    unsafe {
        let function = *function.cast::<Function>();
        for index in 0..*sizes {
            let at = |k: usize| (*pointers.add(k)).offset(index * *strides.add(k)).cast::<T>();
            let [x, y] = [0, INPUTS - 1].map(|input| at(input).read_unaligned().into());
            at(INPUTS).write_unaligned(T::rounded(function(x, y)));
        }
    }
    0
}

/// The first element of a matrix, and the distances in elements to the next row and column.
type Matrix<T> = (*mut T, isize, isize);

trait Multiply: Sized {
    /// Does `c = a @ b` for these rows, depth and columns.
    unsafe fn multiply(sizes: [usize; 3], matrices: [Matrix<Self>; 3]);
}

macro_rules! multiply {
    ($($type:ty => $gemm:ident($($option:expr),*) $one:expr, $zero:expr;)*) => {$(
        impl Multiply for $type {
            unsafe fn multiply([m, k, n]: [usize; 3], [a, b, c]: [Matrix<Self>; 3]) {
                // SAFETY: the caller vouches for the matrices.
                unsafe {
                    matrixmultiply::$gemm(
                        $($option,)* m, k, n, $one, a.0, a.1, a.2, b.0, b.1, b.2, $zero, c.0, c.1, c.2,
                    );
                }
            }
        }
    )*};
    ($($type:ty),*) => {$(
        impl Multiply for $type {
            unsafe fn multiply([m, k, n]: [usize; 3], [a, b, c]: [Matrix<Self>; 3]) {
                let at = |(first, down, along): Matrix<Self>, row: usize, column: usize| {
                    first.wrapping_offset(row as isize * down + column as isize * along)
                };
                for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
                    // SAFETY: the caller vouches for the matrices.
                    unsafe {
                        let terms = (0..k).map(|l| (*at(a, i, l)).wrapping_mul(*at(b, l, j)));
                        *at(c, i, j) = terms.fold(0, <$type>::wrapping_add);
                    }
                }
            }
        }
    )*};
}

multiply! {
    f32 => sgemm() 1.0, 0.0;
    f64 => dgemm() 1.0, 0.0;
    [f32; 2] => cgemm(Standard, Standard) [1.0, 0.0], [0.0; 2];
    [f64; 2] => zgemm(Standard, Standard) [1.0, 0.0], [0.0; 2];
}
multiply!(i32, i64);

/// The loop of `np.matmul`, for a stack of matrices.
unsafe extern "C" fn matmul<T: Multiply>(
    _: *mut c_void,
    pointers: *const *mut u8,
    sizes: *const isize,
    strides: *const isize,
    _: *mut c_void,
) -> c_int {
    // SAFETY: the runtime gives the length of the stack and three sizes, and then each operand's
    // stride along the stack and its two others. Our arrays step by whole elements.
    unsafe {
        let ([count, sizes @ ..], strides) =
            (*sizes.cast::<[isize; 4]>(), *strides.cast::<[isize; 9]>());
        for index in 0..count {
            let matrix = |k: usize| {
                let first = (*pointers.add(k)).wrapping_offset(index * strides[k]).cast();
                let [down, along] = [3, 4].map(|at| strides[at + 2 * k] / size_of::<T>() as isize);
                (first, down, along)
            };
            T::multiply(sizes.map(|size| size as usize), [0, 1, 2].map(matrix));
        }
    }
    0
}

impl Loops for Standalone {
    fn borrow(&self, _: &str, name: &str, dtypes: &[DType]) -> Option<BorrowedLoop> {
        let dtype = *dtypes.first().filter(|&first| dtypes.iter().all(|each| each == first))?;
        let function = FUNCTIONS.iter().find(|entry| entry.0 == name).map(|entry| &entry.1);
        let routine: StridedLoop = match (name, function, dtype, dtypes.len()) {
            ("matmul", _, DType::Float32, 3) => matmul::<f32>,
            ("matmul", _, DType::Float64, 3) => matmul::<f64>,
            ("matmul", _, DType::Complex64, 3) => matmul::<[f32; 2]>,
            ("matmul", _, DType::Complex128, 3) => matmul::<[f64; 2]>,
            ("matmul", _, DType::Int32, 3) => matmul::<i32>,
            ("matmul", _, DType::Int64, 3) => matmul::<i64>,
            (_, Some(_), DType::Float32, 2) => elementwise::<f32, 1>,
            (_, Some(_), DType::Float64, 2) => elementwise::<f64, 1>,
            (_, Some(_), DType::Float32, 3) => elementwise::<f32, 2>,
            (_, Some(_), DType::Float64, 3) => elementwise::<f64, 2>,
            _ => return None,
        };
        let private = function.map_or(null_mut(), |x| std::ptr::from_ref(x).cast_mut().cast());
        // SAFETY: the loops keep no state, and only read the static table.
        Some(unsafe { BorrowedLoop::new(routine, null_mut(), private) })
    }
}
