"""trainrt.torch against PyTorch itself. Run with -s to see the peaks."""

import copy
import json
import subprocess
import sys

import pytest
import torch
import torchvision
import transformers
from torch import nn

import trainrt


def read(trace, folder):
    trace.save(folder / "trace.json")
    return json.loads((folder / "trace.json").read_text())


def llama(**changes):
    settings = {"hidden_size": 128, "intermediate_size": 352, "num_hidden_layers": 4, "vocab_size": 4000}
    settings.update(num_attention_heads=4, num_key_value_heads=2)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**{**settings, **changes}))


def tokens(batch, length):
    ids = torch.randint(4000, (batch, length))
    return {"input_ids": ids, "labels": ids}


def images(batch, side):
    return torch.randn(batch, 3, side, side), torch.randint(10, (batch,))


def momentum(parameters):
    return torch.optim.SGD(parameters, lr=0.1, momentum=0.9)


def densenet_job():
    x, y = images(8, 64)
    return torchvision.models.densenet121(num_classes=10), nn.CrossEntropyLoss(), x, momentum, (y,)


def resnet_job():
    x, y = images(32, 96)
    return torchvision.models.resnet18(num_classes=10), nn.functional.cross_entropy, x, torch.optim.Adam, (y,)


def llama_job():
    return llama(), lambda output: output.loss, tokens(4, 128), torch.optim.AdamW, ()


def tied_llama_of_mostly_weights_job():
    return llama(tie_word_embeddings=True), lambda output: output.loss, tokens(1, 8), torch.optim.AdamW, ()


def real_peak_bytes(model, loss, inputs, optimizer, targets):
    """What exists before a step, and the most that the allocator then gives out, by PyTorch's profiler."""

    def step():
        loss(model(**inputs) if isinstance(inputs, dict) else model(inputs), *targets).backward()
        optimizer.step()
        optimizer.zero_grad()

    step()
    given = [*model.parameters(), *model.buffers(), *targets]
    given += inputs.values() if isinstance(inputs, dict) else [inputs]
    given += [tensor for state in optimizer.state.values() for tensor in state.values()]
    live = peak = sum({t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in given}.values())
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        step()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    for event in sorted(events, key=lambda event: event.start_ns()):
        live += event.nbytes()
        peak = max(peak, live)
    return peak


@pytest.mark.parametrize("job", [densenet_job, resnet_job, llama_job, tied_llama_of_mostly_weights_job])
def test_the_peak_is_pytorchs_and_the_trace_gets_a_plan(job, tmp_path):
    model, loss, inputs, make_optimizer, targets = job()
    optimizer = make_optimizer(model.parameters())
    traces = [
        trainrt.torch.trace(model, loss, inputs, optimizer, targets=targets, measure=m) for m in (False, True)
    ]
    real = real_peak_bytes(model, loss, inputs, optimizer, targets)
    peaks = [trace.unconstrained_bytes for trace in traces]
    fake, measured = (f"{peak / real - 1:+.1%}" for peak in peaks)
    print(f"\n{job.__name__}: PyTorch {real / 2**20:.1f} MiB, fake {fake}, measured {measured}")
    assert peaks == pytest.approx([real, real], rel=0.1)

    traces[0].save(tmp_path / "trace.json.gz")
    command = ["plan", "--trace", "trace.json.gz", "--budget", "50%", "--save-plan", "plan.json"]
    subprocess.run([sys.executable, "-m", "trainrt", *command], cwd=tmp_path, check=True, capture_output=True)
    assert trainrt.Plan.load(traces[0], tmp_path / "plan.json").device_peak_bytes <= peaks[0] / 2


def test_measuring_sees_the_scratch_of_kernels():
    model = nn.Sequential(nn.Conv2d(3, 64, 3), nn.ReLU(True), nn.Conv2d(64, 64, 3))
    x, optimizer = torch.randn(8, 3, 32, 32), momentum(model.parameters())
    trace = trainrt.torch.trace(model, torch.sum, x, optimizer, measure=True)
    assert trace.unconstrained_bytes == pytest.approx(
        real_peak_bytes(model, torch.sum, x, optimizer, ()), rel=0.03
    )


def test_a_model_need_not_fit():
    with torch.device("meta"):
        model = llama(hidden_size=16384, intermediate_size=53248, num_attention_heads=128, vocab_size=128256)
    weight_bytes = sum(parameter.nbytes for parameter in model.parameters())
    trace = trainrt.torch.trace(model, None, tokens(1, 4096), torch.optim.AdamW)
    assert weight_bytes > 50e9
    assert trace.bytes_at_peak["parameter"] == weight_bytes
    assert trace.bytes_at_peak["optimizer"] == pytest.approx(2 * weight_bytes)
    forward = {
        op.op_class for op in trace.ops if op.layer == "model.layers.3.self_attn" and op.phase == "forward"
    }
    assert "attention" in forward
    assert all(parameter.is_meta for parameter in model.parameters())


