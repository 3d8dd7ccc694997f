"""Graphs, trainers, custom ops and the planner, from Python."""

import ctypes
import gc
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trainrt

X = np.random.default_rng(0).normal(size=(64, 32)).astype(np.float32)
Y = X[:, :4].argmax(1)


def network(activation=lambda x: x.graph.apply("tanh", x)):
    graph = trainrt.Graph()
    x = graph.input("x", X.shape)
    for layer in range(6):
        weight = graph.parameter(f"w{layer}", (32, 32), "normal", 0.1)
        x = x + activation(graph.apply("linear", x, weight, name=f"layer{layer}")) * 0.5
    graph.output("logits", x.reshape(-1, 4, 8))
    graph.loss(graph.apply("cross_entropy", x, graph.input("y", 64, np.int32)))
    return graph


def train(graph, steps=4, **options):
    trainer = trainrt.Trainer(graph, device="cpu", threads=1, lr=0.01, **options)
    return trainer, [trainer.step(x=X, y=Y).loss for _ in range(steps)]


def test_training_evaluating_and_resuming(tmp_path):
    heard = []
    trainer, losses = train(network(), 30, budget="40%", evaluates=True, progress=heard.append)
    assert losses[-1] < losses[0] / 4 and trainer.steps == 30 and trainer.device == "cpu"
    assert trainer.plan.device_peak_bytes <= trainer.budget_bytes <= 0.4 * trainer.trace.unconstrained_bytes
    assert {"swap", "recompute"} & {decision.action for decision in trainer.plan.decisions}
    assert trainrt.Progress("step", 30, 0) in heard
    assert trainer.tensors["w0"] == trainrt.TensorReport("w0", "parameter", "float32", (32, 32), 4096)
    assert trainer.evaluate() < losses[-1]
    assert np.mean(trainer.read("logits").reshape(64, 32).argmax(1) == Y) > 0.7

    trainer.save(tmp_path / "state", "a note")
    other, _ = train(network(), 0, budget="1MiB")
    other.load(tmp_path / "state")
    assert trainrt.checkpoint_note(tmp_path / "state") == "a note" and other.budget_bytes == 1 << 20
    assert other.step({"x": X, "y": Y}).loss == trainer.step().loss
    assert other.state_hash() == trainer.state_hash()


def test_the_built_in_ops_describe_themselves():
    ops = trainrt.builtin_ops()
    settings = {setting.name: setting for setting in ops["max_pool"].settings}
    assert settings["window"].is_required and settings["window"].default is None
    assert settings["stride"].default == 1 and "stride: " in str(ops["max_pool"])
    assert str(ops["linear"]).startswith("linear(x, weight")


def test_arrays_of_any_layout_are_taken():
    trainer, _ = train(network(), 0)
    weight = np.arange(1024.0).reshape(32, 32)
    single = weight.astype(np.float32)
    for given in (weight, single.T, single[::-1], np.broadcast_to(single[0], (32, 32)), weight.tolist()):
        trainer.write("w0", given)
        np.testing.assert_array_equal(trainer.read("w0"), given)


def tanh_op(runs):
    def kernel(call):
        runs.append(call.first_row)
        np.tanh(call.inputs[0], out=call.results[0])

    def slope(call):
        square = np.square(call.inputs[0], out=call.workspace.view(np.float32).reshape(call.inputs[0].shape))
        np.subtract(call.settings["top"], square, out=call.results[0])

    def gradient(call, dy):
        # Only the library refers to this op afterwards.
        size = {"workspace": lambda call: 4 * np.prod(call.inputs[0].shape)}
        return dy * trainrt.Op("slope", slope, settings={"top": None}, **size)(call.results[0], top=1)

    return trainrt.Op("my_tanh", kernel, gradient=gradient, row_inputs=[0])


def test_a_custom_op_trains_as_the_built_in_one():
    runs = []
    graph = network(tanh_op(runs))
    gc.collect()
    _, losses = train(graph)
    assert losses == pytest.approx(train(network())[1], rel=1e-4)
    assert train(graph, budget="40%")[1] == losses
    assert train(graph, slice_limit=4096)[1] == pytest.approx(losses, rel=1e-4) and max(runs) == 32


def test_two_trainers_work_in_two_threads():
    both = threading.Barrier(2, timeout=60)

    def job(seed):
        return train(network(tanh_op([])), seed=seed, budget="50%", progress=meet)[1]

    def meet(progress):
        if progress.stage == "step":
            both.wait()

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(job, [1, 2]))
    assert together == [train(network(tanh_op([])), seed=seed)[1] for seed in (1, 2)]


