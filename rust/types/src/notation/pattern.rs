//! Reading the shapes of contracts, in jaxtyping's notation. Spaces separate the axes.
//!
//! ```text
//! axis     = "..." | modifier* [label "="] modifier* (name | size | nothing)
//! modifier = "#" (may broadcast) | "*" (any number of axes) | "_" (not checked)
//!          | "?" (one size for each leaf of a tree)
//! ```
//!
//! A size may also have `{argument}` as an operand.

use std::str::FromStr;

use super::cursor::{Cursor, ParseError, Parsed};
use crate::contract::{Marks, TypePattern};
use crate::{SymInt, Symbol};

/// Mistakes that leave text unread at the end of an axis, by how that text starts.
const COMMON_MISTAKES: [(&str, &str); 3] = [
    (",", "axes are separated by spaces, not commas: remove the comma"),
    ("#", "`#` goes before the name: move it"),
    ("/", "sizes are integers: write `//` for the `/`"),
];

const SPACED_FORMULA: &str = "a formula is one axis, so it has no spaces: close up";
const SECOND_RUN: &str = "a shape may have one `*name` or `...`, and there is a second";

/// Advice for a word that is wrong as a whole.
fn misreading(word: &str) -> Option<&'static str> {
    let outside_braces = word.split(['{', '}']).step_by(2).collect::<Vec<_>>().join("_");
    if ["+", "-", "/", "//", "%", "="].contains(&word) {
        Some(SPACED_FORMULA)
    } else if word.starts_with(['(', '[']) && word.ends_with(',') {
        Some("axes are separated by spaces, not commas: remove those and the bracket")
    } else if outside_braces.trim_start_matches(['*', '#']).contains("**") {
        Some("a formula has no powers: write a product")
    } else {
        None
    }
}

impl<'a> Cursor<'a> {
    /// An `{argument}`, as an integer whose name has the braces.
    pub(super) fn argument(&mut self) -> Parsed<Symbol> {
        let text = self.take_while(|c| c != '}');
        if text == "{" {
            return self.expected("the name of an argument");
        }
        self.expect("}").map(|()| Symbol::integer(&format!("{text}}}")))
    }

    /// The `rows` of `rows=4`.
    fn label(&mut self) -> Option<&'a str> {
        let (label, _) = self.rest().split_once('=')?;
        let is_word = label.chars().all(|c| c.is_alphanumeric() || c == '_');
        (is_word && self.eat(label) && self.eat("=")).then_some(label)
    }

    fn axis(&mut self) -> Parsed<(SymInt, Marks)> {
        if let Some(advice) = misreading(self.rest()) {
            return Err(self.mark().error(advice));
        }
        let axis = if self.eat("...") || (self.rest() == "*" && self.eat("*")) {
            (Symbol::fresh().into(), Marks { is_run: true, ..Marks::default() })
        } else {
            self.modified_axis()?
        };
        match COMMON_MISTAKES.iter().find(|(start, _)| self.rest().starts_with(start)) {
            Some((_, advice)) => Err(self.mark().error(advice)),
            None if self.rest().is_empty() => Ok(axis),
            None => self.expected("a space"),
        }
    }

    fn modified_axis(&mut self) -> Parsed<(SymInt, Marks)> {
        let (start, mut label) = (self.mark(), None);
        let mut modifiers = [("#", false), ("*", false), ("_", false), ("?", false)];
        loop {
            let at = self.mark();
            if let Some((sign, is_set)) = modifiers.iter_mut().find(|(sign, _)| self.eat(sign)) {
                if std::mem::replace(is_set, true) {
                    return Err(at.error(format_args!("`{sign}` is given twice")));
                }
            } else if let Some(word) = label.is_none().then(|| self.label()).flatten() {
                label = Some(word);
            } else {
                break;
            }
        }
        let [broadcasts, is_run, is_ignored, is_per_leaf] = modifiers.map(|(_, is_set)| is_set);
        let name = self.rest().split([',', '#']).next().unwrap_or_default();
        let is_formula = self.at_digit() || !name.chars().all(|c| c.is_alphanumeric() || c == '_');
        let size = if is_formula {
            self.has_arguments = true;
            self.size()?
        } else if self.eat(name) && is_ignored {
            Symbol::fresh().into()
        } else if name.is_empty() && !self.rest().starts_with(',') {
            return self.expected("a name or a size");
        } else {
            label = label.or(Some(name));
            Symbol::named(&format!("{}{name}", if is_per_leaf { "?" } else { "" })).into()
        };
        let is_negative = size.as_const().is_some_and(|size| size < 0);
        let faults = [
            (
                is_formula && (is_run || is_ignored),
                "`*` and `_` apply only to a name, and there is a size",
            ),
            (is_formula && is_per_leaf, "`?` applies only to a name, and there is a size"),
            (is_negative, "no size is negative: for any size, write `_`"),
            (is_ignored && broadcasts, "`#` and `_` cannot be combined"),
        ];
        if let Some((_, fault)) = faults.iter().find(|(applies, _)| *applies) {
            return Err(start.error(fault));
        }
        let label = label.map(Into::into);
        Ok((size, Marks { label, is_formula, is_run, broadcasts, is_per_leaf }))
    }
}

/// Reads a shape such as `*batch #n rows=3`, which allows any dtype.
impl FromStr for TypePattern {
    type Err = ParseError;

    fn from_str(text: &str) -> Parsed<Self> {
        let (mut entries, mut has_run, mut end) = (Vec::new(), false, 0);
        for word in text.split_whitespace() {
            let start = text.len() - text[end..].trim_start().len();
            end = start + word.len();
            let entry = Cursor::read_part(text, start..end, |cursor| {
                let at = cursor.mark();
                // Between two axes, `*` is likelier to be meant as a product.
                if word == "*" && !entries.is_empty() && !text[end..].trim().is_empty() {
                    return Err(at.error(SPACED_FORMULA));
                }
                let (size, marks) = cursor.axis()?;
                if marks.is_run && std::mem::replace(&mut has_run, true) {
                    return Err(at.error(SECOND_RUN));
                }
                Ok((size, marks))
            })?;
            entries.push(entry);
        }
        Ok(Self::new(entries))
    }
}
