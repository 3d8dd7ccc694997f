"""Compares token ids with the `tokenizers` package, and chats and their masks with transformers.

usage: tokenizer.py BUILD_FOLDER [TOKENIZER_FOLDER...]

A small tokenizer of each style is trained here, so nothing is downloaded. Further folders hold real ones.
"""

import functools
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer, PreTrainedTokenizerFast

TEXT_BYTES = 1_000_000
ALPHABETS = [(0x61, 0x7A)] * 8 + [
    (0x41, 0x5A), (0xC0, 0x17F), (0x3B1, 0x3C9), (0x410, 0x44F), (0x5D0, 0x5EA), (0x621, 0x652),
    (0x905, 0x94D), (0xE01, 0xE3A), (0x1100, 0x1175), (0x3041, 0x3096), (0x4E00, 0x4FFF), (0xAC00, 0xAD00),
    (0x30, 0x39), (0x660, 0x669), (0x2150, 0x2182), (0xFF01, 0xFF5E), (0x1F600, 0x1F64F), (0x1D400, 0x1D433),
]  # fmt: skip
ODDITIES = [
    "it's", "I'LL", "we'Ve", "'\u017f", "don\u2019t", "3.14159", "1234567890", "x\u00b2", "e\u0301\u0323",
    "A\u030a", "\u212b", "\ufb01", "\U0001f469\u200d\U0001f469\u200d\U0001f467", "\U0001f44d\U0001f3fd",
    "\u2764\ufe0f", "\u2581", "\u2581\u2581x", "\x00", "\x1c", "\x7f", "\u00ad", "\ufeff", "\U000e0041", "=",
    "for (int i = 0; i < n; ++i) {\n\t\tsum += a[i]->b;\n}\n",
    "def f(x):\n        return {'k': x**2}  # ok\n", '<a href="/p?q=1&r=%20">', "<s>", "</s>",
    "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|im_", "<|eot_id|>", "<left>", "<right>", "solo",
    "solo_", "caf\u00e9!", "cafe\u0301!", "<long>", "<long>er",
]  # fmt: skip
SPACES = [" "] * 40 + [
    "", "", "  ", "     ", "\n", "\n\n", "\r\n", "\r", "\t", " \n ", "\x0b", "\x85", "\u00a0", "\u180e",
    "\u2003", "\u200b", "\u2028", "\u3000", ", ", ". ", ".\n", "?!", "\u3002",
]  # fmt: skip

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPECIAL = [
    "<unk>", "<s>", "</s>", "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|start_header_id|>",
    "<|end_header_id|>", "<|eot_id|>",
]  # fmt: skip

CHATML_TURN = "{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}"
LLAMA_TURN = "<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content | trim }}<|eot_id|>"
TEMPLATES = {
    "gpt2": "{% for m in messages %}" + CHATML_TURN + "{% endfor %}",
    "qwen2": "{% if messages[0].role != 'system' %}"
    "{{ '<|im_start|>system\\nBe brief.<|im_end|>\\n' }}{% endif %}"
    "{% for m in messages %}" + CHATML_TURN + "{% endfor %}",
    "llama3": "{{ bos_token }}{% for m in messages %}" + LLAMA_TURN + "{% endfor %}",
    # These two do what the templates of Llama 3.1 and Qwen3 do to a chat without tools.
    "inverted-split": "{% set has_system = messages[0].role == 'system' %}{{ bos_token }}"
    "<|start_header_id|>system<|end_header_id|>\n\n"
    "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n"
    "{{ messages[0].content | trim if has_system }}<|eot_id|>"
    "{% for m in messages[1 if has_system else 0:] %}" + LLAMA_TURN + "{% endfor %}",
    "smollm": "{% set last_query_index = messages | length - 2 %}{% for m in messages %}"
    "{% set thought = '<think>\\n\\n</think>\\n\\n' if loop.index0 > last_query_index else '' %}"
    + CHATML_TURN.replace("m.content", "thought + m.content")
    + "{% endfor %}",
}


@functools.cache
def make_words():
    chance = random.Random(0)
    words = []
    for _ in range(6000):
        low, high = chance.choice(ALPHABETS)
        words.append("".join(chr(chance.randint(low, high)) for _ in range(chance.randint(1, 8))))
    return words


