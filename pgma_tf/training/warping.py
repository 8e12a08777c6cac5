"""Small random turns, zooms and shifts of images."""

import tensorflow as tf

from pgma_tf.training.randomness import Noise


def warp(x: tf.Tensor, shape: tuple[int, ...], pixels: float, noise: Noise) -> tf.Tensor:
    """Applies its own random affine map to each row of `x`, an image of `shape`.

    Each of the map's six numbers moves a point on the image's edge by up to `pixels`.
    """
    height, width, channels = (*shape, 1)[:3]
    moves = pixels * (2 * noise.uniform((6, x.shape[0])) - 1)
    a, b, c, d = tf.unstack(moves[:4] / (max(height, width) / 2))
    middle_x, middle_y = (width - 1) / 2, (height - 1) / 2
    right, down = moves[4] - a * middle_x - b * middle_y, moves[5] - c * middle_x - d * middle_y
    warped = tf.raw_ops.ImageProjectiveTransformV3(
        images=tf.reshape(x, (-1, height, width, channels)),
        transforms=tf.stack([1 + a, b, right, c, 1 + d, down, 0 * a, 0 * a], axis=1),
        output_shape=(height, width),
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )
    return tf.reshape(warped, x.shape)
