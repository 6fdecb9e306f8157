"""Families of dtypes. A type checker takes each for `Annotated`, and sees the array's class."""

from typing import TYPE_CHECKING

from anyshape._base.contracts.annotations import family

if TYPE_CHECKING:
    from typing import Annotated as BFloat16
    from typing import Annotated as Bool
    from typing import Annotated as Complex
    from typing import Annotated as Complex64
    from typing import Annotated as Complex128
    from typing import Annotated as Float
    from typing import Annotated as Float16
    from typing import Annotated as Float32
    from typing import Annotated as Float64
    from typing import Annotated as Inexact
    from typing import Annotated as Int
    from typing import Annotated as Int8
    from typing import Annotated as Int16
    from typing import Annotated as Int32
    from typing import Annotated as Int64
    from typing import Annotated as Integer
    from typing import Annotated as Num
    from typing import Annotated as Real
    from typing import Annotated as Shaped
    from typing import Annotated as UInt
    from typing import Annotated as UInt8
    from typing import Annotated as UInt16
    from typing import Annotated as UInt32
    from typing import Annotated as UInt64
else:
    Shaped = family("Shaped", "")
    Num = family("Num", "int", "uint", "float", "bfloat", "complex")
    Real = family("Real", "int", "uint", "float", "bfloat")
    Inexact = family("Inexact", "float", "bfloat", "complex")
    Integer = family("Integer", "int", "uint")
    Bool = family("Bool", "bool")
    Int = family("Int", "int")
    UInt = family("UInt", "uint")
    Float = family("Float", "float", "bfloat")
    Complex = family("Complex", "complex")
    Int8 = family("Int8", "int8")
    Int16 = family("Int16", "int16")
    Int32 = family("Int32", "int32")
    Int64 = family("Int64", "int64")
    UInt8 = family("UInt8", "uint8")
    UInt16 = family("UInt16", "uint16")
    UInt32 = family("UInt32", "uint32")
    UInt64 = family("UInt64", "uint64")
    BFloat16 = family("BFloat16", "bfloat16")
    Float16 = family("Float16", "float16")
    Float32 = family("Float32", "float32")
    Float64 = family("Float64", "float64")
    Complex64 = family("Complex64", "complex64")
    Complex128 = family("Complex128", "complex128")

__all__ = [
    "BFloat16",
    "Bool",
    "Complex",
    "Complex64",
    "Complex128",
    "Float",
    "Float16",
    "Float32",
    "Float64",
    "Inexact",
    "Int",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "Integer",
    "Num",
    "Real",
    "Shaped",
    "UInt",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
]
