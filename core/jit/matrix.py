"""A register-tiled float32 matrix product for the small matrices of the networks.

OpenBLAS packs both operands on each call. At a few hundred rows and columns, that can make it several
times slower than this kernel.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from wormtrail.core.jit.compiler import compile_kernel

# 6 x 16 accumulators occupy 12 of the 16 vector registers of AVX2.
_TILE_ROW_COUNT = 6
_TILE_COLUMN_COUNT = 16


def multiply_matrices(left: NDArray[np.float32], right: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the C-contiguous `left @ right` of two 2D float32 arrays of any strides."""
    if len(left) < _TILE_ROW_COUNT or right.shape[1] < _TILE_COLUMN_COUNT or left.shape[1] != len(right):
        return left @ right
    if left.flags.f_contiguous:
        return _multiply_tiles(left.T, np.ascontiguousarray(right), True)
    return _multiply_tiles(np.ascontiguousarray(left), np.ascontiguousarray(right), False)


@compile_kernel
def _multiply_tiles(
    left: NDArray[np.float32], right: NDArray[np.float32], is_left_transposed: bool
) -> NDArray[np.float32]:
    inner_count, column_count = right.shape
    row_count = left.shape[1] if is_left_transposed else left.shape[0]
    row_stride, inner_stride = (1, row_count) if is_left_transposed else (inner_count, 1)
    result = np.empty((row_count, column_count), np.float32)
    # The last tile on each axis overlaps its predecessor, so that every tile is complete.
    for tile_row in range(0, row_count, _TILE_ROW_COUNT):
        row = min(tile_row, row_count - _TILE_ROW_COUNT)
        for tile_column in range(0, column_count, _TILE_COLUMN_COUNT):
            column = min(tile_column, column_count - _TILE_COLUMN_COUNT)
            _multiply_tile(  # type: ignore[call-arg]  # numba supplies `typing_context`.
                left, right, result, row, column, row_stride, inner_stride, inner_count, column_count
            )
    return result


@intrinsic
def _multiply_tile(
    typing_context: Any,
    left: Any,
    right: Any,
    result: Any,
    row: Any,
    column: Any,
    row_stride: Any,
    inner_stride: Any,
    inner_count: Any,
    column_count: Any,
) -> tuple[Any, Any]:
    """Write the tile of `result` at `row` and `column`. The strides are those of `left`, in elements.

    It emits LLVM vector instructions, because the loop vectorizer does not keep a tile in registers.
    """
    return types.void(left, right, result, *[types.intp] * 6), _emit_tile_product


def _emit_tile_product(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> None:
    left, right, result = (
        context.make_array(array_type)(context, builder, array).data
        for array_type, array in zip(signature.args[:3], arguments, strict=False)
    )
    first_row, column, row_stride, inner_stride, inner_count, column_count = arguments[3:]
    vector_type = ir.VectorType(ir.FloatType(), _TILE_COLUMN_COUNT)
    broadcast_mask = ir.VectorType(ir.IntType(32), _TILE_COLUMN_COUNT)(None)

    def get_vector_pointer(matrix: Any, row: Any) -> Any:
        offset = builder.add(builder.mul(row, column_count), column)
        return builder.bitcast(builder.gep(matrix, [offset]), vector_type.as_pointer())

    rows = [builder.add(first_row, first_row.type(offset)) for offset in range(_TILE_ROW_COUNT)]
    accumulators = [cgutils.alloca_once_value(builder, vector_type(None)) for _ in rows]
    with cgutils.for_range(builder, inner_count) as loop:
        vector = builder.load(get_vector_pointer(right, loop.index), align=4)
        for row, accumulator in zip(rows, accumulators, strict=True):
            offset = builder.add(builder.mul(row, row_stride), builder.mul(loop.index, inner_stride))
            scalar = builder.load(builder.gep(left, [offset]))
            factor = builder.insert_element(vector_type(None), scalar, ir.IntType(32)(0))
            factor = builder.shuffle_vector(factor, factor, broadcast_mask)
            product = builder.fmul(factor, vector, flags=["contract"])
            builder.store(builder.fadd(builder.load(accumulator), product, flags=["contract"]), accumulator)
    for row, accumulator in zip(rows, accumulators, strict=True):
        builder.store(builder.load(accumulator), get_vector_pointer(result, row), align=4)
