"""Decides which jobs start, within the cores and memory that there are."""

import bisect
import collections
import functools
import itertools
from pathlib import Path

from edgepipe.engine.job import Job
from edgepipe.engine.task import Kind

_MAX_WAITING_JOBS = 6  # jobs that need no core, such as downloads
_LOOKAHEAD = 64  # keeps a long queue from making each decision slow


@functools.cache
def usable_cores() -> int:
    """Counts affinity and container limits."""
    import loky

    return int(loky.cpu_count())


def usable_memory_mb() -> float:
    import psutil

    container = Path("/sys/fs/cgroup/memory.max")
    limit = container.read_text().strip() if container.exists() else "max"
    return min(psutil.virtual_memory().available, float("inf" if limit == "max" else limit)) / 1e6


class Capacity:
    def __init__(self, cores: int | None = None, memory_mb: float | None = None) -> None:
        self._cores, self._memory_mb = cores, memory_mb
        self._queues: dict[str | None, list[tuple[tuple[bool, int, bool, int], Job]]] = collections.defaultdict(list)
        self._arrivals = itertools.count()
        self._running: dict[str | None, dict[str, Job]] = collections.defaultdict(dict)  # by lane

    def add(self, job: Job) -> None:
        task = job.task
        order = (task.kind is Kind.TIMING, task.turn, task.needs.cores > 0, next(self._arrivals))
        bisect.insort(self._queues[job.lane], (order, job))

    def release(self, job: Job) -> None:
        del self._running[job.lane][job.task.id]

    def cores_for(self, job: Job) -> int:
        return min(job.task.needs.cores, self._total_cores)

    def next_job(self) -> Job | None:
        for lane, queue in self._queues.items():
            running = self._running[lane]
            if running and lane is not None:
                continue
            for position, (_, job) in enumerate(queue[:_LOOKAHEAD]):
                # Even one that is too large gets its try, alone.
                if not running or self.fit([*running.values(), job]):
                    del queue[position]
                    running[job.task.id] = job
                    return job
        return None

    @functools.cached_property
    def _total_cores(self) -> int:
        return self._cores or usable_cores()

    @functools.cached_property
    def _total_memory_mb(self) -> float:
        return self._memory_mb or usable_memory_mb()

    def fit(self, together: list[Job]) -> bool:
        cores = [self.cores_for(each) for each in together]
        if sum(cores) > self._total_cores or cores.count(0) > _MAX_WAITING_JOBS:
            return False
        if any(each.task.kind is Kind.TIMING for each in together):
            return False
        memory_mb = sum(each.memory_mb for each in together)
        return memory_mb == 0 or memory_mb <= self._total_memory_mb
