"""The types of a tensor's elements."""

import enum

__all__ = ["DType", "boolean", "uint8", "int8", "int16", "int32", "int64"]
__all__ += ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]


class DType(enum.StrEnum):
    """An element type. Its name as a plain text, such as "float32", does as well."""

    # In the order of the C API's numbers.
    boolean = "bool"
    uint8 = "uint8"
    int32 = "int32"
    int64 = "int64"
    float16 = "float16"
    bfloat16 = "bfloat16"
    float32 = "float32"
    float64 = "float64"
    int8 = "int8"
    int16 = "int16"
    complex64 = "complex64"
    complex128 = "complex128"

    @property
    def is_floating_point(self) -> bool:
        return "float" in self

    def __repr__(self) -> str:
        return f"topcell.{self.name}"


BY_NUMBER = tuple(DType.__members__.values())
boolean, uint8, int32, int64, float16, bfloat16, float32, float64, int8, int16, complex64, complex128 = BY_NUMBER


def number_of(dtype: str) -> int:
    if dtype not in BY_NUMBER:
        raise TypeError(f"a tensor cannot hold {dtype}; its dtypes are {', '.join(DType)}")
    return BY_NUMBER.index(dtype)
