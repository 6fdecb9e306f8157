//! No file makes loading or running panic, or changes an input that is only lent to be read.
//!
//! The checksum would stop nearly every mutation, so each input is also tried as a manifest and its
//! data, with a zero byte between them, under a header that is right.

#![no_main]

mod mutate;

use anyshape_file::{Header, SavedGraph};
use anyshape_graph::InputKind;
use anyshape_standalone::{DType, Input, Model};

const FLOATS: [f64; 9] = [0.5, -1.0, 2.0, 0.0, 3.0, 1.5, -2.5, 4.0, 1.0];
const INTS: [i64; 9] = [1, 0, 2, 2, -1, 1, 0, 1, 2];

/// Whether a run is sure to be short: it has no `while`, and no number that could be a large size.
fn is_quick(file: &[u8]) -> bool {
    let text = SavedGraph::from_bytes(file).expect("it has been loaded").graph.to_string();
    let code = text.lines().flat_map(|line| line.split('#').next());
    let mut words = code.flat_map(|line| line.split([' ', '(', '[', '*', '+', '-', '=']));
    let is_large = |word: &str| word.bytes().take_while(u8::is_ascii_digit).count() > 2;
    !text.contains("= while") && !words.any(is_large)
}

fn run(model: &Model) {
    let (floats, ints) = (FLOATS.to_vec(), INTS.to_vec());
    let inputs = model.parameters().map(|parameter| match &parameter.kind {
        InputKind::Int(_) => Input::from(3),
        InputKind::Float => Input::from(0.5),
        InputKind::Array(ty) => {
            let shape = &[3, 3][..ty.dims().unwrap_or_default().len().min(2)];
            let len = shape.iter().product();
            match ty.scalar_type() {
                Some(DType::Int64) => Input::array(&ints[..len], shape),
                _ => Input::array(&floats[..len], shape),
            }
        }
    });
    match model.run(inputs) {
        Ok(outputs) => outputs.iter().for_each(|output| drop(output.to_vec::<f64>())),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
    assert!(floats == FLOATS && ints == INTS);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = Model::from_bytes(bytes).map_err(|error| error.to_string());
    let mut parts = bytes.splitn(2, |&byte| byte == 0);
    let (manifest, data) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let file = [&Header::of(manifest, data).to_bytes(), manifest, data].concat();
    match Model::from_bytes(&file) {
        Ok(model) if is_quick(&file) => run(&model),
        other => _ = other.map_err(|error| error.to_string()),
    }
});
