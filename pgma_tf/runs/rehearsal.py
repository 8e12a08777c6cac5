"""Tries an outside method on a few tiny tasks, with and without a save and a load in between.

So an error in its replay code shows at once, and so does state that a resumed run would lack.
"""

import contextlib
import dataclasses
import io
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from pgma_tf import console, runtime, storage
from pgma_tf.config import Config, plugins, replaced
from pgma_tf.config.resolving import with_defaults
from pgma_tf.core import Model
from pgma_tf.data.dataset import Dataset, Examples, composed
from pgma_tf.data.tasks import Task
from pgma_tf.errors import UserError
from pgma_tf.features import choose
from pgma_tf.models.common import repeatable
from pgma_tf.runs import attributes
from pgma_tf.runs.attributes import Fingerprints
from pgma_tf.storage import Arrays
from pgma_tf.training.debugging import eager_if_debugging
from pgma_tf.training.driver import Driver
from pgma_tf.training.loop import Progress, TaskLoop
from pgma_tf.training.method import Method, TaskData, measured

_TASKS = 3  # The third is the first to meet what two tasks have left.
_STEPS = 4
_ROWS = 1024  # Of a task.
_PRETRAINED_ROWS = 64
_BANK = 256

_passed: set[type] = set()  # The classes in which this process has found nothing unsaved.


def is_due(config: Config) -> bool:
    """Tells whether a config names an outside method that has yet to be rehearsed."""
    if not plugins.is_outside(config.method):
        return False
    method = plugins.class_for("method", config.method)
    return method.needs_rehearsal and method not in _passed


def rehearse(config: Config, dataset: Dataset, tasks: Sequence[Task]) -> None:
    """Raises the method's own error, or a `UserError` for unsaved state. It writes no file."""
    console.say(f"Rehearsing {config.method} on tiny tasks.")
    method = plugins.class_for("method", config.method)
    shared = attributes.of_class(method)
    with _leaving_no_trace(config.seed):
        model, tiny = _in_miniature(config, dataset, tasks[:_TASKS])
        try:
            with eager_if_debugging():
                unsaved = _with_and_without_a_break(model, tiny)
        except UnsavedError:
            raise
        except Exception as error:
            error.add_note(
                f"This happened while {config.method} rehearsed on tasks of {_STEPS} steps and "
                f"about {len(tiny[0].y)} examples. If your class cannot learn such tasks, give it "
                "`needs_rehearsal = False`."
            )
            if not runtime.is_debugging():
                error.add_note("With --debug, print and breakpoint() work in a step.")
            raise
    if changed := attributes.differing(shared, attributes.of_class(method)):
        raise _not_saved(config, changed)
    if unsaved:
        console.say(f"A resumed run would lack {', '.join(unsaved)}. That had no effect here.")
    else:
        _passed.add(method)


@contextlib.contextmanager
def _leaving_no_trace(seed: int) -> Iterator[None]:
    """Puts back the global generators and Keras' names, and keeps summaries from being written."""
    state = np.random.get_state()
    try:
        with repeatable(seed), tf.summary.record_if(False):
            yield
    finally:
        np.random.set_state(state)


def _in_miniature(
    config: Config, dataset: Dataset, tasks: Sequence[Task]
) -> tuple[Model, list[TaskData]]:
    """Returns a model with short tasks, and the features of some examples of each task."""
    usual = with_defaults(config)
    short = {
        "features.steps": 1,
        "wae.pretrain_steps": min(usual.wae.pretrain_steps, 1),
        "replay.bank_size": min(usual.replay.bank_size, max(_BANK, usual.replay.batch_size)),
        "train.steps_per_task": _STEPS,
        "train.steps_by_size": False,
        "train.steps_per_call": 1,
        "train.distribute": "none",
    }
    labels = dataset.labels or range(len(dataset.class_names))
    first = Examples(composed(tasks[0].train.x), tasks[0].train.y)
    with contextlib.redirect_stderr(io.StringIO()):  # The run itself says what the data decides.
        config = choose.with_features_for(replaced(config, short), first.x, dataset.columns)
        rows = _PRETRAINED_ROWS if with_defaults(config).features.model else _ROWS
        model = Model(config, labels, columns=dataset.columns)
        model.fit_features(first if plugins.is_outside(config.features.kind) else _few(first, rows))

        def extracted(examples: Examples) -> Examples:
            few = _few(examples, rows)
            return Examples(model.fitted_features(composed(few.x)), few.y.astype(np.int32))

        train = [extracted(task.train) for task in tasks]
        held_out = [extracted(task.validation) for task in tasks]
    return model, [
        TaskData(index, part.x, part.y, Examples.join(held_out[: index + 1]))
        for index, part in enumerate(train)
    ]


