"""A small project with a shape prior whose variation is known."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np

from wormtrail.app.session.session import Session
from wormtrail.app.tasks.thread import cancel_all_tasks
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.model.image import Image
from wormtrail.core.model.series import ImageInfo, ImageReference, Series, SourceFormat
from wormtrail.core.project.priors import SerializedPrior
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place

CENTER = (40, 30)
HORIZONTAL_RADIUS = 25
VERTICAL_RADII = (14, 15, 17, 18)


@contextmanager
def open_ellipse_session():
    """Open cases "0" to "3": ellipses that differ only in height. The outline of case "2" is too small."""
    with Project.create() as project:
        with project.step("Add the examples"):
            structure_id = project.structures.add("Head")
            for index, vertical_radius in enumerate(VERTICAL_RADII):
                radii = np.array((HORIZONTAL_RADIUS, vertical_radius))
                image = Image(rasterise([create_ellipse(CENTER, radii)], (60, 80)) * 100.0)
                grid = ((ImageInfo(ImageReference(Path(f"{index}.png").absolute())),),)
                series = Series(str(index), SourceFormat.RASTER, 60, 80, grid, lambda _, image=image: image)
                [case_id] = project.cases.add([series])
                contour = create_ellipse(CENTER, radii * (0.75 if index == 2 else 1))
                project.outlines.draw(structure_id, Place(case_id), [contour])
        examples = project.examples.list_included(structure_id)
        project.priors.store(structure_id, SerializedPrior.from_examples(examples, include_appearance=False))
        yield Session.from_project(project)
        cancel_all_tasks()
