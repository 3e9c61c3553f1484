"""Write the self-test's compressed samples into resources/compressions. Requires dcmtk and OpenJPH."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from wormtrail.app.selftest.transfer_syntaxes import SAMPLES, create_test_pattern

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1] / "resources" / "compressions"
_DCMTK_COMMANDS = {
    "deflated": ["dcmconv", "+td"],
    "rle": ["dcmcrle"],
    "jpeg-baseline": ["dcmcjpeg", "+eb", "+q", "95", "+un"],
    "jpeg-12-bit": ["dcmcjpeg", "+ee", "+q", "95", "+bt", "+un"],
    "jpeg-lossless": ["dcmcjpeg", "+el"],
    "jpeg-lossless-first-order": ["dcmcjpeg", "+e1"],
    "jpeg-ls": ["dcmcjpls", "+el"],
    "jpeg-ls-near-lossless": ["dcmcjpls", "+en", "+md", "2", "+un"],
}
_PYDICOM_ENCODINGS: dict[str, tuple[uid.UID, dict[str, Any]]] = {
    "jpeg-2000": (uid.JPEG2000Lossless, {}),
    "jpeg-2000-lossy": (uid.JPEG2000, {"j2k_psnr": [70]}),
}


def create_uncompressed_dataset(name: str, bit_depth: int) -> Dataset:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.PatientName, dataset.Modality = "Synthetic", "OT"
    dataset.set_pixel_data(
        create_test_pattern(bit_depth).astype(np.uint8 if bit_depth == 8 else np.uint16),
        "MONOCHROME2",
        bit_depth,
    )
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        setattr(dataset, keyword, uid.generate_uid(entropy_srcs=["wormtrail sample", name, keyword]))
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    return dataset


def compress_with_openjph(dataset: Dataset, temp_directory: Path) -> None:
    pgm_path, codestream_path = temp_directory / "uncompressed.pgm", temp_directory / "stream.j2c"
    pgm_header = b"P5\n%d %d\n4095\n" % (dataset.Columns, dataset.Rows)
    pgm_path.write_bytes(pgm_header + dataset.pixel_array.astype(">u2").tobytes())
    subprocess.run(
        ["ojph_compress", "-i", pgm_path, "-o", codestream_path, "-reversible", "true"], check=True
    )
    dataset.PixelData = encapsulate([codestream_path.read_bytes()])
    dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    dataset.file_meta.TransferSyntaxUID = uid.HTJ2KLossless


def write_sample(name: str, bit_depth: int, temp_directory: Path) -> None:
    dataset, path = create_uncompressed_dataset(name, bit_depth), OUTPUT_DIRECTORY / f"{name}.dcm"
    if name in _DCMTK_COMMANDS:
        dataset.save_as(temp_directory / "uncompressed.dcm", enforce_file_format=True)
        subprocess.run([*_DCMTK_COMMANDS[name], temp_directory / "uncompressed.dcm", path], check=True)
        return
    if name in _PYDICOM_ENCODINGS:
        transfer_syntax, options = _PYDICOM_ENCODINGS[name]
        dataset.compress(transfer_syntax, generate_instance_uid=False, **options)
    else:
        compress_with_openjph(dataset, temp_directory)
    dataset.save_as(path, enforce_file_format=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        for sample_name, (bit_depth, _) in SAMPLES.items():
            write_sample(sample_name, bit_depth, Path(temp_directory))
