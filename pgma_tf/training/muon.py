"""Muon (Jordan et al., 2024): momentum whose update has all its singular values near one."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

_MOMENTUM = 0.9
_QUINTIC = (3.4445, -4.775, 2.0315)  # Its iterates push each singular value towards one.
_ITERATIONS = 4
_UPDATE_SIZE = 0.2  # The root mean square of an update, about that of Adam's.


class Muon:
    """The optimizer of some kernels, whose last axis is their outputs."""

    def __init__(self, kernels: Mapping[str, tf.Variable], weight_decay: float) -> None:
        """Creates zero momentum for `kernels`."""
        self.variables = list(kernels.values())
        self.state = {name: tf.Variable(tf.zeros_like(v)) for name, v in kernels.items()}
        self._weight_decay = weight_decay

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        """Takes one step, with Nesterov's momentum."""
        for kernel, kept, gradient in zip(
            self.variables, self.state.values(), gradients, strict=True
        ):
            direction = gradient + _MOMENTUM * kept.assign(_MOMENTUM * kept + gradient)
            matrix = orthogonalized(tf.reshape(direction, (-1, kernel.shape[-1])))
            update = _UPDATE_SIZE * max(matrix.shape) ** 0.5 * tf.reshape(matrix, kernel.shape)
            kernel.assign_sub(rate * (update + self._weight_decay * kernel))


def orthogonalized(matrix: tf.Tensor) -> tf.Tensor:
    """Returns roughly U V' for the matrix U S V', by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:  # The products are cheaper for a wide one.
        return tf.transpose(orthogonalized(tf.transpose(matrix)))
    a, b, c = _QUINTIC
    x = matrix / (tf.norm(matrix) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = tf.matmul(x, x, transpose_b=True)
        x = a * x + tf.matmul(b * gram + c * tf.matmul(gram, gram), x)
    return x
