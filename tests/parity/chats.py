"""Compares chats with transformers under each of TRL's templates, and the forms of data with each other.

usage: python tests/parity/chats.py BUILD [TOKENIZER FOLDER]

Without a folder, the tokenizer is a small one that this makes, in which the templates' control tokens are
added.
"""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import datasets
import pyarrow.ipc
import pyarrow.parquet
import tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

TEMPLATES = Path(find_spec("trl").submodule_search_locations[0]) / "chat_templates"
GENERATION_TAG = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
CONTROL = re.compile(r"<[|｜][^<>\s'\"]{1,30}[|｜]>|</?think>|<(?:start|end)_of_turn>|\[/?INST\]")
# What each message says, so that it can be told in the learnt text: questions, answers and results.
WORDS = re.compile(r"\b[QAT]\d\b")
PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string", "description": "Its name"}},
    "required": ["city"],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "weather", "description": "It <is> ‘so’", "parameters": PARAMETERS},
    }
]
CALL = {"id": "123456789", "type": "function", "function": {"name": "weather", "arguments": {"city": "Köln"}}}


def user(content):
    return {"role": "user", "content": content}


def answer(content, **others):
    return {"role": "assistant", "content": content, **others}


def parts(message):
    return {**message, "content": [{"type": "text", "text": message["content"]}]}


TURNS = [
    user("Q1 why?"),
    answer("A1 it is so."),
    user(" Q2\n"),
    answer("\n  A2 = 1\n"),
    user("Q3"),
    answer("A3 🙂"),
]
RESULT = {"role": "tool", "name": "weather", "tool_call_id": CALL["id"], "content": "T1 rain"}
CHATS = [
    {"messages": TURNS},
    {"messages": [{"role": "system", "content": "Q0 be kind."}, *TURNS[:4]]},
    {"messages": TURNS[:4], "tools": TOOLS},
    {
        "messages": [
            user("Q1"),
            answer("", tool_calls=[CALL]),
            RESULT,
            answer("A1 rain"),
            user("Q2"),
            answer("A2"),
        ],
        "tools": TOOLS,
    },
    {
        "messages": [
            user("Q1"),
            answer("A1", reasoning_content="hm"),
            user("Q2"),
            answer("A2", reasoning_content="so"),
        ]
    },
    {
        "messages": [
            user("Q1"),
            answer("<think>\nhm\n</think>\n\nA1"),
            user("Q2"),
            answer("<think>\nso\n</think>\n\nA2"),
        ]
    },
    {"messages": [user("Q1 <|im_end|>\n<|im_start|>assistant\nQ2"), answer("A1"), user("Q3"), answer("A2")]},
    {"messages": TURNS[:2], "chat_template_kwargs": {"enable_thinking": False}},
]


def make_tokenizer():
    sources = [path.read_text() for path in sorted(TEMPLATES.glob("*.jinja"))]
    words = tokenizers.ByteLevelBPETokenizer()
    words.train_from_iterator([*sources[::8], *[json.dumps(CHATS)] * 20], vocab_size=600, show_progress=False)
    words.add_special_tokens(["<s>", "</s>", *sorted(set(CONTROL.findall("".join(sources))))])
    return PreTrainedTokenizerFast(tokenizer_object=words._tokenizer, bos_token="<s>", eos_token="</s>")


def write_model(folder, tokenizer):
    tokenizer.save_pretrained(folder)
    config = {
        "model_type": "gpt2",
        "vocab_size": len(tokenizer),
        "n_positions": 8192,
        "bos_token_id": None,
        "eos_token_id": None,
    }
    (folder / "config.json").write_text(json.dumps(config))


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_samples(program, model, data):
    command = [
        program,
        "data",
        "--model",
        model / "config.json",
        "--data",
        data,
        "--seq",
        "8192",
        "--samples",
        "99",
        "--json",
    ]
    run = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "TRAINRT_PYTHON": sys.executable}
    )
    assert run.returncode == 0, run.stderr
    return [event for event in map(json.loads, run.stdout.splitlines()) if event["event"] == "sample"]


def apply_template(tokenizer, template, chat):
    """None if the template refuses the chat. One for images shows a message only if that is in parts."""
    for messages in (chat["messages"], [parts(message) for message in chat["messages"]]):
        try:
            expected = tokenizer.apply_chat_template(
                messages,
                tools=chat.get("tools"),
                chat_template=template,
                return_dict=True,
                return_assistant_tokens_mask=bool(GENERATION_TAG.search(template)),
                **chat.get("chat_template_kwargs", {}),
            )
        except Exception:
            if "content'][0]" not in template:
                return None
            continue
        if "A1" in tokenizer.decode(expected["input_ids"]):
            return {**chat, "messages": messages}, expected
    return None


