"""Several phones under one name."""

import collections
import math

import pytest
import zoo
from hypothesis import given
from hypothesis import strategies as st
from project import QUICK, finish, wait_until

from edgepipe.devices.pools import assign, share_out
from edgepipe.engine.cache import Cache
from edgepipe.engine.context import Probe
from edgepipe.engine.session import open_session
from edgepipe.engine.vault import Vault
from edgepipe.errors import InputError
from edgepipe.manifest.load import load_manifest

SIZES = (st.integers(1, 40), st.integers(2, 9), st.integers())


def names(kind, count):
    return [f"{kind}{number}" for number in range(count)]


def pool_project(project, lab, variants, **sections):
    project.write("net.onnx", zoo.dense())
    pool = lab.fast_phone(match={"soc": "sm8650"})
    del pool["url"]
    runtimes = {"onnxruntime": {"threads": list(range(1, variants + 1))}}
    project.manifest(
        model="net.onnx", runtimes=runtimes, devices={"phones": pool}, sdks={"onnxruntime": lab.sdk}, **sections
    )


def seats(answer):
    return {name: variant["device_id"] for name, variant in answer.variants.items()}


@given(*SIZES)
def test_shares_are_even_and_do_not_depend_on_the_order_of_the_devices(variants, devices, seed):
    variants, devices = names("v", variants), names("d", devices)
    chosen = assign(variants, devices, {}, seed)
    loads = [list(chosen.values()).count(each) for each in devices]
    assert sum(loads) == len(variants)
    assert max(loads) - min(loads) <= 1
    assert assign(variants, devices[::-1], {}, seed) == assign(variants, devices, chosen, seed) == chosen


@given(*SIZES)
def test_a_change_moves_only_the_variants_that_it_must(variants, devices, seed):
    variants, devices = names("v", variants), names("d", devices)
    homes = assign(variants, devices, {}, seed)
    without = assign(variants, devices[1:], homes, seed)
    assert {each for each in variants if without[each] != homes[each]} == {v for v in variants if homes[v] == "d0"}
    assert assign(["new", *variants], devices, homes, seed).items() > homes.items()
    grown = assign(variants, [*devices, "more"], homes, seed, grown=True)
    assert max(collections.Counter(grown.values()).values()) == math.ceil(len(variants) / (len(devices) + 1))


def shared_out(cache, devices, **pools):
    """One run. Returns each variant's device."""
    chosen, values = {}, {"members": dict.fromkeys(devices)}
    with open_session(Cache(cache), Vault(), "pools") as session:
        for name, variants in pools.items():
            params = {"name": "phones", "pool": [name, "phones"], "variants": variants}
            chosen |= share_out(Probe(params, values, {}, None, session.host)).value["devices"]
    return chosen


def test_only_a_new_device_moves_a_variant_whose_own_is_there(tmp_path):
    variants = names("v", 4)
    homes = shared_out(tmp_path, "AB", net=variants)
    on_a = [each for each in variants if homes[each] == "A"]
    assert shared_out(tmp_path, "AB", net=on_a) == dict.fromkeys(on_a, "A")
    shared_out(tmp_path, "A", net=variants)
    assert shared_out(tmp_path, "AB", net=variants) == homes
    assert set(shared_out(tmp_path, "ABCD", net=variants).values()) == set("ABCD")


def test_the_pools_of_a_pipeline_share_their_devices_evenly(tmp_path):
    pools = {name: [name] for name in names("m", 8)}
    assert sorted(shared_out(tmp_path, "ABCD", **pools).values()) == sorted("ABCD" * 2)
    assert sorted(shared_out(tmp_path, "ABCDEFGH", **pools).values()) == list("ABCDEFGH")


@pytest.mark.parametrize(
    ("device", "message"),
    [({"match": {}}, "give a model or a soc"), ({"match": {"sock": "x"}}, "soc"), ({"optional": True}, "give a url")],
)
def test_a_pool_must_say_what_it_wants(project, device, message):
    project.write("net.onnx", zoo.dense())
    project.manifest(model="net.onnx", runtimes=["mnn"], devices={"phones": device})
    with pytest.raises(InputError, match=message):
        load_manifest(project / "net.yaml")


@pytest.mark.long
def test_variants_spread_over_attached_phones_and_keep_them(project, lab):
    pool_project(project, lab, variants=2)
    assert "no device has soc sm8650. Found: edgelab with LAB1" in project.run(status=1)["variants"][0]["error"]
    assert project.run("--set", "devices.phones.optional=true").statuses == ["skipped"] * 2
    for port in (15601, 15602):
        lab.attach_phone(port, "SM8650")
    listed = project.cli("devices", "net.yaml", "--json")["devices"]
    assert [each["name"] for each in listed] == [f"phones (adb://127.0.0.1:{port})" for port in (15601, 15602)]
    homes = seats(first := project.run())
    assert (first.statuses, len(set(homes.values()))) == (["ok", "ok"], 2)
    assert {name: first["provenance"]["devices"][name]["id"] for name in homes} == homes
    assert "spread over 2 devices" in str(first["notes"])
    for name, device in homes.items():
        assert seats(project.run("--only", name)) == {name: device}

    # One goes while it is timed.
    slow = ("--set", "benchmark={processes: 2, min_seconds: 1}")
    process = project.start("run", "net.yaml", "--json", *QUICK, *slow)
    wait_until(lambda: lab.processes("runner") == 2)
    lab.sh(r"kill -9 $(ss -Hltnp 'sport = :15602' | grep -o 'pid=[0-9]*' | cut -d= -f2 | sort -u)")
    moved = finish(process)
    assert (moved.statuses, len(set(seats(moved).values()))) == (["ok", "ok"], 1)
    assert [len(each["latency_ms"]["samples"]) for each in moved["variants"]] == [2, 2]
    assert "lost its device, and started again on another" in str(moved["notes"])
    lab.attach_phone(15602, "SM8650")
    assert seats(project.run()) == homes
