//! No text makes the parser or the compiler panic, and what parses prints as text of an equal graph.

#![no_main]

mod mutate;

use anyshape_graph::Graph;
use anyshape_runtime::{BorrowedLoop, GraphExecutor, Kernels, Loops};
use anyshape_types::DType;

struct NoLoops;

impl Loops for NoLoops {
    fn borrow(&self, _: &str, _: &str, _: &[DType]) -> Option<BorrowedLoop> {
        None
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    match text.parse::<Graph>() {
        Err(error) => assert!(!error.to_string().is_empty()),
        Ok(graph) => {
            assert!(!graph.to_string().is_empty());
            let complete = format!("{graph:#}");
            assert_eq!(
                complete.parse::<Graph>().map(|again| again == graph),
                Ok(true),
                "{complete}"
            );
            _ = GraphExecutor::new(graph.into(), Kernels::best(), &NoLoops);
        }
    }
});
