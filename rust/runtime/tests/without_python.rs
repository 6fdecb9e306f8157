//! A graph runs on any host. The comparisons with NumPy are among the Python tests.

mod plain_host;

use std::cell::Cell;

use anyshape_runtime::{Argument, Flags, Mismatch, RunError};
use plain_host::{Array, PlainHost, row_shares};

#[test]
fn one_fused_step_serves_every_size() {
    let (executor, host) = (row_shares(), PlainHost::default());
    for (rows, columns) in [(1, 1), (3, 2), (40, 33), (3000, 70)] {
        // Whole numbers sum exactly in any order.
        let x: Vec<_> = (0..rows * columns).map(|index| (1 + index % 11) as f64).collect();
        let shares = |row: &[f64]| row.iter().map(|x| x / row.iter().sum::<f64>()).collect();
        let expected: Vec<Vec<_>> = x.chunks(columns).map(shares).collect();
        let arguments = [Argument::Array(Array::matrix(columns, &x))];
        let outputs = executor.run(&host, &arguments, Flags::NONE).unwrap();
        assert!(outputs[0].elements.iter().map(Cell::get).eq(expected.concat()));
    }
    let programs = executor.plan().describe();
    assert!(matches!(&programs[..], [steps] if steps.lines().count() == 1), "{programs:?}");
}

#[test]
fn a_flag_in_any_tile_is_one_warning_if_it_is_watched() {
    for (zero_row, watched, count) in
        [(0, Flags::INVALID, 1), (8999, Flags::INVALID, 1), (5, Flags::DIVIDE, 0)]
    {
        let (host, mut x) = (PlainHost::default(), vec![1.0; 9000 * 8]);
        x[zero_row * 8..][..8].fill(0.0);
        row_shares().run(&host, &[Argument::Array(Array::matrix(8, &x))], watched).unwrap();
        assert_eq!(host.warnings.take(), vec!["invalid value encountered in divide"; count]);
    }
}

#[test]
fn an_argument_of_another_type_is_a_mismatch() {
    let outcome = row_shares().run(&PlainHost::default(), &[Argument::Float(1.0)], Flags::NONE);
    assert!(matches!(outcome, Err(RunError::Mismatch(Mismatch::Type(0)))));
}
