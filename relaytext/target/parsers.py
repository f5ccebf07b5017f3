"""The target parsers of the built-in kinds. Each leaves its own result unchanged, and asks no hardware."""

from __future__ import annotations

from relaytext.errors import RelayValueError
from relaytext.target.kind import Config, Parser
from relaytext.target.messages import show

_WITH_MVE = ("cortex-m55", "cortex-m85")
_WITH_DSP = ("cortex-m4", "cortex-m7", "cortex-m33", "cortex-m35p", *_WITH_MVE)
_M_PROFILE = ("cortex-m0", "cortex-m3", *_WITH_DSP)


def cuda(config: Config) -> Config:
    return {**config, "arch": _nvidia_gpu(config, "arch")}


def nvptx(config: Config) -> Config:
    return {**config, "mcpu": _nvidia_gpu(config, "mcpu"), "mtriple": _triple(config, "nvptx64-nvidia-cuda")}


def rocm(config: Config) -> Config:
    mcpu = config.get("mcpu", "gfx900")
    if not (mcpu.startswith("gfx") and mcpu[3:4].isascii() and mcpu[3:4].isalnum()):
        raise _refusal(config, "mcpu", "name an AMD GPU, such as gfx906")
    return {**config, "mcpu": mcpu, "mtriple": _triple(config, "amdgcn-amd-amdhsa-hcc")}


def cpu(config: Config) -> Config:
    """Recognise Arm's M and A profiles."""
    mcpu, mtriple = config.get("mcpu", ""), config.get("mtriple", "")
    if mcpu.startswith(_M_PROFILE):
        flags = " ".join([mcpu, *config.get("mattr", ())])
        dsp = mcpu.startswith(_WITH_DSP) and "+nodsp" not in flags
        features = {"has_dsp": dsp, "has_mve": dsp and mcpu.startswith(_WITH_MVE) and "+nomve" not in flags}
    elif mtriple.startswith("aarch64") or (mtriple.startswith("arm") and not mcpu.startswith("cortex-m")):
        features = {"is_aarch64": mtriple.startswith("aarch64")}
    else:
        return config
    return {**config, "keys": (*config.get("keys", ()), "arm_cpu", "cpu"), "features": features}


def testing(config: Config) -> Config:
    return {**config, "features": {"is_test": True}}


def _nvidia_gpu(config: Config, option: str) -> str:
    name: str = config.get(option, "sm_50")
    if not name.startswith("sm_"):
        raise _refusal(config, option, "name an NVIDIA GPU, such as sm_80")
    return name


def _triple(config: Config, only: str) -> str:
    if config.get("mtriple", only) != only:
        raise _refusal(config, "mtriple", f"be {only}")
    return only


def _refusal(config: Config, option: str, expected: str) -> RelayValueError:
    return RelayValueError(f"option {option} of {config['kind']} must {expected}, not {show(config[option])}")


PARSERS: dict[str, Parser] = {"cuda": cuda, "nvptx": nvptx, "rocm": rocm, "cpu": cpu, "test": testing}
