"""trainrt.Job against the command, on a tiny Llama with chats."""

import json
import logging
import os
import pickle
import pydoc
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from test_process import press_ctrl_c, run_python

import trainrt
from trainrt._library import installed_path

MODEL = "./SmolLM2-135M-Instruct"
FLAGS = f"--model {MODEL} --data chats.jsonl --lora 4 --threads 1 --device cpu"
pytestmark = pytest.mark.usefixtures("files")


def chat_job(**more):
    return trainrt.Job(
        **{"model": MODEL, "data": "chats.jsonl", "lora": 4, "threads": 1, "device": "cpu", **more}
    )


def command(line):
    ran = subprocess.run([installed_path("command"), *line.split()], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def events_of(line):
    return [json.loads(each) for each in command(f"{line} --json").splitlines()]


def at_step(step, action):
    return lambda event: event.name == "step" and event.fields.step == step and action()


def test_training_and_evaluating_do_what_the_command_does(files):
    Path("more.jsonl").write_text(Path("chats.jsonl").read_text())
    more = "--data more.jsonl --validation 10% --lr 1e-3 --steps 4 --budget 1000000 --merge-lora"
    *events, summary = events_of(f"train {FLAGS} {more} --out theirs")
    heard = []
    job = chat_job(data=["chats.jsonl", files / "more.jsonl"], validation="10%", on_event=heard.append)
    result = job.train(
        lr=1e-3, steps=np.int64(4), budget=1e6, merge_lora=True, resume=False, out=Path("ours")
    )

    assert vars(result).keys() == summary.keys() - {"event"} and result.interrupted is False
    assert (result.state_hash, result.steps, result.budget_bytes) == (summary["state_hash"], 4, 1000000)
    losses = [each["loss"] for each in events if each["event"] == "step"]
    assert [each.fields.loss for each in heard if each.name == "step"] == pytest.approx(losses, rel=1e-8)
    assert Path("ours/model.safetensors").read_bytes() == Path("theirs/model.safetensors").read_bytes()
    assert job.evaluate(model=result.out).loss == pytest.approx(result.test_loss, rel=1e-4)
    with pytest.raises(trainrt.InvalidError, match="model=result.out"):
        job.evaluate()


def test_help_lists_the_commands_flags():
    text = pydoc.render_doc(trainrt.Job)
    flags = set(re.findall(r"^  --([a-z0-9-]+)", command("plan --help"), re.MULTILINE)) - {"json", "help"}
    assert len(flags) > 50 and all(f" {flag.replace('-', '_')}=" in text for flag in flags)


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda: chat_job(host_buget=1), "'host_buget'; the nearest is 'host_budget'"),
        (lambda: chat_job().train(epoch=1), "the nearest is 'epochs'"),
        (lambda: chat_job(resume="no"), "True or False"),
        (lambda: chat_job(lora=True), "RANK, not True"),
        (lambda: chat_job(data=[]), "empty list"),
        (lambda: chat_job(batch=[1, 2]).train(), "one value"),
        (lambda: chat_job(batch=1.5).train(), "--batch"),
        (lambda: chat_job(budget=0.25).train(), "--budget"),
        (lambda: chat_job(out="a\0b").train(), "zero character"),
        (lambda: chat_job(data="absent.jsonl").train(), "absent.jsonl"),
        (lambda: chat_job(machine="h100").train(), "--machine"),
        (lambda: chat_job().evaluate(lr=1), "--lr"),
        (lambda: chat_job().batches("test"), "train, validation"),
    ],
)
def test_misuse_is_named(misuse, words):
    with pytest.raises(trainrt.InvalidError, match=words):
        misuse()


def test_a_budget_that_is_too_small_names_one_that_works():
    with pytest.raises(trainrt.DoesNotFitError) as caught:
        chat_job(budget="1K").plan()
    budget = caught.value.working_budget_bytes
    assert 0 < chat_job(budget=budget).plan().device_peak_bytes <= budget


