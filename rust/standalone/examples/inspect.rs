//! Says what a saved graph takes, or else what it needs NumPy for. One that takes nothing is run.
//!
//! ```sh
//! cargo run --release -p anyshape-standalone --example inspect -- model.anyshape
//! ```

use std::fmt::Debug;
use std::process::ExitCode;

use anyshape_standalone::{Element, Error, Model, Output};

fn text<T: Element + Debug>(output: &Output<'_>) -> Option<String> {
    output.to_vec::<T>().ok().map(|elements| format!("{elements:?}"))
}

fn inspect(path: &str) -> Result<(), Error> {
    let model = Model::load(path)?;
    model.parameters().for_each(|parameter| println!("  takes {parameter}"));
    if model.parameters().len() > 0 {
        return Ok(());
    }
    let signed = [text::<i8>, text::<i16>, text::<i32>, text::<i64>];
    let unsigned = [text::<u8>, text::<u16>, text::<u32>, text::<u64>];
    let others = [text::<bool>, text::<f32>, text::<f64>, text::<[f32; 2]>, text::<[f64; 2]>];
    for output in model.run([])? {
        let elements = signed.iter().chain(&unsigned).chain(&others).find_map(|text| text(&output));
        println!(
            "  gives {}{:?} = {}",
            output.dtype(),
            output.shape(),
            elements.unwrap_or_default()
        );
    }
    Ok(())
}

fn main() -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for path in std::env::args().skip(1) {
        println!("{path}");
        if let Err(error) = inspect(&path) {
            println!("  {error}");
            status = ExitCode::FAILURE;
        }
    }
    status
}
