"""Records a PyTorch model's training step as a trace, for the planner and for `trainrt plan --trace`."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

try:
    import torch
except ImportError as error:
    raise ImportError("trainrt.torch needs PyTorch; install it with `pip install torch`") from error
from torch._subclasses import fake_tensor
from torch.utils import _pytree

from ..errors import InvalidError
from ..planner import Trace
from ._recorder import Recorder
from ._scopes import Scopes
from ._scratch import measuring_scratch
from ._stand_ins import StandIns, fakes_taken_for_plain
from ._step import Step
from ._values import KnownValues

__all__ = ["Speeds", "trace"]


@dataclasses.dataclass(frozen=True)
class Speeds:
    """What the times of ops are estimated from, and the link to the slow tier."""

    flops_per_s: float
    memory_bytes_per_s: float
    link_bytes_per_s: float
    launch_seconds: float = 5e-6


# Round figures for a desktop processor with an SSD, and for a GPU on PCIe.
CPU_SPEEDS = Speeds(flops_per_s=2e11, memory_bytes_per_s=2e10, link_bytes_per_s=1.5e9)
GPU_SPEEDS = Speeds(flops_per_s=2e13, memory_bytes_per_s=1e12, link_bytes_per_s=2.5e10)


def trace(
    model: torch.nn.Module,
    loss: Callable[..., torch.Tensor] | None,
    inputs: Any,
    optimizer: torch.optim.Optimizer | Callable[..., torch.optim.Optimizer] | None = None,
    *,
    targets: Any = (),
    measure: bool = False,
    device: torch.device | str | None = None,
    speeds: Speeds | None = None,
) -> Trace:
    """Records one step: `loss(model(inputs), *targets).backward()`, and then `optimizer.step()`.

    `inputs` is a tensor, a tuple of arguments or a mapping of keywords, and `targets` a tensor or a tuple.
    With a `loss` of None, the model returns the loss, alone or as `.loss`. `optimizer` is one over the
    model's parameters, or a function such as `torch.optim.AdamW` that makes one from them. Without it the
    step ends with the gradients.

    The step runs on fake tensors, which take no memory, so the model may be on the "meta" device. Times are
    then estimated from `speeds`. With `measure` it really runs, on a copy of the state, and each op's time
    and scratch memory are measured.

    Within `torch.autocast`, the forward pass and the loss are cast, as in a training loop.

    `device` is the one whose kernels are recorded: by default the model's, and "cpu" for "meta". The model,
    the optimizer and the random number generators are left as they were.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    modules = {"": model, **({"loss": loss} if isinstance(loss, torch.nn.Module) else {})}
    parameters = list(model.parameters())
    if not any(parameter.requires_grad for parameter in parameters):
        raise InvalidError("the model has no parameter that requires a gradient")
    if measure and any(parameter.is_meta for parameter in parameters):
        raise InvalidError('a model on the "meta" device has no data, so it cannot be measured')
    target = torch.device(device or ("cpu" if parameters[0].is_meta else parameters[0].device))
    speeds = speeds or (CPU_SPEEDS if target.type == "cpu" else GPU_SPEEDS)
    if not min(speeds.flops_per_s, speeds.memory_bytes_per_s, speeds.link_bytes_per_s) > 0:
        raise InvalidError("the speeds must be above 0")

    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.callback(torch.clear_autocast_cache)  # which must not keep a stand-in after a failure
        stack.enter_context(torch.random.fork_rng([target] if measure and target.type == "cuda" else []))
        stand_ins = StandIns(target, fake=not measure)
        if stand_ins.fake_mode is not None:
            stack.enter_context(stand_ins.fake_mode)
            stack.enter_context(fakes_taken_for_plain())
            stack.enter_context(KnownValues(stand_ins.values))
        stack.enter_context(stand_ins.placed_in(modules.values()))
        job = _Job(
            model, loss, stand_ins.of_tree(inputs), stand_ins.of_tree(targets), stand_ins.optimizer(optimizer)
        )
        try:
            step = _record(job, modules, target, measure)
        except (fake_tensor.DataDependentOutputException, fake_tensor.DynamicOutputShapeException) as error:
            raise InvalidError(
                f"the step depends on values that fake tensors do not have (at {error.func}); "
                f"trace it with measure=True, and with real weights and inputs"
            ) from error
    name = f"{type(model).__name__} in PyTorch, with {'measured' if measure else 'estimated'} times"
    return step.as_trace(name, speeds)


