"""Compares token ids with those of transformers' AutoTokenizer.

usage: tokenizer.py BUILD_FOLDER [TOKENIZER_FOLDER...]

A small tokenizer of each style is trained here, so nothing is downloaded. Further folders hold real ones.
"""

import functools
import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer, PreTrainedTokenizerFast

TEXT_BYTES = 300_000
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
    "solo_", "caf\u00e9!", "cafe\u0301!", "<long>", "<long>er", "<think>",
]  # fmt: skip
SPACES = [" "] * 40 + [
    "", "", "  ", "     ", "\n", "\n\n", "\r\n", "\r", "\t", " \n ", "\x0b", "\x85", "\u00a0", "\u180e",
    "\u2003", "\u200b", "\u2028", "\u3000", ", ", ". ", ".\n", "?!", "\u3002",
]  # fmt: skip

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TRANSLATED_PATTERN = r"\p{Han}\p{Han}{,2}|[\p{L}&&[^\p{Han}a-e]]++|\p{N}{1,3}+|[^\s[.,]\w]+|\s+$"
SPECIAL = [
    "<unk>", "<s>", "</s>", "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|start_header_id|>",
    "<|end_header_id|>", "<|eot_id|>",
]  # fmt: skip

THINK = {"content": "<think>", "lstrip": False, "rstrip": True, "normalized": False, "special": False}
# By name: a style, and what is changed in its tokenizer_config.json.
SETTINGS: dict[str, tuple[str, dict[str, object]]] = {
    "gpt2-class": ("smollm", {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}),
    "neox-class": ("llama3", {"tokenizer_class": "GPTNeoXTokenizerFast", "add_bos_token": True}),
    "qwen2-class": (
        "llama3",
        {"tokenizer_class": "Qwen2Tokenizer", "extra_special_tokens": ["<left>", "=="]},
    ),
    "llama-class": ("llama2", {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False}),
    "legacy-class": ("mistral", {"tokenizer_class": "LlamaTokenizer", "legacy": True}),
    "gemma-class": ("llama2", {"tokenizer_class": "GemmaTokenizer", "split_special_tokens": True}),
    "added": ("gpt2", {"added_tokens_decoder": {"9999": THINK}, "pad_token": "<|im_", "add_bos_token": True}),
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
        "gemma": (normalizers.Replace(" ", "\u2581"), pre.Split(" ", "merged_with_previous"), pieces),
        "translated": (None, split_bytes(TRANSLATED_PATTERN, behavior="merged_with_next"), {}),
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
    wrapped.save_pretrained(folder)


def change_settings(source: Path, folder: Path, settings: dict[str, object]) -> None:
    shutil.copytree(source, folder)
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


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


def compare_text(driver, folder, reference, text, scratch):
    """Both in one piece and as a data set, which is encoded in parts. Returns MB per second."""
    path = scratch / "mixed.txt"
    path.write_bytes(text.encode())
    ids, measures = dump(driver, "encode", folder / "tokenizer.json", path)
    require_equal(folder.name, ids, reference.encode(text, add_special_tokens=False))
    text = "Start " + text.replace("\x00", "").replace("\r", "\t")
    path.write_bytes(text.encode())
    samples = dump(driver, "text", folder, path, 1000)[0].reshape(-1, 2, 1000)
    targets = samples[:, 1].ravel()
    require_equal(
        f"{folder.name} in parts", [samples[0, 0, 0], *targets[targets >= 0]], reference.encode(text)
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


def compare(driver: Path, folder: Path, text: str, scratch: Path) -> None:
    reference = AutoTokenizer.from_pretrained(folder)
    speed = compare_text(driver, folder, reference, text, scratch)
    compare_completions(driver, folder, reference, scratch)
    print(f"{folder.name}: the same ids for text and completions; {speed:.1f} MB/s", flush=True)


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    driver = Path(sys.argv[1]) / "tests/data/data_dump"
    text = mixed_text(2, TEXT_BYTES)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for style_name, style in styles().items():
            train(style_name, style, scratch / style_name)
        for settings_name, (style_name, settings) in SETTINGS.items():
            change_settings(scratch / style_name, scratch / settings_name, settings)
        for folder in [*map(Path, sys.argv[2:]), *sorted(scratch.iterdir())]:
            compare(driver, folder, text, scratch)


if __name__ == "__main__":
    main()
