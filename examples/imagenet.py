"""What the ImageNet examples share: weights, the photo, class names and the command line.

Needs: pip install huggingface-hub pillow safetensors scikit-image
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors import SafetensorError
from safetensors.numpy import load_file

import wgpuops as wo

SIZE = 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# timm's repositories hold no class names; this one's config.json lists them in the same order.
LABELS_REPOSITORY = "microsoft/resnet-50"


def load_weights(repository: str, path: Path | None = None) -> dict[str, NDArray[Any]]:
    return load_file(path or hf_hub_download(repository, "model.safetensors"))


def load_labels(path: Path | None = None) -> list[str]:
    if path:
        return path.read_text("utf-8-sig").splitlines()
    names = json.loads(Path(hf_hub_download(LABELS_REPOSITORY, "config.json")).read_bytes())["id2label"]
    return [names[str(index)] for index in range(len(names))]


def load_photo(path: Path | None = None) -> Image.Image:
    if path is None:
        return Image.open(files("skimage.data").joinpath("chelsea.png").open("rb"))
    return ImageOps.exif_transpose(Image.open(path))


def preprocess(photo: Image.Image, crop: float) -> NDArray[np.float32]:
    """The central `crop` of the photo's shorter side, as a normalised batch [1, 3, 224, 224]."""
    square = ImageOps.fit(photo.convert("RGB"), (SIZE, SIZE), Image.Resampling.BICUBIC, bleed=(1 - crop) / 2)
    pixels = (np.asarray(square) / 255 - MEAN) / STD
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def classify(forward: Callable[..., Any], repository: str, crop: float, description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's photo of a cat")
    parser.add_argument("--weights", type=Path, help=f"a safetensors file (default: download {repository})")
    parser.add_argument("--labels", type=Path, help="class names, one per line (default: download ImageNet's)")
    args = parser.parse_args()
    try:
        x = preprocess(load_photo(args.photo), crop)
        model = wo.compile(partial(forward, load_weights(repository, args.weights)))
        labels = load_labels(args.labels)
        chances = wo.softmax(model(x)).numpy()[0]
    except (OSError, SafetensorError, UnicodeError) as error:
        parser.error(str(error))
    except KeyError as name:
        parser.error(f"{args.weights} has no tensor {name}; it must be laid out like {repository}")
    if len(labels) != len(chances):
        parser.error(f"the model has {len(chances)} classes, but there are {len(labels)} labels")

    for index in np.argsort(-chances)[:5]:
        print(f"{chances[index]:6.1%}  {labels[index]}")
    start = time.perf_counter()
    model(x).numpy()
    print(f"{(time.perf_counter() - start) * 1e3:.1f} ms on {wo.current_device().name}")
