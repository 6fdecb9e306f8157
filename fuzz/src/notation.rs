//! No text makes a parser panic or hang, and what parses prints as text that parses to the same.

#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use anyshape_types::contract::TypePattern;
use anyshape_types::{Condition, Device, Dimname, SymInt, TensorType};

fn round_trip<T: FromStr<Err: Display> + Display + Debug + PartialEq>(text: &str) {
    match text.parse::<T>() {
        Ok(value) => assert_eq!(value.to_string().parse::<T>().ok(), Some(value), "{text:?}"),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    round_trip::<TensorType>(text);
    round_trip::<SymInt>(text);
    round_trip::<Condition>(text);
    round_trip::<Device>(text);
    // These two are printed for people only.
    _ = text.parse::<Dimname>().map_err(|error| error.to_string());
    _ = text.parse::<TypePattern>().map_err(|error| error.to_string());
});
