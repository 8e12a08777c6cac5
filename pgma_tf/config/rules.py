"""The kinds of value that a setting can take."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from pgma_tf.errors import UserError


@dataclasses.dataclass(frozen=True)
class Rule:
    """A type, a test of a value of that type, and both in words."""

    type: type
    words: str
    test: Callable[[Any], bool] = lambda _: True
    optional: bool = False
    word: str | None = None  # A text that is allowed too.

    def allows(self, value: Any) -> bool:
        """Tells whether `value` is of this kind. A whole number passes for a float."""
        if value is None:
            return self.optional
        if isinstance(value, str) and value == self.word:
            return True
        if isinstance(value, bool) and self.type is not bool:
            return False
        types = (int, float) if self.type is float else self.type
        return isinstance(value, types) and self.test(value)


def optional(rule: Rule) -> Rule:
    """Also allows None."""
    return dataclasses.replace(rule, words=f"{rule.words}, or None", optional=True)


def or_word(rule: Rule, word: str) -> Rule:
    """Also allows one word."""
    return dataclasses.replace(rule, words=f"{rule.words}, or '{word}'", word=word)


def each(rule: Rule) -> Rule:
    """A tuple of values of one kind."""
    return Rule(tuple, f"a tuple, each {rule.words}", lambda values: all(map(rule.allows, values)))


def some(rule: Rule) -> Rule:
    """A tuple of at least one value of one kind."""
    every = each(rule)
    return Rule(tuple, f"{every.words}, and not empty", lambda v: bool(v) and every.test(v))


def one_of(*choices: str) -> Rule:
    """One of a few words."""
    return Rule(str, f"one of {', '.join(choices)}", lambda value: value in choices)


def rule_like(value: Any) -> Rule:
    """Any value of the same type."""
    if isinstance(value, tuple) and value:
        return each(rule_like(value[0]))
    for rule in (SWITCH, Rule(int, "a whole number"), Rule(float, "a number", math.isfinite), TEXT):
        if isinstance(value, rule.type):
            return rule
    raise UserError(f"A setting whose default is {value!r} needs a rule from pgma_tf.config.rules.")


TEXT = Rule(str, "text")
LABEL = Rule(object, "a name or a whole number", lambda value: isinstance(value, int | str))
SWITCH = Rule(bool, "True or False")
COUNT = Rule(int, "a whole number from 1", lambda value: value >= 1)
INDEX = Rule(int, "a whole number from 0", lambda value: value >= 0)
POSITIVE = Rule(float, "a number above 0", lambda value: 0 < value < math.inf)
WEIGHT = Rule(float, "a number from 0", lambda value: 0 <= value < math.inf)
SHARE = Rule(float, "a number from 0 to 1", lambda value: 0 <= value <= 1)
BELOW_ONE = Rule(float, "a number from 0 and below 1", lambda value: 0 <= value < 1)
KEEP = Rule(float, "a number above 0 and at most 1", lambda value: 0 < value <= 1)
