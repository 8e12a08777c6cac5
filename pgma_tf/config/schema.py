"""Every setting: its default, the values it can take and its meaning. `pgma config` prints them."""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeAlias

from pgma_tf.config.rules import (
    BELOW_ONE,
    COUNT,
    INDEX,
    KEEP,
    POSITIVE,
    SHARE,
    SWITCH,
    TEXT,
    WEIGHT,
    Rule,
    each,
    one_of,
    optional,
    rule_like,
)
from pgma_tf.errors import UserError, unknown

Settings: TypeAlias = dict[str, Any]  # By dotted key: {"solver.keep": 0.9}.


@dataclasses.dataclass(frozen=True)
class Setting:
    """One key of a config. A method or an extractor declares its own in its `settings`.

    Without a `rule` from `pgma_tf.config.rules`, it takes any value of its default's type.
    """

    default: Any
    meaning: str = ""
    rule: Rule | None = None

    @property
    def values(self) -> Rule:
        """The values that it can take."""
        return self.rule or rule_like(self.default)


Schema: TypeAlias = dict[str, Setting]


def checked(key: str, value: Any, schema: Schema) -> Any:
    """Returns `value` if the schema allows it for `key`: a list as a tuple, a rate as a float."""
    if key not in schema:
        raise unknown_key(key, schema)
    value, rule = _plain(value), schema[key].values
    if not rule.allows(value):
        raise UserError(f"config.{key} is {value!r}, but must be {rule.words}.")
    return float(value) if rule.type is float and value is not None else value


