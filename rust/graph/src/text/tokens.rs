//! Writing and reading the smallest parts of a graph's text: strings, names and array elements.
//!
//! Every element reads back to the same bits. One that has no decimal form, such as a NaN with a
//! payload, is written as its bits in hexadecimal.

use anyshape_types::{Cursor, DType, DTypeKind, Parsed, list};
use half::{bf16, f16};

/// `text` in double quotes, with escapes for what would not show or would end the line.
pub(super) fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        _ if c.is_control() => c.escape_unicode().to_string(),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// Reads what [`quoted`] writes.
pub(super) fn string(cursor: &mut Cursor<'_>) -> Parsed<String> {
    let (start, whole, mut text) = (cursor.mark(), cursor.rest(), String::new());
    let Some(mut chars) = whole.strip_prefix('"').map(str::chars) else {
        return cursor.expected("a string in double quotes");
    };
    loop {
        text.push(match chars.next().ok_or_else(|| start.error("the string does not end"))? {
            '"' => break,
            '\\' => start.blame(unescape(&mut chars).ok_or("the string has an unknown escape"))?,
            other => other,
        });
    }
    cursor.eat(&whole[..whole.len() - chars.as_str().len()]);
    Ok(text)
}

fn unescape(chars: &mut std::str::Chars<'_>) -> Option<char> {
    match chars.next()? {
        'n' => Some('\n'),
        'u' => {
            let (digits, rest) = chars.as_str().strip_prefix('{')?.split_once('}')?;
            *chars = rest.chars();
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)
        }
        other => matches!(other, '"' | '\\').then_some(other),
    }
}

pub(super) fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The dotted identifier at the start of `text`, up to any attribute among `stops`.
fn dotted<'a>(text: &'a str, stops: &[&str]) -> &'a str {
    let (mut end, mut start) = (0, 0);
    loop {
        let word = text[start..].split(|c| !is_in_word(c)).next().unwrap_or_default();
        let is_word = word.starts_with(|c: char| c.is_alphabetic() || c == '_');
        if !is_word || start > 0 && stops.contains(&word) {
            return &text[..end];
        }
        end = start + word.len();
        if !text[end..].starts_with('.') {
            return &text[..end];
        }
        start = end + 1;
    }
}

/// `name`, which is quoted unless [`name`] would read all of it as it stands.
pub(super) fn name_text(name: &str, stops: &[&str]) -> String {
    if !name.is_empty() && dotted(name, stops) == name { name.into() } else { quoted(name) }
}

/// Reads a string, or a dotted identifier up to any attribute among `stops`.
pub(super) fn name(cursor: &mut Cursor<'_>, stops: &[&str]) -> Parsed<String> {
    match dotted(cursor.rest(), stops) {
        "" if cursor.rest().starts_with('"') => string(cursor),
        "" => cursor.expected("a name"),
        name => cursor.expect(name).map(|()| name.into()),
    }
}

/// The dtype of each half of a complex one.
fn half_of(dtype: DType) -> Option<DType> {
    match dtype {
        DType::Complex64 => Some(DType::Float32),
        DType::Complex128 => Some(DType::Float64),
        _ => None,
    }
}

/// Where the low `size` bytes of a `u64` lie in native order.
fn low_bytes(size: usize) -> std::ops::Range<usize> {
    if cfg!(target_endian = "little") { 0..size } else { 8 - size..8 }
}

/// The bits of the real element that `token` stands for.
fn bits_of(token: &str, dtype: DType) -> Option<u64> {
    let width = 8 * dtype.itemsize();
    let fits = |bits: &u64| u128::from(*bits) >> width == 0;
    if let Some(digits) = token.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok().filter(fits);
    }
    match dtype {
        DType::Bool => token.parse::<bool>().ok().map(u64::from),
        DType::Float16 => Some(f16::from_f32(token.parse().ok()?).to_bits().into()),
        DType::BFloat16 => Some(bf16::from_f32(token.parse().ok()?).to_bits().into()),
        DType::Float32 => Some(token.parse::<f32>().ok()?.to_bits().into()),
        DType::Float64 => Some(token.parse::<f64>().ok()?.to_bits()),
        _ if dtype.kind() == DTypeKind::Unsigned => token.parse().ok().filter(fits),
        _ => {
            let value: i64 = token.parse().ok()?;
            matches!(value >> (width - 1), 0 | -1)
                .then_some(value as u64 & u64::MAX >> (64 - width))
        }
    }
}