def mixed_text(seed, size_bytes):
    words = make_words()
    chance = random.Random(seed)
    parts, size = [], 0
    while size < size_bytes:
        word = (
            chance.choice(ODDITIES)
            if chance.random() < 0.08
            else words[int(len(words) ** chance.random()) - 1]
        )
        parts.append(word + chance.choice(SPACES))
        size += len(parts[-1].encode())
    return "".join(parts)


def split_bytes(pattern, **options):
    split = pre.Split(Regex(pattern), **{"behavior": "isolated", **options})
    return pre.Sequence([split, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def styles():
    """By name: the normalizer, the pre-tokenizer, and the model's settings."""
    pieces = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
    marks = normalizers.Sequence([normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")])
    digits = pre.Sequence([pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)])
    return {
        "gpt2": (None, pre.ByteLevel(add_prefix_space=False), {}),
        "prefix-space": (normalizers.NFKC(), pre.ByteLevel(add_prefix_space=True), {}),
        "smollm": (None, digits, {}),
        "llama3": (None, split_bytes(LLAMA3_PATTERN), {"ignore_merges": True}),
        "inverted-split": (
            normalizers.NFD(),
            split_bytes(LLAMA3_PATTERN, behavior="removed", invert=True),
            {},
        ),
        "qwen2": (normalizers.NFC(), split_bytes(LLAMA3_PATTERN.replace("{1,3}", "")), {}),
        "llama2": (marks, None, pieces),
        "mistral": (None, pre.Metaspace(prepend_scheme="first", split=False), pieces),
        "metaspace-unknown": (None, pre.Metaspace(), {"fuse_unk": True, "unk_token": "<unk>"}),
    }


def train(name, style, folder):
    normalizer, pre_tokenizer, settings = style
    has_pieces = "unk_token" in settings
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre.Metaspace() if has_pieces else pre_tokenizer
    alphabet = {"limit_alphabet": 600} if has_pieces else {"initial_alphabet": pre.ByteLevel.alphabet()}
    trainer = trainers.BpeTrainer(vocab_size=4000, special_tokens=SPECIAL, show_progress=False, **alphabet)
    tokenizer.train_from_iterator([mixed_text(1, 200_000)], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    vocab, merges = model["vocab"], [tuple(merge) for merge in model["merges"]]
    if has_pieces:
        merges.insert(0, ("\u2581", "\u2581"))
        for token in ["\u2581\u2581"] + [f"<0x{byte:02X}>" for byte in range(256)]:
            vocab.setdefault(token, len(vocab))
    if settings.get("ignore_merges"):
        del merges[-500:]  # which leaves tokens that only a whole word reaches

    tokenizer = Tokenizer(models.BPE(vocab, merges, **settings))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.decoder = decoders.Metaspace() if has_pieces else decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    for content, rule in [("<left>", "lstrip"), ("<right>", "rstrip"), ("solo", "single_word")]:
        tokenizer.add_tokens([AddedToken(content, normalized=False, **{rule: True})])
    tokenizer.add_tokens(["caf\u00e9!", "<long>", "<long>er"])
    if name in ("llama2", "llama3", "mistral"):
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", vocab["<s>"])]
        )
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")
    wrapped.chat_template = TEMPLATES.get(name)
    wrapped.save_pretrained(folder)
    return wrapped


def load(folder):
    """AutoTokenizer may rebuild the pipeline from the class's name, so it only supplies the settings."""
    named = AutoTokenizer.from_pretrained(folder)
    settings = {key: getattr(named, key) for key in ("bos_token", "eos_token", "chat_template")}
    return PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"), **settings)


def dump(driver, *arguments):
    run = subprocess.run([driver, *map(str, arguments)], capture_output=True)
    if run.returncode != 0:
        sys.exit(run.stderr.decode())
    return np.frombuffer(run.stdout, np.int32), json.loads(run.stderr)


def require_equal(what, ours, theirs):
    ours, theirs = list(map(int, ours)), list(theirs)
    if ours != theirs:
        place = next((i for i, (a, b) in enumerate(zip(ours, theirs)) if a != b), min(len(ours), len(theirs)))
        around = slice(max(place - 3, 0), place + 5)
        sys.exit(f"{what}: at token {place} trainrt has {ours[around]}, and the reference {theirs[around]}")


def compare_text(driver, folder, text, scratch):
    """Both in one piece and as a data set, which is encoded in parts. Returns MB per second."""
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    path = scratch / "mixed.txt"
    path.write_bytes(text.encode())
    ids, measures = dump(driver, "encode", folder / "tokenizer.json", path)
    require_equal(folder.name, ids, reference.encode(text, add_special_tokens=False).ids)
    text = "Start " + text.replace("\x00", "").replace("\r", "\t")
    path.write_bytes(text.encode())
    samples = dump(driver, "text", folder, path, 1000)[0].reshape(-1, 2, 1000)
    targets = samples[:, 1].ravel()
    require_equal(
        f"{folder.name} in parts", [samples[0, 0, 0], *targets[targets >= 0]], reference.encode(text).ids
    )
    return TEXT_BYTES / 1e6 / measures["seconds"]


def dump_rows(driver, folder, records, scratch):
    path = scratch / "rows.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    elements, measures = dump(driver, "text", folder, path, 0)
    rows = elements.reshape(-1, 2, measures["sequence"])
    require_equal("the count of rows", [len(rows)], [len(records)])
    return rows


def require_row(what, row, ids, counted):
    labels = [token if place in counted else -1 for place, token in enumerate(ids)]
    require_equal(f"{what} ids", row[0, : len(ids) - 1], ids[:-1])
    require_equal(f"{what} labels", row[1], labels[1:] + [-1] * (row.shape[1] - len(ids) + 1))


def plain_phrase(seed):
    return f"Word{seed} " + mixed_text(seed, 120).replace("<", "(") + "end"


def compare_completions(driver, folder, reference, scratch):
    records = [
        {"prompt": plain_phrase(seed), "completion": " " + plain_phrase(seed + 50)} for seed in range(10)
    ]
    for record, row in zip(records, dump_rows(driver, folder, records, scratch)):
        ids = reference(record["prompt"] + record["completion"]).input_ids + [reference.eos_token_id]
        first = len(reference(record["prompt"]).input_ids)
        require_row(f"{folder.name} completion", row, ids, range(first, len(ids)))


def compare_chats(driver, folder, reference, scratch):
    """The loss is on the tokens of each answer and of the end of its turn, found here by their offsets."""
    chats = []
    for seed in range(12):
        roles = ["system"] * (seed % 2) + ["user", "assistant"] * (1 + seed % 3)
        padding = " " * (seed % 4 == 0)
        contents = (plain_phrase(10 * seed + turn) + padding for turn in range(len(roles)))
        chats.append([{"role": role, "content": content} for role, content in zip(roles, contents)])
    for chat, row in zip(chats, dump_rows(driver, folder, [{"messages": chat} for chat in chats], scratch)):
        text = reference.apply_chat_template(chat, tokenize=False)
        encoding = reference(text, add_special_tokens=False, return_offsets_mapping=True)
        counted = set()
        for answer in (message["content"].strip() for message in chat if message["role"] == "assistant"):
            first = text.index(answer)
            end = text.index("|>", first + len(answer)) + 2
            first = text.rindex("<think>") if text[:first].endswith("</think>\n\n") else first
            counted |= {i for i, (start, _) in enumerate(encoding.offset_mapping) if first <= start < end}
        require_row(f"{folder.name} chat", row, encoding.input_ids, counted)


def compare(driver, folder, reference, text, scratch):
    speed = compare_text(driver, folder, text, scratch)
    compare_completions(driver, folder, reference, scratch)
    if reference.chat_template:
        compare_chats(driver, folder, reference, scratch)
    chats = " and chats" if reference.chat_template else ""
    print(f"{folder.name}: the same ids for text, completions{chats}; {speed:.1f} MB/s", flush=True)


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    driver = Path(sys.argv[1]) / "tests/data/data_dump"
    text = mixed_text(2, TEXT_BYTES)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for folder in map(Path, sys.argv[2:]):
            compare(driver, folder, load(folder), text, scratch)
        for style_name, style in styles().items():
            folder = scratch / style_name
            compare(driver, folder, train(style_name, style, folder), text, scratch)


if __name__ == "__main__":
    main()
