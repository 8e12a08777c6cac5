"""Every setting: its default, the values it can take and its meaning.

docs/config.md lists this table. A model stored before a key was added gets that key's default,
so a new key's default must keep the behaviour that there was without it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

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


class Key(NamedTuple):
    """One setting."""

    default: Any
    rule: Rule
    meaning: str


class Setting(NamedTuple):
    """A setting that a method or an extractor declares in its `settings`.

    Without a `rule` from `pgma_tf.config.rules`, it takes any value of its default's type.
    """

    default: Any
    meaning: str = ""
    rule: Rule | None = None

    def as_key(self) -> Key:
        """Returns it as the schema holds it."""
        return Key(self.default, self.rule or rule_like(self.default), self.meaning)


def section(*names: str) -> dict[str, Key]:
    """Returns some sections of the schema, for the `settings` of the class that reads them."""
    return {key: entry for key, entry in SCHEMA.items() if key.partition(".")[0] in names}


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
SCHEMA = {
    "name": Key("default", TEXT, "The experiment's name, as reports show it."),
    "preset": Key("compact", TEXT, "The preset in use. Choose it after the colon: `mnist:paper`."),
    "method": Key("pgma", TEXT, "`pgma`, a baseline such as `gr`, or your own as `module:Name`."),
    "seed": Key(0, INDEX, "Seeds initial weights, batches and noise."),
    "follow_data": Key((), each(TEXT), "Keys that the first task decides, unless you set them."),

    "data.name": Key(None, optional(TEXT), "The data set. `custom` takes a `module:function`."),
    "data.dir": Key(None, optional(TEXT), "Folder of downloaded files; None: `PGMA_DATA_DIR`."),
    "data.copy": Key(None, optional(TEXT), "Which copy to read; None: the largest one found."),
    "data.sort_rows": Key(False, SWITCH, "Order a copy's rows by content, not as its files do."),
    "data.path": Key(None, optional(TEXT), "`custom`: your file, or folder of images."),
    "data.tfds": Key(None, optional(TEXT), "`custom`: or the name of a TFDS data set."),
    "data.label_column": Key(None, optional(TEXT), "`custom`: as the flag `--label_column`."),
    "data.columns": Key((), each(TEXT), "`custom`: as the flag `--columns`."),
    "data.ignore": Key((), each(TEXT), "`custom`: as the flag `--ignore`."),
    "data.categories": Key((), each(TEXT), "`custom`: as the flag `--categories`."),
    "data.sheet": Key(None, optional(TEXT), "`custom`: as the flag `--sheet`."),
    "data.encoding": Key(None, optional(TEXT), "`custom`: as the flag `--encoding`."),
    "data.decimal": Key(None, optional(one_of(".", ",")), "`custom`: as the flag `--decimal`."),
    "data.scenario": Key("disjoint", one_of("disjoint", "shuffled"),
                         "Tasks differ in their classes, or in the order of their pixels."),
    "data.num_tasks": Key(2, COUNT, "Number of tasks."),
    "data.class_order": Key((), each(INDEX), "Order in which classes arrive; empty: 0, 1, 2, ..."),
    "data.order_seed": Key(None, optional(INDEX), "In its place, the seed of a random order."),
    "data.classes_per_task": Key((), each(COUNT),
                                 "Each task's number of classes; empty: as equal as can be."),

    "features.kind": Key("auto", TEXT,
                         "The extractor, such as `cnn` or `module:Name`; `auto`: by the data."),
    "features.model": Key(None, optional(TEXT),
                          "In its place, a pretrained model: hub name, folder or `.keras` file."),
    "features.categorical": Key((), each(INDEX),
                                "`table`: the columns of categories. A table's are found for you."),
    "features.image_size": Key(224, COUNT, "The side at which a pretrained model sees images."),
    "features.pixel_max": Key(255.0, POSITIVE, "`pixels`: the value of a white pixel."),
    "features.max_side": Key(None, optional(COUNT), "`pixels`: larger images shrink to this."),
    "features.seed": Key(0, INDEX, "`cnn`: its own seed, so that runs can share one CNN."),
    "features.filters": Key((64, 128, 256), each(COUNT), "`cnn`: filters of each block."),
    "features.steps": Key(2000, COUNT, "`cnn`: training steps on the first task."),
    "features.recipe": Key("plain", one_of("plain", "rotations"),
                           "`cnn`: it learns the first task's classes, or also their rotations."),
    "features.precision": Key("float32", one_of("float32", "bfloat16", "auto"),
                              "`cnn`: the type it trains in; `auto`: whichever is faster here."),
    "features.vectors": Key("glove.6B.50d.txt", TEXT,
                            "`word_vectors`: a path, a name under `vectors/`, or `chinese`."),
    "features.tokens": Key("words", one_of("words", "characters"), "`word_vectors`: the unit."),

    "solver.hidden": Key((600, 600), each(COUNT), "Widths of the hidden layers."),
    "solver.generated": Key((0.0, 0.0, 1 / 3), each(SHARE),
                            "Share of generated rows in each layer, the output layer last."),
    "solver.keep": Key(0.9, KEEP, "Probability that dropout keeps a hidden unit."),
    "solver.init_scale": Key(None, optional(POSITIVE), "Initial weights; None: sqrt(1 / fan-in)."),
    "solver.fresh_codes": Key(False, SWITCH, "Encode again after the WAE's update (Algorithm 1)."),
    "solver.learning_rate": Key(5e-4, POSITIVE, "Adam's rate for solver and hypernetwork."),
    "solver.clip_norm": Key(3.0, optional(POSITIVE), "Limit of their gradients' global norm."),

    "hypernetwork.hidden": Key((256, 256), each(COUNT), "Widths of a T-net's hidden layers."),
    "hypernetwork.rows_per_tnet": Key(None, optional(COUNT),
                                      "Rows that one T-net makes; None: all of its layer's."),
    "hypernetwork.scale": Key(1.0, POSITIVE, "Generated weights are this times a tanh."),
    "hypernetwork.keep": Key(1.0, KEEP, "Probability that dropout keeps a T-net's unit."),
    "hypernetwork.output_dropout": Key(True, SWITCH, "Apply it to the generated weights too."),
    "hypernetwork.init_scale": Key(None, optional(POSITIVE),
                                   "Initial weights; None: sqrt(1 / fan-in), the last a tenth."),

    "wae.kind": Key("dense", one_of("dense", "conv"), "Dense layers, or convolutions on images."),
    "wae.hidden": Key((512, 256), each(COUNT), "The encoder's widths or filters; decoder mirrors."),
    "wae.kernel_size": Key(2, COUNT, "`conv`: side of the kernels."),
    "wae.batch_norm": Key(False, SWITCH, "`conv`: batch norm after each hidden convolution."),
    "wae.winograd": Key(False, SWITCH, "`conv`: train 4x4 kernels with fewer multiplications."),
    "wae.latent_size": Key(32, COUNT, "Size of the code z."),
    "wae.input_noise": Key(0.0, WEIGHT, "Scale of the noise on the encoder's input in training."),
    "wae.init_scale": Key(None, optional(POSITIVE), "Initial weights; None: sqrt(1 / fan-in)."),
    "wae.learning_rate": Key(2.7e-3, POSITIVE, "Adam's rate for the WAE."),
    "wae.clip_norm": Key(None, optional(POSITIVE), "Limit of its gradients' global norm."),
    "wae.updates": Key(1, COUNT, "WAE updates for each solver update, on the same batch."),
    "wae.shared_prior": Key(False, SWITCH, "Those updates share one draw from the prior."),
    "wae.pretrain_steps": Key(0, INDEX, "Most steps that fit the codes' moments before task 1."),
    "wae.pretrain_target": Key("exact", one_of("exact", "sample"),
                               "The prior's moments; or a sample's, with input noise and no "
                               "clipping, as in the authors' code."),

    "loss.reconstruction": Key(1.0, WEIGHT, "Weight of the reconstruction error."),
    "loss.first_reconstruction": Key(None, optional(WEIGHT), "That weight in task 1, if another."),
    "loss.mmd": Key(15.0, WEIGHT, "Weight of the MMD between codes and prior."),
    "loss.eq8": Key(2.5, WEIGHT, "Weight of Eq. 8: a replayed sample encodes to its z."),
    "loss.eq9": Key(0.035, WEIGHT, "Weight of Eq. 9: z still decodes to its replayed sample."),
    "loss.encoder": Key(0.017, WEIGHT, "Weight of the change in replayed samples' codes."),
    "loss.hidden": Key(0.013, WEIGHT, "Weight of Eqs. 4 and 5 on hidden layers; 0: footnote 3."),
    "loss.logits": Key(0.1, WEIGHT, "Weight of Eqs. 4 and 5 on the logits."),
    "loss.labels": Key(0.0, WEIGHT, "Weight of cross entropy on the old solver's labels."),
    "loss.growth": Key(0.2, WEIGHT, "Replay terms are multiplied by (finished tasks) ^ growth."),
    "loss.squared_wae": Key(True, SWITCH, "Square the norms of Eqs. 8 and 9 and `loss.encoder`."),
    "loss.squared_solver": Key(True, SWITCH, "Square the norms of Eqs. 4 and 5."),
    "loss.after_relu": Key(True, SWITCH, "Hold hidden layers after (Eq. 4) or before (5) ReLU."),

    "replay.bank_size": Key(20000, COUNT, "Samples drawn from the old model before each task."),
    "replay.batch_size": Key(128, COUNT, "Replayed samples in a step."),
    "replay.with_replacement": Key(True, SWITCH, "A step may draw one sample twice."),
    "replay.codes": Key("encoded", one_of("encoded", "released"),
                        "Codes for the old and new weights: each model's own encoder's, or z and "
                        "the old encoder's."),

    "plus.gaussians": Key(0, INDEX, "Most Gaussians kept of a class's codes; 0: replay N(0, I)."),
    "plus.temperature": Key(1.0, WEIGHT, "Multiplies those Gaussians' spread."),
    "plus.code_noise": Key(0.0, WEIGHT, "Scale of the noise on codes before reconstruction."),
    "plus.reconstructed": Key(0.0, SHARE, "Share of the solver's real rows that it gets decoded."),
    "plus.feature_noise": Key(0.0, WEIGHT, "Noise on decoded rows, in reconstruction errors."),
    "plus.same_dropout": Key(False, SWITCH, "Replayed rows get dropout too, as real rows do."),
    "plus.smoothing": Key(0.0, BELOW_ONE, "Label smoothing."),

    "train.steps_per_task": Key(500, optional(COUNT), "Steps a task; None: `train.epochs`."),
    "train.epochs": Key(5, COUNT, "Epochs a task, if `train.steps_per_task` is None."),
    "train.last_task_epochs": Key(None, optional(COUNT), "The last task's epochs, if another."),
    "train.min_steps": Key(1, COUNT, "The fewest steps that epochs may come to."),
    "train.max_steps": Key(None, optional(COUNT), "The most steps that epochs may come to."),
    "train.batch_size": Key(128, COUNT, "Real examples in a step."),
    "train.batches": Key("epochs", one_of("epochs", "independent"),
                         "Pass through the examples in epochs, or draw each batch on its own."),
    "train.warp": Key(0.0, WEIGHT, "Pixels by which training images are turned, zoomed, shifted."),
    "train.decay_floor": Key(0.06, SHARE, "Cosine decay ends at this share of the rate; 1: none."),
    "train.adam_beta1": Key(0.9, BELOW_ONE, "Adam's decay of the first moment."),
    "train.reset_adam": Key(True, SWITCH, "Start each task with fresh Adam moments."),
    "train.shared_adam_count": Key(False, SWITCH, "The WAE's and solver's Adam share one count."),
    "train.steps_per_call": Key(20, COUNT, "Steps in one compiled call, and in one logged loss."),
    "train.precision": Key("float32", one_of("float32", "bfloat16"),
                           "What a step's networks compute in. Weights and losses stay float32."),
    "train.xla": Key(False, SWITCH, "Compile the step with XLA; see `pgma benchmark`."),
    "train.distribute": Key("none", one_of("none", "mirrored", "multi_worker"),
                            "Share each batch among devices, or among the workers in `TF_CONFIG`."),
    "train.eval_every": Key(None, optional(COUNT), "Steps between curve points; None: 5 a task."),
    "train.checkpoint_seconds": Key(60.0, WEIGHT, "Time between checkpoints within a task."),

    "fisher.examples": Key(2048, COUNT, "Examples for the Fisher information of EWC and IMM."),
    "ewc.strength": Key(100.0, WEIGHT, "EWC's lambda."),
    "imm.merge": Key("mode", one_of("mean", "mode"), "Mean-IMM or mode-IMM."),
    "imm.l2_transfer": Key(0.0, WEIGHT, "Weight of the squared distance to the last solver."),
    "imm.drop_transfer": Key(False, SWITCH, "Apply dropout to the change in weights alone."),
    "gr.soft_labels": Key(False, SWITCH, "Replay the old solver's probabilities, not its class."),
    "lda.frequencies": Key(5000, INDEX, "Random Fourier frequencies on pixels; 0: plain pixels."),
    "lda.frequency_scale": Key(0.15, POSITIVE, "Their standard deviation."),
    "lda.shrinkage": Key(1e-3, POSITIVE, "Share of the mean variance added to the diagonal."),
}
# fmt: on