/// One element, given its bytes: `2`, `true`, `0.5`, `-inf` or `1.0+2.0j`.
pub(super) fn element_text(dtype: DType, bytes: &[u8]) -> String {
    if let Some(half) = half_of(dtype) {
        let (real, imaginary) = bytes.split_at(half.itemsize());
        let (real, imaginary) = (element_text(half, real), element_text(half, imaginary));
        return format!("{real}{}{imaginary}j", if imaginary.starts_with('-') { "" } else { "+" });
    }
    let mut word = [0; 8];
    word[low_bytes(bytes.len())].copy_from_slice(bytes);
    let (bits, unused) = (u64::from_ne_bytes(word), 64 - 8 * bytes.len());
    let signed = (bits << unused) as i64 >> unused;
    let text = match dtype {
        DType::Bool => (bits != 0).to_string(),
        DType::Float16 => format!("{:?}", f16::from_bits(bits as u16).to_f32()),
        DType::BFloat16 => format!("{:?}", bf16::from_bits(bits as u16).to_f32()),
        DType::Float32 => format!("{:?}", f32::from_bits(bits as u32)),
        DType::Float64 => format!("{:?}", f64::from_bits(bits)),
        _ if dtype.kind() == DTypeKind::Unsigned => bits.to_string(),
        _ => signed.to_string(),
    };
    let text = if text == "NaN" && signed < 0 { "-NaN".into() } else { text };
    if bits_of(&text, dtype) == Some(bits) { text } else { format!("{bits:#x}") }
}

/// The number or truth value at the start of `text`, which is empty if there is none.
pub(super) fn number_token(text: &str) -> &str {
    let run = |from: usize, radix: u32| {
        from + text[from..].bytes().take_while(|&c| char::from(c).is_digit(radix)).count()
    };
    let start = usize::from(text.starts_with('-'));
    let words = ["true", "false", "inf", "NaN"];
    if let Some(word) = words.into_iter().find(|word| text[start..].starts_with(word)) {
        return &text[..start + word.len()];
    }
    if text[start..].starts_with("0x") {
        return &text[..run(start + 2, 16)];
    }
    let mut end = run(start, 10);
    if end == start {
        return "";
    }
    for marker in [".", "e-", "e+", "e"] {
        let digits = end + marker.len();
        if text[end..].starts_with(marker) && run(digits, 10) > digits {
            end = run(digits, 10);
        }
    }
    &text[..end]
}

/// Reads one element, and returns its bytes.
pub(super) fn element(cursor: &mut Cursor<'_>, dtype: DType) -> Parsed<Vec<u8>> {
    if let Some(half) = half_of(dtype) {
        let real = element(cursor, half)?;
        cursor.eat("+");
        let imaginary = element(cursor, half)?;
        return cursor.expect("j").map(|()| [real, imaginary].concat());
    }
    let token = number_token(cursor.rest());
    let Some(bits) = bits_of(token, dtype) else {
        return cursor.expected(format_args!("a value that {dtype} can hold"));
    };
    cursor.eat(token);
    Ok(bits.to_ne_bytes()[low_bytes(dtype.itemsize())].into())
}

/// The elements of an array, as one flat list in row-major order.
pub(super) fn elements_text(dtype: DType, bytes: &[u8]) -> String {
    format!("[{}]", list(bytes.chunks(dtype.itemsize()).map(|each| element_text(dtype, each))))
}

/// Reads what [`elements_text`] writes.
pub(super) fn elements(cursor: &mut Cursor<'_>, dtype: DType) -> Parsed<Vec<u8>> {
    cursor.expect("[")?;
    if cursor.rest().starts_with("...") {
        return cursor.expected("the elements, which only the complete form from `to_text()` has");
    }
    Ok(cursor.list_of_at_most(usize::MAX, "]", |cursor| element(cursor, dtype))?.concat())
}

/// The dtype of a scalar that is written as `token` with no dtype.
pub(super) fn default_dtype(token: &str) -> Option<DType> {
    match token.trim_start_matches('-') {
        "true" | "false" => Some(DType::Bool),
        digits if digits.is_empty() || digits.starts_with("0x") || digits.ends_with('j') => None,
        digits if digits.bytes().all(|c| c.is_ascii_digit()) => Some(DType::Int64),
        _ => Some(DType::Float64),
    }
}

/// A scalar, with its dtype unless that is the default: `2.0`, but `float32(2.0)`.
pub(super) fn scalar_text(dtype: DType, bytes: &[u8]) -> String {
    let text = element_text(dtype, bytes);
    if default_dtype(&text) == Some(dtype) { text } else { format!("{dtype}({text})") }
}

/// Reads what [`scalar_text`] writes, if that is next.
pub(super) fn scalar(cursor: &mut Cursor<'_>) -> Parsed<Option<(DType, Vec<u8>)>> {
    let (start, rest) = (cursor.mark(), cursor.rest());
    let token = number_token(rest);
    if let Some(dtype) =
        default_dtype(token).filter(|_| !rest[token.len()..].starts_with(is_in_word))
    {
        return Ok(Some((dtype, element(cursor, dtype)?)));
    }
    let Some(dtype) = cursor.word().and_then(DType::from_name).filter(|_| cursor.eat("(")) else {
        cursor.reset(start);
        return Ok(None);
    };
    let bytes = element(cursor, dtype)?;
    cursor.expect(")").map(|()| Some((dtype, bytes)))
}

/// The eight bytes of a `float64` or an `int64` as one word.
pub(super) fn word_of(bytes: &[u8]) -> u64 {
    u64::from_ne_bytes(bytes.try_into().expect("the dtype has eight bytes"))
}