def _plain(value: Any) -> Any:
    """Turns NumPy's scalars into Python's, and any sequence into a tuple."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_plain, value)) if isinstance(value, list | tuple | range) else value


def unknown_key(key: str, known: Iterable[str]) -> UserError:
    """Returns the error for a key that is not among the `known` ones."""
    known = list(known)
    # A bare name, or one in the wrong section, is nearer to its key than any spelling is.
    same_name = [k for k in known if k.rpartition(".")[2] == key.rpartition(".")[2]]
    hint = "`pgma config` lists the keys, with those of the config's own method and features."
    if same_name:
        return UserError(
            f"Unknown config key '{key}'. Did you mean {' or '.join(same_name)}? {hint}"
        )
    return UserError(f"{unknown('config key', key, known)} {hint}")


# fmt: off
_TABLE: dict[str, tuple[Any, Rule, str]] = {
    "name": ("default", TEXT, "The experiment's name, as reports show it."),
    "preset": ("compact", TEXT, "The preset in use. Choose it after the colon: `mnist:paper`."),
    "method": ("pgma", TEXT, "`pgma`, `plus`, a baseline such as `gr`, or a `module:Name`."),
    "seed": (0, INDEX, "Seeds initial weights, batches and noise."),
    "follow_data": ((), each(TEXT), "Keys that the first task decides, unless you set them."),
    "retired": ((), each(TEXT), "Settings that a stored run had, and this release lacks."),

    "data.name": (None, optional(TEXT), "The data set. `custom` takes a `module:function`."),
    "data.dir": (None, optional(TEXT), "Folder of downloaded files; None: `PGMA_DATA_DIR`."),
    "data.sort_rows": (False, SWITCH, "Order a copy's rows by content, not as its files do."),
    "data.path": (None, optional(TEXT), "`custom`: your file, or folder of images."),
    "data.tfds": (None, optional(TEXT), "`custom`: or the name of a TFDS data set."),
    "data.label_column": (None, optional(TEXT), "`custom`: as the flag `--label_column`."),
    "data.columns": ((), each(TEXT), "`custom`: as the flag `--columns`."),
    "data.ignore": ((), each(TEXT), "`custom`: as the flag `--ignore`."),
    "data.categories": ((), each(TEXT), "`custom`: as the flag `--categories`."),
    "data.sheet": (None, optional(TEXT), "`custom`: as the flag `--sheet`."),
    "data.encoding": (None, optional(TEXT), "`custom`: as the flag `--encoding`."),
    "data.decimal": (None, optional(one_of(".", ",")), "`custom`: as the flag `--decimal`."),
    "data.scenario": ("disjoint", one_of("disjoint", "shuffled"),
                      "Tasks differ in their classes, or in the order of their pixels."),
    "data.num_tasks": (2, COUNT, "Number of tasks."),
    "data.class_order": ((), each(INDEX), "Order in which classes arrive; empty: 0, 1, 2, ..."),
    "data.order_seed": (None, optional(INDEX), "In its place, the seed of a random order."),
    "data.classes_per_task": ((), each(COUNT),
                              "Each task's number of classes; empty: as equal as can be."),

    "features.kind": ("auto", TEXT,
                      "The extractor, such as `cnn` or `module:Name`; `auto`: by the data."),
    "features.model": (None, optional(TEXT),
                       "In its place, a pretrained model: hub name, folder or `.keras` file."),
    "features.categorical": ((), each(INDEX),
                             "`table`: the columns of categories. A table's are found for you."),
    "features.image_size": (224, COUNT, "The side at which a pretrained model sees images."),
    "features.normalise": (True, SWITCH, "Use that model's mean and deviation of the pixels."),
    "features.pixel_max": (255.0, POSITIVE, "`pixels`: the value of a white pixel."),
    "features.max_side": (None, optional(COUNT), "`pixels`: larger images shrink to this."),
    "features.seed": (0, INDEX, "`cnn`: its own seed, so that runs can share one CNN."),
    "features.filters": ((64, 128, 256), each(COUNT), "`cnn`: filters of each block."),
    "features.steps": (2000, COUNT, "`cnn`: training steps on the first task."),
    "features.precision": ("float32", one_of("float32", "bfloat16", "auto"),
                           "`cnn`: the type it trains in; `auto`: whichever is faster here."),
    "features.vectors": ("glove.6B.50d.txt", TEXT,
                         "Texts: a path, a name under `vectors/`, or `chinese`."),
    "features.tokens": ("words", one_of("words", "characters"), "Texts: what has a vector."),

    "solver.hidden": ((600, 600), each(COUNT), "Widths of the hidden layers."),
    "solver.generated": ((0.0, 0.0, 1 / 3), each(SHARE),
                         "Share of generated rows in each layer, the output layer last."),
    "solver.keep": (0.9, KEEP, "Probability that dropout keeps a hidden unit."),
    "solver.init_scale": (None, optional(POSITIVE), "Initial weights; None: sqrt(1 / fan-in)."),
    "solver.fresh_codes": (False, SWITCH, "Encode again after the WAE's update (Algorithm 1)."),
    "solver.learning_rate": (5e-4, POSITIVE, "Adam's rate for solver and hypernetwork."),
    "solver.clip_norm": (3.0, optional(POSITIVE), "Limit of their gradients' global norm."),

    "hypernetwork.hidden": ((256, 256), each(COUNT), "Widths of a T-net's hidden layers."),
    "hypernetwork.rows_per_tnet": (None, optional(COUNT),
                                   "Rows that one T-net makes; None: all of its layer's."),
    "hypernetwork.scale": (1.0, POSITIVE, "Generated weights are this times a tanh."),
    "hypernetwork.first_scale": (None, optional(POSITIVE), "That in the first layer, if another."),
    "hypernetwork.keep": (1.0, KEEP, "Probability that dropout keeps a T-net's unit."),
    "hypernetwork.init_scale": (None, optional(POSITIVE),
                                "Initial weights; None: sqrt(1 / fan-in), the last a tenth."),

    "wae.kind": ("dense", one_of("dense", "conv"), "Dense layers, or convolutions on images."),
    "wae.hidden": ((512, 256), each(COUNT), "The encoder's widths or filters; decoder mirrors."),
    "wae.kernel_size": (2, COUNT, "`conv`: side of the kernels."),
    "wae.batch_norm": (False, SWITCH, "`conv`: batch norm after each hidden convolution."),
    "wae.latent_size": (32, COUNT, "Size of the code z."),
    "wae.input_noise": (0.0, WEIGHT, "Scale of the noise on the encoder's input in training."),
    "wae.init_scale": (None, optional(POSITIVE), "Initial weights; None: sqrt(1 / fan-in)."),
    "wae.learning_rate": (2.7e-3, POSITIVE, "Adam's rate for the WAE."),
    "wae.clip_norm": (None, optional(POSITIVE), "Limit of its gradients' global norm."),
    "wae.updates": (1, COUNT, "WAE updates for each solver update, on the same batch."),
    "wae.shared_prior": (False, SWITCH, "Those updates share one draw from the prior."),
    "wae.pretrain_steps": (0, INDEX, "Most steps that fit the codes' moments before task 1."),

    "loss.reconstruction": (1.0, WEIGHT, "Weight of the reconstruction error."),
    "loss.first_reconstruction": (None, optional(WEIGHT), "That weight in task 1, if another."),
    "loss.mmd": (15.0, WEIGHT, "Weight of the MMD between codes and prior."),
    "loss.eq8": (2.5, WEIGHT, "Weight of Eq. 8: a replayed sample encodes to its z."),
    "loss.eq9": (0.035, WEIGHT, "Weight of Eq. 9: z still decodes to its replayed sample."),
    "loss.encoder": (0.017, WEIGHT, "Weight of the change in replayed samples' codes."),
    "loss.hidden": (0.013, WEIGHT, "Weight of Eqs. 4 and 5 on hidden layers; 0: footnote 3."),
    "loss.logits": (0.1, WEIGHT, "Weight of Eqs. 4 and 5 on the logits."),
    "loss.labels": (0.0, WEIGHT, "Weight of cross entropy on the old solver's labels."),
    "loss.growth": (0.2, WEIGHT, "Replay terms are multiplied by (finished tasks) ^ growth."),
    "loss.squared_wae": (True, SWITCH, "Square the norms of Eqs. 8 and 9 and `loss.encoder`."),
    "loss.squared_solver": (True, SWITCH, "Square the norms of Eqs. 4 and 5."),
    "loss.after_relu": (True, SWITCH, "Hold hidden layers after (Eq. 4) or before (5) ReLU."),

    "replay.bank_size": (20000, COUNT, "Samples drawn from the old model before each task."),
    "replay.batch_size": (128, COUNT, "Replayed samples in a step."),
    "replay.with_replacement": (True, SWITCH, "A step may draw one sample twice."),
    "replay.dropout": (False, SWITCH, "Replayed samples get dropout too, as real ones do."),
    "replay.codes": ("encoded", one_of("encoded", "released"),
                     "`released`: the hypernetwork gets z for a target, and then the old code."),

    "plus.gaussians": (5, COUNT, "The most Gaussians that are kept of a class's codes in a task."),
    "plus.temperature": (1.0, WEIGHT, "Multiplies those Gaussians' spread."),
    "plus.labels": (1.0, WEIGHT, "Weight of the cross entropy of replayed samples."),
    "plus.smoothing": (0.0, BELOW_ONE, "Label smoothing."),

    "train.steps_per_task": (500, optional(COUNT), "Steps a task; None: `train.epochs`."),
    "train.epochs": (5, COUNT, "Epochs a task, if `train.steps_per_task` is None."),
    "train.last_task_epochs": (None, optional(COUNT), "The last task's epochs, if another."),
    "train.min_steps": (1, COUNT, "The fewest steps that epochs may come to."),
    "train.max_steps": (None, optional(COUNT), "The most steps that epochs may come to."),
    "train.batch_size": (128, COUNT, "Real examples in a step."),
    "train.batches": ("epochs", one_of("epochs", "independent"),
                      "Pass through the examples in epochs, or draw each batch on its own."),
    "train.warp": (0.0, WEIGHT, "Pixels by which training images are turned, zoomed, shifted."),
    "train.decay_floor": (0.06, SHARE, "Cosine decay ends at this share of the rate; 1: none."),
    "train.adam_beta1": (0.9, BELOW_ONE, "Adam's decay of the first moment."),
    "train.reset_adam": (True, SWITCH, "Start each task with fresh Adam moments."),
    "train.shared_adam_count": (False, SWITCH, "The WAE's and solver's Adam share one count."),
    "train.steps_per_call": (20, COUNT, "Steps in one compiled call, and in one logged loss."),
    "train.precision": ("float32", one_of("float32", "bfloat16"),
                        "What a step's networks compute in. Weights and losses stay float32."),
    "train.xla": (False, SWITCH, "Compile the step with XLA; see `pgma benchmark`."),
    "train.distribute": ("none", one_of("none", "mirrored", "multi_worker"),
                         "Share each batch among devices, or among the workers in `TF_CONFIG`."),
    "train.eval_every": (None, optional(COUNT), "Steps between curve points; None: 5 a task."),
    "train.checkpoint_seconds": (60.0, WEIGHT, "Time between checkpoints within a task."),

    "fisher.examples": (2048, COUNT, "Examples for the Fisher information of EWC and IMM."),
    "ewc.strength": (100.0, WEIGHT, "EWC's lambda."),
    "imm.merge": ("mode", one_of("mean", "mode"), "Mean-IMM or mode-IMM."),
    "imm.l2_transfer": (0.0, WEIGHT, "Weight of the squared distance to the last solver."),
    "imm.drop_transfer": (False, SWITCH, "Apply dropout to the change in weights alone."),
    "gr.soft_labels": (False, SWITCH, "Replay the old solver's probabilities, not its class."),
    "lda.frequencies": (5000, INDEX, "Random Fourier frequencies on pixels; 0: plain pixels."),
    "lda.frequency_scale": (0.15, POSITIVE, "Their standard deviation."),
    "lda.shrinkage": (1e-3, POSITIVE, "Share of the mean variance added to the diagonal."),
}
# fmt: on
SCHEMA = {key: Setting(default, meaning, rule) for key, (default, rule, meaning) in _TABLE.items()}