def test_an_operand_on_a_gpu_says_so_by_dlpack():
    array = trainrt.DeviceArray(0x7000, (2, 3), "float32", 1)
    with trainrt._dlpack.borrow(array) as tensor:
        assert ctypes.c_void_p.from_address(tensor).value == 0x7000
        assert list((ctypes.c_int32 * 3).from_address(tensor + 8)) == [*array.__dlpack_device__(), 2]
    with pytest.raises(BufferError):
        array.__dlpack__(copy=True)


def fail(*arguments):
    raise KeyError("as planned")


def identity(**changes):
    rules = {
        "kernel": lambda call: np.copyto(call.results[0], call.inputs[0]),
        "gradient": lambda call, dy: dy,
    }
    return trainrt.Op("same", **{**rules, **changes})


@pytest.mark.parametrize("callback", ["kernel", "shape", "gradient", "workspace"])
def test_a_callbacks_exception_is_the_cause(callback):
    with pytest.raises(trainrt.Error, match=f"{callback}.* failed: KeyError") as caught:
        train(network(identity(**{callback: fail})))
    assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda t: t.write("x", X[:3]), r"must be f32 \[64, 32\], not f32 \[3, 32\]"),
        (lambda t: t.write("y", X[:, 0]), "cannot hold float32"),
        (lambda t: t.write("y", Y + 2**32), "do not fit in 32 bits"),
        (lambda t: t.write("y", Y + 32), "outside 0 to 31"),
        (lambda t: t.write("x", None), "cannot hold object"),
        (lambda t: t.read("z"), 'no tensor named "z"'),
        (lambda t: t.read("loss"), "only after a step"),
        (lambda t: t.step(), "has not been written"),
        (lambda t: t.evaluate(), "`evaluates`"),
        (lambda t: (t.close(), t.step()), "Trainer is closed"),
        (lambda t: (lambda plan: (t.close(), plan.replays))(t.plan), "Trainer is closed"),
        (lambda t: t.trace.set_link_speed(1e9), "cannot be changed"),
        (lambda t: train(network(), budget=0.25), "25%"),
        (lambda t: train(network(), budget="much"), "2GiB"),
        (lambda t: train(network(), budget=2**64), "64 bits"),
        (lambda t: train(network(), rate=1), 'no setting "rate"'),
        (lambda t: network(lambda x: x + trainrt.Graph().input("x", X.shape)), "another graph"),
        (lambda t: network(lambda x: x.reshape(5, -1)), "number of elements"),
        (lambda t: train(network(identity(kernel=lambda call: call.inputs[0] * 2))), "would be lost"),
        (lambda t: train(network(identity(kernel=lambda call: call.inputs[0].fill(0)))), "read-only"),
        (lambda t: network(identity(shape=lambda call: (64, 32))), "TensorType"),
        (lambda t: network(identity(gradient=lambda call, dy: (dy, dy))), "1 gradients, not 2"),
        (lambda t: trainrt.TraceBuilder().op("a", 1, phase="late"), '"late" is none of'),
    ],
)
def test_misuse_is_named(misuse, words):
    with pytest.raises(trainrt.Error, match=words):
        misuse(train(network(), 0)[0])


def test_a_callback_cannot_pull_its_trainer_away():
    trainers = []
    trainers.append(train(network(), 0, progress=lambda progress: trainers and trainers[0].close())[0])
    with pytest.raises(trainrt.InvalidError, match="cannot close"):
        trainers[0].step(x=X, y=Y)


def test_a_budget_that_is_too_small_names_one_that_works():
    with pytest.raises(trainrt.DoesNotFitError) as caught:
        train(network(), budget="1K")
    assert train(network(), budget=caught.value.working_budget_bytes)[1] == train(network())[1]


def test_a_machine_that_is_not_here_is_only_planned_for():
    graph = network(identity(kernel=None, cuda_kernel=fail))
    trainer = trainrt.Trainer(graph, machine="h100", budget="50%")
    assert 0 < trainer.plan.device_peak_bytes <= trainer.trace.unconstrained_bytes / 2
    with pytest.raises(trainrt.InvalidError):
        trainer.step(x=X, y=Y)


