import ast
from pathlib import Path
from types import SimpleNamespace

import pytest
from jinja2 import UndefinedError, nodes

import mindcast.report
from mindcast.models import MODELS
from mindcast.report.page import get_template_environment, render_page

ENVIRONMENT = get_template_environment()
TEMPLATE_NAMES = ENVIRONMENT.list_templates(extensions=["html"])


def render_cleaning_log(**entry_attributes):
    study = SimpleNamespace(cleaning_log=[SimpleNamespace(**entry_attributes)])
    return render_page("cleaning_log.html", study=study)


def test_missing_attribute_raises_an_error():
    assert "Merged rows" in render_cleaning_log(source="a.csv", description="Merged rows", count=2)
    with pytest.raises(UndefinedError, match="description"):
        render_cleaning_log(source="a.csv", what="Merged rows", count=2)


def test_missing_attribute_in_a_condition_raises_an_error():
    with pytest.raises(UndefinedError, match="cleaning_log"):
        render_page("cleaning_log.html", study=SimpleNamespace())


@pytest.mark.parametrize("name", TEMPLATE_NAMES)
def test_template_uses_known_filters_and_never_masks_an_undefined_name(name):
    source, _, _ = ENVIRONMENT.loader.get_source(ENVIRONMENT, name)
    tree = ENVIRONMENT.parse(source)
    filter_names = {node.name for node in tree.find_all(nodes.Filter)}
    test_names = {node.name for node in tree.find_all(nodes.Test)}
    # Jinja reports an unknown filter inside a branch only once that branch runs.
    assert filter_names <= ENVIRONMENT.filters.keys() - {"default", "d"}
    assert not test_names & {"defined", "undefined"}


def test_tables_are_numbered_and_user_text_is_not():
    page = render_cleaning_log(source="<counter table>", description="", count=1)
    assert "<b>Table 1.</b>" in page
    assert "&lt;counter table&gt;" in page


def test_report_code_refers_to_no_model_by_name():
    # These three are ordinary words as well as model names.
    model_names = MODELS.keys() - {"last", "person", "sensors"}
    references = []
    for path in Path(mindcast.report.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Constant) and node.value in model_names:
                references.append((path.name, node.value))
            elif isinstance(node, ast.alias) and node.name.endswith(("_MODEL", "MODELS")):
                references.append((path.name, node.name))
    assert references == []
