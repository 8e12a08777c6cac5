"""The networks, as Keras subclassed models. They hold no training logic."""
