"""The outside code of the workdir and the model beside this file. Its hash is stored there."""

import numpy as np

import pgma_tf


class Halved(pgma_tf.Extractor):
    def transform(self, x):
        return (x.reshape(len(x), -1) / 2).astype(np.float32)
