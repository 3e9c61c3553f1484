"""Connected-component labeling on runs of voxels along rows. An organ has far fewer runs than voxels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wormtrail.core.geometry.arrays import FloatArray, IntArray, Mask


@dataclass(frozen=True, eq=False)
class ConnectedComponents:
    """The components of a [slice, row, column] mask, indexed from 0 in the order of their first voxels."""

    count: int
    _padded_shape: tuple[int, ...]
    _run_bounds: IntArray
    """(run_count, 2) start and stop of each run, as flat indices into the mask padded by one voxel."""
    _run_components: IntArray

    @classmethod
    def from_mask(cls, mask: Mask, *, connect_diagonals: bool = False) -> Self:
        """Connect voxels that share a face, and with `connect_diagonals` also an edge or a corner."""
        from scipy.sparse import csgraph, csr_array  # slow to import

        padded = np.pad(mask, 1)
        flat, (_, row_count, row_stride) = padded.ravel(), padded.shape
        run_bounds = (np.flatnonzero(flat[1:] != flat[:-1]) + 1).reshape(-1, 2)
        starts, stops = run_bounds.T.copy()
        row_offsets = (1, row_count - 1, row_count, row_count + 1) if connect_diagonals else (1, row_count)
        graph = csr_array((len(starts), len(starts)))
        for row_offset in row_offsets:
            # The runs that touch a run on a later row are consecutive.
            first_runs = np.searchsorted(stops, starts + (row_offset * row_stride + 1 - connect_diagonals))
            stop_runs = np.searchsorted(starts, stops + (row_offset * row_stride + connect_diagonals))
            edge_counts = stop_runs - first_runs
            edge_offsets = np.cumulative_sum(edge_counts, include_initial=True)
            targets = np.arange(edge_offsets[-1]) + (first_runs - edge_offsets[:-1]).repeat(edge_counts)
            graph += csr_array((np.ones(len(targets)), targets, edge_offsets), graph.shape)
        count, run_components = csgraph.connected_components(graph, directed=False)
        return cls(int(count), padded.shape, run_bounds, run_components)

    def compute_sizes(self, slice_weights: FloatArray) -> FloatArray:
        """Return the size of each component, in which a voxel has the weight of its slice."""
        starts, stops = self._run_bounds.T
        slice_indices = starts // (self._padded_shape[1] * self._padded_shape[2]) - 1
        run_sizes = (stops - starts) * slice_weights[slice_indices]
        return np.bincount(self._run_components, run_sizes, self.count).astype(np.float64)

    def find_components(self, voxel_indices: IntArray) -> IntArray:
        """Return the components of those (n, 3) [slice, row, column] `voxel_indices` that are in the mask."""
        flat_indices = np.ravel_multi_index(tuple(voxel_indices.T + 1), self._padded_shape)
        bound_counts = np.searchsorted(self._run_bounds.ravel(), flat_indices, side="right")
        return self._run_components[bound_counts[bound_counts % 2 == 1] // 2]

    def render_values(self, component_values: NDArray[Any]) -> NDArray[Any]:
        """Return an array of the mask's shape with the value of each voxel's component, and 0 outside."""
        values = np.zeros(self._run_bounds.size + 1, component_values.dtype)
        values[1::2] = component_values[self._run_components]
        lengths = np.diff(self._run_bounds.ravel(), prepend=0, append=np.prod(self._padded_shape))
        return values.repeat(lengths).reshape(self._padded_shape)[1:-1, 1:-1, 1:-1]
