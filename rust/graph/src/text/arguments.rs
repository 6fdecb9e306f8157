//! Writing and reading the arguments of a host call, which look much as they do in Python.
//!
//! ```text
//! %1  %1.real  scalar(%1)  item(%1)  operand(2.0)    a value of the graph, in each of its forms
//! (1, 2)  [1, 2]  slice(1, None, None)  range(0, 4, 1)  None  ...  True  "text"  b"bytes"
//! 2  int(0x10000000000000000)  2.0  complex(1.0+2.0j)  float32(2.0)  array(int64[2], [1, 2])
//! dtype(float32)  class(builtins.ValueError)  object(0, "MyError")  fetched(3)  fetched(...)
//! ```

use std::sync::Arc;

use anyshape_types::{Cursor, DType, Parsed, list, tuple_text};

use super::tokens::{
    default_dtype, element, element_text, elements, elements_text, name, name_text, number_token,
    quoted, string, word_of,
};
use crate::call::{Argument, Form, Operand, Part};
use crate::{HostCall, Literal};

/// The word for each form of an operand. An array that has a `%` name goes without.
const FORMS: [(Form, &str); 3] =
    [(Form::Array, "operand"), (Form::Scalar, "scalar"), (Form::Number, "item")];

/// The arguments of `call`, given the text of the operand at each position.
pub(super) fn arguments_text(call: &HostCall, operand: &dyn Fn(usize) -> String) -> String {
    let positional = call.arguments.iter().map(|value| argument_text(value, operand));
    let keywords = call.keywords.iter().map(|(keyword, value)| {
        format!("{}={}", name_text(keyword, &[]), argument_text(value, operand))
    });
    list(positional.chain(keywords))
}

fn argument_text(argument: &Argument, operand: &dyn Fn(usize) -> String) -> String {
    let items: Vec<_> = argument.items().iter().map(|item| argument_text(item, operand)).collect();
    match argument {
        &Argument::Operand(Operand { position, form, part }) => {
            let whole = match operand(position) {
                text if form == Form::Array && text.starts_with('%') => text,
                text => format!("{}({text})", FORMS[form as usize].1),
            };
            part.map_or_else(|| whole.clone(), |part| format!("{whole}.{}", part.name()))
        }
        Argument::Tuple(_) => tuple_text(&items),
        Argument::List(_) => format!("[{}]", list(items)),
        Argument::Slice(_) => format!("slice({})", list(items)),
        Argument::None => "None".into(),
        Argument::Ellipsis => "...".into(),
        Argument::Bool(value) => if *value { "True" } else { "False" }.into(),
        Argument::Int(value) => value.to_string(),
        Argument::BigInt(digits) => format!("int({digits})"),
        Argument::Float(bits) => match element_text(DType::Float64, &bits.to_ne_bytes()) {
            text if default_dtype(&text).is_some() => text,
            text => format!("float({text})"),
        },
        Argument::Complex(parts) => {
            let bytes = parts.map(u64::to_ne_bytes).concat();
            format!("complex({})", element_text(DType::Complex128, &bytes))
        }
        Argument::Str(text) => quoted(text),
        Argument::Bytes(bytes) => {
            format!("b{}", quoted(&bytes.iter().copied().map(char::from).collect::<String>()))
        }
        Argument::Range(parts) => format!("range({})", list(parts)),
        Argument::DType(dtype) => format!("dtype({dtype})"),
        Argument::Scalar(dtype, value) => {
            format!("{dtype}({})", element_text(*dtype, &value.to_bytes()))
        }
        Argument::Array(dtype, dims, values) => {
            format!("array({dtype}[{}], {})", list(dims), elements_text(*dtype, &values.to_bytes()))
        }
        Argument::Class(name) => format!("class({})", name_text(name, &[])),
        Argument::Object(position, name) => format!("object({position}, {})", quoted(name)),
        Argument::Fetched(position) => format!("fetched({position})"),
        Argument::AllFetched => "fetched(...)".into(),
    }
}

/// Reads an operand of the graph, and returns the position that it takes among the node's.
pub(super) type OperandRule<'r, 'a> = dyn FnMut(&mut Cursor<'a>) -> Parsed<usize> + 'r;

/// Reads the arguments of `call`, up to and past the closing bracket.
pub(super) fn read_arguments<'a>(
    cursor: &mut Cursor<'a>,
    call: &mut HostCall,
    operand: &mut OperandRule<'_, 'a>,
) -> Parsed<()> {
    let mut seen = rustc_hash::FxHashSet::<Arc<str>>::default();
    let each = |cursor: &mut Cursor<'a>| {
        let start = cursor.mark();
        let may_be_name =
            cursor.rest().starts_with(|c: char| c.is_alphabetic() || "_\"".contains(c));
        let keyword = may_be_name.then(|| name(cursor, &[])).transpose()?;
        match keyword.filter(|_| cursor.eat("=")).map(Arc::<str>::from) {
            Some(keyword) if !seen.insert(keyword.clone()) => {
                return Err(start.error("this keyword is already given"));
            }
            Some(keyword) => call.keywords.push((keyword, argument(cursor, operand, 0)?)),
            None if !seen.is_empty() => return Err(start.error("expected a keyword")),
            None => {
                cursor.reset(start);
                call.arguments.push(argument(cursor, operand, 0)?);
            }
        }
        Ok(())
    };
    cursor.list_of_at_most(usize::MAX, ")", each).map(drop)
}

