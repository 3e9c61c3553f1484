"""The sample's right-lung prior, which is shipped so that the first click does not wait for training.

To rebuild it, run `python -m wormtrail.app.demo.bundled_prior` in the repository.
"""

from importlib.resources import files
from pathlib import Path

from wormtrail.app.demo.sample import EXAMPLE_FILM_SEEDS, TRAINING_SCALE
from wormtrail.core.phantoms.chest import generate_chest_film
from wormtrail.core.phantoms.structure_names import RIGHT_LUNG
from wormtrail.core.priors.file import compute_prior_id, decode_prior, save_prior
from wormtrail.core.project.priors import SerializedPrior

_FILE_NAME = "synthetic-right-lung.prior"


def load_bundled_prior() -> SerializedPrior:
    content = (files("wormtrail.resources") / _FILE_NAME).read_bytes()
    prior = decode_prior(content, "The sample's prior")
    return SerializedPrior(prior, content, compute_prior_id(prior), ())


if __name__ == "__main__":
    from wormtrail.core.training.build import build_prior

    examples = [generate_chest_film(seed).to_example(RIGHT_LUNG, str(seed)) for seed in EXAMPLE_FILM_SEEDS]
    save_prior(build_prior(examples, training_scale=TRAINING_SCALE), Path("resources") / _FILE_NAME)
