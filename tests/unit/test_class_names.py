import ast
from collections import Counter
from pathlib import Path

import evalplane

PACKAGE = Path(evalplane.__file__).parent
# Each harness has its own Options and Problem.
HARNESSES = [PACKAGE / "runners" / name for name in ("evalscope", "inspect", "lmeval", "rtl")]


def test_no_public_class_name_is_defined_twice():
    files = [file for file in PACKAGE.rglob("*.py") if file.parent not in HARNESSES]
    definitions = [node for file in files for node in ast.parse(file.read_text()).body]
    names = Counter(node.name for node in definitions if isinstance(node, ast.ClassDef))
    assert "Plan" in names
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