fn argument<'a>(
    cursor: &mut Cursor<'a>,
    operand: &mut OperandRule<'_, 'a>,
    depth: usize,
) -> Parsed<Argument> {
    let start = cursor.mark();
    if depth > Argument::MAX_DEPTH {
        return Err(start.error("the argument is nested too deeply"));
    }
    let mut items = |cursor: &mut Cursor<'a>, close: &str| {
        cursor.list_of_at_most(usize::MAX, close, |cursor| argument(cursor, operand, depth + 1))
    };
    if cursor.eat("(") {
        return items(cursor, ")").map(Argument::Tuple);
    } else if cursor.eat("[") {
        return items(cursor, "]").map(Argument::List);
    } else if cursor.eat("slice(") {
        let parts = items(cursor, ")")?.try_into().map_err(|_| "a slice has three parts");
        return start.blame(parts).map(Argument::Slice);
    }
    let form = FORMS.into_iter().find(|(_, word)| cursor.eat_word(word)).map(|(form, _)| form);
    let position = match form {
        Some(_) => bracketed(cursor, operand)?,
        None if cursor.rest().starts_with('%') => operand(cursor)?,
        None => return constant(cursor),
    };
    let part = Part::ALL.into_iter().find(|part| cursor.eat_word(&format!(".{}", part.name())));
    Ok(Argument::Operand(Operand { position, form: form.unwrap_or(Form::Array), part }))
}

/// Reads a rule in round brackets.
pub(super) fn bracketed<'a, T>(
    cursor: &mut Cursor<'a>,
    rule: impl FnOnce(&mut Cursor<'a>) -> Parsed<T>,
) -> Parsed<T> {
    cursor.expect("(")?;
    let value = rule(cursor)?;
    cursor.expect(")").map(|()| value)
}

fn constant(cursor: &mut Cursor<'_>) -> Parsed<Argument> {
    let start = cursor.mark();
    match default_dtype(number_token(cursor.rest())) {
        Some(DType::Int64) => return cursor.integer().map(Argument::Int),
        Some(DType::Float64) => return float(cursor),
        _ if cursor.eat("...") => return Ok(Argument::Ellipsis),
        _ if cursor.rest().starts_with('"') => return Ok(Argument::Str(string(cursor)?.into())),
        _ => {}
    }
    let rule: fn(&mut Cursor<'_>) -> Parsed<Argument> = match cursor.word().unwrap_or_default() {
        "None" => return Ok(Argument::None),
        word @ ("True" | "False") => return Ok(Argument::Bool(word == "True")),
        "b" => {
            let bytes: Result<_, _> = string(cursor)?.chars().map(u8::try_from).collect();
            return start.blame(bytes.map(Argument::Bytes).map_err(|_| "a byte is above 255"));
        }
        "int" => big_int,
        "float" => float,
        "complex" => |cursor| {
            let bytes = element(cursor, DType::Complex128)?;
            Ok(Argument::Complex([word_of(&bytes[..8]), word_of(&bytes[8..])]))
        },
        "range" => range,
        "dtype" => |cursor| cursor.dtype().map(Argument::DType),
        "array" => array,
        "class" => |cursor| Ok(Argument::Class(name(cursor, &[])?.into())),
        "fetched" => |cursor| match cursor.eat("...") {
            true => Ok(Argument::AllFetched),
            false => cursor.integer().map(Argument::Fetched),
        },
        "object" => |cursor| {
            let position = cursor.integer()?;
            cursor.expect(",")?;
            Ok(Argument::Object(position, string(cursor)?.into()))
        },
        word => {
            let dtype = start.blame(DType::from_name(word).ok_or("expected an argument"))?;
            let bytes = bracketed(cursor, |cursor| element(cursor, dtype))?;
            return Ok(Argument::Scalar(dtype, Literal::new(&bytes)));
        }
    };
    bracketed(cursor, rule)
}

fn float(cursor: &mut Cursor<'_>) -> Parsed<Argument> {
    Ok(Argument::Float(word_of(&element(cursor, DType::Float64)?)))
}

fn big_int(cursor: &mut Cursor<'_>) -> Parsed<Argument> {
    let token = number_token(cursor.rest());
    if token.split_once("0x").is_none_or(|(_, digits)| digits.is_empty()) {
        return cursor.expected("an integer in hexadecimal");
    }
    cursor.expect(token).map(|()| Argument::BigInt(token.into()))
}

fn range(cursor: &mut Cursor<'_>) -> Parsed<Argument> {
    let mut parts = [cursor.integer()?; 3];
    for part in &mut parts[1..] {
        cursor.expect(",")?;
        *part = cursor.integer()?;
    }
    Ok(Argument::Range(parts))
}

fn array(cursor: &mut Cursor<'_>) -> Parsed<Argument> {
    let (start, dtype) = (cursor.mark(), cursor.dtype()?);
    cursor.expect("[")?;
    let dims: Vec<usize> = cursor.list("]", Cursor::integer)?;
    cursor.expect(",")?;
    let bytes = elements(cursor, dtype)?;
    if dims.iter().try_fold(dtype.itemsize(), |n, &dim| n.checked_mul(dim)) != Some(bytes.len()) {
        return Err(start.error("the number of elements does not match the sizes"));
    }
    Ok(Argument::Array(dtype, dims.into(), Literal::new(&bytes)))
}
