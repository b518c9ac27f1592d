"""What to compile for. QNN itself accepts any number as a chip, and compiles for those that have no NPU too."""

from edgepipe.devices.socs import SOCS, find_soc
from edgepipe.engine.context import Probe
from edgepipe.engine.keys import tool_version
from edgepipe.engine.result import Result
from edgepipe.errors import InputError, unknown
from edgepipe.runtimes.qnn.runtime import PACKAGE


def choose_target(probe: Probe) -> Result:
    if tool_version(PACKAGE) == "not installed":
        raise InputError(
            f"qnn needs Qualcomm's proprietary {PACKAGE} wheel on Linux; read its licence, then install edgepipe's "
            "`qnn` extra, as with `pip install '.[qnn]'` in a clone"
        )
    name, where = probe.values["chip"]["name"], f"devices.{probe.params['device']}.target.soc"
    known = [soc.name for soc in SOCS if soc.has_htp]
    if name is None:
        raise InputError(
            f"QNN compiles for one chip, and its answers depend on which; set {where} to one such as SM8650"
        )
    if (soc := find_soc(name)) is None:
        raise InputError(f"{where}: {unknown('SoC', name, known)}")
    if not soc.has_htp:
        raise InputError(
            f"{where}: {soc.name} has a Hexagon v{soc.hexagon} DSP and no HTP; use snpe's dsp backend there"
        )
    return Result(value=soc.qnn_model)
