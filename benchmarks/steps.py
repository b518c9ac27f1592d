"""1,000 trivial steps, as 200 chains of five `cp`, beside Snakemake. Both get every core."""

from pathlib import Path

import yaml

from benchmarks.harness import EDGEPIPE, Contender, peer, race

_CHAINS, _DEPTH = 200, 5


def write_steps(folder: Path, file: str, chains: int) -> None:
    _write_inputs(folder, chains)
    steps = {
        f"s{level}_{chain}": {
            "inputs": {"a": f"step://s{level - 1}_{chain}/b" if level else f"in/{chain}.txt"},
            # A name of its own, or edgepipe would see that most of these are the same work, and skip them.
            "outputs": {"b": f"{level}_{chain}.txt"},
            "run": "cp {{ inputs.a }} {{ outputs.b }}",
        }
        for chain in range(chains)
        for level in range(_DEPTH)
    }
    (folder / file).write_text(yaml.safe_dump({"steps": steps}))


def _write_inputs(folder: Path, chains: int) -> None:
    (folder / "in").mkdir(parents=True)
    for chain in range(chains):
        (folder / "in" / f"{chain}.txt").write_text(str(chain))


def _snakefile() -> str:
    files = ["in/{chain}.txt", *(f"results/{level}_{{chain}}.txt" for level in range(_DEPTH))]
    rules = [f"rule all:\n    input: expand('{files[-1]}', chain=range({_CHAINS}))"]
    rules += [
        f"rule s{level}:\n    input: '{files[level]}'\n    output: '{files[level + 1]}'\n"
        "    shell: 'cp {input} {output}'"
        for level in range(_DEPTH)
    ]
    return "\n".join(rules) + "\n"


def _contender(folder: Path, *argv: str) -> Contender:
    def copied_all() -> bool:
        return sum(path.stem.endswith(f"_{path.read_text()}") for path in folder.glob("results/**/*.txt")) == 1000

    return Contender(argv, folder, ("cache", "results", ".snakemake"), copied_all)


def run(folder: Path, rounds: int) -> None:
    snakemake = peer("snakemake", "snakemake==9.27.2")
    ours = _contender(folder / "edgepipe", EDGEPIPE, "build", "steps.yaml")
    theirs = _contender(folder / "snakemake", snakemake, "--cores", "all")
    write_steps(ours.folder, "steps.yaml", _CHAINS)
    _write_inputs(theirs.folder, _CHAINS)
    (theirs.folder / "Snakefile").write_text(_snakefile())
    race("1,000 steps, cold (Snakemake)", ours, theirs, cold=True, rounds=rounds, target=5)
    race("The same, unchanged", ours, theirs, cold=False, rounds=rounds, target=2)
