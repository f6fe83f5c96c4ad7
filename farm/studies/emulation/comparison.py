"""An emulation beside its simulation: as figures, as text, as a trace, and on a page."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from farm.files import AnyPath
from farm.model.simulation import Simulation
from farm.model.timeline import SPAN, Timeline
from farm.model.units import show_seconds
from farm.report.tables import Rows, print_table
from farm.report.trace import write_trace
from farm.studies.emulation.run import Emulation
lazy from farm.report import network_plot, page, timeline_plot
lazy from farm.report.page import Section

_LINKS_PROCESS = 3  # in a trace, after the two timelines


@dataclass(frozen=True)
class Comparison:
    model: Simulation
    emulation: Emulation

    @property
    def modelled_s(self) -> float:
        """The emulated time, in modelled seconds."""
        return self.emulation.farm_s / self.emulation.scale

    @property
    def difference(self) -> float:
        return self.modelled_s / self.model.farm_s - 1

    def summary(self) -> dict[str, Any]:
        """The figures as plain data, as `--json` prints them."""
        own = ("scale", "farm_s", "baseline_s", "speedup")
        return {name: getattr(self.emulation, name) for name in own} | {
            "difference": self.difference,
            "phases": self._phases(),
            "links": self._links(),
        }

    def print(self) -> None:
        print()
        print_table(
            self._phase_rows(), f"Emulated hop by hop on {len(self.emulation.parents)} ranks"
        )
        print(f"\n{self._verdict()}")

    def write_trace(self, path: AnyPath) -> None:
        write_trace(path, self._timeline(), self.model, more=self._link_events())

    def sections(self) -> list[Section]:
        """What a report gains."""

        timelines = {"Emulated": self._timeline(), "Modelled": self.model.timeline()}
        seconds = max(timeline.seconds for timeline in timelines.values())
        busy = np.array([0, *(link["busy_s"] for link in self._links())])
        figures = {
            "Ranks": str(len(busy)),
            "Real time": show_seconds(self.emulation.farm_s),
            "Speed-up": f"{self.emulation.speedup:.2f}",
            "From the model": f"{self.difference:+z.1%}",
        }
        return [
            page.Facts("Emulated hop by hop", figures, self._verdict()),
            *(
                page.Plot(f"{name} timeline", timeline_plot.timeline_plot(timeline, seconds))
                for name, timeline in timelines.items()
            ),
            page.Table("Emulated phases", self._phase_rows()),
            page.Plot(
                "Emulated link load",
                network_plot.network_plot(self.model.topology, busy / self.modelled_s),
            ),
            page.Table(
                "Emulated links",
                self._link_rows(),
                "Bytes are counted as packets cross, in the modelled machine's formats and with "
                "headers. Down is away from the master.",
            ),
        ]

    def _timeline(self) -> Timeline:
        """What the ranks recorded, by their time stamps."""
        record, topology = self.emulation.record, self.model.topology
        spans = np.array([tuple(span) for log in record.logs for span in log.spans], SPAN)
        spans = spans[np.argsort(spans["start"], kind="stable")]
        parts = np.split(spans, np.searchsorted(spans["start"], record.ends[:-1]))
        phases = [
            (phase["name"], phase["start_s"], phase["seconds"], part)
            for phase, part in zip(self._phases(), parts, strict=True)
        ]
        title = f"{self.model.workload.name}, emulated on {topology.name}"
        return Timeline(
            title, topology.network.names[: topology.workers + 1], record.ends[-1], phases
        )

    def _verdict(self) -> str:
        emulation = self.emulation
        return (
            f"Emulated speed-up {emulation.speedup:.2f}: the farm took {emulation.farm_s:.2f} real "
            f"seconds at scale {emulation.scale:g}, which stand for {show_seconds(self.modelled_s)}"
            f" ({self.difference:+z.1%} from the model)."
        )

    def _phases(self) -> list[dict[str, Any]]:
        bounds = pairwise([0.0, *self.emulation.record.ends])
        return [
            {"name": phase.name, "start_s": start, "seconds": end - start}
            for phase, (start, end) in zip(self.model.phases, bounds, strict=True)
        ]

    def _phase_rows(self) -> Rows:
        totals: dict[str, list[float]] = {}
        for modelled, measured in zip(self.model.phases, self._phases(), strict=True):
            total = totals.setdefault(modelled.name, [0.0, 0.0])
            total[0] += measured["seconds"]
            total[1] += modelled.seconds
        return [
            {"phase": name, "emulated": show_seconds(ours), "modelled": show_seconds(theirs)}
            for name, (ours, theirs) in totals.items()
        ]

    def _links(self) -> list[dict[str, Any]]:
        rows, model = [], self.model
        modelled_busy = (model.link_load * model.farm_s).tolist()
        for node in range(1, len(modelled_busy)):
            down, up = self.emulation.traffic(node)
            rows.append(
                {
                    "link": model.topology.network.link_name(node),
                    "bytes_down": round(down.bytes),
                    "bytes_up": round(up.bytes),
                    "busy_s": self.emulation.link_busy(node),
                    "modelled_bytes_down": round(model.link_bytes[node, 0]),
                    "modelled_bytes_up": round(model.link_bytes[node, 1]),
                    "modelled_busy_s": modelled_busy[node],
                    "real_bytes": down.real_bytes + up.real_bytes,
                }
            )
        return rows

    def _link_events(self) -> Iterator[dict[str, Any]]:
        """A track of a trace for each link, with one event that holds its totals."""
        label, seconds = {"ph": "M", "pid": _LINKS_PROCESS}, self.emulation.record.ends[-1]
        yield label | {"name": "process_name", "args": {"name": "emulated links"}}
        for track, link in enumerate(self._links(), 1):
            yield label | {"name": "thread_name", "tid": track, "args": {"name": link["link"]}}
            name = (
                f"{link['bytes_down']:,} B down, {link['bytes_up']:,} B up, "
                f"busy for {show_seconds(link['busy_s'])}"
            )
            span = {"ph": "X", "pid": _LINKS_PROCESS, "tid": track, "ts": 0, "dur": seconds * 1e6}
            yield span | {"name": name, "args": link}

    def _link_rows(self) -> Rows:
        return [
            {
                "link": link["link"],
                "bytes down": f"{link['bytes_down']:,}",
                "modelled down": f"{link['modelled_bytes_down']:,}",
                "bytes up": f"{link['bytes_up']:,}",
                "modelled up": f"{link['modelled_bytes_up']:,}",
                "busy": show_seconds(link["busy_s"]),
                "modelled busy": show_seconds(link["modelled_busy_s"]),
            }
            for link in self._links()
        ]
