"""Time a slide's way from file to feature vectors: `python tests/benchmarks/slides.py`.

The baseline is a plain OpenSlide `read_region` loop feeding fp32 timm in batches of 32. It is
handed our places, so only our time includes finding the tissue. Both sides use all cores, and the
best of the repeats counts. Each peak of memory is a fresh process's, imports and encoder included.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import openslide
import timm
import torch
from harness import workplace

from glioma_client.learning.hardware import best_hardware
from glioma_client.slides.encoding import FastEncoder
from glioma_client.slides.reader import open_slide
from glioma_client.slides.sampling import sample_patches
from glioma_common.networks.encoder import Encoder
from glioma_common.plan import PatchSettings
from glioma_server.study.pretrained import load_encoder
from support.big_slide import write_big_slide

ARCHITECTURE, PLAIN_BATCH = "resnet50", 32


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def standard_encoder(weights, size_px):
    settings = {"size_px": size_px, "trained_blocks": 1, "seed": 0, "relative_to": Path()}
    return Encoder(*load_encoder(ARCHITECTURE, weights, {}, **settings))


def fast_encoder(encoder):
    fast = FastEncoder(encoder)
    return lambda pixels: fast.tail(fast.trunk(pixels))


def our_patches(path, settings):
    with open_slide(path) as slide:
        return sample_patches(slide, settings)


def plain_patches(path, places, side_px, size_px):
    with openslide.OpenSlide(path) as slide:
        regions = (slide.read_region(place, 0, (side_px, side_px)) for place in places.tolist())
        return np.stack([region.convert("RGB").resize((size_px, size_px)) for region in regions])


@torch.inference_mode()
def plain_features(network, encoder, pixels):
    device, features = best_hardware().device, []
    for batch in torch.from_numpy(pixels).split(PLAIN_BATCH):
        scaled = (batch.permute(0, 3, 1, 2).contiguous() / 255 - encoder.mean) / encoder.std
        features.append(network(scaled.to(device)).cpu())
    return torch.cat(features)


def compare(path, settings, weights, repeats):
    encoder = standard_encoder(weights, settings.size_px)
    network = timm.create_model(encoder.spec.architecture, num_classes=0).eval()
    network.load_state_dict(encoder.network.state_dict())
    network.to(best_hardware().device)
    encode, start_up = timed(fast_encoder, encoder)
    runs = []
    for _ in range(repeats):
        patches, reading = timed(our_patches, path, settings)
        ours, encoding = timed(encode, patches.pixels)
        where = (patches.places, patches.side_px, settings.size_px)
        pixels, plain_reading = timed(plain_patches, path, *where)
        plain, plain_encoding = timed(plain_features, network, encoder, pixels)
        runs.append([[plain_reading, plain_encoding], [reading, encoding]])
    seconds = np.array(runs)
    steps = [*seconds.min(0).T, seconds.sum(2).min(0)]
    for name, (theirs, mine) in zip(("reading", "encoding", "in all"), steps, strict=True):
        print(f"{name:<9} plain {theirs:7.2f} s   ours {mine:7.2f} s   {theirs / mine:5.2f} times")
    cosine = torch.cosine_similarity(torch.from_numpy(ours), plain).min()
    print(f"{len(ours)} patches; least cosine to the plain features {cosine:.5f}")
    print(f"Preparing our encoder, once for all slides: {start_up:.2f} s")


def peak_gigabytes(path, settings, weights):
    encode = fast_encoder(standard_encoder(weights, settings.size_px))
    encode(our_patches(path, settings).pixels)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patches", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--side-px", type=int, default=30_000)
    parser.add_argument("--huge-side-px", type=int, default=100_000)
    parser.add_argument("--mpp", type=float, default=0.5, help="0.25 is a scan at 40x")
    parser.add_argument("--weights", default="default", help="'random' downloads nothing")
    options = parser.parse_args()
    settings = PatchSettings(per_slide=options.patches)
    print(f"{best_hardware()}, {torch.get_num_threads()} threads")
    with workplace() as folder:
        huge, big = Path(folder, "huge.tiff"), Path(folder, "big.tiff")
        # Memory comes first: a new process starts with its parent's peak.
        write_big_slide(huge, options.huge_side_px, mpp=options.mpp)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            peak = fresh.submit(peak_gigabytes, huge, settings, options.weights).result()
        print(f"A slide of {options.huge_side_px:,} px: peak memory {peak:.2f} GB")
        write_big_slide(big, options.side_px, mpp=options.mpp)
        print(f"A slide of {options.side_px:,} px:")
        compare(big, settings, options.weights, options.repeats)


if __name__ == "__main__":
    main()
