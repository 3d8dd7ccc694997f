"""Random data sets of one batch: files for trainrt, and the same samples as tensors."""

from __future__ import annotations

import json
from pathlib import Path

import numpy
import torch
from model_runs import Data

IGNORED = -100
MEAN = [0.485, 0.456, 0.406]
DEVIATION = [0.229, 0.224, 0.225]

# How data/batches.c masks tokens.
MASKED_SHARE = 0.15
MASK_TOKEN_SHARE = 0.8
RANDOM_TOKEN_SHARE = 0.1
SAMPLE_KEY = 2


def token_flags(path: Path, batch: int, sequence: int) -> list[str]:
    return ["--data", str(path), "--batch", str(batch), "--seq", str(sequence)]


def next_tokens(folder: Path, rows: list[list[int]]) -> Data:
    """The rows may differ in length."""
    padded = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, IGNORED)
    batch = (padded[:, :-1].clamp(min=0), padded[:, 1:])
    path = folder / "rows.jsonl"
    path.write_text("".join(json.dumps({"input_ids": row}) + "\n" for row in rows))
    return Data(token_flags(path, *batch[0].shape), lambda step: batch)


def random_at(key: int, index: int) -> int:
    """SplitMix64, as in base/random.h."""
    bits = (key + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def masked_tokens(folder: Path, rows: list[list[int]], vocabulary: int, mask: int) -> Data:
    """trainrt draws the masks itself, from the seed 0 and the epoch, so they are drawn alike here."""

    def batch_at(epoch: int) -> tuple[torch.Tensor, torch.Tensor]:
        inputs = torch.tensor(rows)
        targets = torch.full_like(inputs, IGNORED)
        epoch_key = random_at(random_at(0, SAMPLE_KEY), epoch)
        for row, column in numpy.ndindex(*inputs.shape):
            key = random_at(random_at(epoch_key, row), column)
            choice, treatment = ((random_at(key, index) >> 11) / 2**53 for index in range(2))
            if choice >= MASKED_SHARE or rows[row][column] == mask:
                continue
            targets[row, column] = rows[row][column]
            if treatment < MASK_TOKEN_SHARE:
                inputs[row, column] = mask
            elif treatment < MASK_TOKEN_SHARE + RANDOM_TOKEN_SHARE:
                inputs[row, column] = random_at(key, 2) % vocabulary
        return inputs, targets

    path = folder / "tokens.bin"
    numpy.array(rows, dtype="<u2").tofile(path)
    return Data(token_flags(path, len(rows), len(rows[0])), batch_at)


def images(folder: Path, model_folder: Path, labels: torch.Tensor, side: int) -> Data:
    """Smooth random images, with a preprocessor for the model that only normalises them."""
    coarse = torch.rand(len(labels), 3, side // 4, side // 4)
    levels = (torch.nn.functional.interpolate(coarse, size=side, mode="bilinear") * 255).to(torch.uint8)
    arrays = folder / "arrays"
    arrays.mkdir()
    numpy.save(arrays / "images.npy", levels.permute(0, 2, 3, 1).contiguous().numpy())
    numpy.save(arrays / "labels.npy", labels.numpy())
    preprocessor = {"size": {"height": side, "width": side}, "image_mean": MEAN, "image_std": DEVIATION}
    (model_folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    pixels = (levels / 255 - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(DEVIATION).view(3, 1, 1)
    return Data(["--data", str(arrays), "--batch", str(len(labels))], lambda step: (pixels, labels))