def _few(examples: Examples, count: int) -> Examples:
    """Returns about `count` examples, among which is every class."""
    classes = np.unique(examples.y)
    each = max(count // max(len(classes), 1), 2)
    is_taken = np.zeros(len(examples.y), bool)
    for label in classes:
        is_taken[np.flatnonzero(examples.y == label)[:each]] = True
    return examples.select(is_taken)


class _Break(Driver):
    """Keeps the state after a task's first step, or resumes from that."""

    def __init__(self, method: Method) -> None:
        super().__init__("the rehearsal")
        self.method = method
        self.snapshot: Arrays | None = None
        self.held: Fingerprints = {}
        self._rebuilt: set[str] = set()

    def load(self, arrays: Arrays) -> None:
        """Restores the method. An attribute that its `restore` makes anew counts as saved."""
        before = dict(vars(self.method))
        self.method.restore(arrays)
        after = vars(self.method)
        self._rebuilt |= {f"self.{name}" for name in after if after[name] is not before.get(name)}

    def lacks(self, whole: "_Break") -> list[str]:
        """Returns the attributes that were otherwise without a break."""
        names = attributes.differing(whole.held, self.held)
        return [name for name in names if name not in self._rebuilt]

    def note_attributes(self) -> None:
        """Remembers what the method holds now."""
        self.held = attributes.of_instance(self.method)

    def spans(
        self, stops: Sequence[int], state: Callable[[], Arrays], restore: Callable[[Arrays], None]
    ) -> Iterator[range]:
        """Yields single steps, with no message and no bar."""
        if self.snapshot is not None:
            self.load(self.snapshot)
        elif stops:
            yield range(1)
            self.snapshot = state()
        self.note_attributes()
        yield from (range(stop - 1, stop) for stop in stops[1:_STEPS])


def _with_and_without_a_break(model: Model, tasks: Sequence[TaskData]) -> list[str]:
    """Learns the last task again in a new instance, and returns the harmless unsaved names."""
    x = tf.constant(tasks[0].x)
    unbroken = TaskLoop(model.new_method(len(model.labels)))
    *earlier, last = tasks[:1] if unbroken.method.learns_all_tasks_at_once else tasks
    _require_variables(unbroken.method)
    for task in earlier:
        _learn(unbroken, task, _Break(unbroken.method))

    resumed = TaskLoop(model.new_method(len(model.labels)))
    whole, broken = _Break(unbroken.method), _Break(resumed.method)
    if earlier:
        broken.load(unbroken.method.state())
        whole.note_attributes()
        logits = _logits(unbroken.method, x)
        _compare(whole, broken, lambda: _logits(resumed.method, x) == logits)

    outcome = _outcome(unbroken, last, whole, x)
    unbroken.method.predict(last.x)  # A run compiles `logits`, for any number of rows.
    broken.snapshot = whole.snapshot
    is_same = _compare(whole, broken, lambda: _outcome(resumed, last, broken, x) == outcome)
    if not is_same and not tf.config.list_logical_devices("GPU"):  # Its sums vary by themselves.
        console.say(
            "A resumed run will not equal an unbroken one. Keep no state outside the method, and "
            "draw noise from step.noise or pgma_tf.training.randomness.stream. NumPy in a "
            "step draws only once, when the step is compiled, so every step gets the same numbers."
        )
    return broken.lacks(whole)


def _compare(whole: _Break, broken: _Break, does_the_same: Callable[[], bool]) -> bool:
    """Refuses a loaded method that lacks something, if it then fails or computes otherwise."""
    broken.note_attributes()
    failure = None
    try:
        if does_the_same():
            return True
    except Exception as error:
        failure = error
    if lost := broken.lacks(whole):
        raise _not_saved(whole.method.config, lost) from failure
    if failure:
        raise failure
    return False


def _logits(method: Method, x: tf.Tensor) -> str:
    return storage.digest(np.asarray(method.logits(x)))


def _learn(loop: TaskLoop, task: TaskData, driver: Driver) -> list[Progress]:
    """Learns and measures a task, as a run does."""
    method, held_out = loop.method, task.validation
    assert held_out is not None
    progress: list[Progress] = []
    if not method.tunes_on_validation:
        task = dataclasses.replace(task, validation=None)
    loop.run(task, progress.append, driver)
    measured(method, held_out)
    return progress


def _outcome(loop: TaskLoop, task: TaskData, driver: Driver, x: tf.Tensor) -> str:
    """Learns a task, and returns a hash of its last losses, the variables and some logits."""
    losses = [each.losses for each in _learn(loop, task, driver) if each.step > 1]
    arrays = map(np.asarray, loop.method.state().values())
    return storage.digest(losses, *arrays, _logits(loop.method, x))


def _require_variables(method: Method) -> None:
    for name, value in method.variables().items():
        if not hasattr(value, "assign"):
            raise UserError(
                f"variables() of {method.config.method} has a {type(value).__name__} under "
                f"'{name}'. Make it a tf.Variable in __init__, and change it with its assign()."
            )


class UnsavedError(UserError):
    """A method holds state that a resumed run or a loaded model would lack."""


def _not_saved(config: Config, names: list[str]) -> UnsavedError:
    return UnsavedError(
        f"{config.method} does not save {', '.join(names)}, so a resumed run would differ. Use a "
        "tf.Variable that __init__ creates and variables() returns; see 'A buffer' in "
        "docs/extending.md."
    )
