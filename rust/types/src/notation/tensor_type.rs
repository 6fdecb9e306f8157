//! Reading tensor types.

use std::str::FromStr;

use super::cursor::{Cursor, ParseError, Parsed};
use crate::layout::Layout;
use crate::{
    DType, Device, Dimname, Error, NamedTensorMeta, ShapeSymbol, Stride, SymbolicShape,
    TensorFields, TensorType, VaryingShape,
};

/// How one entry of a shape is read.
type DimRule<'r, C> = dyn FnMut(&mut C) -> Parsed<ShapeSymbol> + 'r;

impl Cursor<'_> {
    /// Reads a type whose dimensions may have names, as in `float32[N=n, 3]`.
    pub fn named_tensor_type(&mut self) -> Parsed<(TensorType, Option<NamedTensorMeta>)> {
        let (start, mut names) = (self.mark(), Vec::new());
        let ty = self.tensor_type(&mut |cursor| {
            let at = cursor.mark();
            names.push(match cursor.word() {
                Some(name) if cursor.eat("=") => at.blame(name.parse())?,
                _ => {
                    cursor.reset(at);
                    Dimname::WILDCARD
                }
            });
            cursor.dim()
        })?;
        let has_names = !names.iter().all(Dimname::is_wildcard);
        Ok((ty, has_names.then(|| start.blame(NamedTensorMeta::new(names))).transpose()?))
    }

    fn tensor_type(&mut self, dim: &mut DimRule<'_, Self>) -> Parsed<TensorType> {
        let mut fields = TensorFields {
            scalar_type: self.unknown_or(Self::dtype)?,
            device: Some(Device::CPU),
            sizes: self.shape(dim)?,
            ..TensorFields::default()
        };
        let start = self.mark();
        let mut inferred = false;
        let mut seen = Vec::new();
        if self.eat("{") {
            self.list("}", |cursor| {
                let at = cursor.mark();
                let option = cursor.word().unwrap_or_default();
                // The two ways to give the strides exclude each other.
                let field = if option == "strides" { "stride_properties" } else { option };
                if seen.contains(&field) {
                    return Err(at.error(format_args!("{field} is already given")));
                }
                seen.push(field);
                cursor.expect("=")?;
                match option {
                    "device" => fields.device = cursor.unknown_or(Self::device)?,
                    "strides" => fields.stride_properties = cursor.strides(&fields.sizes)?,
                    "stride_properties" => fields.stride_properties = cursor.stride_properties()?,
                    "requires_grad" => fields.requires_grad = cursor.unknown_or(Self::flag)?,
                    "undefined" => fields.undefined = cursor.unknown_or(Self::flag)?,
                    "inferred" => inferred = cursor.flag()?,
                    _ => return Err(at.error("expected an option such as device or strides")),
                }
                Ok(())
            })?;
        }
        match inferred {
            false => start.blame(TensorType::new(fields)),
            true if fields == TensorFields::default() => Ok(TensorType::get_inferred()),
            true => Err(start.error("only the type of every defined tensor can be inferred")),
        }
    }

    /// Reads the name of a dtype.
    pub fn dtype(&mut self) -> Parsed<DType> {
        let start = self.mark();
        start
            .blame(self.word().and_then(DType::from_name).ok_or("expected a dtype such as float32"))
    }

    fn shape(&mut self, dim: &mut DimRule<'_, Self>) -> Parsed<SymbolicShape> {
        let start = self.mark();
        self.expect("[")?;
        if self.eat("...") {
            return self.expect("]").map(|()| SymbolicShape::unranked());
        }
        let sizes = self.list("]", dim)?;
        start.blame(SymbolicShape::from_symbols(sizes))
    }

    fn dim(&mut self) -> Parsed<ShapeSymbol> {
        let start = self.mark();
        let size = self.size()?;
        // Elsewhere these mean any size. As names, they would make `[None, None]` a square.
        if size.as_symbol().is_some_and(|name| matches!(&*name.to_string(), "None" | "_")) {
            return Err(start.error("for any size, write `?`"));
        }
        start.blame(ShapeSymbol::new(size))
    }

    fn device(&mut self) -> Parsed<Device> {
        let start = self.mark();
        let kind = self.word().unwrap_or_default();
        let index = self.eat(":").then(|| self.integer()).transpose()?;
        start.blame(Device::new(kind, index))
    }

    fn flag(&mut self) -> Parsed<bool> {
        let start = self.mark();
        match self.word() {
            Some("True") => Ok(true),
            Some("False") => Ok(false),
            _ => Err(start.error("expected True or False")),
        }
    }

    /// Reads strides, and returns the properties of a real tensor that has them.
    fn strides(&mut self, shape: &SymbolicShape) -> Parsed<VaryingShape<Stride>> {
        let start = self.mark();
        self.expect("[")?;
        let strides = self.list("]", Self::integer)?;
        let sizes = shape.static_sizes().concrete_sizes();
        let sizes = start.blame(sizes.ok_or(Error::NeedsStaticSizes("giving strides")))?;
        let layout = start.blame(Layout::new(&sizes, &strides, 1))?;
        start.blame(VaryingShape::new(layout.properties(layout.is_contiguous()).map(Some)))
    }

    fn stride_properties(&mut self) -> Parsed<VaryingShape<Stride>> {
        let start = self.mark();
        self.expect("[")?;
        let entries = self.list("]", |cursor| cursor.unknown_or(Self::stride_property))?;
        start.blame(VaryingShape::new(entries))
    }

    fn stride_property(&mut self) -> Parsed<Stride> {
        self.expect("(")?;
        let stride_index = self.unknown_or(Self::integer)?;
        self.expect(",")?;
        let contiguous = self.unknown_or(Self::flag)?;
        self.expect(",")?;
        let stride = self.unknown_or(Self::integer)?;
        self.expect(")")?;
        Ok(Stride { stride_index, contiguous, stride })
    }
}

/// Reads a type such as `float32[batch, 2*n+1]`: on the CPU, unless an option says otherwise.
impl FromStr for TensorType {
    type Err = ParseError;

    fn from_str(text: &str) -> Parsed<Self> {
        Cursor::read_all(text, |cursor| cursor.tensor_type(&mut Cursor::dim))
    }
}
