"""Runs PGMA: python launch.py --config=experiments/cifar10.py. See --help for the rest."""

from absl import app

from pgma_tf import cli

if __name__ == "__main__":
    app.run(cli.main, flags_parser=cli.keep_arguments)
