"""PGMA: parameter generation and model adaptation (Hu et al., 2019).

The paper's Algorithm 1, beside the code that does each line. DG is the WAE, f the hypernetwork
and S the solver. Lines marked * apply from the second task on.

    Randomly initialise f, DG and S                       PGMA.__init__
    For each task:                                        training.loop.TaskLoop.run
      * Generate replayed samples x' with DG (Eq. 7)      ReplayMethod.begin_task, PGMA.replay
        For each step:                                    ReplayMethod.step
            Sample a mini-batch of the task               its arguments x and y
            Minimise L_wae, * with Eqs. 8 and 9           PGMA.wae_loss
              and update DG                               optimizers["wae"]
            Encode the batch (Eq. 6)                      PGMA.solver_codes
            Generate the weights p (Eq. 1)                self.hypernetwork, in PGMA.solver_loss
            Construct S from p and theta_0 (Eqs. 2, 3)    self.solver(x, generated=p), there too
            Minimise L_ce, * with Eq. 5                   PGMA.solver_loss
              and update f and S                          optimizers["solver"]

`PGMA.logits` predicts. `losses.py` has the equations, and `replay.py` has `ReplayMethod`, which
generative replay shares.
"""

import functools
import itertools
import math
from collections.abc import Callable

import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.config.schema import section
from pgma_tf.errors import UserError
from pgma_tf.methods import losses
from pgma_tf.methods.adam import weights_of
from pgma_tf.methods.replay import ReplayMethod, parted, weighted_sum, with_replayed
from pgma_tf.models.common import Initializers, count_parameters, named_variables
from pgma_tf.models.hypernetwork import Hypernetwork
from pgma_tf.training import replicas
from pgma_tf.training.method import InputSpec, Losses, Rows, Step
from pgma_tf.training.randomness import stream


