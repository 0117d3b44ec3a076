"""Functions of each element, arithmetic, comparisons and masks."""

import re

import torch
import torch.nn.functional as F

from ..inputs import INF, NAN, between, floats, mask, positive, signed
from ..store import RUST_TESTS, Function, Store

TAILS = floats(
    [-INF, -1e30, -200, -88, -20, -6, -2.5, -1, -1e-10, 0, 1e-10, 0.5, 1, 1.5, 6, 20, 88, 200, 1e30, INF, NAN]
)
SPECIAL = floats([-INF, -2, 0, 0.5, 1, INF, NAN])


def namesakes(kind: str = "") -> list[str]:
    """The functions that the Rust table lists as having PyTorch's name and no settings."""
    table = (RUST_TESTS / "table" / "elementwise.rs").read_text()
    listed = re.search(rf"namesakes!\[{kind}([\w,\s]*)\]", table)
    assert listed
    return re.findall(r"\w+", listed[1])


def unary(store: Store) -> None:
    functions: dict[str, Function] = {
        "neg": torch.neg,
        "recip": torch.reciprocal,
        "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
        "clamp": lambda x: x.clamp(-1, 1.5),
        "clamp below": lambda x: x.clamp(min=0),
        "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
        "elu": lambda x: F.elu(x, 0.7),
        "powf 0": lambda x: x**0,
        "powf 2": lambda x: x**2,
        "powf 3": lambda x: x**3,
        "powf -1.5": lambda x: x**-1.5,
        "number to a power": lambda x: 2.5**x,
        "numbers on either side": lambda x: (2 - x) * 3 / 4 + 1 + 0.5 * x - 0.25,
        "maximum with a number": lambda x: x.maximum(floats(0.5)),
        "is_nan": torch.isnan,
        "is_infinite": torch.isinf,
        "is_finite": torch.isfinite,
    }
    functions |= {name: getattr(torch, name, None) or getattr(F, name) for name in namesakes()}
    domains = [signed(3, 7), positive(3, 7), between(-0.9, 0.9, 3, 7)]
    for name, function in functions.items():
        store.op(name, function, next(x for x in domains if function(x).isfinite().all()))
        store.extreme(name, function, TAILS)


def binary(store: Store) -> None:
    for name in ["add", "sub", "mul", "div", "pow", "minimum", "maximum", *namesakes("two:")]:
        function = getattr(torch, name)
        left = positive if name == "pow" else signed
        store.op(name, function, left(3, 7), signed(3, 7))
        store.op(name, function, left(2, 1, 3), signed(4, 1))
        store.op(name, function, left(), signed(3))
        store.extreme(name, function, *torch.meshgrid(SPECIAL, SPECIAL, indexing="ij"))
    for name in ["eq", "ne", "lt", "le", "gt", "ge"]:
        store.op(name, getattr(torch, name), signed(3, 7).round(), signed(7).round())
        store.extreme(name, getattr(torch, name), SPECIAL[:, None], SPECIAL)
    store.op("assignments", lambda a, b: ((a + b) * b - a) / b + 1, signed(3, 5), signed(5))


def masks(store: Store) -> None:
    store.op("and", torch.logical_and, mask(3, 5), mask(5))
    store.op("or", torch.logical_or, mask(3, 1), mask(3, 5))
    store.op("not", torch.logical_not, mask(3, 5))
    store.op("where", torch.where, mask(3, 5), signed(3, 1), signed(2, 1, 5))
    store.extreme("where", torch.where, mask(7), SPECIAL, SPECIAL.flip(0))
    store.op("where with a number", lambda m, x: torch.where(m, 2, x), mask(3, 5), signed(3, 5))
    store.op("masked_fill", lambda x, m: x.masked_fill(m, 3), signed(3, 5), mask(5))
    store.extreme("masked_fill", lambda x, m: x.masked_fill(m, 3), SPECIAL, ~SPECIAL.isfinite())
    store.op("tril", lambda x: x.tril(-1), signed(2, 3, 4))
    store.op("triu", lambda x: x.triu(1), signed(2, 4, 3))
    store.extreme("triu", lambda x: x.triu(1), SPECIAL.expand(3, 7))
    store.op("cast", lambda x: x.double(), signed(3, 5))
    store.op("cast to integers", lambda x: (x * 3).long().double(), signed(3, 5))
    store.op("cast to truth", lambda x: x.round().bool(), signed(3, 5))


def fill(store: Store) -> None:
    unary(store)
    binary(store)
    masks(store)
