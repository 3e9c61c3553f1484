"""The Python example in docs/projects.md."""

import re
from pathlib import Path

import numpy as np
import PIL.Image

from wormtrail.core.model.outline import ReviewStatus
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place

MANUAL_PATH = Path(__file__).parents[3] / "docs" / "projects.md"


def test_manual_example_saves_an_outline(tmp_path, monkeypatch):
    (source,) = re.findall(r"```python\n(.*?)```", MANUAL_PATH.read_text(encoding="utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    PIL.Image.fromarray(np.random.default_rng(0).integers(0, 256, (480, 300), np.uint8)).save("film.png")
    namespace = {}
    exec(source, namespace)
    with Project.open(tmp_path / "lungs.wormtrail") as project:
        outline = project.outlines.get(namespace["lung"], Place(namespace["case"]))
    assert outline.status is ReviewStatus.ACCEPTED
    assert outline.contours[0].tolist() == [[80, 60], [220, 50], [230, 400], [50, 420]]
