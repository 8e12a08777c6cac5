"""The paper's loss terms. Each is summed over a row's values and averaged over the rows.

The paper sums over its M replayed samples; a mean keeps the weights free of the batch size.
"""

import keras
import tensorflow as tf

_KERNEL_SCALES = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)
_TINY = 1e-12  # Gives a plain norm a gradient at zero, where every constraint starts.


def cross_entropy(
    logits: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor | None = None
) -> tf.Tensor:
    """L_ce of Eq. 4. `labels` are class numbers or rows of probabilities."""
    if labels.dtype.is_integer:
        labels = tf.one_hot(labels, logits.shape[1])
    each = tf.nn.softmax_cross_entropy_with_logits(labels, logits)
    return tf.reduce_mean(each if weights is None else weights * each)


def distance(a: tf.Tensor, b: tf.Tensor, squared: bool = True) -> tf.Tensor:
    """The mean over rows of |a - b|, or of its square. A row may be a whole feature map."""
    differences = tf.square(a - b)
    squares = tf.reduce_sum(differences, axis=list(range(1, differences.shape.rank)))
    return tf.reduce_mean(squares if squared else tf.sqrt(squares + _TINY))


def mmd(codes: tf.Tensor, prior: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
    """The penalty in L_wae: the unbiased squared MMD between codes and draws from the prior.

    The kernel is a sum of inverse multiquadrics c / (c + d^2), with c at several multiples of
    2Z, the prior's mean squared distance.

    Args:
        codes: (n, Z) codes.
        prior: (m, Z) draws from N(0, I).
        weights: Each code's share of the distribution, if they differ.
    """

    def mean_kernel(a: tf.Tensor, b: tf.Tensor, pair_weights: tf.Tensor) -> tf.Tensor:
        lengths = tf.reduce_sum(a * a, 1)[:, None] + tf.reduce_sum(b * b, 1)[None]
        squares = tf.maximum(lengths - 2 * tf.matmul(a, b, transpose_b=True), 0.0)
        widths = [2.0 * a.shape[1] * scale for scale in _KERNEL_SCALES]
        kernel = tf.add_n([c * tf.math.reciprocal(c + squares) for c in widths])
        return tf.reduce_sum(pair_weights * kernel) / tf.reduce_sum(pair_weights)

    n, m = codes.shape[0], prior.shape[0]
    column = (tf.ones(n) if weights is None else weights)[:, None]
    return (
        mean_kernel(codes, codes, column * tf.transpose(column) * (1 - tf.eye(n)))
        + mean_kernel(prior, prior, 1 - tf.eye(m))
        - 2 * mean_kernel(codes, prior, column * tf.ones((1, m)))
    )


def moment_mismatch(codes: tf.Tensor, prior: tf.Tensor) -> tf.Tensor:
    """The mean squared gap between two samples' means, plus that between their covariances."""

    def moments(rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mean = tf.reduce_mean(rows, axis=0)
        return mean, tf.matmul(rows - mean, rows - mean, transpose_a=True) / (rows.shape[0] - 1)

    pairs = zip(moments(codes), moments(prior), strict=True)
    return tf.add_n([tf.reduce_mean(tf.square(moment - target)) for moment, target in pairs])


def of_layers(**networks: keras.Model) -> dict[str, tf.Tensor]:
    """The terms that Keras layers bring themselves, by a regularizer or by `add_loss`."""
    added = {f"{name}_layers": network.losses for name, network in networks.items()}
    return {name: tf.add_n(terms) for name, terms in added.items() if terms}
