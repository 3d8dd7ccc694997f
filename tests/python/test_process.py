"""The package in its process: signals, forks, pinned threads, and the command that it starts."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from test_package import X, Y, identity, network, train

import trainrt
import trainrt.__main__


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def raise_interrupt():
    raise KeyboardInterrupt


def copying_op(events):
    """Before it copies, its kernel takes and calls one of `events`."""

    def kernel(call):
        if events:
            events.pop()()
        np.copyto(call.results[0], call.inputs[0])

    return identity(kernel=kernel)


@pytest.mark.parametrize("interrupt", [press_ctrl_c, raise_interrupt])
def test_ctrl_c_in_a_kernel_is_raised_after_the_step(interrupt):
    events = []
    graph = network(copying_op(events))
    trainer, _ = train(graph, 1, budget="40%", evaluates=True)
    for work in (trainer.step, trainer.evaluate):
        events.append(interrupt)
        with pytest.raises(KeyboardInterrupt):
            work()
    trainer.step(x=X, y=Y)
    assert trainer.steps == 3 and trainer.state_hash() == train(graph, 3)[0].state_hash()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_programs_own_handler_can_save_the_trainer(tmp_path):
    events = []
    trainer, _ = train(network(copying_op(events)), 1)
    events += [lambda: signal.raise_signal(signal.SIGTERM)] * 2

    def save_and_exit(number, frame):
        trainer.save(tmp_path / "state")
        trainer.close()
        sys.exit(number)

    before = signal.signal(signal.SIGTERM, save_and_exit)
    try:
        with pytest.raises(SystemExit):
            trainer.step()
    finally:
        signal.signal(signal.SIGTERM, before)
    other, _ = train(network(copying_op([])), 0)
    other.load(tmp_path / "state")
    assert other.steps == 2


def test_ctrl_c_lets_a_runner_finish_its_step():
    runner, done = trainrt.Runner(train(network(), 0)[0].plan), []
    with pytest.raises(KeyboardInterrupt):
        runner.execute(lambda task: (press_ctrl_c(), done.append(task)))
    assert done == runner.tasks


def run_python(program, **environment):
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(program)]
    settings = {"cwd": Path(__file__).parent, "env": {**os.environ, **environment}, "timeout": 300}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **settings).stdout


def test_a_forked_child_is_refused_and_can_exit():
    """The fork comes while another thread is in a step, and so holds the trainer's lock."""
    output = run_python("""
        import os, signal, sys, threading, trainrt
        from test_package import X, Y, network
        from test_process import copying_op

        events, entered, forked = [], threading.Event(), threading.Event()
        graph = network(copying_op(events))
        trainer, twin = (trainrt.Trainer(graph, device="cpu", threads=2, budget="40%") for _ in range(2))
        events.append(lambda: (entered.set(), forked.wait()))
        stepper = threading.Thread(target=lambda: trainer.step(x=X, y=Y))
        stepper.start()
        entered.wait()
        if os.fork() == 0:
            signal.alarm(120)
            try:
                trainer.step(x=X, y=Y)
            except trainrt.InvalidError as error:
                print(error)
            trainer.close()
            sys.exit(7)
        print("status", os.waitstatus_to_exitcode(os.wait()[1]))
        forked.set()
        stepper.join()
        twin.step(x=X, y=Y)
        print("same", trainer.state_hash() == twin.state_hash())
    """)
    assert "was forked from it" in output and output.endswith("status 7\nsame True\n")


def test_binding_leaves_all_cores_to_python_and_to_the_command():
    program = """
        import os, sys, trainrt.__main__
        print(sorted(os.sched_getaffinity(0)), flush=True)
        sys.argv[1:] = ["plan", "--model", "mlp", "--device", "cpu"]
        trainrt.__main__.main()
    """
    free, bound = (run_python(program, OMP_PROC_BIND=policy).splitlines() for policy in ("false", "spread"))
    assert bound[0] == str(sorted(os.sched_getaffinity(0)))
    devices = [line for line in free + bound if line.startswith("device")]
    assert len(devices) == 2 and devices[0] == devices[1]


@pytest.mark.parametrize(("given", "expected"), [("", sys.executable), ("/their/python", "/their/python")])
def test_the_command_uses_this_interpreter_unless_another_is_named(given, expected, monkeypatch):
    seen = []
    monkeypatch.setenv("TRAINRT_PYTHON", given)
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    monkeypatch.setattr(os, "execv", lambda path, arguments: seen.append(os.environ["TRAINRT_PYTHON"]))
    trainrt.__main__.main()
    assert seen == [expected]
