//! No file makes loading or running panic, or changes an input that is only lent to be read.
//!
//! The checksum would stop nearly every mutation, so each input is also tried as a manifest and its
//! data, with a zero byte between them, under a header that is right.

#![no_main]

mod mutate;

use anyshape_file::Header;
use anyshape_graph::InputKind;
use anyshape_standalone::{DType, Input, Model};

const FLOATS: [f64; 9] = [0.5, -1.0, 2.0, 0.0, 3.0, 1.5, -2.5, 4.0, 1.0];
const INTS: [i64; 9] = [1, 0, 2, 2, -1, 1, 0, 1, 2];

/// Whether a run is sure to be short: it has no `while`, and no number that could be a large size.
fn is_quick(manifest: &[u8]) -> bool {
    let text = String::from_utf8_lossy(manifest);
    let is_large = |word: &str| word.len() > 2 && word.starts_with(|c: char| c.is_ascii_digit());
    let mut words = text.split(|c: char| !c.is_alphanumeric() && !"%@$".contains(c));
    !text.contains("= while") && !text.contains("inf") && !words.any(is_large)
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
    match Model::from_bytes(&[&Header::of(manifest, data).to_bytes(), manifest, data].concat()) {
        Ok(model) if is_quick(manifest) => run(&model),
        other => _ = other.map_err(|error| error.to_string()),
    }
});
