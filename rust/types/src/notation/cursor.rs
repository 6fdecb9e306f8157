//! A position in some text, the tokens that can be read there, and errors that point at it.

use std::fmt::Display;
use std::ops::Range;
use std::str::FromStr;

use rustc_hash::FxHashSet;

/// The most characters of the text that an error quotes on each side of the fault.
const QUOTED: usize = 40;

/// Malformed text: what is wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem} at position {position}\n{}", self.excerpt())]
pub struct ParseError {
    /// What is wrong.
    pub problem: String,
    /// The number of characters before the fault.
    pub position: usize,
    before: String,
    after: String,
}

impl ParseError {
    /// Two indented lines: the text around the fault, and a caret under it.
    pub fn excerpt(&self) -> String {
        let Self { before, after, .. } = self;
        format!("  {before}{after}\n  {:>1$}", "^", before.chars().count() + 1)
    }
}

/// What a rule of a parser returns.
pub type Parsed<T> = Result<T, ParseError>;

/// A recursive-descent parser's position in its text. Spaces after a token are skipped.
#[derive(Debug, Default)]
pub struct Cursor<'a> {
    text: &'a str,
    /// What is left, which starts with no space.
    rest: &'a str,
    /// The offset at which reading stops.
    end: usize,
    /// The number of brackets that are open.
    pub(super) depth: usize,
    /// Whether a size may be an `{argument}`.
    pub(super) has_arguments: bool,
    /// The names that stand for integers of any sign. Every other name is a size.
    pub(super) integers: FxHashSet<String>,
}

/// A place to which an error can point.
#[derive(Clone, Copy, Debug)]
pub struct Mark<'a> {
    text: &'a str,
    offset: usize,
    end: usize,
}

impl Mark<'_> {
    /// An error that points here.
    pub fn error(self, problem: impl Display) -> ParseError {
        let (before, after) = self.text.split_at(self.offset);
        let position = before.chars().count();
        ParseError {
            problem: problem.to_string(),
            position,
            before: before.chars().skip(position.saturating_sub(QUOTED)).collect(),
            after: after.chars().take(QUOTED).collect(),
        }
    }

    /// `result`, with any error pointing here.
    pub fn blame<T>(self, result: Result<T, impl Display>) -> Parsed<T> {
        result.map_err(|problem| self.error(problem))
    }
}

impl<'a> Cursor<'a> {
    /// Reads the whole of `text` by one rule.
    pub fn read_all<T>(text: &'a str, rule: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        Self::read_part(text, 0..text.len(), rule)
    }

    /// Reads the whole of a part of `text` by one rule.
    pub fn read_part<T>(
        text: &'a str,
        part: Range<usize>,
        rule: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        let (end, rest) = (part.end, text[part].trim_start());
        let mut cursor = Self { text, rest, end, ..Self::default() };
        let value = rule(&mut cursor)?;
        if cursor.rest.is_empty() { Ok(value) } else { cursor.expected("the end of the text") }
    }

    /// Moves to the start of another text, and keeps the [integers](Self::declare_integer).
    pub fn restart(&mut self, text: &'a str) {
        (self.text, self.rest, self.end) = (text, text.trim_start(), text.len());
    }

    /// From here on, reads `name` as an integer of any sign and not as a size.
    pub fn declare_integer(&mut self, name: &str) {
        self.integers.insert(name.into());
    }

    /// Reads the whole of the next `len` bytes by one rule.
    pub fn within<T>(
        &mut self,
        len: usize,
        rule: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        let (end, (part, after)) = (self.end, self.rest.split_at(len));
        (self.rest, self.end) = (part, end - after.len());
        let value = rule(self).and_then(|value| match self.rest {
            "" => Ok(value),
            _ => self.expected("the end of the expression"),
        });
        (self.rest, self.end) = (after.trim_start(), end);
        value
    }

    /// Goes back to a mark.
    pub fn reset(&mut self, mark: Mark<'a>) {
        (self.text, self.rest, self.end) = (mark.text, &mark.text[mark.offset..mark.end], mark.end);
    }

    /// The present position.
    pub fn mark(&self) -> Mark<'a> {
        Mark { text: self.text, offset: self.end - self.rest.len(), end: self.end }
    }

    /// What is left to read.
    pub fn rest(&self) -> &'a str {
        self.rest
    }

    /// An error that says what should have come here.
    pub fn expected<T>(&self, what: impl Display) -> Parsed<T> {
        Err(self.mark().error(format_args!("expected {what}")))
    }

    /// Moves past `token` if it is next.
    pub fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    /// Moves past `word` if it is next, and is not the start of a longer identifier.
    pub fn eat_word(&mut self, word: &str) -> bool {
        let goes_on = |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        self.rest.strip_prefix(word).is_some_and(|rest| !goes_on(rest)) && self.eat(word)
    }

    /// Moves past `token`, which must be next.
    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { self.expected(format_args!("`{token}`")) }
    }

    /// The characters from here that belong to one token.
    pub fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let token = &self.rest[..self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len())];
        self.eat(token);
        token
    }

    /// Whether a digit is next.
    pub fn at_digit(&self) -> bool {
        self.rest.starts_with(|c: char| c.is_ascii_digit())
    }

    /// The identifier that is next, if one is.
    pub fn word(&mut self) -> Option<&'a str> {
        let starts = self.rest.starts_with(|c: char| c.is_alphabetic() || c == '_');
        starts.then(|| self.take_while(|c| c.is_alphanumeric() || c == '_'))
    }

    /// An integer, perhaps negative, that fits in a `T`.
    pub fn integer<T: FromStr>(&mut self) -> Parsed<T> {
        let start = self.mark();
        let sign = if self.eat("-") { "-" } else { "" };
        self.digits(sign, start)
    }

    /// The rest of an integer whose sign has been read.
    pub fn digits<T: FromStr>(&mut self, sign: &str, start: Mark<'_>) -> Parsed<T> {
        if !self.at_digit() {
            return self.expected("an integer");
        }
        let digits = self.take_while(|c| c.is_ascii_digit());
        format!("{sign}{digits}").parse().map_err(|_| start.error("the integer is out of range"))
    }

    /// `None` for `?`, and else what the rule reads.
    pub fn unknown_or<T>(
        &mut self,
        rule: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        if self.eat("?") { Ok(None) } else { rule(self).map(Some) }
    }

    /// At most one item for each axis, separated by commas, up to and past `close`.
    pub fn list<T>(
        &mut self,
        close: &str,
        item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        self.list_of_at_most(crate::MAX_RANK, close, item)
    }

    /// Items separated by commas, up to and past `close`.
    pub fn list_of_at_most<T>(
        &mut self,
        limit: usize,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if items.len() == limit {
                return self.expected(format_args!("at most {limit} entries"));
            }
            items.push(item(self)?);
            if !self.eat(",") && !self.rest.starts_with(close) {
                return self.expected(format_args!("`,` or `{close}`"));
            }
        }
        Ok(items)
    }
}
