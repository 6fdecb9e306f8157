//! Runs the Kalman filter that `track.py` has saved, on measurements of any length.
//!
//! ```sh
//! cargo run --release -p anyshape-standalone --example track
//! ```

use anyshape_standalone::{Error, Input, Model};

fn main() -> Result<(), Error> {
    let model = Model::from_bytes(include_bytes!("track.anyshape"))?;
    for parameter in model.parameters() {
        println!("{} takes {parameter}", model.name());
    }
    let dt = 0.1;
    for count in [50, 100_000] {
        // A body that moves 3 units a second, as a shaky sensor sees it.
        let measure = |step: usize| 3.0 * dt * step as f64 + 0.2 * (1.7 * step as f64).sin();
        let positions: Vec<f64> = (0..count).map(measure).collect();
        let outputs = model.run([Input::array(&positions, &[count]), dt.into()])?;
        let states = outputs[0].to_vec::<f64>()?;
        println!("after {count} steps, the velocity is {:.2}", states[2 * count - 1]);
    }
    Ok(())
}
