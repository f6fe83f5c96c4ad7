"""The reproduction of both papers as tables with their verdicts."""

from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from farm.model.units import show_rate, show_seconds
from farm.report.tables import Rows, show


class Finding(NamedTuple):
    title: str
    rows: Rows
    note: str


def findings(study: Mapping[str, Any]) -> list[Finding]:
    """What `farm paper` found, from its JSON document."""
    speed_up = [*_speed_up(study["speedup"]), _links(study["links"])]
    return [_table_one(study), *speed_up, _sequence(study["sequence"])]


def _table_one(study: Mapping[str, Any]) -> Finding:
    rows = [
        {
            "method": row["method"],
            "MSE": _with_spread(row, "mse", 1),
            "SNR, dB": _with_spread(row, "snr_db", 2),
            "paper's MSE": row["paper_mse"],
            "paper's SNR": row["paper_snr_db"],
        }
        for row in study["table1"]
    ]
    ranking = study["ranking"]
    holds = "holds" if ranking["measured"] == ranking["paper"] else "does not hold"
    note = (
        f"Mean ± standard deviation over seeds: {study['seeds']}. The paper's figures are for its "
        "own image, probably Baboon, and it prints SNR with the other sign. "
        f"Its ranking {holds} here under fair conditions. From the best: "
        f"{'; '.join(ranking['measured'])}. A single layer sees the same pixels and loses nothing "
        "to a merge that ignores how many pixels a class holds. The paper's LBG error is far "
        f"too high for 256 colours: here {study['lbg_colors_at_papers_error']} beat it. "
        "'As printed' starts from random points of the RGB cube, moves the winner alone, and keeps "
        "the second layer's misprints."
    )
    return Finding(f"Table 1, on {study['image']}", rows, note)


def _with_spread(row: Mapping[str, Any], key: str, digits: int) -> str | None:
    mean, spread = row[key], row[f"{key}_spread"]
    if mean is None:
        return None
    return f"{mean:.{digits}f}" + ("" if spread is None else f" ± {spread:.{digits}f}")


def _speed_up(tables: Mapping[str, Rows]) -> list[Finding]:
    def timed(rows: Rows) -> Rows:
        names = {"farm_s": "time", "speedup": "speed-up"}
        return [
            {names.get(k, k): show_seconds(v) if k == "farm_s" else v for k, v in row.items()}
            for row in rows
        ]

    speedups = {row["topology"]: row["speedup"] for row in tables["machines"]}
    plausible = [row["speedup"] for row in tables["parameters"]]
    return [
        Finding(
            "The speed-up, modelled",
            timed(tables["machines"]),
            "The paper measured 3 under Helios. Reaching it here is a fit, not a validation: the "
            "links cost almost nothing, and the fitted overhead per message makes the difference. "
            "The paper expected much more from occam; the model gives "
            f"{speedups['t800-occam'] / speedups['t800-helios'] - 1:.0%} more, because the second "
            "layer is serial.",
        ),
        Finding(
            "Modelled speed-up under the readings that the paper leaves open",
            _pivot(
                tables["readings"],
                lambda row: {"topology": row["topology"], "reading": row["reading"]},
                lambda row: f"{row['baseline_passes']} passes",
                "speedup",
            ),
            "The passes are those of the single-layer LVQ. The first reading, at 4, is ours.",
        ),
        Finding(
            "Modelled speed-up of t800-helios over its plausible parameters",
            _pivot(
                tables["parameters"],
                lambda row: {"operation": show_seconds(row["operation_time"])},
                lambda row: f"overhead {show_seconds(row['overhead'])}",
                "speedup",
            ),
            f"Without the fit, anything from {show(min(plausible))} to {show(max(plausible))}.",
        ),
        Finding(
            "Beyond the paper, modelled on the same t800-helios",
            timed(tables["beyond"]),
            "The gain needs both: one message per task, and a farmed, count-weighted second layer. "
            "Table 1 has the weighted merge's error.",
        ),
    ]


def _links(study: Mapping[str, Any]) -> Finding:
    rows = [
        {
            "merge": row["merge"],
            "wiring": row["shape"],
            "workers": row["workers"],
            "speed-up with free links": row["free_links"],
            "bandwidth below": _rounded(row["bandwidth_limit"], show_rate),
            "latency above": _rounded(row["latency_limit"], show_seconds),
        }
        for row in study["rows"]
    ]
    note = (
        "On t800-helios with one message per task, changing the bandwidth or the latency alone. "
        f"A T800's own links have {show_rate(study['bandwidth'][0])} and "
        f"{show_seconds(study['latency'][0])}. The hypercube's 15 workers need two rounds for the "
        "16 batches."
    )
    return Finding(
        f"Where links start to cost {study['loss']:.0%} of the modelled speed-up", rows, note
    )


def _rounded(value: float | None, with_unit: Callable[[float], str]) -> str | None:
    return None if value is None else with_unit(float(f"{value:.2g}"))


def _sequence(study: Mapping[str, Any]) -> Finding:
    rows = _pivot(
        study["som"],
        lambda row: (
            {key: row[key] for key in ("samples", "radius")} | {"shrink": f"{row['shrink']:g}"}
        ),
        lambda row: f"{row['start']} start",
        "ratio",
    )
    note = (
        "Mean MSE as a multiple of that of minimum variance run on each frame. Keeping the first "
        f"frame's palette gives {show(study['minvar_first_frame']['ratio'])}."
    )
    title = (
        f"The one-pass SOM, {study['colors']} colours, {study['frames']} frames of {study['name']}"
    )
    return Finding(title, rows, note)


def _pivot(
    rows: Rows, heading: Callable[[Any], dict[str, Any]], column: Callable[[Any], str], value: str
) -> Rows:
    return [
        start | {column(row): row[value] for row in group}
        for start, group in groupby(rows, heading)
    ]
