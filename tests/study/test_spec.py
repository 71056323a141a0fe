import ast
import inspect
from itertools import pairwise

import pytest

import mindcast.study.spec  # noqa: F401 (defines every section's class)
from mindcast.study.table_spec import StrictModel


def find_subclasses(base_class):
    for subclass in base_class.__subclasses__():
        yield subclass
        yield from find_subclasses(subclass)


@pytest.mark.parametrize("section_class", list(find_subclasses(StrictModel)))
def test_every_study_file_key_has_a_description_for_the_reference(section_class):
    statements = ast.parse(inspect.getsource(section_class)).body[0].body
    undocumented_keys = [
        statement.target.id
        for statement, next_statement in pairwise([*statements, None])
        if isinstance(statement, ast.AnnAssign) and not isinstance(next_statement, ast.Expr)
    ]
    assert undocumented_keys == []
