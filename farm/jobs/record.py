"""`save_workload` and `--report` for a user's job."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from farm.files import AnyPath
from farm.pools import Dispatcher
lazy from farm.jobs.report import write_report
lazy from farm.model.recording import recording


@contextmanager
def recorded(
    pool: Dispatcher, name: str, workload: AnyPath | None = None, report: AnyPath | None = None
) -> Iterator[None]:
    """Record what runs on `pool` in the block, and write the files that are named at its end."""
    if not (workload or report):
        yield
        return

    # An endless imap ends when it is closed, and that is no failure.
    with recording(pool) as record, suppress(GeneratorExit):
        yield
    if workload:
        record.workload(name).save(workload)
    if report:
        write_report(report, name, record, pool)