def test_a_path_is_never_taken_for_a_word():
    chat_job(steps=1, out=Path("none")).train()
    assert Path("none/adapter_model.safetensors").exists()


def fail():
    raise KeyError("as planned")


@pytest.mark.parametrize(("interrupt", "raised"), [(press_ctrl_c, KeyboardInterrupt), (fail, KeyError)])
def test_an_interrupted_run_is_saved_and_resumes(interrupt, raised, caplog):
    with pytest.raises(raised):
        chat_job(out="tuned", on_event=at_step(3, interrupt)).train()
    assert "resume=True and out='tuned'" in caplog.text
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    heard = []
    result = chat_job(out="tuned", on_event=heard.append).train(resume=True, budget="70%")
    assert [each.fields.step for each in heard if each.name == "step"] == list(range(4, 11))
    assert result.state_hash == chat_job(out="none").train().state_hash


def test_sigterm_ends_the_process_once_the_run_is_saved(files):
    with pytest.raises(subprocess.CalledProcessError) as caught:
        run_python(f"""
            import os, signal
            from test_job import at_step, chat_job
            os.chdir({str(files)!r})
            chat_job(out="tuned", on_event=at_step(2, lambda: os.kill(os.getpid(), signal.SIGTERM))).train()
        """)
    assert caught.value.returncode == -signal.SIGTERM
    with chat_job(out="tuned").start(resume=True) as run:
        assert run.step().step == 3


def test_a_handler_that_raises_nothing_lets_the_run_go_on():
    seen = []
    signal.signal(signal.SIGINT, lambda number, frame: seen.append(number))
    assert chat_job(out="none", on_event=at_step(2, press_ctrl_c)).train().steps == 10
    assert seen == [signal.SIGINT]


def test_another_thread_stops_a_job():
    def stop_from_a_thread():
        thread = threading.Thread(target=job.stop)
        thread.start()
        thread.join()

    job = chat_job(on_event=at_step(2, stop_from_a_thread))
    result = job.train()
    assert result.interrupted and result.steps == 2 and Path(result.checkpoint).exists()


def test_a_loop_of_ones_own_is_the_same_run():
    job = chat_job(validation="10%", steps=4)
    whole = job.train(out="whole")
    with job.start(out="pieces") as run:
        assert [run.step().step for _ in range(4)] == [1, 2, 3, 4] and run.describe().steps_taken == 4
        assert run.validate().loss == whole.test_loss and run.trainer.state_hash() == whole.state_hash
        run.save()
        run.export("exported")
        assert run.finish().state_hash == whole.state_hash
    adapters = {
        Path(name, "adapter_model.safetensors").read_bytes() for name in ("whole", "pieces", "exported")
    }
    assert len(adapters) == 1
    with pytest.raises(trainrt.InvalidError, match="Run is closed"):
        run.step()


def test_ctrl_c_in_a_loop_of_ones_own_can_be_caught_or_else_saves():
    job = chat_job(out="tuned", validation="10%", on_event=at_step(2, press_ctrl_c))
    with pytest.raises(KeyboardInterrupt), job.start() as run:
        run.step()
        with pytest.raises(KeyboardInterrupt):
            run.step()
        assert run.step().step == 3 and run.validate().step == 3
        saved = run.trainer.state_hash()
        raise KeyboardInterrupt
    with job.start(resume=True) as run:
        assert run.describe().steps_taken == 3 and run.trainer.state_hash() == saved and run.step().step == 4


def test_a_callback_cannot_put_its_job_to_work():
    run = chat_job(out="none", on_event=at_step(1, lambda: run.step())).start()
    with run, pytest.raises(trainrt.InvalidError, match="a callback cannot"):
        run.step()