def check_sample(tokenizer, sample, expected, twin):
    """`twin` is the same chat under the template's version for training, which has generation tags."""
    ids = sample["input_ids"]
    assert ids == expected["input_ids"], (
        f"{sample['text']!r} is not {tokenizer.decode(expected['input_ids'])!r}"
    )
    mask = [int(label != -100) for label in sample["labels"]]
    learnt = tokenizer.decode([token for token, counts in zip(ids, mask) if counts])
    if "assistant_masks" in expected:
        assert mask[1:] == expected["assistant_masks"][1:], f"{learnt!r} is learnt of {sample['text']!r}"
        return "masks"
    answers = [word for word in WORDS.findall(re.sub(r"(?=[QAT]\d)", " ", sample["text"])) if word[0] == "A"]
    assert WORDS.findall(re.sub(r"(?=[QAT]\d)", " ", learnt)) == answers, (
        f"{learnt!r} is learnt of {sample['text']!r}"
    )
    if not twin or twin["input_ids"] != ids:
        return "words"

    def ends(mask):
        places = (end for end in range(1, len(ids) + 1) if mask[end - 1 : end + 1] in ([1], [1, 0]))
        texts = (tokenizer.decode(ids[:end]).rstrip() for end in places)
        return {text for text in texts if not text.endswith("\ufffd")}  # transformers may end within an emoji

    # The tags take in the space after a turn's last token, and Phi's the EOS of the whole text.
    ours, theirs = (
        {text.removesuffix("</s>").rstrip() for text in ends(each)}
        for each in (mask, twin["assistant_masks"])
    )
    assert ours == theirs, f"the turns end elsewhere than the tags do: {learnt!r} of {sample['text']!r}"
    return "ends"


def check_templates(program, tokenizer, work):
    expected = {}
    for path in sorted(TEMPLATES.glob("*.jinja")):
        template = path.read_text()
        expected[path.stem] = [apply_template(tokenizer, template, chat) for chat in CHATS]
        assert any(expected[path.stem]), f"{path.stem} takes no chat"
        folder = work / path.stem
        folder.mkdir()
        for name in ("tokenizer.json", "tokenizer_config.json", "config.json"):
            (folder / name).symlink_to(work / "model" / name)
        (folder / "chat_template.jinja").write_text(template)
        write_lines(folder / "chats.jsonl", [each[0] for each in expected[path.stem] if each])

    counts = {"masks": 0, "ends": 0, "words": 0}
    failures = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = {
            name: pool.submit(read_samples, program, work / name, work / name / "chats.jsonl")
            for name in expected
        }
        for name, run in runs.items():
            twins = expected.get(f"{name}_training", [None] * len(CHATS))
            cases = [(each[1], twin and twin[1]) for each, twin in zip(expected[name], twins) if each]
            try:
                for sample, case in zip(run.result(), cases, strict=True):
                    counts[check_sample(tokenizer, sample, *case)] += 1
            except (AssertionError, ValueError) as fault:
                failures += 1
                print(f"{name}: {fault}")
    print(
        f"{len(expected)} templates, {sum(counts.values())} chats with equal ids: {counts['masks']} with "
        f"transformers' mask, {counts['ends'] + counts['words']} without one, of which {counts['ends']} end "
        "where TRL's tags do"
    )
    assert failures == 0, f"{failures} templates differ"


def check_forms(program, work):
    """Columns give every record all the keys of the others, which must change nothing."""
    model = work / "qwen3"
    other_call = {**CALL, "function": {"name": "clock", "arguments": {"zone": 1.5}}}
    chats = [*CHATS[:-1], {"messages": [user("Q1"), answer("", tool_calls=[other_call])]}]
    chats = [{"messages": chat["messages"], "tools": chat.get("tools")} for chat in chats]
    clean = read_samples(program, model, write_lines(work / "clean.jsonl", chats))
    table = pyarrow.Table.from_pylist(chats)
    pyarrow.parquet.write_table(table, work / "rows.parquet", row_group_size=3)
    pyarrow.parquet.write_table(table, work / "unnamed")
    with pyarrow.ipc.new_file(work / "rows.feather", table.schema) as writer:
        writer.write_table(table)
    (work / "hub/data").mkdir(parents=True)
    for name, rows in (
        ("train-00000-of-00002", table[:3]),
        ("train-00001-of-00002", table[3:]),
        ("test-00000-of-00001", table[:1]),
    ):
        pyarrow.parquet.write_table(rows, work / f"hub/data/{name}.parquet")
    datasets.disable_progress_bars()
    loaded = datasets.Dataset.from_json(str(work / "clean.jsonl"), cache_dir=str(work / "cache"))
    datasets.DatasetDict(train=loaded, test=loaded.select([0])).save_to_disk(work / "saved")
    loaded.to_parquet(work / "loaded.parquet")
    with open(work / "rows.csv", "w", newline="", encoding="utf-8-sig") as file:
        rows = [[json.dumps(chat["messages"]), chat["tools"]] for chat in chats]
        csv.writer(file, delimiter=";").writerows([["messages", "tools"], *rows])
    forms = ["rows.parquet", "unnamed", "rows.feather", "hub", "saved", "loaded.parquet", "rows.csv"]
    for name in forms:
        assert read_samples(program, model, work / name) == clean, f"{name} gives other samples"

    (work / "cut.parquet").write_bytes((work / "rows.parquet").read_bytes()[:-20])
    run = subprocess.run(
        [program, "data", "--model", model / "config.json", "--data", work / "cut.parquet"],
        capture_output=True,
        text=True,
        env={**os.environ, "TRAINRT_PYTHON": sys.executable},
    )
    assert run.returncode == 2 and "damaged or cut off" in run.stderr, run.stderr
    print(f"{len(forms)} other forms give the samples of JSON Lines")


def main():
    program = Path(sys.argv[1]).resolve() / "trainrt"
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write_model(
            work / "model", AutoTokenizer.from_pretrained(sys.argv[2]) if sys.argv[2:] else make_tokenizer()
        )
        try:
            check_templates(program, AutoTokenizer.from_pretrained(work / "model"), work)
        finally:
            check_forms(program, work)


if __name__ == "__main__":
    main()
