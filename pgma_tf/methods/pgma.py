"""PGMA: parameter generation and model adaptation (Hu et al., 2019).

This is the paper's Algorithm 1, from top to bottom. S is the solver, f the hypernetwork and DG the
generator, a Wasserstein auto-encoder (WAE). For each task, the training loop calls `begin_task`
once and then `step` on each batch. `losses.py` has the norms and the MMD. The preset
`released` wraps some of these methods, to do as the authors' code does; see `quirks.py`.
`diagnostics.py` has what reports show of it.

Throughout, `x` and `y` are a batch of the present task, and `old` is a batch of replayed samples
with the columns that `targets` lists. In the first task, `old` is empty.
"""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.errors import UserError
from pgma_tf.methods import losses, replay
from pgma_tf.methods.diagnostics import Diagnostics
from pgma_tf.methods.replay import split_off_replayed, with_replayed
from pgma_tf.models import Hypernetwork, Solver
from pgma_tf.models.common import repeatable, require_shape
from pgma_tf.training import replicas
from pgma_tf.training.chunks import traced
from pgma_tf.training.method import InputSpec, Losses, Method, Rows, Step, TaskData


class PGMA(Diagnostics, Method):
    """Generates part of the solver for each example, and holds old outputs still on replay.

    To try another network, override its builder. docs/extending.md has an example.
    """

    reads = (*Method.reads, "solver", "hypernetwork", "wae", "loss", "replay")
    # The names of a subclass's own constraints, which it has weighted itself.
    self_weighted: tuple[str, ...] = ()

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Initialises S, f and DG at random. One optimizer trains DG, and another f and S."""
        super().__init__(config, inputs, outputs)
        with repeatable(config.seed):
            self.solver = self.build_solver()
            self.hypernetwork = self.build_hypernetwork()
            self.wae = self.build_generator()
            self._create_weights()
        self.networks = {"solver": self.solver, "hypernetwork": self.hypernetwork, "wae": self.wae}
        self.optimizers = {
            "wae": self.adam(config.wae, self.wae),
            "solver": self.adam(config.solver, self.solver, self.hypernetwork),
        }
        codes = tf.TensorSpec((None, config.wae.latent_size))
        samples = tf.TensorSpec((None, inputs.width))
        self._compiled_targets = traced(self.targets, codes, samples)

    def build_solver(self) -> keras.Model:
        """Returns S, which maps (x, generated, dropout) to each layer's output (Eqs. 2 and 3).

        Its `generated_shapes` give the (rows, units) that each layer wants generated.
        """
        solver = self.config.solver
        widths = (self.inputs.width, *solver.hidden, self.outputs)
        return Solver(widths, solver.generated, self.initializers("solver"), solver.spread)

    def build_hypernetwork(self) -> keras.Model:
        """Returns f, which maps (z, dropout) to {layer: (examples, rows, units)} (Eq. 1)."""
        f = self.config.hypernetwork
        shapes = self.solver.generated_shapes
        widths = (self.config.wae.latent_size, *f.hidden)
        init = self.initializers("hypernetwork")
        return Hypernetwork(widths, shapes, f.rows_per_tnet, f.scale, init, f.first_scale)

    def build_generator(self) -> keras.Model:
        """Returns DG, which has `encode(x, training)` and `decode(z, training)` (Eqs. 6 and 7)."""
        return replay.build_wae(self.config, self.inputs, self.initializers("wae"))

    def begin_task(self, task: TaskData) -> Rows:
        """Draws the bank: samples of the old DG, with what the old model makes of them.

        The bank stands in for a frozen copy of the old model. It lasts for one task.
        """
        return replay.draw_bank(self.config, task, self.draw_samples)

    def draw_samples(self, count: int, rng: np.random.Generator) -> Rows:
        """Eq. 7: decodes draws from N(0, I) into replayed samples x'."""
        z = tf.constant(rng.standard_normal((count, self.config.wae.latent_size), np.float32))
        return self._compiled_targets(z, self.wae.decode(z))

    def targets(self, z: tf.Tensor, x: tf.Tensor) -> Rows:
        """Returns samples `x` of the codes `z`, with the old model's side of each constraint.

        The columns are:
            z: The draw from the prior.
            x: The sample that the old decoder made of `z`.
            codes: The old encoder's code of that sample, which is only near `z`.
            hidden_0, hidden_1, ..., logits: The old solver's outputs for it.
        """
        codes = self.wae.encode(x)
        layers = self.solver(x, generated=self.hypernetwork(codes))
        return {"z": z, "x": x, "codes": codes, **self.constrained(layers)}

    def step(self, x: tf.Tensor, y: tf.Tensor, bank: Rows, step: Step) -> Losses:
        """Updates DG, encodes the batch, and updates f and S."""
        old = replay.draw_batch(self.config, bank, step)
        wae_terms, codes = self.update_generator(x, old, step)
        codes = self.solver_codes(x, codes, old, step)
        with tf.GradientTape() as tape:
            total, solver_terms = self.solver_loss(x, y, codes, old, step)
        self.optimizers["solver"].minimize(tape, total, step.progress)
        return wae_terms | solver_terms

    def update_generator(self, x: tf.Tensor, old: Rows, step: Step) -> tuple[Losses, tf.Tensor]:
        """Takes a step on `wae_loss`, and returns its terms and codes."""
        with tf.GradientTape() as tape:
            total, terms, codes = self.wae_loss(x, old, step)
        self.optimizers["wae"].minimize(tape, total, step.progress)
        return terms, codes

    def wae_loss(self, x: tf.Tensor, old: Rows, step: Step) -> tuple[tf.Tensor, Losses, tf.Tensor]:
        """L_wae on the real examples, plus Eqs. 8 and 9 on the replayed ones.

        Returns the loss, its terms, and the codes of the real and then the replayed examples.
        """
        codes = self.encode(with_replayed(x, old, "x"), step, training=True)
        real_codes, replayed_codes = split_off_replayed(codes, x.shape[0])
        z, prior_terms = self.match_prior(x, real_codes, step)
        decoded = self.wae.decode(with_replayed(z, old, "z"), training=True)
        reconstructed, decoded_z = split_off_replayed(decoded, x.shape[0])
        terms = {"reconstruction": losses.distance(reconstructed, x)}
        terms |= prior_terms
        terms |= losses.of_layers(wae=self.wae)
        # The config weights L_wae's two terms. Any other, such as a regularizer, brings its own.
        weights = dict.fromkeys(terms, 1.0) | replay.wae_weights(self.config, old)
        total = replay.weighted_sum(terms, weights)
        if old:
            constraints = self.wae_constraints(replayed_codes, decoded_z, old)
            total += self.replay_loss(constraints, step)
            terms |= constraints
        return total, terms, codes

    def encode(self, x: tf.Tensor, step: Step, training: bool = False) -> tf.Tensor:
        """Eq. 6, within a step. An override can take noise from `step`."""
        return self.wae.encode(x, training=training)

    def match_prior(self, x: tf.Tensor, codes: tf.Tensor, step: Step) -> tuple[tf.Tensor, Losses]:
        """Returns the codes to decode, and the terms that draw them to N(0, I): here, the MMD.

        A term that is named "mmd" gets the weight `loss.mmd`. Any other must carry its own.
        """
        batch = replicas.whole(codes)
        return codes, {"mmd": losses.mmd(batch, step.noise.normal(batch.shape))}

    def wae_constraints(self, encoded: tf.Tensor, decoded: tf.Tensor, old: Rows) -> Losses:
        """Eq. 8, |z - DG_E(x')|; Eq. 9, |DG_D(z) - x'|; and the drift of the codes.

        The paper lacks that third term, "encoder", so the preset `paper` gives it no weight.
        """
        squared = self.config.loss.squared_wae
        return {
            "eq8": losses.distance(old["z"], encoded, squared),
            "eq9": losses.distance(decoded, old["x"], squared),
            "encoder": losses.distance(encoded, old["codes"], squared),
        }

    def solver_codes(self, x: tf.Tensor, codes: tf.Tensor, old: Rows, step: Step) -> tf.Tensor:
        """Encodes with the updated DG, or saves that pass and returns the `codes` from before."""
        if self.config.solver.fresh_codes:
            return self.encode(with_replayed(x, old, "x"), step)
        return codes

    def solver_loss(
        self, x: tf.Tensor, y: tf.Tensor, codes: tf.Tensor, old: Rows, step: Step
    ) -> tuple[tf.Tensor, Losses]:
        """Eq. 4 as a penalty: cross entropy on the real examples, plus Eq. 5 on the replayed ones.

        The codes are constants, so no gradient reaches the encoder from here.
        """
        config = self.config
        real_rows = x.shape[0]
        # The targets were made without dropout, so by default only the real rows get it.
        dropped_rows = None if config.replay.dropout else real_rows
        dropout = step.noise.dropout(config.hypernetwork.keep, dropped_rows)
        generated = self.hypernetwork(codes, dropout=dropout, training=True)
        both = with_replayed(x, old, "x")
        dropout = step.noise.dropout(config.solver.keep, dropped_rows)
        layers = self.solver(both, generated=generated, dropout=dropout, training=True)

        # Both losses take their outputs from `constrained`, so an override of that reaches both.
        *hidden, logits = self.constrained(layers).values()
        replayed_hidden = [split_off_replayed(layer, real_rows)[1] for layer in hidden]
        real_logits, replayed_logits = split_off_replayed(logits, real_rows)
        terms = {"cross_entropy": losses.cross_entropy(real_logits, y)}
        terms |= losses.of_layers(solver=self.solver, hypernetwork=self.hypernetwork)
        total = sum(terms.values())
        if old:
            constraints = self.solver_constraints([*replayed_hidden, replayed_logits], old)
            total += self.replay_loss(constraints, step)
            terms |= constraints
        return total, terms

    def constrained(self, layers: list[tf.Tensor]) -> Rows:
        """Returns R of Eq. 4: the outputs that must stay, by name and with the logits last.

        With `loss.hidden=0` it is the logits alone, as in footnote 3.
        """
        *hidden, logits = layers
        if not self.config.loss.hidden:
            hidden = []
        if self.config.loss.after_relu:
            hidden = [tf.nn.relu(h) for h in hidden]
        return {**{f"hidden_{k}": h for k, h in enumerate(hidden)}, "logits": logits}

    def solver_constraints(self, outputs: Sequence[tf.Tensor], old: Rows) -> Losses:
        """Eq. 5, on what `constrained` gives for the replayed samples."""
        *hidden, logits = outputs
        squared = self.config.loss.squared_solver
        terms = {"logits": losses.distance(logits, old["logits"], squared)}
        if hidden:
            moves = [losses.distance(h, old[f"hidden_{k}"], squared) for k, h in enumerate(hidden)]
            terms["hidden"] = tf.add_n(moves)
        if self.config.loss.labels:  # Table 4's last row.
            terms["labels"] = losses.cross_entropy(logits, tf.argmax(old["logits"], axis=1))
        return terms

    def replay_loss(self, constraints: Losses, step: Step) -> tf.Tensor:
        """Weights each term by its namesake in `config.loss`, and more as tasks accumulate."""
        loss = self.config.loss
        weights = loss.to_dict() | dict.fromkeys(self.self_weighted, 1.0)
        return step.finished_tasks**loss.growth * replay.weighted_sum(constraints, weights)

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Section 2.1: encodes each example, generates its weights, and classifies it."""
        return self.solver(x, generated=self.hypernetwork(self.wae.encode(x)))[-1]

    def _create_weights(self) -> None:
        """Calls each network once, as Keras creates a layer's weights at its first call."""
        x, size = tf.zeros((2, self.inputs.width)), self.config.wae.latent_size
        codes = self.wae.encode(x)
        require_shape("generator's codes", codes, (2, size))
        z, _ = self.match_prior(x, codes, Step.first())
        require_shape("generator's samples", self.wae.decode(z), (2, self.inputs.width))
        generated = self.hypernetwork(codes)
        for layer, shape in self.solver.generated_shapes.items():
            block = generated.get(layer) if isinstance(generated, dict) else None
            require_shape(f"hypernetwork's weights for '{layer}'", block, (2, *shape))
        logits = self.solver(x, generated=generated)[-1]
        require_shape("solver's last outputs", logits, (2, self.outputs))

    @classmethod
    def check(cls, config: Config) -> None:
        """Refuses shares of generated rows that do not match the solver's layers."""
        shares, layers = config.solver.generated, len(config.solver.hidden) + 1
        if len(shares) != layers:
            raise UserError(
                f"config.solver.generated is {shares}, but the solver has {layers} layers. Give "
                "one share for each hidden layer and one for the output layer."
            )
