//! The two printed forms of a tensor type: our notation, which parses back, and PyTorch's.

use std::fmt;

use super::TensorType;
use crate::layout::Layout;
use crate::notation::{list, or_else};
use crate::shape::torch_size;
use crate::{DType, Device, Stride, SymInt};

pub(super) fn flag(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}

pub(super) fn stride_property(property: Stride) -> String {
    let index = or_else(property.stride_index, "?");
    let contiguous = or_else(property.contiguous.map(flag), "?");
    format!("({index}, {contiguous}, {})", or_else(property.stride, "?"))
}

impl TensorType {
    /// PyTorch's form, such as `Float(2, *, device=cpu)`. With `symbols`, a `*` is `SS(..)`.
    pub fn torch_str(&self, symbols: bool) -> String {
        let fields = self.fields();
        let size = |size: &SymInt| match symbols {
            true => torch_size(size),
            false => or_else(size.as_const(), "*"),
        };
        let mut items: Vec<_> = self.dims().unwrap_or(&[]).iter().map(size).collect();
        let strides = self.strides().concrete_sizes().filter(|_| !items.is_empty());
        items.extend(strides.map(|strides| format!("strides=[{}]", list(strides))));
        items
            .extend(fields.requires_grad.map(|value| format!("requires_grad={}", u8::from(value))));
        items.extend(fields.device.map(|device| format!("device={device}")));

        let mut text = fields.scalar_type.map_or("", DType::torch_name).to_owned();
        if text.is_empty() || self.dim().is_none() {
            text += "Tensor";
        }
        if self.dim().is_some() || !items.is_empty() {
            text += &format!("({})", list(items));
        }
        if fields.undefined == Some(true) {
            text += "[Undefined]";
        }
        text
    }

    /// Its strides, if its properties are just those of a real tensor that has them.
    fn plain_strides(&self) -> Option<Vec<i64>> {
        let (sizes, strides) = (self.sizes().concrete_sizes()?, self.strides().concrete_sizes()?);
        let layout = Layout::new(&sizes, &strides, 1).ok()?;
        let properties = self.fields.stride_properties.entries()?.iter().copied();
        layout.properties(layout.is_contiguous()).map(Some).eq(properties).then_some(strides)
    }
}

/// Our notation: `float32[batch, 3]`, then in braces whatever a plain array's type would not say.
impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self.fields();
        write!(f, "{}{}", or_else(fields.scalar_type, "?"), fields.sizes.notation())?;
        let mut options = Vec::new();
        if fields.device != Some(Device::CPU) {
            options.push(format!("device={}", or_else(fields.device, "?")));
        }
        if let Some(strides) = self.plain_strides() {
            options.push(format!("strides=[{}]", list(strides)));
        } else if let Some(properties) = fields.stride_properties.entries() {
            let entries = properties.iter().map(|entry| or_else(entry.map(stride_property), "?"));
            options.push(format!("stride_properties=[{}]", list(entries)));
        }
        options.extend(fields.requires_grad.map(|value| format!("requires_grad={}", flag(value))));
        if fields.undefined != Some(false) {
            options.push(format!("undefined={}", or_else(fields.undefined.map(flag), "?")));
        }
        if self.inferred {
            options.push("inferred=True".into());
        }
        if options.is_empty() { Ok(()) } else { write!(f, "{{{}}}", list(options)) }
    }
}

impl fmt::Debug for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
