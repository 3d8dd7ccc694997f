"""Trains LoRA on a model that is several times the budget, and reports what that costs.

It makes a folder of random bf16 weights in the shape of Llama 3 8B (15 GiB), unless that is there already.
It needs NumPy, and PyTorch for the ceiling. Further flags, such as --quantize nf4, go to `trainrt train`.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy

SHAPES = {
    "8b": {
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
    },
    "small": {
        "hidden_size": 512,
        "intermediate_size": 1792,
        "num_hidden_layers": 8,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "vocab_size": 8192,
    },
}
DEVIATION = 0.02
POOL_ELEMENTS = 1 << 21
RUN_ELEMENTS = 1_000_003  # a prime, so that runs do not line up with rows
SHARD_BYTES = 5_000_000_000
PROFILED_STEPS = 2
MIB = 1 << 20

Shape = dict[str, int]
Tensors = dict[str, tuple[int, ...]]


def tensors_of(shape: Shape) -> Tensors:
    width, inner = shape["hidden_size"], shape["intermediate_size"]
    key_width = width // shape["num_attention_heads"] * shape["num_key_value_heads"]
    block: Tensors = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (key_width, width),
        "self_attn.v_proj": (key_width, width),
        "self_attn.o_proj": (width, width),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    table = (shape["vocab_size"], width)
    layers = range(shape["num_hidden_layers"])
    return {
        "model.embed_tokens.weight": table,
        **{f"model.layers.{layer}.{name}.weight": dims for layer in layers for name, dims in block.items()},
        "model.norm.weight": (width,),
        "lm_head.weight": table,
    }


def as_bf16(values: Any) -> Any:
    return (values.astype(numpy.float32).view(numpy.uint32) >> 16).astype("<u2")


def write_shard(path: Path, tensors: Tensors, random: Any) -> None:
    """Drawing billions of numbers would take minutes, so each matrix is made of runs from one pool."""
    pool = as_bf16(random.normal(0, DEVIATION, POOL_ELEMENTS))
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, dims in tensors.items():
        begin, end = end, end + 2 * math.prod(dims)
        header[name] = {"dtype": "BF16", "shape": dims, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for dims in tensors.values():
            if len(dims) == 1:
                file.write(as_bf16(numpy.ones(dims)).data)
                continue
            for done in range(0, math.prod(dims), RUN_ELEMENTS):
                first = random.integers(POOL_ELEMENTS - RUN_ELEMENTS)
                file.write(pool[first : first + min(RUN_ELEMENTS, math.prod(dims) - done)].data)
        file.flush()
        os.fsync(file.fileno())


def make_model(folder: Path, shape: Shape) -> None:
    config = {"model_type": "llama", **shape, "max_position_embeddings": 8192, "dtype": "bfloat16"}
    config_path = folder / "config.json"
    if config_path.exists() and json.loads(config_path.read_text()) == config:
        return
    if folder.exists() and any(folder.iterdir()):
        sys.exit(f"{folder} holds something else; name a new or empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    shards: list[Tensors] = [{}]
    for name, dims in tensors_of(shape).items():
        if 2 * sum(map(math.prod, [*shards[-1].values(), dims])) > SHARD_BYTES:
            shards.append({})
        shards[-1][name] = dims
    random = numpy.random.default_rng(0)
    weight_map: dict[str, str] = {}
    for number, tensors in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        write_shard(folder / name, tensors, random)
        weight_map.update(dict.fromkeys(tensors, name))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    config_path.write_text(json.dumps(config))  # last, since it says that the folder is whole


def drop_from_page_cache(folder: Path) -> None:
    for path in folder.glob("*.safetensors"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def step_flops(shape: Shape, batch: int, sequence: int) -> float:
    """A frozen weight takes two products, one each way. Causal attention takes six of half a square.

    Replays and the adapter's own products do not count.
    """
    matrices = [dims for name, dims in tensors_of(shape).items() if len(dims) == 2 and "embed" not in name]
    attention = 6 * sequence * shape["hidden_size"] * shape["num_hidden_layers"]
    return float(batch * sequence * (4 * sum(map(math.prod, matrices)) + attention))


@dataclass(frozen=True)
class Run:
    seconds_to_first_step: float
    step_seconds: float  # the least after the profiled steps
    losses: list[float]
    peak_rss_bytes: int  # no less than this script's own, which a child inherits
    written_bytes: int
    bytes_written_by_first_step: int  # from the start to that step's end


def written_bytes_of(process_id: int) -> int:
    fields = dict(line.split(": ") for line in Path(f"/proc/{process_id}/io").read_text().splitlines())
    return int(fields["write_bytes"])


def train(command: list[str]) -> Run:
    start = time.monotonic()
    steps = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        for line in process.stdout:
            event = json.loads(line)
            if event["event"] == "step":
                began = time.monotonic() - start - event["seconds"]
                steps.append({**event, "began": began, "written": written_bytes_of(process.pid)})
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    step_seconds = min(step["seconds"] for step in steps[PROFILED_STEPS:])
    losses = [step["loss"] for step in steps]
    return Run(
        steps[0]["began"],
        step_seconds,
        losses,
        usage.ru_maxrss * 1024,
        usage.ru_oublock * 512,
        steps[0]["written"],
    )


def measure_ceiling(dtype: str) -> float:
    command = [sys.executable, str(Path(__file__).with_name("ceilings.py"))]
    return float(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[dtype])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("trainrt", help="the command")
    parser.add_argument("folder", type=Path, help="for the model, on the disk to be measured")
    parser.add_argument("--shape", choices=SHAPES, default="8b")
    parser.add_argument("--budget", default="2GiB")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--seq", type=int, default=512)
    parser.add_argument("--dtype", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--steps", type=int, default=PROFILED_STEPS + 1)
    parser.add_argument("--ceiling", type=float, metavar="FLOP/S", help="in place of measuring it")
    options, further_flags = parser.parse_known_args()
    if options.steps <= PROFILED_STEPS:
        parser.error(f"the first {PROFILED_STEPS} steps are profiled, so --steps must be more")
    shape = SHAPES[options.shape]
    make_model(options.folder, shape)
    ceiling = options.ceiling or measure_ceiling(options.dtype)
    drop_from_page_cache(options.folder)

    with tempfile.TemporaryDirectory(dir=options.folder.resolve().parent) as scratch:
        command = [options.trainrt, "train", "--json", "--device", "cpu", "--model", str(options.folder)]
        command += ["--lora", "16", "--data", "synthetic", "--swap-dir", scratch, "--out", f"{scratch}/run"]
        for flag in ("budget", "batch", "seq", "dtype", "steps"):
            command += [f"--{flag}", str(getattr(options, flag))]
        run = train(command + further_flags)
        checkpoint_bytes = max(path.stat().st_size for path in Path(scratch).glob("run/checkpoints/*"))
        adapter_bytes = sum(path.stat().st_size for path in Path(scratch).rglob("*.safetensors"))

    rate = step_flops(shape, options.batch, options.seq) / run.step_seconds
    base_bytes = sum(path.stat().st_size for path in options.folder.glob("*.safetensors"))
    print(f"base             {base_bytes / MIB:.0f} MiB, in a budget of {options.budget}")
    print(f"first step began {run.seconds_to_first_step:.1f} s after the start")
    print(f"step             {run.step_seconds:.2f} s for {options.batch * options.seq} tokens")
    print(f"products         {rate / 1e9:.0f} GFLOP/s, {rate / ceiling:.0%} of {ceiling / 1e9:.0f}")
    print(f"losses           {', '.join(f'{loss:.4f}' for loss in run.losses)}")
    print(f"peak RSS         {run.peak_rss_bytes / MIB:.0f} MiB")
    print(f"written to disk  {run.written_bytes / MIB:.0f} MiB, with the checkpoint and the adapter")
    print(f"                 {run.bytes_written_by_first_step / MIB:.0f} MiB by the end of the first step")
    print(
        f"checkpoint       {checkpoint_bytes / MIB:.1f} MiB, for an adapter of {adapter_bytes / MIB:.1f} MiB"
    )


if __name__ == "__main__":
    main()
