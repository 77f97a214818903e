"""Spreads proofs over several workers."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from queue import SimpleQueue

from scellis.proofs.examiner import Examiner
from scellis.proofs.jobs import Job
from scellis.proofs.receipts import Obligation, Receipt


def examine_all(
    examiners: Sequence[Examiner], jobs: Mapping[Obligation, Job], deadline: float
) -> Iterator[Receipt]:
    """Receipts as they are earned. Each job is seeded by itself, so who runs it changes nothing."""
    if len(examiners) == 1:
        yield from (examiners[0].examine(*each, deadline) for each in jobs.items())
        return
    idle: SimpleQueue[Examiner] = SimpleQueue()
    for examiner in examiners:
        idle.put(examiner)

    def examine(obligation: Obligation) -> Receipt:
        examiner = idle.get()
        try:
            return examiner.examine(obligation, jobs[obligation], deadline)
        finally:
            idle.put(examiner)

    with ThreadPoolExecutor(len(examiners)) as threads:
        try:
            # A copy of the context carries the caller's `time_limit` along.
            begun = [threads.submit(copy_context().run, examine, each) for each in jobs]
            yield from (each.result() for each in as_completed(begun))
        except BaseException:
            threads.shutdown(wait=False, cancel_futures=True)
            for examiner in examiners:
                examiner.abandon()
            raise
