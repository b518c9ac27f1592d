"""Counts multiply-accumulates in the commands that MNN really ran."""

import json
import re
from pathlib import Path

from edgepipe.runtimes.mnn.network import OpType, read_network


def count_macs(trace: Path, model: Path) -> tuple[float, float] | None:
    network = read_network(model)
    if not network.is_quantized:
        return 0, 0
    if network.has_subgraphs or not (trace / "commands.json").exists():
        return None  # MNN reports nothing from inside a branch or a loop, or where shapes depend on the data
    products = {op.name for op in network.ops if op.type in (OpType.MATMUL, OpType.BATCH_MATMUL)}
    int8 = total = 0.0
    for name, kind, millions in json.loads((trace / "commands.json").read_text()):
        # MNN lowers batched products to loops, but broadcasts and gathers too.
        is_product_loop = kind.startswith("While") and re.sub(r"_raster_\d+$", "", name) in products
        if is_product_loop or re.match(r".*Conv(olution|Int8|2D)|Deconvolution|MatMul|BatchMatMul", kind):
            macs = millions * (1024**2 if is_product_loop else 1e6)
            total += macs
            int8 += macs * bool(re.search("DT_INT8|Int8|Quantized", kind))
    return int8, total
