"""Train the detector of `npuflow example`, and write its weights into the package.

    python scripts/train_example.py

It needs PyTorch, and takes about two minutes on one thread. It is seeded, but another processor or another
version of PyTorch rounds differently and so gives other weights.
"""

import io

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.utils import fuse_conv_bn_eval

from npuflow.example.detector import ANCHORS, CELL, FIELDS, LAYERS, SIZE, WEIGHTS_FILE
from npuflow.example.pictures import HEIGHT, WIDTH, random_picture

FIRST_SEED = 1000  # the pictures that the example writes have lower seeds, so none of them is trained on
PICTURES = 1500
STEPS = 1500
BATCH = 8
CROP = 128  # the network is fully convolutional, so a part of a picture teaches it as well as the whole
REACH = 2 * np.array(ANCHORS)  # the largest box that each anchor can give


def network() -> nn.Sequential:
    blocks = []
    channels = 3
    for width, stride in LAYERS:
        conv = nn.Conv2d(channels, width, 3, stride, 1, bias=False)
        blocks.append(nn.Sequential(conv, nn.BatchNorm2d(width), nn.SiLU()))
        channels = width
    head = nn.Conv2d(channels, len(ANCHORS) * FIELDS, 1)
    head.bias.data[4::FIELDS] = -3  # most cells hold no object
    return nn.Sequential(*blocks, head)


def sample(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of one input, and a row of class, centre and size for each shape. Every other one is letterboxed."""
    image, shapes = random_picture(seed)
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=85)
    height = SIZE if seed % 2 else SIZE * HEIGHT // WIDTH
    top = (SIZE - height) // 2
    gray = (0, 114)[seed // 2 % 2]  # a device pads with black, and YOLO with gray
    canvas = Image.new("RGB", (SIZE, SIZE), (gray,) * 3)
    canvas.paste(Image.open(encoded).resize((SIZE, height), Image.Resampling.BILINEAR), (0, top))
    rows = np.array([(shape.kind, *shape.shares()) for shape in shapes])
    return np.asarray(canvas), rows * (1, SIZE, height, SIZE, height) + (0, 0, top, 0, 0)


def crop(pixels: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """A random part of a sample, the outputs wanted for it, and a mask of the cells that learn a box."""
    left, top = random.integers(0, SIZE - CROP + 1, 2)
    cells = CROP // CELL
    wanted = np.zeros((len(ANCHORS), cells, cells, FIELDS), np.float32)
    boxed = np.zeros(wanted.shape[:3], bool)
    for row in rows:
        centre = (row[1:3] - (left, top)) / CELL
        size = row[3:]
        # The four cells around the centre all learn the box, so that suppression merges what they find.
        for cell in np.floor(centre - 0.5).astype(int) + np.array([(0, 0), (0, 1), (1, 0), (1, 1)]):
            if cell.min() < 0 or cell.max() >= cells:
                continue
            offset = centre - cell
            objectness = np.clip((0.7 - np.abs(offset - 0.5).max()) / 0.25, 0, 1)
            for anchor in np.flatnonzero((size < 0.95 * REACH).all(axis=1)):
                place = anchor, cell[1], cell[0]
                wanted[place][:5] = *offset.clip(0.02, 0.98), *(size / REACH[anchor]), objectness
                wanted[place][5 + int(row[0])] = 1
                boxed[place] = True
    return pixels[top : top + CROP, left : left + CROP, random.permutation(3)], wanted, boxed


def loss_of(raw: torch.Tensor, wanted: torch.Tensor, boxed: torch.Tensor) -> torch.Tensor:
    raw = raw.unflatten(1, (len(ANCHORS), FIELDS)).permute(0, 1, 3, 4, 2)
    # Targets short of 0 and 1 keep the logits small, which leaves finer 8-bit steps for the boxes.
    scores = wanted[..., 4:].clamp(0.002, 0.99)
    objectness = cross_entropy(raw[..., 4], scores[..., 0])
    classes = cross_entropy(raw[boxed][:, 5:], scores[boxed][:, 1:])
    boxes = ((raw[boxed][:, :4].sigmoid() - wanted[boxed][:, :4]).abs() * torch.tensor([1, 1, 3, 3])).mean()
    return 10 * objectness + classes + 2 * boxes


def train() -> nn.Sequential:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    samples = [sample(FIRST_SEED + index) for index in range(PICTURES)]
    model = network().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=STEPS, pct_start=0.15)
    for step in range(STEPS):
        crops = [crop(*samples[index], random) for index in random.integers(PICTURES, size=BATCH)]
        pixels, wanted, boxed = (torch.from_numpy(np.stack(part)) for part in zip(*crops, strict=True))
        inputs = (pixels.permute(0, 3, 1, 2) / 255).contiguous(memory_format=torch.channels_last)
        loss = loss_of(model(inputs), wanted, boxed)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step} of {STEPS}: loss {loss.item():.3f}", flush=True)
    return model.eval()


def save(model: nn.Sequential) -> None:
    *blocks, head = model
    arrays = {}
    for at, conv in enumerate([*(fuse_conv_bn_eval(block[0], block[1]) for block in blocks), head]):
        arrays[f"weights{at}"] = conv.weight.detach().contiguous().half().numpy()
        arrays[f"bias{at}"] = conv.bias.detach().half().numpy()
    np.savez_compressed(WEIGHTS_FILE, **arrays)


if __name__ == "__main__":
    save(train())
