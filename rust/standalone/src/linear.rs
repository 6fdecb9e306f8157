//! Gaussian elimination with row pivots, as LAPACK does it. Matrices are row-major.

/// Overwrites `sides`, which has as many rows as the square `matrix`, with the solutions. Returns
/// the determinant, or `None` if a pivot is 0.
pub fn solve(matrix: &mut [f64], sides: &mut [f64], size: usize) -> Option<f64> {
    let width = sides.len().checked_div(size).unwrap_or(0);
    // The product of the pivots may pass the range of a float on its way.
    let (mut determinant, mut exponent) = (1.0, 0i32);
    for step in 0..size {
        let magnitude = |row: usize| matrix[row * size + step].abs();
        let larger = |best, row| if magnitude(row) > magnitude(best) { row } else { best };
        let best = (step..size).fold(step, larger);
        if best != step {
            determinant = -determinant;
            swap_rows(matrix, size, step, best);
            swap_rows(sides, width, step, best);
        }
        let pivot = Some(matrix[step * size + step]).filter(|&pivot| pivot != 0.0)?;
        let ((a, m), (b, n)) = (libm::frexp(determinant), libm::frexp(pivot));
        (determinant, exponent) = (a * b, exponent.saturating_add(m + n));
        for row in step + 1..size {
            let factor = matrix[row * size + step] / pivot;
            subtract_row(matrix, size, row, factor, step);
            subtract_row(sides, width, row, factor, step);
        }
    }
    for step in (0..size).rev() {
        for later in step + 1..size {
            subtract_row(sides, width, step, matrix[step * size + later], later);
        }
        sides[step * width..][..width].iter_mut().for_each(|x| *x /= matrix[step * size + step]);
    }
    Some(libm::ldexp(determinant, exponent))
}

fn rows(matrix: &mut [f64], width: usize, pair: [usize; 2]) -> [&mut [f64]; 2] {
    let ranges = pair.map(|row| row * width..(row + 1) * width);
    matrix.get_disjoint_mut(ranges).expect("they are two of its rows")
}

fn swap_rows(matrix: &mut [f64], width: usize, a: usize, b: usize) {
    let [a, b] = rows(matrix, width, [a, b]);
    a.swap_with_slice(b);
}

/// Does `matrix[target] -= factor * matrix[source]`.
fn subtract_row(matrix: &mut [f64], width: usize, target: usize, factor: f64, source: usize) {
    let [target, source] = rows(matrix, width, [target, source]);
    target.iter_mut().zip(source).for_each(|(x, y)| *x -= factor * *y);
}
