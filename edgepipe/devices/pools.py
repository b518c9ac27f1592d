"""Several alike devices under one name. Each variant gets one of them, and the same one each time where it can."""

import collections
import dataclasses
import json
import math
from collections.abc import Collection, Sequence

from edgepipe.devices.connect import describe_device
from edgepipe.devices.facts import Facts
from edgepipe.devices.inventory import Listed, adb_devices, probe_all
from edgepipe.devices.platforms import version
from edgepipe.devices.transport import Address
from edgepipe.engine.context import Probe
from edgepipe.engine.files import read_json, write_json
from edgepipe.engine.result import Result
from edgepipe.engine.task import Json
from edgepipe.engine.tree import digest_of
from edgepipe.errors import EdgepipeError, InputError, UnavailableError, some_of


def probe_pool(probe: Probe) -> Result:
    """The value is that of the member that can run the least, with all `members` by id."""
    host, match = probe.host, probe.params["match"]
    pool = Address(**json.loads(host.vault.reveal(probe.params["address"])))
    listed = host.vault.lab.probe_matching(match) if host.vault.lab else _attached(pool)
    found = {each.facts.id: (each.url, each.facts) for each in listed if each.facts and each.facts.matches(match)}
    if not found:
        raise UnavailableError(no_match(pool.name, match, listed))
    if len(kinds := {_kind(facts) for _, facts in found.values()}) > 1:
        raise InputError(f"{pool.name} matches unlike devices: {'; '.join(sorted(kinds))}. Narrow its `match`.")
    members = {}
    for device_id, (url, facts) in sorted(found.items()):
        address = dataclasses.replace(pool, url=url)
        members[device_id] = member = describe_device(host, address, facts, probe.params["target"])
        member["seat"]["address"] = host.vault.conceal(address.text)
    least = min(sorted(found), key=lambda each: (found[each][1].api or 0, version(found[each][1].glibc or "0")))
    notes = [f"a device is left out of {pool.name}: {each.problem}" for each in listed if each.problem]
    notes += [
        f"{each.url} is left out of {pool.name}: it has the id of {url}, so it is that device or a clone"
        for each in listed
        if each.facts and each.facts.id in found and (url := found[each.facts.id][0]) != each.url
    ]
    return Result(value=members[least] | {"members": members, "notes": notes})


def list_pool(pool: Address, match: Json) -> list[Listed]:
    """Its members on this machine, or why there is none."""
    try:
        listed = _attached(pool)
    except EdgepipeError as error:
        return [Listed(pool.name, pool.url, None, f"{pool.name}: {error}")]
    members = [each for each in listed if each.facts and each.facts.matches(match)]
    named = [dataclasses.replace(each, name=f"{pool.name} ({each.url})") for each in members]
    return named or [Listed(pool.name, pool.url, None, no_match(pool.name, match, listed))]


def _attached(pool: Address) -> list[Listed]:
    return probe_all(dataclasses.replace(pool, name=url, url=url) for url in adb_devices(pool.server))


def _kind(facts: Facts) -> str:
    """What one runner and one compiled model must suit."""
    return ", ".join(filter(None, (str(facts.platform()), facts.soc, facts.python and f"Python {facts.python}")))


def no_match(name: str, match: Json, listed: Sequence[Listed]) -> str:
    wanted = " and ".join(f"{key} {value}" for key, value in match.items())
    others = {f"{each.facts.model} with {each.facts.soc}" if each.facts else str(each.problem) for each in listed}
    return f"{name}: no device has {wanted}. Found: {some_of(sorted(others)) or 'none'}"


class _Taken(dict[str, dict[str, str]]):
    """What each pool of this run has chosen."""

    def close(self) -> None:
        pass


def share_out(probe: Probe) -> Result:
    """The value has a member's id for each variant."""
    params, store = probe.params, probe.host.store
    pool, members = digest_of(params["pool"])[:32], probe.values["members"]
    memo = store.cache.memos / f"{pool}.homes"
    homes, known = read_json(memo) or (dict[str, str](), [])
    taken = probe.host.resources.get(__name__, _Taken)
    others = [device for name, each in taken.items() if name != pool for device in each.values() if device in members]
    grown = not members.keys() <= set(known)
    chosen = taken[pool] = assign(params["variants"], members, homes, params["pool"], grown, others)
    # A variant whose device is away goes back when that returns.
    homes |= {variant: device for variant, device in chosen.items() if homes.get(variant, device) in members}
    write_json(memo, [homes, sorted({*known, *members})], store.lease.folder)
    used = len(set(chosen.values()))
    note = f"the variants of {params['name']} are spread over {used} devices, so its speed-ups compare different units"
    return Result(value={"devices": chosen, "notes": [note] * (used > 1)})


def assign(
    variants: Sequence[str],
    devices: Collection[str],
    homes: dict[str, str],
    seed: Json,
    grown: bool = False,
    others: Sequence[str] = (),
) -> dict[str, str]:
    """Variants stay at home, but for those past a device's share in a pool that has grown. The rest go by hash.

    `others` has a device for each variant that other pools of the run have put on one of these.
    """
    share = math.ceil((len(variants) + len(others)) / len(devices)) if grown else math.inf
    load = collections.Counter(others)
    chosen = {}
    for variant in variants:
        if (home := homes.get(variant, "")) in devices and load[home] < share:
            chosen[variant] = home
            load[home] += 1
    for variant in variants:
        if variant not in chosen:
            least = min(load[device] for device in devices)
            chosen[variant] = _favourite([seed, variant], [each for each in devices if load[each] == least])
            load[chosen[variant]] += 1
    return chosen


def _favourite(seed: Json, devices: Collection[str]) -> str:
    """The same on every machine, whichever other devices come and go."""
    return min(devices, key=lambda device: digest_of([seed, device]))


def choose_member(probe: Probe) -> Result:
    """The scheduler runs this again, with all that follows from it, if its device is lost."""
    variant, members = probe.params["variant"], probe.values["members"]
    device, left = probe.values["devices"][variant], members.keys() - probe.host.lost
    if device in left or not left:
        return Result(value=members[device])
    note = f"{variant} lost its device, and started again on another"
    return Result(value=members[_favourite(variant, left)] | {"notes": [note]})