class Tangle(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(16, 16), nn.Linear(16, 16, bias=False)
        self.second.weight = self.first.weight
        self.first.bias.requires_grad_(False)
        self.norm, self.drop = nn.BatchNorm1d(16, momentum=None), nn.Dropout()

    def forward(self, x):
        self.seen = x
        hidden = self.first(x).relu_().view(-1, 2, 8).flatten(1)
        hidden = self.second(self.drop(self.norm(hidden)))
        hidden[:, :4] *= 2
        return hidden


@pytest.mark.parametrize("measure", [False, True])
def test_storages_are_followed_and_nothing_of_the_callers_changes(measure, tmp_path):
    model, data = Tangle(), torch.randn(1000, 16)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    torch.optim.lr_scheduler.StepLR(optimizer, 1)
    before, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    labels = torch.zeros(32, dtype=torch.long)
    trace = trainrt.torch.trace(
        model,
        lambda output: nn.functional.cross_entropy(output, labels),
        data[:32],
        optimizer,
        measure=measure,
    )
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert not optimizer.state and not hasattr(model, "seen") and model.first.weight.grad is None
    assert torch.equal(torch.get_rng_state(), generator)

    file = read(trace, tmp_path)
    tensors = {tensor["name"]: tensor for tensor in file["tensors"]}
    ops = {(op["name"], op["phase"]): op for op in file["ops"]}

    def names(op, field):
        return [file["tensors"][index]["name"] for index in op.get(field, [])]

    assert sorted(t["bytes"] for t in file["tensors"] if t["kind"] == "input") == [32 * 8, 32 * 16 * 4]
    assert "second.weight" not in tensors and "first.weight" in names(ops["second.mm", "forward"], "reads")
    assert tensors["first.bias"]["constant"] and tensors["first.weight.grad"]["kind"] == "gradient"
    assert tensors["first.weight.exp_avg"]["kind"] == "optimizer" and tensors["loss"]["kind"] == "output"
    relu, norm = ops["relu_", "forward"], ops["norm.native_batch_norm", "forward"]
    assert relu["inplace"] == [relu["writes"] + relu["reads"]] and relu["writes"][0] in norm["reads"]
    assert names(ops["mul_", "forward"], "updates") == ["second.mm"]
    assert names(ops["norm.running_statistics", "forward"], "updates") == [
        "norm.running_mean",
        "norm.running_var",
    ]
    assert norm.get("replayable", True) and not ops["drop.bernoulli_", "forward"]["replayable"]
    assert ("norm.native_batch_norm_backward", "backward") in ops
    assert all(len(op.get("updates", [])) <= 1 for op in file["ops"] if op["phase"] == "update")
    assert not [name for name, phase in ops if name.endswith(("view", ".t", "detach"))]


class Chooser(nn.Module):
    def __init__(self, looks_at_weights):
        super().__init__()
        self.linear, self.looks_at_weights = nn.Linear(4, 4), looks_at_weights

    def forward(self, x, mask):
        y = self.linear(x)
        if (y if self.looks_at_weights else mask).sum() > 0:
            y = y[: int(mask.sum())].exp()
        return y.sum()


def test_a_model_may_look_at_its_inputs_but_not_at_fake_weights():
    inputs = torch.randn(8, 4), torch.arange(8) < 3
    sizes = {
        tensor.name: tensor.bytes for tensor in trainrt.torch.trace(Chooser(False), None, inputs).tensors
    }
    assert sizes["exp"] == 3 * 4 * 4
    model = Chooser(True)
    with pytest.raises(trainrt.InvalidError, match="measure=True"):
        trainrt.torch.trace(model, None, inputs)
    assert trainrt.torch.trace(model, None, inputs, measure=True).compute_seconds > 0


@pytest.mark.parametrize("measure", [False, True])
def test_an_optimizer_takes_foreach_kernels_where_pytorch_would(measure, monkeypatch):
    """The CPU stands in for a GPU, as a device on which those kernels are the default."""
    module = sys.modules["torch.optim.optimizer"]
    monkeypatch.setattr(module, "_get_foreach_kernels_supported_devices", lambda: ["cpu"])
    types = list(module._foreach_supported_types)
    model, x = nn.Sequential(*(nn.Linear(64, 64) for _ in range(4))), torch.randn(2, 64)
    default, asked, refused = (
        trainrt.torch.trace(
            model, torch.sum, x, torch.optim.AdamW(model.parameters(), foreach=foreach), measure=measure
        )
        for foreach in (None, True, False)
    )
    assert any("_foreach_" in op.name for op in default.ops)
    assert default.unconstrained_bytes == asked.unconstrained_bytes > refused.unconstrained_bytes
    assert module._foreach_supported_types == types


@pytest.mark.parametrize("measure", [False, True])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("options", [{}, {"bias": False, "bidirectional": True, "batch_first": True}])
def test_recurrent_layers_count_their_products(kind, options, measure, tmp_path):
    model, x = kind(8, 16, 2, **options), torch.randn(50, 40, 8, requires_grad=True)
    trace = trainrt.torch.trace(model, lambda output: output[0].sum(), x, measure=measure)
    ops = read(trace, tmp_path)["ops"]
    forward, backward = (
        sum(op.get("flops", 0) for op in ops if op["phase"] == phase) for phase in ("forward", "backward")
    )
    assert forward == 2 * 50 * 40 * sum(weight.numel() for weight in model.parameters() if weight.dim() == 2)
    assert backward == pytest.approx(2 * forward, rel=0.02)


def test_cudnns_recurrent_kernel_counts_its_matrices():
    weights = list(nn.LSTM(8, 16, 2, proj_size=4).parameters())
    arguments = {"input": torch.empty(5, 3, 8), "weight": weights}
    matrices = 64 * 8 + 64 * 4 + 4 * 16 + 64 * 4 + 64 * 4 + 4 * 16
    for op, products in ((torch.ops.aten._cudnn_rnn, 1), (torch.ops.aten._cudnn_rnn_backward, 2)):
        assert trainrt.torch._flops.count_flops(op.default, (), {}, arguments, ()) == products * 30 * matrices


def test_a_product_with_a_vector_counts(tmp_path):
    vector = torch.ones(4)
    trace = trainrt.torch.trace(nn.Linear(3, 4), lambda y: (y @ vector).dot(y @ vector), torch.randn(5, 3))
    flops = {op["name"]: op.get("flops") for op in read(trace, tmp_path)["ops"] if op["phase"] == "forward"}
    assert (flops["mv"], flops["dot"]) == (40, 10)


class Casting(nn.Sequential):
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            return super().forward(x)


@pytest.mark.parametrize("measure", [False, True])
def test_an_outer_autocast_is_as_one_round_the_forward_pass(measure):
    layers, x = [nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32)], torch.randn(4, 32)
    inner = trainrt.torch.trace(Casting(*layers), torch.sum, x, torch.optim.AdamW, measure=measure)
    with torch.autocast("cpu", torch.bfloat16):
        outer = trainrt.torch.trace(nn.Sequential(*layers), torch.sum, x, torch.optim.AdamW, measure=measure)
        assert layers[0](x).dtype == torch.bfloat16
    assert [tensor.name for tensor in outer.tensors if tensor.kind == "input"] == ["inputs"]
    assert outer.tensors == inner.tensors


