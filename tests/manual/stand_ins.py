"""Makes a folder in which a tiny Llama and a few records stand in for the files that the manual names.

usage: stand_ins.py TRAINRT_COMMAND NEW_FOLDER
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TINY_LLAMA = "--model llama-1b --set layers=2 --set width=32 --set heads=4 --set vocab=256 --set context=64"


def make_chat_stand_ins(folder):
    model = shutil.copytree(folder / "base", folder / "SmolLM2-135M-Instruct")
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)}
    words = {"model": {"type": "BPE", "byte_fallback": True, "vocab": vocabulary, "merges": []}}
    (model / "tokenizer.json").write_text(json.dumps(words))
    (model / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
    (model / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    )
    chats = [
        [{"role": "user", "content": f"{n}"}, {"role": "assistant", "content": f"{2 * n}"}] for n in range(40)
    ]
    (folder / "chats.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in chats))


def make_stand_ins(command, folder):
    folder.mkdir()
    records = [json.dumps({"prompt": f"{n} doubled is", "completion": f" {2 * n}."}) for n in range(40)]
    for name in "notes.jsonl", "held-out.jsonl":
        (folder / name).write_text("\n".join(records))
    train = [command, "train", *TINY_LLAMA.split(), "--steps", "1", "--out", "base"]
    made = subprocess.run(train, cwd=folder, capture_output=True, text=True)
    assert made.returncode == 0, made.stderr
    shutil.copytree(folder / "base", folder / "SmolLM2-135M")
    make_chat_stand_ins(folder)
    shutil.copy(folder / "base/config.json", folder)
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("build*"))
    for name in "step.json", "resnet18.json.gz":
        shutil.copy(ROOT / "tests/releases/0.1/trace.json", folder / name)


if __name__ == "__main__":
    make_stand_ins(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
