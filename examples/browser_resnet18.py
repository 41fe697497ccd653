"""Export ResNet-18 as a page that classifies photos: python examples/browser_resnet18.py [FOLDER]"""

import argparse

import imagenet
import resnet18

import wgpuops as wo
from wgpuops.web import Image

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default="resnet18_site")
    folder = parser.parse_args().folder
    weights = imagenet.load_weights(resnet18.REPOSITORY)
    site = wo.export(
        lambda photo: {"logits": resnet18.forward(weights, photo)},
        imagenet.preprocess(imagenet.load_photo(), resnet18.CROP),
        path=folder,
        title="ResNet-18",
        description="Sorts a photo into ImageNet's 1,000 classes.",
        labels=imagenet.load_labels(),
        show={"photo": Image(imagenet.MEAN, imagenet.STD, resnet18.CROP)},
    )
    print(f"Wrote {site}; see it with: wgpuops serve {site}")
