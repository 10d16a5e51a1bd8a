"""The linear programme behind both the prices of resources and the lower bound."""

import highspy
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Cover:
    """The cheapest fractional set of nodes that meets a demand. `supply` has a column for each offer."""

    def __init__(self, costs: Floats, supply: Floats) -> None:
        self._costs, self._supply = costs, supply
        # Bytes and GPUs differ by twelve orders of magnitude, more than the solver's tolerances bear.
        largest = supply.max(axis=1)
        self._usable = largest > 0
        self._scale = np.where(self._usable, largest, 1.0)
        rows, columns = supply.shape
        self._rows = np.arange(rows, dtype=np.int32)
        self._no_ceiling = np.full(rows, np.inf)
        programme = highspy.HighsLp()
        programme.num_row_, programme.num_col_ = rows, columns
        programme.col_cost_ = costs
        programme.col_lower_, programme.col_upper_ = np.zeros(columns), np.full(columns, np.inf)
        programme.row_lower_, programme.row_upper_ = np.zeros(rows), self._no_ceiling
        scaled = (supply / self._scale[:, None]).T
        in_column, in_row = np.nonzero(scaled)
        programme.a_matrix_.start_ = np.searchsorted(in_column, np.arange(columns + 1))
        programme.a_matrix_.index_ = in_row
        programme.a_matrix_.value_ = scaled[in_column, in_row]
        self._solver = highspy.Highs()
        for option, value in (
            ("output_flag", False),
            ("threads", 1),
            ("presolve", "off"),
            ("solver", "simplex"),
        ):
            self._solver.setOptionValue(option, value)
        self._solver.passModel(programme)

    def solve(self, demand: Floats) -> tuple[Floats, Floats]:
        """Return how many of each node to take, and what a unit of each row is worth.

        No node's supply is worth more than it costs, so the demand's worth is always a valid bound.
        """
        floors = np.where(self._usable, demand / self._scale, 0.0)
        self._solver.changeRowsBounds(len(self._rows), self._rows, floors, self._no_ceiling)
        self._solver.run()
        solution = self._solver.getSolution()
        worth = np.maximum(np.nan_to_num(np.array(solution.row_dual)), 0.0) / self._scale
        supplied = worth @ self._supply
        over = supplied > self._costs
        if over.any():
            worth *= (self._costs[over] / supplied[over]).min()
        return np.array(solution.col_value), worth
