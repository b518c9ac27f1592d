"""An SDK that is too large to copy or hash, and so is used where the user has put it."""

import dataclasses
import json
from dataclasses import dataclass
from typing import Self

from edgepipe.engine.task import Json, Task
from edgepipe.engine.vault import Vault


@dataclass(frozen=True)
class InstalledSdk:
    place: str  # a vault token for JSON
    identity: Json  # None where it was not found
    after: tuple[str, ...] = ()  # then, the task that says so

    @classmethod
    def found(cls, vault: Vault, place: Json, identity: Json) -> Self:
        return cls(vault.conceal(json.dumps(place)), identity)

    @classmethod
    def of(cls, params: dict[str, Json]) -> Self | None:
        """The one that a task was served with."""
        return cls(params["sdk place"], params["sdk"]) if "sdk place" in params else None

    def serve(self, task: Task) -> Task:
        """Its key then covers what the SDK is, and not where."""
        return dataclasses.replace(
            task,
            params=task.params | {"sdk": self.identity},
            hints=task.hints | {"sdk place": self.place},
            after=(*self.after, *task.after),
        )
