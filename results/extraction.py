"""python results/extraction.py

Times ViT-B/16 beside PyTorch, measures what bfloat16 does to the nearest class mean, and writes
extraction.json. It needs PyTorch, an idle machine, and the cache that `cifar100:vit` has filled.
"""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import pgma_tf
from pgma_tf import runtime, storage
from pgma_tf.datasets import load_dataset

FILE = Path(__file__).with_suffix(".json")
TIMED, BATCH, ROUNDS = 64, 16, 3

Network = Callable[[np.ndarray], object]


def pytorch_vit() -> Network:
    """Returns ViT-B/16 from PyTorch's own layers, with random weights and no resizing."""
    import torch

    patches = torch.nn.Conv2d(3, 768, 16, 16)
    block = torch.nn.TransformerEncoderLayer(
        768, 12, 3072, activation="gelu", batch_first=True, norm_first=True
    )
    blocks = torch.nn.TransformerEncoder(block, 12, enable_nested_tensor=False).eval()

    @torch.inference_mode()
    def run(images: np.ndarray) -> None:
        for _ in range(len(images) // BATCH):
            tokens = patches(torch.rand(BATCH, 3, 224, 224)).flatten(2).transpose(1, 2)
            blocks(torch.cat([tokens[:, :1], tokens], dim=1))

    return run


def nearest_class_mean(precision: str, train: pgma_tf.Examples) -> pgma_tf.Learner:
    """Returns `ncm` on the ViT, taught some examples."""
    config = pgma_tf.get_config("cifar100:vit")
    config.method, config.features.precision = "ncm", precision
    learner = pgma_tf.Learner(config, cache=storage.cache_dir() / "features")
    return learner.learn(train.x, train.y)


def images_a_second(networks: dict[str, Network], images: np.ndarray) -> dict[str, list[float]]:
    """Times the networks in turn, after one call to warm each up."""
    rates: dict[str, list[float]] = {name: [] for name in networks}
    for network in networks.values():
        network(images[:BATCH])
    for _ in range(ROUNDS):
        for name, network in networks.items():
            start = time.perf_counter()
            network(images)
            rates[name].append(len(images) / (time.perf_counter() - start))
    return rates


def main() -> None:
    """Measures, and writes the file."""
    dataset = load_dataset(pgma_tf.get_config("cifar100:vit").data)
    rounded = nearest_class_mean("fastest", dataset.train)
    exact = nearest_class_mean("float32", dataset.train.select(np.arange(BATCH)))
    in_float32, in_fastest = exact.model.fitted_features, rounded.model.fitted_features
    networks = {
        "pytorch": pytorch_vit(),
        "float32": in_float32.extractor.transform,
        runtime.precision_for("fastest"): in_fastest.extractor.transform,
    }
    rates = images_a_second(networks, dataset.validation.x[:TIMED])

    # Rounding averages out in a class's mean, so only the classified images are extracted twice.
    images, labels = dataset.validation.x, dataset.validation.y
    raw = exact.extract(images) * in_float32.arrays["scale"] + in_float32.arrays["mean"]
    rows = (raw - in_fastest.arrays["mean"]) / in_fastest.arrays["scale"]
    predictions = {
        "float32": rounded.classes_[rounded.method.predict(rows).argmax(axis=1)],
        "bfloat16": rounded.predict(images),
    }
    measured = {
        "images_a_second": rates,
        "ncm_validation_accuracy": {k: float(np.mean(p == labels)) for k, p in predictions.items()},
        "changed_predictions": int(np.sum(predictions["float32"] != predictions["bfloat16"])),
    }
    print(measured)
    storage.write_json(FILE, measured | runtime.describe())


if __name__ == "__main__":
    main()
