"""What `farm.simulate` and `farm.sweep` return: results that can show and save themselves."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from farm.files import AnyPath
from farm.model.limits import check_timeline
from farm.model.simulation import FIGURES, Simulation, best_value
from farm.report import terminal
from farm.report.tables import text_table
from farm.report.trace import write_trace
lazy from farm.report import model_page

_ROWS_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Result(Simulation):
    """One modelled farm."""

    parameters: dict[str, Any]

    @classmethod
    def of(cls, simulation: Simulation, parameters: dict[str, Any]) -> Result:
        own = {field.name: getattr(simulation, field.name) for field in fields(simulation)}
        return cls(**own, parameters=parameters)

    def rows(self) -> list[dict[str, Any]]:
        """One row of the parameters and figures, as `Sweep.rows` gives for each point."""
        return self._as_sweep().rows()

    def save_report(self, path: AnyPath) -> None:
        """Write one self-contained HTML page."""
        self._as_sweep().save_report(path)

    def save_trace(self, path: AnyPath) -> None:
        """Write the timeline as a Chrome trace, for Perfetto."""
        check_timeline(self.workload, self.topology)
        write_trace(path, self)

    def _repr_html_(self) -> str:
        return self._as_sweep()._repr_html_()

    def _as_sweep(self) -> Sweep:
        return Sweep([SweepPoint(self.parameters, self)])


@dataclass(frozen=True, repr=False)
class SweepPoint:
    """All its `parameters` are in seconds, bytes and bytes per second."""

    parameters: dict[str, Any]
    simulation: Result
    chosen: bool | None = None
    """Whether it is the point with the fewest workers that meets the deadline, if there is one."""

    def row(self) -> dict[str, Any]:
        """The parameters and the figures as plain data. What is unlimited is None."""
        row = {key: None if value == math.inf else value for key, value in self.parameters.items()}
        row |= {name: getattr(self.simulation, name) for name in FIGURES}
        row["fitted"] = self.simulation.topology.fitted
        return row if self.chosen is None else row | {"chosen": self.chosen}

    def __repr__(self) -> str:
        return repr(self.simulation)


class Sweep(list[SweepPoint]):
    """The points of a sweep, in order."""

    def __init__(
        self, points: Iterable[SweepPoint], deadline: float | None = None, notes: Sequence[str] = ()
    ) -> None:
        super().__init__(points)
        self.deadline, self.notes = deadline, notes
        if deadline is not None:
            in_time = [point for point in self if point.simulation.meets(deadline)]
            fewest = min(in_time, key=_workers_then_time, default=None)
            self[:] = [replace(point, chosen=point is fewest) for point in self]

    @property
    def chosen(self) -> SweepPoint | None:
        """The point with the fewest workers that meets the deadline in 95% of its repeats."""
        return next((point for point in self if point.chosen), None)

    @property
    def recommended(self) -> SweepPoint:
        """The fastest point that costs at most 25% more core-hours than the cheapest."""
        best = best_value([point.simulation for point in self])
        return next(point for point in self if point.simulation is best)

    @property
    def shown(self) -> SweepPoint:
        """The point whose details a report and a trace show."""
        if self.deadline is None:
            return self.recommended
        return self.chosen or min(self, key=lambda point: point.simulation.farm_s_high)

    @property
    def swept(self) -> list[str]:
        """The parameters that tell the points apart, without those that follow from others."""
        swept: list[str] = []
        distinct = 1
        varying = [key for key in self[0].parameters if len({p.parameters[key] for p in self}) > 1]
        # A search for a deadline tries other numbers of workers for each of the other values.
        for key in sorted(varying, key=lambda key: key == "workers" and self.deadline is not None):
            combinations = {tuple(point.parameters[k] for k in (*swept, key)) for point in self}
            if len(combinations) > distinct:
                swept.append(key)
                distinct = len(combinations)
        return swept

    def rows(self) -> list[dict[str, Any]]:
        """Plain rows, as `--json` prints them. `pandas.DataFrame` takes them as they are."""
        return [point.row() for point in self]

    def advice(self) -> str:
        """A sentence on which point to choose."""
        return terminal.advice(self)

    def save_report(self, path: AnyPath) -> None:
        """Write one self-contained HTML page."""
        model_page.write_sweep_page(path, self)

    def save_trace(self, path: AnyPath) -> None:
        """Write the timeline of the point `shown` as a Chrome trace."""
        self.shown.simulation.save_trace(path)

    def __repr__(self) -> str:
        if not self:
            return "[]"
        table = text_table(terminal.sweep_rows(self[:_ROWS_SHOWN], self))
        return table + (f"\n... {len(self):,} points in all" if len(self) > _ROWS_SHOWN else "")

    def _repr_html_(self) -> str:
        return model_page.notebook_view(self)


def _workers_then_time(point: SweepPoint) -> tuple[int, float]:
    return point.simulation.topology.workers, point.simulation.farm_s