def test_an_outer_inference_mode_does_not_count():
    model, x = nn.Linear(4, 4), torch.randn(2, 4)
    with torch.inference_mode():
        inside = trainrt.torch.trace(model, torch.sum, x)
    assert inside.tensors == trainrt.torch.trace(model, torch.sum, x).tensors


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_data_loaders_workers_leave_a_trainer_alone():
    graph = trainrt.Graph()
    x = graph.input("x", (8, 64))
    for layer in range(4):
        x = graph.apply("linear", x, graph.parameter(f"w{layer}", (64, 64), "normal", 0.1))
    graph.loss(graph.apply("cross_entropy", x, graph.input("y", 8, "int32")))
    data = torch.utils.data.TensorDataset(torch.randn(16, 64), torch.arange(16))
    hashes = []
    for workers in ({}, {"num_workers": 2, "multiprocessing_context": "fork"}):
        with trainrt.Trainer(graph, device="cpu", budget="50%") as trainer:
            for _ in range(2):
                for rows, labels in torch.utils.data.DataLoader(data, 8, **workers):
                    trainer.step(x=rows, y=labels)
            hashes.append(trainer.state_hash())
    assert hashes[0] == hashes[1]


def test_misuse_is_named():
    model, x = nn.Linear(4, 4), torch.randn(2, 4)
    with pytest.raises(trainrt.InvalidError, match=r"one number .* the shape \(2, 4\)"):
        trainrt.torch.trace(model, None, x)
    with pytest.raises(trainrt.InvalidError, match="neither the model's"):
        trainrt.torch.trace(model, torch.sum, x, torch.optim.Adam(nn.Linear(1, 1).parameters()))
    with pytest.raises(trainrt.InvalidError, match="cannot be measured"):
        trainrt.torch.trace(nn.Linear(4, 4, device="meta"), torch.sum, x, measure=True)
    with pytest.raises(trainrt.InvalidError, match="no parameter"):
        trainrt.torch.trace(nn.ReLU(), torch.sum, x)
    assert type(model.weight) is nn.Parameter


def test_tensors_cross_by_dlpack():
    graph = trainrt.Graph()
    logits = graph.apply("linear", graph.input("x", (2, 3)), graph.parameter("w", (4, 3)))
    graph.loss(graph.apply("cross_entropy", logits, graph.input("y", 2, "int32")))
    trainer = trainrt.Trainer(graph, device="cpu", optimizer="sgd", lr=0.5)
    weight, x, y = torch.randn(3, 4).t().requires_grad_(), torch.randn(2, 3), torch.tensor([1, 3])
    with pytest.raises(trainrt.InvalidError, match="without a gradient"):
        trainer.write("w", weight)
    trainer.write("w", weight.detach())
    loss = nn.functional.cross_entropy(x @ weight.t(), y)
    loss.backward()
    assert trainer.step(x=x, y=y).loss == pytest.approx(loss.item(), rel=1e-5)
    updated = torch.empty(3, 4).t()
    trainer.read_into("w", updated)
    torch.testing.assert_close(updated, (weight - 0.5 * weight.grad).detach())
