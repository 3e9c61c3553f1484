"""For each input line, fork a process that edits a project until killed and prints each edit number."""

import os
import sys

import numpy as np

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place, VolumeKey


def create_labels(edit_number):
    return LabelVolume(np.random.default_rng(edit_number).random((4, 20, 30)) < 0.5, (edit_number % 8, 5, 7))


def edit_forever(path):
    project = Project.open(path)
    lung_id, (*cases, volume_case) = project.structures.list_all()[0].id, project.cases.list_all()
    os.write(1, b"%d\n" % os.getpid())
    while True:
        edit_number = project.get_attribute("", "edits", int, 0) + 1
        place = Place(cases[edit_number % len(cases)].id)
        with project.step("Edit"):
            project.outlines.delete(lung_id, place)
            project.outlines.draw(
                lung_id, place, [create_ellipse((edit_number, 30), (20, 12), vertex_count=2000)]
            )
            project.volumes.edit(VolumeKey(lung_id, volume_case.id), create_labels(edit_number))
            project.set_attribute("", "edits", edit_number)
        assert not project.save_error
        os.write(1, b"%d\n" % edit_number)


if __name__ == "__main__":
    with Project.open(sys.argv[1]) as warmup_project:
        for case in warmup_project.cases.list_all():
            warmup_project.cases.load_image(Place(case.id))
    for _ in sys.stdin:
        if os.fork() == 0:
            edit_forever(sys.argv[1])
        os.wait()
        os.write(1, b"ended\n")