class PGMA(ReplayMethod):
    """Generates part of the solver for each example, and holds old outputs still on replay."""

    settings = section("hypernetwork", "wae", "loss", "replay", "plus")
    generates_weights = True

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Adds the hypernetwork, which is trained together with the solver."""
        super().__init__(config, inputs, outputs)
        self.hypernetwork = Hypernetwork(
            (config.wae.latent_size, *config.hypernetwork.hidden),
            self.solver.generated_shapes,
            config.hypernetwork.rows_per_tnet,
            config.hypernetwork.scale,
            Initializers(stream(config.seed, "hypernetwork"), config.hypernetwork.init_scale),
        )
        trained = named_variables(self.solver, self.hypernetwork)
        self.optimizers["solver"] = self.adam(trained, config.solver)
        self._share_adam_count()

    def variables(self) -> dict[str, tf.Variable]:
        """Adds the hypernetwork's weights."""
        return super().variables() | named_variables(self.hypernetwork)

    def parameter_counts(self) -> dict[str, int]:
        """Adds the hypernetwork."""
        return super().parameter_counts() | {"hypernetwork": count_parameters(self.hypernetwork)}

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Section 2.1: encodes each example, generates its weights, and classifies it."""
        return self.solver(x, generated=self.hypernetwork(self.wae.encode(x)))[-1]

    def replay(self, z: tf.Tensor) -> Rows:
        """Eq. 7's samples, with the old model's side of each constraint."""
        return self.old_outputs(z, self.wae.decode(z))

    def old_outputs(self, z: tf.Tensor, x: tf.Tensor) -> Rows:
        """Returns the bank's rows for samples `x` of the codes `z`."""
        return self._compiled_outputs(z, x)

    @functools.cached_property
    def _compiled_outputs(self) -> Callable[[tf.Tensor, tf.Tensor], Rows]:
        widths = self.config.wae.latent_size, self.inputs.width
        signature = [tf.TensorSpec((None, width)) for width in widths]
        return tf.function(self._outputs, input_signature=signature, autograph=False)

    def _outputs(self, z: tf.Tensor, x: tf.Tensor) -> Rows:
        codes = self.wae.encode(x)
        generated = self.hypernetwork(z if self.config.replay.codes == "released" else codes)
        *hidden, logits = self.solver(x, generated=generated)
        held = {f"hidden_{k}": h for k, h in enumerate(self._held_layers(hidden))}
        return {"z": z, "x": x, "codes": codes, "logits": logits, **held}

    def codes_to_decode(self, codes: tf.Tensor, step: Step) -> tf.Tensor:
        """Returns real rows' codes as the decoder gets them: in the paper, unchanged."""
        return codes

    def wae_loss(self, x: tf.Tensor, old: Rows, step: Step) -> tuple[tf.Tensor, Losses, tf.Tensor]:
        """L_wae on the real rows, plus Eqs. 8 and 9 on the replayed ones."""
        n, squared = x.shape[0], self.config.loss.squared_wae
        codes = self.encode_noisily(with_replayed(x, old, "x"), step, training=True)
        real_codes, replayed_codes = parted(codes, n)
        z = with_replayed(self.codes_to_decode(real_codes, step), old, "z")
        reconstructed, decoded_z = parted(self.wae.decode(z, training=True), n)
        batch_codes = replicas.whole(real_codes)
        terms = {
            "reconstruction": losses.distance(reconstructed, x),
            "mmd": losses.mmd(batch_codes, self.draw_prior(batch_codes.shape, step)),
        }
        total = weighted_sum(terms, self.wae_weights(is_first_task=not old))
        if old:
            replayed = old.get("decoded", old["x"])  # They differ if noise was added to "x".
            constraints = {
                "eq8": losses.encoder_constraint(old["z"], replayed_codes, squared),
                "eq9": losses.decoder_constraint(decoded_z, replayed, squared),
                "encoder": losses.distance(replayed_codes, old["codes"], squared),
            }
            total += self._replay_loss(constraints, step)
            terms |= constraints
        return total, terms, codes

    def solver_codes(self, x: tf.Tensor, codes: tf.Tensor, old: Rows, step: Step) -> tf.Tensor:
        """Eq. 6 with the updated encoder, if the config asks for it. Reuse saves that pass."""
        if not self.config.solver.fresh_codes:
            return codes
        keeps_old_codes = self.config.replay.codes == "released"
        return self.encode_noisily(x if keeps_old_codes else with_replayed(x, old, "x"), step)

    def solver_loss(
        self, x: tf.Tensor, y: tf.Tensor, codes: tf.Tensor, old: Rows, step: Step
    ) -> tuple[tf.Tensor, Losses]:
        """Eq. 4 as a penalty: cross entropy on the real rows, plus Eq. 5 on the replayed ones.

        The codes are constants, so no gradient reaches the encoder from here.
        """
        config, n = self.config, x.shape[0]
        if config.replay.codes == "released":
            codes = with_replayed(codes[:n], old, "codes")
        # As in the authors' code, replayed rows get no dropout, since their targets had none.
        dropped = None if config.plus.same_dropout else n
        generated = self.hypernetwork(
            codes,
            dropout=step.noise.dropout(config.hypernetwork.keep, dropped),
            drops_output=config.hypernetwork.output_dropout,
        )
        *hidden, logits = self.solver(
            with_replayed(x, old, "x"),
            generated=generated,
            dropout=step.noise.dropout(config.solver.keep, dropped),
        )
        real, replayed = parted(logits, n)
        total = losses.cross_entropy(real, y)
        terms = {"cross_entropy": total}
        if old:
            constraints = self._solver_constraints(self._held_layers(hidden), replayed, old, n)
            total += self._replay_loss(constraints, step)
            terms |= constraints
        return total, terms

    def _solver_constraints(
        self, hidden: list[tf.Tensor], logits: tf.Tensor, old: Rows, real_rows: int
    ) -> Losses:
        squared = self.config.loss.squared_solver
        terms = {"logits": losses.solver_constraint([logits], [old["logits"]], squared)}
        if hidden:
            targets = [old[f"hidden_{k}"] for k in range(len(hidden))]
            replayed = [parted(layer, real_rows)[1] for layer in hidden]
            terms["hidden"] = losses.solver_constraint(replayed, targets, squared)
        if self.config.loss.labels:  # Table 4's last row.
            terms["labels"] = losses.cross_entropy(logits, tf.argmax(old["logits"], axis=1))
        return terms

    def _held_layers(self, hidden: list[tf.Tensor]) -> list[tf.Tensor]:
        """Returns the hidden layers' part of R in Eq. 4; footnote 3 leaves it out."""
        if not self.config.loss.hidden:
            return []
        return [tf.nn.relu(h) for h in hidden] if self.config.loss.after_relu else hidden

    def _replay_loss(self, constraints: Losses, step: Step) -> tf.Tensor:
        """Weights each term by its namesake in `config.loss`, and more as tasks accumulate."""
        loss = self.config.loss
        return self.past(step) ** loss.growth * weighted_sum(constraints, loss.to_dict())

    def past(self, step: Step) -> tf.Tensor:
        """Returns how much the replayed rows stand for, in tasks like the present one."""
        return step.finished_tasks

    @classmethod
    def check(cls, config: Config) -> None:
        """Refuses shares of generated rows that do not match the solver's layers."""
        shares, layers = config.solver.generated, len(config.solver.hidden) + 1
        if len(shares) != layers:
            raise UserError(
                f"config.solver.generated is {shares}, but the solver has {layers} layers. Give "
                "one share for each hidden layer and one for the output layer."
            )

    @classmethod
    def step_size(cls, config: Config, inputs: InputSpec, outputs: int) -> tuple[int, float]:
        """Adds the hypernetwork."""
        weights, rows = super().step_size(config, inputs, outputs)
        layers = itertools.pairwise((inputs.width, *config.solver.hidden, outputs))
        widths = config.wae.latent_size, *config.hypernetwork.hidden
        for share, (width, units) in zip(config.solver.generated, layers, strict=True):
            if made := round(share * width):
                tnets = math.ceil(made / (config.hypernetwork.rows_per_tnet or made))
                weights += tnets * weights_of(*widths) + widths[-1] * made * units
        return weights, rows
