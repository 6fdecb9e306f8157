//! What a caller in Rust sees. The comparisons with NumPy are among the Python tests.

use anyshape_standalone::{DType, Error, Input, Model};

fn stored(name: &str) -> Result<Model, Error> {
    Model::load(format!("../../tests/release/graphs/format-1/{name}.anyshape"))
}

fn refusal(model: &Model, inputs: Vec<Input<'_>>) -> String {
    model.run(inputs).unwrap_err().to_string()
}

#[test]
fn a_write_goes_to_the_callers_slice() {
    let (model, mut u) = (stored("stencil").unwrap(), [1.0, 2.0, 4.0, 8.0, 16.0]);
    let returned = model.run([Input::array_mut(&mut u, &[5])]).unwrap()[0].to_vec::<f64>().unwrap();
    assert_eq!((u, &returned[..]), ([1.0, 5.0, 10.0, 20.0, 16.0], &u[..]));
    assert!(refusal(&model, vec![Input::array(&u, &[5])]).contains("read-only"));
}

#[test]
fn stored_values_are_no_parameters() {
    let model = stored("captures").unwrap();
    assert_eq!(model.parameters().map(|x| &*x.name).collect::<Vec<_>>(), ["x"]);
    let outputs = model.run([Input::array(&[1.0, 0.0, 1.0, 9.0], &[4])]).unwrap();
    assert_eq!(outputs[0].to_vec::<f64>().unwrap(), [4.0, 5.5]);
}

#[test]
fn threads_share_a_model() {
    let model = stored("digits").unwrap();
    std::thread::scope(|scope| {
        for power in 4..12 {
            let model = &model;
            scope.spawn(move || {
                let first = [3i64.pow(power) - 40];
                let outputs = model.run([Input::array(&first, &[1])]).unwrap();
                assert_eq!((outputs[0].dtype(), outputs[0].shape()), (DType::Int64, &[][..]));
                assert_eq!(outputs[0].to_vec::<i64>().unwrap(), [i64::from(power) + 1]);
            });
        }
    });
}

#[test]
fn wrong_inputs_are_named() {
    let (model, x) = (stored("moves").unwrap(), [1.0, 2.0, 3.0]);
    let with = |indices| refusal(&model, vec![Input::array(&x, &[3]), indices]);
    assert!(refusal(&model, vec![]).starts_with("`moves` takes (x: float64["));
    assert_eq!(with(Input::array(&[0i64; 3], &[2, 2])), "3 elements cannot have the shape [2, 2]");
    assert!(with(Input::array(&[0i32; 3], &[3])).contains("`i: int64["));
    assert!(with(Input::from(1)).contains("`i: int64["));
    assert!(with(Input::array(&[0i64, 7, 1], &[3])).starts_with("index 7 is out of bounds"));
    let outputs = model.run([Input::array(&x, &[3]), Input::array(&[2i64, 0, 0], &[3])]).unwrap();
    assert_eq!(
        outputs[0].to_vec::<f32>().unwrap_err().to_string(),
        "the array is float64, not float32"
    );
}

#[test]
fn a_side_exit_is_an_error() {
    let inputs = vec![Input::array(&[1.0], &[1]), Input::array(&[5i64], &[1])];
    assert!(refusal(&stored("loops").unwrap(), inputs).ends_with(" in loops"));
}

#[test]
fn what_cannot_be_loaded_says_why() {
    assert!(matches!(stored("absent"), Err(Error::Io(_))));
    assert!(matches!(stored("options"), Err(Error::NeedsNumPy(needs)) if needs.len() == 3));
    let whole = include_bytes!("../examples/track.anyshape");
    let words = |bytes| Model::from_bytes(bytes).err().unwrap().to_string();
    assert!(words(&whole[..100]).starts_with("the file is truncated"));
    assert_eq!(words(&whole[1..]), "the file is not a saved graph");
}