def test_notes_go_to_the_logger(caplog):
    with caplog.at_level(logging.INFO, "trainrt"):
        trainrt.Trainer(network(identity()))
    assert "a custom op has no kernel for a GPU" in caplog.text


def test_bfloat16_state_is_read_and_written_as_float32():
    graph = trainrt.Graph()
    weight = graph.parameter("w", (2, 2))
    logits = graph.apply("linear", graph.input("x", (1, 2)), weight)
    graph.loss(graph.apply("cross_entropy", logits, graph.input("y", 1, "int32")))
    trainer = trainrt.Trainer(graph, device="ref", state_dtype="bf16", micro_batches=1)
    trainer.write("w", np.array([[1 + 2**-8, -3], [1 + 3 * 2**-8, np.nan]]).T)
    assert trainer.tensors["w"].dtype == "bfloat16"
    np.testing.assert_array_equal(trainer.read("w"), [[1, 1 + 2**-6], [-3, np.nan]])
    with pytest.raises(trainrt.InvalidError, match="shape"):
        trainer.write("w", np.zeros(4))


def test_a_runner_carries_state_through_a_disk():
    builder = trainrt.TraceBuilder(link_bytes_per_s=1e9, disk_bytes_per_s=(2e8, 1e8))
    frozen = builder.tensor("frozen", 256, "parameter", constant=True, in_file=True)
    sums = [builder.tensor(f"sum{index}", 256, "buffer") for index in range(6)]
    for each in sums:
        builder.op("add", 1e-6, reads=[frozen], updates=[each])
    trace = builder.finish()
    assert trace.tensors[frozen].in_file
    with pytest.raises(trainrt.DoesNotFitError, match="limit on writes"):
        trace.plan(512, host_budget=512, disk_writes=1)
    plan = trace.plan(512, host_budget=512)
    assert plan.write_bytes >= 512 and plan.read_bytes >= 512 and 512 <= plan.disk_peak_bytes <= 6 * 256

    runner = trainrt.Runner(plan)
    tiers = [np.zeros(size, np.uint8) for size in (runner.arena_bytes, runner.host_bytes, runner.disk_bytes)]
    ends = {"out": (0, 1), "in": (1, 0), "write": (1, 2), "read": (2, 1)}

    def homes(tensor):
        offsets = (*runner.home(tensor), runner.disk_home(tensor))
        return [tier[at : at + 256] for tier, at in zip(tiers, offsets) if at is not None]

    def do(task):
        if task.kind == "run":
            tiers[0][task.updates[0].at :][:256] += tiers[0][task.reads[0].at :][:256]
        else:
            offsets = (task.arena_at, task.host_at, task.disk_at)
            source, target = (tiers[tier][offsets[tier] :][:256] for tier in ends[task.kind])
            target[:] = source

    for tensor in [frozen, *sums]:
        for home in homes(tensor):
            home[:] = 10 + tensor
    runner.execute(do)
    runner.execute(do, overlap=True)
    assert [{int(value) for home in homes(each) for value in home} for each in sums] == [
        {30 + each} for each in sums
    ]


@pytest.mark.parametrize("overlap", [False, True])
def test_the_planner_alone(overlap, tmp_path):
    builder = trainrt.TraceBuilder(link_bytes_per_s=1e9)
    x, y = builder.tensor("x", 256, "input"), builder.tensor("y", 256, "output")
    builder.op("double", 1, reads=[x], writes=[y], inplace=[(y, x)], layer="only")
    builder.finish().save(tmp_path / "trace.json")
    trace = trainrt.Trace.load(tmp_path / "trace.json")
    assert trace.ops == [trainrt.TraceOp("double", "only", "other", "other", 1)]
    assert trace.tensors[y] == trainrt.TraceTensor("y", 256, "output", False)
    runner = trainrt.Runner(trace.plan(256, policy=next(iter(trainrt.policies()))))
    seen = []
    runner.execute(lambda task: (seen.append(task), runner.home(x)), overlap=overlap)
    assert seen == runner.tasks and [task.kind for task in seen] == ["in", "run"]
    assert (seen[1].reads, seen[1].writes, seen[1].waits) == ([(x, 0)], [(y, 0)], [0])
    assert (runner.home(x), runner.home(y)) == ((None, 0), (0, None))
    with pytest.raises(trainrt.Error, match="x: the task's handler failed") as caught:
        runner.execute(fail, overlap=overlap)
    assert isinstance(caught.value.__cause__, KeyError)
