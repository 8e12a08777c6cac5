import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgma_tf import UserError, experiment, get_config
from pgma_tf.config import apply_overrides, resolve
from pgma_tf.data.dataset import Dataset, Examples, hold_out
from pgma_tf.data.tasks import make_tasks, task_classes


def data(**settings):
    return resolve({"data": settings}).data


def dataset(classes):
    x = np.arange(3 * classes * 32).reshape(3 * classes, 4, 4, 2)
    examples = Examples(x, np.arange(3 * classes) % classes)
    return Dataset(examples, examples, examples, tuple(map(str, range(classes))), {})


@pytest.mark.parametrize(("tasks", "sizes"), [(3, [5, 5, 4]), (5, [3, 3, 3, 3, 2])])
def test_fourteen_classes_split_as_in_the_paper(tasks, sizes):
    assert [len(classes) for classes in task_classes(14, data(num_tasks=tasks))] == sizes


def test_more_tasks_than_classes_is_refused():
    with pytest.raises(UserError, match="10 classes cannot make 11"):
        task_classes(10, data(num_tasks=11))


@pytest.mark.parametrize(
    ("order", "message"),
    [((1,), "at least two"), ((0, 1, 1), "each once"), ((1, 2, 3), "Unknown class '3'")],
)
def test_a_class_order_must_hold_known_classes_once(order, message):
    with pytest.raises(UserError, match=message):
        task_classes(3, data(class_order=order))


@given(
    st.integers(1, 14).flatmap(lambda n: st.tuples(st.permutations(range(n)), st.integers(1, n)))
)
def test_disjoint_tasks_use_each_example_once_with_its_label(case):
    order, count = case
    whole = dataset(len(order))
    tasks = make_tasks(whole, data(num_tasks=count, class_order=tuple(order)))
    assert [label for task in tasks for label in task.classes] == list(order)
    assert all(set(task.test.y) == set(task.classes) for task in tasks)
    joined = Examples.join([task.train for task in tasks])
    rows = np.argsort(joined.x[:, 0, 0, 0])
    assert (joined.x[rows] == whole.train.x).all() and (joined.y[rows] == whole.train.y).all()


def test_shuffled_tasks_each_have_one_permutation_of_pixels():
    whole = dataset(2)
    tasks = make_tasks(whole, data(scenario="shuffled", num_tasks=3))
    assert (tasks[0].train.x == whole.train.x).all()
    assert len({task.train.x.tobytes() for task in tasks}) == 3
    for task in tasks:
        pixels = task.train.x.reshape(6, 16, 2)
        assert (np.sort(pixels, axis=1) == whole.train.x.reshape(6, 16, 2)).all()
        assert (pixels % 32 == pixels[0]).all() and (pixels[..., 1] == pixels[..., 0] + 1).all()
        assert (task.test.x == task.train.x).all()


@given(st.lists(st.integers(0, 4), min_size=1, max_size=80), st.floats(0, 1))
def test_holding_out_takes_a_share_of_each_class(labels, share):
    held, rest = hold_out(Examples(np.arange(len(labels)), np.array(labels)), share)
    assert sorted([*held.x, *rest.x]) == list(range(len(labels)))
    for label in set(labels):
        assert abs((held.y == label).sum() - share * labels.count(label)) <= 0.5


@given(st.lists(st.integers(1, 4), min_size=1, max_size=5), st.integers(0, 2**40))
def test_unequal_tasks_in_a_random_order_hold_each_class_once(sizes, seed):
    settings = data(classes_per_task=tuple(sizes), order_seed=seed)
    tasks = task_classes(sum(sizes), settings)
    assert settings.num_tasks == len(sizes) and [len(task) for task in tasks] == sizes
    assert sorted(label for task in tasks for label in task) == list(range(sum(sizes)))


def test_a_seed_names_one_order_for_good():
    assert task_classes(10, data(order_seed=0)) == [(2, 8, 4, 9, 1), (6, 7, 3, 0, 5)]


def test_the_sizes_bring_the_settings_of_their_task_count():
    config = get_config("mnist")
    config.data.classes_per_task = (6, 1, 1, 1, 1)
    frozen = resolve(copy.deepcopy(config))
    assert (frozen.data.num_tasks, frozen.loss.eq8) == (5, 2.5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes_per_task": "6,1"}, "adds up to 7, but the data has 10"),
        ({"classes_per_task": "6,2,2", "num_tasks": 2}, "makes 3 tasks"),
        ({"order_seed": 1, "class_order": "1,0"}, "not both"),
        ({"order_seed": 1, "scenario": "shuffled"}, "has all classes"),
    ],
)
def test_a_protocol_that_contradicts_itself_is_refused(settings, message):
    config = apply_overrides(get_config("mnist"), {f"data.{k}": v for k, v in settings.items()})
    with pytest.raises(UserError, match=message):
        experiment.check(config)