@dataclasses.dataclass
class _Job:
    model: torch.nn.Module
    loss: Callable[..., torch.Tensor] | None
    inputs: Any
    targets: Any
    optimizer: torch.optim.Optimizer | None

    def forward(self) -> torch.Tensor:
        if isinstance(self.inputs, Mapping):
            output = self.model(**self.inputs)
        else:
            output = self.model(*_as_arguments(self.inputs))
        if self.loss is None:
            value = getattr(output, "loss", output)
        else:
            value = self.loss(output, *_as_arguments(self.targets))
        if not isinstance(value, torch.Tensor) or value.numel() != 1 or not value.requires_grad:
            found = (
                f"has the shape {tuple(value.shape)}"
                if isinstance(value, torch.Tensor)
                else f"is {type(value)}"
            )
            raise InvalidError(f"the loss must be one number that depends on the parameters, but it {found}")
        return value


@contextlib.contextmanager
def _after_autocast(device: torch.device) -> Iterator[None]:
    """A training loop leaves autocast after the loss, which drops the casts of the weights that it has kept.
    If the caller's autocast went on, the next step would find them made."""
    torch.clear_autocast_cache()
    with contextlib.ExitStack() as stack:
        for kind in {"cpu", device.type}:
            if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def _as_arguments(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, (tuple, list)) else (given,)


def _declare_given(step: Step, job: _Job, modules: Mapping[str, torch.nn.Module]) -> None:
    for prefix, module in modules.items():
        for name, parameter in module.named_parameters(prefix):
            step.declare(parameter, name, "parameter")
            state = job.optimizer.state.get(parameter, {}) if job.optimizer is not None else {}
            for key, value in state.items():
                for tensor in _pytree.tree_leaves(value):
                    step.declare(tensor, f"{name}.{key}", "optimizer")
        for name, buffer in module.named_buffers(prefix):
            step.declare(buffer, name, "buffer")
    for name, tree in (("inputs", job.inputs), ("targets", job.targets)):
        for path, leaf in _pytree.tree_flatten_with_path(tree)[0]:
            step.declare(leaf, name + _pytree.keystr(path), "input")


def _record(job: _Job, modules: Mapping[str, torch.nn.Module], device: torch.device, measure: bool) -> Step:
    """The second step is recorded. The first makes the optimizer's state, and shows the kernels' scratch."""
    parameters = {
        name: parameter
        for prefix, module in modules.items()
        for name, parameter in module.named_parameters(prefix)
    }
    scratch_bytes: dict[str, int] = {}
    with measuring_scratch(device, scratch_bytes) if measure else contextlib.nullcontext():
        loss = job.forward()
        with _after_autocast(device):
            loss.backward()
            if job.optimizer is not None:
                job.optimizer.step()
    for parameter in parameters.values():
        parameter.grad = None

    step = Step(device)
    _declare_given(step, job, modules)
    with Scopes(modules) as scopes, Recorder(step, scopes, scratch_bytes if measure else None) as recorder:
        loss = job.forward()
        recorder.phase = "backward"
        with _after_autocast(device):
            loss.backward()
            kind = "gradient" if job.optimizer is not None else "output"
            for name, parameter in parameters.items():
                step.label(parameter.grad, f"{name}.grad", kind)
            if job.optimizer is not None:
                recorder.phase = "update"
                job.optimizer.step()
    step.label(loss, "loss", "output")
    step.end()
    return step
