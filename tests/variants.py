"""PGMA with other networks, as a researcher would write them: plain Keras, and no layer named."""

import keras
import tensorflow as tf
from keras import layers

import pgma_tf


class SamePGMA(pgma_tf.PGMA):
    pass


class SamePlus(pgma_tf.PGMAPlus):
    pass


class NormedSolver(keras.Model):
    def __init__(self, outputs):
        super().__init__()
        self.body = keras.Sequential([layers.Dense(32), layers.LayerNormalization()])
        self.drop = layers.Dropout(0.05)
        self.head = layers.Dense(outputs, kernel_regularizer=keras.regularizers.L2(1e-5))
        self.generated_shapes = {"head": (4, outputs)}

    def call(self, x, generated, dropout=None):
        hidden = self.body(x)
        h = self.drop(tf.nn.relu(hidden))
        return [hidden, self.head(h) + tf.einsum("nr,nru->nu", h[:, :4], generated["head"])]


class FlatHypernetwork(keras.Model):
    def __init__(self, shapes):
        super().__init__()
        self.heads = {
            name: keras.Sequential([layers.Dense(rows * units), layers.Reshape((rows, units))])
            for name, (rows, units) in shapes.items()
        }

    def call(self, z, dropout=None):
        return {name: 0.1 * tf.tanh(head(z)) for name, head in self.heads.items()}


class NormedGenerator(keras.Model):
    def __init__(self, width, size):
        super().__init__()
        self.down = keras.Sequential([layers.Dense(32, "relu"), layers.Dense(size)])
        norm = layers.BatchNormalization(momentum=0.9)
        self.up = keras.Sequential([layers.Dense(32), norm, layers.ReLU(), layers.Dense(width)])

    def encode(self, x, training=False):
        return self.down(x, training=training)

    def decode(self, z, training=False):
        return self.up(z, training=training)


class OtherSolver(pgma_tf.PGMA):
    def build_solver(self):
        return NormedSolver(self.outputs)


class OtherHypernetwork(pgma_tf.PGMA):
    def build_hypernetwork(self):
        return FlatHypernetwork(self.solver.generated_shapes)


class OtherGenerator(pgma_tf.PGMA):
    def build_generator(self):
        return NormedGenerator(self.inputs.width, self.config.wae.latent_size)


class AllOther(OtherSolver, OtherHypernetwork, OtherGenerator, pgma_tf.PGMAPlus):
    pass


class Transposed(pgma_tf.PGMA):
    """Its classes are not the last axis of any weight."""

    def build_hypernetwork(self):
        ((name, (rows, units)),) = self.solver.generated_shapes.items()

        class Hypernetwork(keras.Model):
            def __init__(self):
                super().__init__()
                self.head = layers.Dense(units * rows)

            def call(self, z, dropout=None):
                return {name: tf.transpose(tf.reshape(self.head(z), (-1, units, rows)), (0, 2, 1))}

        return Hypernetwork()


class Misshapen(pgma_tf.PGMA):
    def build_hypernetwork(self):
        return FlatHypernetwork({"layer_2": (1, 1)})
