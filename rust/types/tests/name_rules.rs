//! Laws of the rules for names, over every list of up to three dimensions from a few names.

use anyshape_types::{DimNames, Dimname, IndexPart, NameError, NamePattern};

fn names(text: &str) -> Result<DimNames, NameError> {
    DimNames::new(text.chars().map(|name| name.to_string().parse().unwrap()).collect())
}

fn all_names() -> Vec<DimNames> {
    let mut texts = vec![String::new()];
    for shorter in 0..1 + 4 + 16 {
        texts.extend(['*', 'a', 'b', 'c'].map(|name| format!("{}{name}", texts[shorter])));
    }
    texts.iter().filter_map(|text| names(text).ok()).collect()
}

fn pairs() -> impl Iterator<Item = (DimNames, DimNames)> {
    all_names().into_iter().flat_map(|a| all_names().into_iter().map(move |b| (a.clone(), b)))
}

fn pattern(names: &DimNames) -> NamePattern {
    NamePattern::new(names.iter().cloned().map(Some).collect()).unwrap()
}

#[test]
fn a_broadcast_is_symmetric_and_moves_no_name() {
    for (a, b) in pairs() {
        assert_eq!(a.broadcast(&b).ok(), b.broadcast(&a).ok());
        if let Ok(both) = a.broadcast(&b) {
            assert_eq!(a.padded(both.len()).unwrap().refined(&pattern(&both)), Ok(both));
        }
    }
}

#[test]
fn what_is_aligned_as_another_broadcasts_with_it() {
    for (a, b) in pairs() {
        let fits = a.iter().all(|name| !name.is_wildcard() && b.contains(name));
        let aligned = a.aligned(&pattern(&b));
        assert_eq!(aligned.is_ok(), fits, "{a} as {b}");
        if let Ok((aligned, sources)) = aligned {
            assert_eq!(a.moved(&sources).unwrap().broadcast(&b), Ok(aligned));
        }
    }
}

#[test]
fn a_product_with_a_vector_drops_the_last_name() {
    for a in all_names().iter().filter(|a| !a.is_empty()) {
        assert_eq!(a.matmul(&names("z").unwrap()), Ok(a.without(&[a.len() - 1])));
    }
}

#[test]
fn a_product_repeats_no_name() {
    let product = names("abc").unwrap().matmul(&names("ca").unwrap());
    assert_eq!(product, Err(NameError::Repeated("a".parse::<Dimname>().unwrap())));
}

#[test]
fn index_arrays_stay_in_place_unless_they_are_apart() {
    let picks = |text| IndexPart::Positions(names(text).unwrap());
    let indexed = |key: &[IndexPart]| names("abc").unwrap().indexed(key);
    assert_eq!(indexed(&[IndexPart::Slice, picks("ij")]), names("aijc"));
    assert_eq!(indexed(&[IndexPart::Slice, picks("*")]), names("abc"));
    assert_eq!(indexed(&[IndexPart::Slice, picks("i*"), picks("j")]), names("aij"));
    assert_eq!(indexed(&[picks(""), IndexPart::Slice, picks("i")]), names("ib"));
    assert_eq!(indexed(&[IndexPart::Ellipsis, IndexPart::NewAxis, picks("")]), names("ab*"));
}
