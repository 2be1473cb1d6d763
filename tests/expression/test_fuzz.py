"""Damaged text gives a clear error or a valid expression. SKGP_FUZZ_CASES sets the length."""

import json
import os
import random

import numpy as np
from numpy.testing import assert_array_equal

from skgp import Expression, Primitive
from skgp.expression._evaluate import evaluate
from skgp.expression._table import Table
from tests.expression.trees import (
    NAMES,
    TABLE_NAMES,
    random_models,
    random_table_models,
    run_python,
)

CASES = int(os.environ.get("SKGP_FUZZ_CASES", 3000))
PRIMITIVES = [Primitive("hypot", np.hypot, 2)]
TOKENS = [
    *"()|,+-*/^\"'`\\.e019 \n\x00é²[]{}:",
    *("**", "**3", "**-2", "**0", "x0", "pi", "inf", "nan()", "1e308", "hypot(", "sqrt(", "null"),
    *("<", "==", " in ", "True", "fill(", "is_missing(", "lookup(", "{", "}", ":"),
]
VALUES = [None, True, -1, 0, 1, 2, 4, 8, 20, 34, -4, 2**31, 10**400, 0.5, "nan", "x", [], {}]
VALUES += [28, 29, 30, 31, 33, 58, [2, 1], ["hypot", 2], [["hypot", 2]], [[0, 2]]]


def damage_text(rng, text):
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(text))
        text = text[:start] + rng.choice([*TOKENS, ""]) + text[start + rng.randint(0, 3) :]
    return text


def damage_json(rng, text):
    if rng.random() < 0.3:
        return damage_text(rng, text)
    holder = document = json.loads(text)
    key = rng.choice(list(document))
    while isinstance(holder[key], list) and holder[key] and rng.random() < 0.8:
        holder, key = holder[key], rng.randrange(len(holder[key]))
    if rng.random() < 0.1:
        del holder[key]
    else:
        holder[key] = rng.choice(VALUES)
    return json.dumps(document)


def check_valid(expression):
    X = np.linspace(-1, 2, 3 * len(expression.feature_names)).reshape(3, -1)

    def values(model):
        return evaluate(
            *model._formula[:2], Table(X).matrix_for(model._formula), model._formula.primitives
        )

    text = format(expression, ".17g")
    parsed = Expression.parse(text, expression.feature_names, primitives=PRIMITIVES)
    assert parsed.size == expression.size >= expression.simplify().size, text
    assert_array_equal(values(parsed), values(expression), text)
    functions = [{"hypot": np.hypot}] if parsed._formula.primitives else []
    assert_array_equal(run_python(parsed, X, *functions), values(parsed), text)
    assert Expression.from_json(expression.to_json(), primitives=PRIMITIVES) == expression
    assert expression.to_latex()


def fuzz(seeds, damage, load, messages):
    rng, accepted = random.Random(0), 0
    for _ in range(CASES):
        text = damage(rng, rng.choice(seeds))
        try:
            expression = load(text)
        except ValueError as error:
            assert str(error).startswith(messages), text
        else:
            accepted += 1
            if expression.size < 10_000:
                check_valid(expression)
    assert 0.01 * CASES < accepted < 0.5 * CASES


def seeds(seed):
    models = [*random_models(seed, 70, depth=3), *random_table_models(seed, 30, depth=2)]
    return [expression for expression, *_ in models]


def test_parse():
    fuzz(
        list(map(str, seeds(0))),
        damage_text,
        lambda text: Expression.parse(text, NAMES + TABLE_NAMES, primitives=PRIMITIVES),
        "Invalid formula at position",
    )


def test_from_json():
    fuzz(
        [expression.to_json() for expression in seeds(1)],
        damage_json,
        lambda text: Expression.from_json(text, primitives=PRIMITIVES),
        ("Invalid expression JSON at", "This expression"),
    )
