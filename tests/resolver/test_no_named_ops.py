"""Core is an ordinary Pack: the engine knows no op by name."""

import ast
import re

from scellis.entities.grammar import formula, reference_functions
from scellis.entities.names import stem_of
from scellis.packs.builtins import core

from support.authoring import FIXTURES

ROOT = FIXTURES.parent
ENGINE = ("engine", "entities", "packs", "proofs", "resolver", "runtime")
OPS = set(map(stem_of, core().newest))
# The reference grammar's own words, such as `exp` and `sum`, are the engine's to know.
GRAMMAR = {*formula.ARITY, *formula.REDUCTIONS, "cast"}
GRAMMAR |= {*reference_functions._SYNONYMS, *reference_functions._DEFINED}
HOMONYMS = {"split"}  # also a part of a dataset


def ops_named_in(source, is_python=True):
    named = set(re.findall(r"\bcore/([\w-]+)", source))
    if is_python:
        constants = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
        named |= {node.value for node in constants} - GRAMMAR - HOMONYMS
    return named & OPS


def test_the_scan_finds_an_op_by_its_id_or_its_name():
    source = 'if pin == "core/sum@1" or stem in ("matmul", "exp"): pass'
    assert ops_named_in(source) == {"sum", "matmul"}


def test_no_engine_file_names_an_op():
    files = [
        path
        for folder in ENGINE
        for path in (ROOT / folder).iterdir()
        # A skeleton is an author's text, which calls core as any author's does.
        if path.suffix in (".py", ".js", ".wgsl") and not path.name.endswith("skeletons.py")
    ]
    named = {path.name: ops_named_in(path.read_text(), path.suffix == ".py") for path in files}
    assert len(files) > 100 and {name: ops for name, ops in named.items() if ops} == {}
