"""Errors that the command line shows as a short message, with no traceback."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in the user's settings or files. The message names the cause and the cure."""


class DivergedError(UserError):
    """Training produced a NaN or an infinity."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """Returns the error for a misspelt name, with the nearest known one or all of them."""
    known = list(known)
    nearest = difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    if len(known) <= 24:
        hint += f" Choose from: {', '.join(known)}."
    return UserError(f"Unknown {kind} '{name}'.{hint}")


def unknown_key(key: str, known: Iterable[str]) -> UserError:
    """Returns the error for a config key that is not among the `known` ones."""
    known = list(known)
    # A bare name, or one in the wrong section, is nearer to its key than any spelling is.
    same_name = [k for k in known if k.rpartition(".")[2] == key.rpartition(".")[2]]
    problem = str(unknown("config key", key, known))
    if same_name:
        problem = f"Unknown config key '{key}'. Did you mean {' or '.join(same_name)}?"
    hint = "`pgma config` lists the keys, with those of the config's own method and features."
    return UserError(f"{problem} {hint}")


def out_of_room(error: Exception) -> UserError:
    """Returns the error for a lack of memory or of disk. TensorFlow has one class for both."""
    if "No space left" in str(error) or "quota exceeded" in str(error):
        return UserError("The disk is full. Free some space, and the same command continues.")
    return UserError(
        "The run does not fit in memory. Use narrower layers, fewer generated rows "
        "(config.solver.generated) or a smaller config.replay.bank_size."
    )


def root_cause(error: BaseException) -> BaseException:
    """Returns the first of a chain of errors. HTTP clients wrap theirs several times."""
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return error
