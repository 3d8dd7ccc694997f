"""Compares decoded and preprocessed images with those of Pillow and transformers.

usage: images.py BUILD_FOLDER [FOLDER_WITH_A_PREPROCESSOR_CONFIG...]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import transformers
from PIL import Image, ImageOps

ORIENTATION_TAG = 0x0112
# Name, mode, and what is passed to Pillow's save.
FORMS = [
    ("rgb.jpg", "RGB", {}),
    ("progressive.jpg", "RGB", {"progressive": True}),
    ("grey.JPG", "L", {}),
    ("cmyk.jpeg", "CMYK", {}),
    ("rgb.png", "RGB", {}),
    ("misnamed.JPEG", "RGB", {"format": "PNG"}),
    ("alpha.png", "RGBA", {}),
    ("grey-alpha.png", "LA", {}),
    ("palette.png", "P", {}),
    ("bits.png", "1", {}),
]


def resize_across_first(image, size, *arguments, resize=Image.Image.resize, **options):
    """As Pillow 12 does. Pillow 13 may begin with the other axis, and rounds and clips between the two."""
    return resize(resize(image, (size[0], image.height), *arguments, **options), size, *arguments, **options)


def picture(chance):
    height, width = chance.integers(20, 500, 2)
    coarse = Image.fromarray(chance.integers(0, 256, (height // 5, width // 5, 4), np.uint8))
    return Image.merge("RGBA", [band.resize((width, height), Image.BICUBIC) for band in coarse.split()])


def write_images(folder):
    chance = np.random.default_rng(0)
    folder.mkdir(parents=True)
    for name, mode, options in FORMS:
        picture(chance).convert(mode if "A" in mode else "RGB").convert(mode).save(folder / name, **options)
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ORIENTATION_TAG] = orientation
        for ending in ("jpg", "png"):
            picture(chance).convert("RGB").save(folder / f"turned-{orientation}.{ending}", exif=exif)


def compare(driver, model, data):
    processor = transformers.AutoImageProcessor.from_pretrained(model, backend="pil")
    paths = sorted((data / "class").iterdir())
    output = subprocess.run([driver, "images", model, data, "0"], capture_output=True, check=True).stdout
    worst = {True: 0.0, False: 0.0}
    for path, sample in zip(paths, np.frombuffer(output, np.float32).reshape(len(paths), -1)):
        image = Image.open(path)
        is_transposed = image.getexif().get(ORIENTATION_TAG, 1) > 4
        expected = processor(ImageOps.exif_transpose(image).convert("RGB"), return_tensors="np").pixel_values[
            0
        ]
        expected = expected.transpose(1, 2, 0)
        levels = abs(sample[:-1].reshape(expected.shape) - expected) * processor.image_std * 255
        # A transposed image is resized along its axes in the other order, and rounded and clipped in between.
        difference = levels.mean() if is_transposed else levels.max()
        worst[is_transposed] = max(worst[is_transposed], difference)
        if difference > (0.5 if is_transposed else 0.01):
            sys.exit(f"{model.name}: {path.name} differs by up to {levels.max():.2f} levels")
    print(f"{model.name}: {len(paths)} images within {worst[False]:.4f} levels,", end=" ")
    print(f"the transposed ones within {worst[True]:.2f} on average")


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    Image.Image.resize = resize_across_first
    processors: dict[str, dict[str, object]] = {
        "vit": {"image_processor_type": "ViTImageProcessor", "size": {"height": 48, "width": 64}},
        "vit-nulls": {"feature_extractor_type": "ViTFeatureExtractor", "size": 40, "do_normalize": None},
        "resnet": {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224},
        "resnet-384": {"image_processor_type": "ConvNextImageProcessor"},
        "deit": {"image_processor_type": "DeiTImageProcessor", "size": [75, 81], "crop_size": 64},
        "bit": {"image_processor_type": "BitImageProcessor", "size": 73, "crop_size": 64},
        "clip": {"image_processor_type": "CLIPImageProcessorFast"},
        "only-cropped": {"image_processor_type": "BitImageProcessor", "do_resize": False, "crop_size": 17},
    }
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_images(scratch / "data/class")
        for model, processor in processors.items():
            (scratch / model).mkdir()
            is_nested = model == "clip"
            path = scratch / model / ("processor_config.json" if is_nested else "preprocessor_config.json")
            path.write_text(json.dumps({"image_processor": processor} if is_nested else processor))
        for model in [*(scratch / model for model in processors), *map(Path, sys.argv[2:])]:
            compare(Path(sys.argv[1]) / "tests/data/data_dump", model, scratch / "data")


if __name__ == "__main__":
    main()
