"""python results/generated_weights.py WORKDIR/model

Draws docs/generated_weights.png from a PGMA model of MNIST, on validation images.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

import pgma_tf
from pgma_tf.datasets import load_dataset

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "generated_weights.png"


def main(model: str) -> None:
    """Draws each image's weights as a point, and each digit's mean weight for each output."""
    learner = pgma_tf.Learner.load(model)
    images = load_dataset(learner.config.data).validation
    *_, weights = learner.generated_weights(images.x).values()
    figure = Figure(figsize=(9, 3.7), layout="constrained")
    left, right = figure.subplots(1, 2)

    points = PCA(2, random_state=0).fit_transform(weights.reshape(len(weights), -1))
    dots = left.scatter(*points.T, c=images.y, cmap="tab10", s=4)
    left.legend(*dots.legend_elements(), title="Digit", bbox_to_anchor=(1, 1), frameon=False)
    left.set(title="First two principal components", xticks=[], yticks=[])

    means = np.array([weights[images.y == digit].mean(axis=(0, 1)) for digit in range(10)])
    limit = np.abs(means).max()
    figure.colorbar(right.imshow(means, cmap="RdBu_r", vmin=-limit, vmax=limit))
    right.set(title="Mean weight", xlabel="Output", ylabel="The image's digit")
    right.set(xticks=range(10), yticks=range(10))
    figure.savefig(PICTURE, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