def test_batches_are_what_the_steps_train_on():
    job = chat_job(out="tuned", validation="20%", epochs=2)
    batches = job.batches()
    assert (len(batches), len(list(job.batches("validation")))) == (16, 2) and not Path("tuned").exists()
    np.testing.assert_array_equal(batches[-1], batches[15:][0])
    inputs, targets = batches[1]
    question, answer = re.search(rb"user: (\d+)\nassistant: (\d+)", bytes(inputs[0].tolist())).groups()
    assert int(answer) == 2 * int(question) and answer in bytes(targets[0][targets[0] >= 0].tolist())
    with job.start() as run:
        run.step()
        run.step()
        fed = [
            run.trainer.read(name) for name, tensor in run.trainer.tensors.items() if tensor.kind == "input"
        ]
    assert all(any(np.array_equal(array, each) for each in fed) for array in (inputs, targets))


def test_a_forked_child_reads_batches_and_leaves_the_run_alone(files):
    output = run_python(f"""
        import os, signal, sys, trainrt
        from test_job import chat_job
        os.chdir({str(files)!r})
        run, batches = chat_job(out="tuned").start(), chat_job().batches()
        first = batches[1].inputs
        run.step()
        if os.fork() == 0:
            signal.alarm(120)
            try:
                run.step()
            except trainrt.InvalidError as error:
                print(error)
            run.close()
            sys.exit(7 if (batches[1].inputs == first).all() else 1)
        print("status", os.waitstatus_to_exitcode(os.wait()[1]))
        print("same", run.finish().state_hash == chat_job(out="none").train().state_hash)
    """)
    assert "this one was forked" in output and output.endswith("status 7\nsame True\n")


def test_a_job_and_its_batches_can_be_sent_to_another_process():
    job = chat_job(seed=1)
    batches = job.batches()
    job_copy, batches_copy = pickle.loads(pickle.dumps((job, batches)))
    np.testing.assert_array_equal(batches_copy[2], batches[2])
    np.testing.assert_array_equal(job_copy.batches()[2], batches[2])


def test_lines_go_to_the_logger_without_control_characters(caplog):
    os.rename("chats.jsonl", "chats\x1b[2J%s.jsonl")
    with caplog.at_level(logging.INFO, "trainrt"):
        chat_job(data="chats\x1b[2J%s.jsonl").plan()
    assert any(r"chats\x1b[2J%s.jsonl" in line for line in caplog.messages)


def test_templates_run_in_this_interpreter_unless_another_is_named(monkeypatch):
    monkeypatch.setenv("TRAINRT_PYTHON", "/their/python")
    with pytest.raises(trainrt.InvalidError, match="/their/python"):
        chat_job().plan()
    monkeypatch.setenv("TRAINRT_PYTHON", "")
    monkeypatch.setattr(sys, "executable", "/this/python")
    with pytest.raises(trainrt.InvalidError, match="/this/python"):
        chat_job().plan()


def test_studies_are_the_commands():
    job = trainrt.Job(model="gpt2", set={"layers": 1, "width": 96, "vocab": 256}, seq=64, machine="h100")
    flags = "--model gpt2 --set layers=1 --set width=96 --set vocab=256 --seq 64 --machine h100"
    expected = [each for each in events_of(f"sweep {flags} --budget 50%,80%") if each["event"] == "point"]
    points = job.sweep(budget=["50%", "80%"], report="sweep.html")
    assert [each.device_peak_bytes for each in points] == [each["device_peak_bytes"] for each in expected]
    assert len(points) == 2 and "<html" in Path("sweep.html").read_text()

    result = job.plan(budget="50%", save_trace="trace.json", save_plan="plan.json")
    trace = trainrt.Trace.load("trace.json")
    study = trainrt.Study(trainrt.Plan.load(trace, "plan.json"))
    assert max(each.offset_bytes + each.bytes for each in study.blocks) <= result.device_peak_bytes
    assert sum(each.copies_out * each.bytes for each in study.tensors) == result.out_bytes > 0
    assert sum(each.runs for each in study.ops) == sum(each.queue == "compute" for each in study.spans)
    assert "h100" in trainrt.machines() and trainrt.describe_machine("h100").memory_bytes == 80 << 30
