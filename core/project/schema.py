"""The stored names of the project file. Fingerprints hash the strings and their order: change neither."""

from wormtrail.core.geometry.patient import ImagePlane
from wormtrail.core.measure.inputs import MeasurementOptions
from wormtrail.core.measure.slice_limits import SliceLimits, VentricleLimits
from wormtrail.core.model import series
from wormtrail.core.model.image import ImageIdentity, LengthBasis, Spacing
from wormtrail.core.model.outline import Outline
from wormtrail.core.model.role import StructureRole
from wormtrail.core.model.schema import SHARED_SCHEMAS
from wormtrail.core.model.segmentation import UncertainRegion
from wormtrail.core.model.series import ImageInfo, ImageReference, SeriesMetadata
from wormtrail.core.project.image_copy import ImageCopy
from wormtrail.core.project.records import (
    AttributeKey,
    Caliper,
    Case,
    ExampleKey,
    ExampleRecord,
    OutlineKey,
    Place,
    PriorRecord,
    RecordType,
    Ruler,
    StoredCase,
    Structure,
    VolumeKey,
    VolumeRecord,
)
from wormtrail.core.project.volume_copy import VolumeCopy
from wormtrail.core.segment.settings import BoundaryCost
from wormtrail.core.segment.shrac.settings import Polarity, SearchMode, ShracSettings, StartShape
from wormtrail.core.segment.worm.settings import WormSettings
from wormtrail.core.serialization import EnumSchema, Schema

RULERS_KEY = "rulers"
CALIPERS_KEY = "calipers"
MEASUREMENT_OPTIONS_KEY = "measuring"
WORKLIST_SORT_KEY = "worklist by doubt"
WORKLIST_LAST_CASE_KEY = "worklist's last case"
SAMPLE_COMPLETE_KEY = "sample complete"
COMPLETE_STRUCTURES_KEY = "complete structures"
REPORT_AUTHOR_KEY = "report author"
REPORT_COMMENTS_KEY = "report comments"

# A structure's `settings` is one flat dictionary with the stored names of the method, the worm and ShRAC.
METHOD_SETTING_KEY = "method"
BOUNDARY_COST_KEY = "boundary_cost"
WORM_SETTINGS_SCHEMA = Schema(
    WormSettings,
    alpha="alpha",
    body_length="body_length",
    stiffness_on_edges="stiffness_on_edges",
    stiffness_in_gaps="stiffness_in_gaps",
    trail_weight="trail_weight",
    edge_weight="edge_weight",
)
SHRAC_SETTINGS_SCHEMA = Schema(
    ShracSettings,
    search="search",
    direction="direction",
    candidates="candidates",
    image_weight="image_weight",
    polarity="polarity",
    start_shape="start_shape",
    varied_steps="varied_steps",
    orientation_pruning="orientation_pruning",
    cluster_pruning="cluster_pruning",
    iqn="iqn",
)

PROJECT_SCHEMAS: tuple[Schema | EnumSchema, ...] = (
    *SHARED_SCHEMAS,
    EnumSchema(
        RecordType,
        {
            RecordType.CASE: "case",
            RecordType.IMAGE: "image",
            RecordType.STRUCTURE: "structure",
            RecordType.OUTLINE: "outline",
            RecordType.EXAMPLE: "example",
            RecordType.PRIOR: "prior",
            RecordType.ATTRIBUTE: "fact",
            RecordType.VOLUME: "volume",
        },
    ),
    Schema(Place, case="case", slice="slice", phase="phase"),
    Schema(OutlineKey, structure_id="structure", place="place"),
    Schema(ExampleKey, structure_id="structure", place="place", mirrored_structure_id="mirror_of"),
    Schema(AttributeKey, case_id="case", name="name"),
    Schema(StoredCase, case="case", relative_directory="relative_folder"),
    Schema(
        Case,
        id="id",
        order="order",
        name="name",
        directory="folder",
        source_format="kind",
        row_count="rows",
        column_count="columns",
        grid="grid",
        metadata="facts",
        slice_positions="slice_positions",
        notes="notes",
        patient="patient",
        calibration="calibration",
    ),
    EnumSchema(
        series.SourceFormat,
        {
            series.SourceFormat.DICOM: "dicom",
            series.SourceFormat.NIFTI: "nifti",
            series.SourceFormat.RASTER: "picture",
            series.SourceFormat.NRRD: "nrrd",
            series.SourceFormat.METAIMAGE: "metaimage",
        },
    ),
    Schema(
        ImageInfo,
        reference="reference",
        plane="plane",
        spacing="spacing",
        instance_number="instance_number",
        time_ms="time_ms",
    ),
    Schema(ImageReference, path="path", zip_member="member", frame="frame", uid="uid"),
    Schema(ImagePlane, origin="origin", x_step="x_step", y_step="y_step"),
    Schema(Spacing, between_rows="between_rows", between_columns="between_columns", basis="basis"),
    EnumSchema(
        LengthBasis,
        {
            LengthBasis.PATIENT: "patient",
            LengthBasis.DETECTOR: "detector",
            LengthBasis.USER: "calibrated by the reader",
            LengthBasis.PIXELS: "pixels",
        },
    ),
    Schema(
        SeriesMetadata,
        patient_name="patient_name",
        patient_id="patient_id",
        birth_date="birth_date",
        sex="sex",
        accession="accession",
        institution="institution",
        study_uid="study_uid",
        study_date="study_date",
        study_description="study_description",
        series_uid="series_uid",
        series_number="series_number",
        description="description",
        modality="modality",
        body_part="body_part",
        frame_of_reference="frame_of_reference",
        thickness_mm="thickness_mm",
        frame_interval_ms="frame_ms",
        view_position="view_position",
        is_mosaic="is_mosaic",
        height_cm="height_cm",
        weight_kg="weight_kg",
        heart_rate_bpm="heart_rate_bpm",
    ).omit_defaults("height_cm", "weight_kg", "heart_rate_bpm"),
    Schema(ImageIdentity, uid="uid", frame="frame", content_hash="content"),
    Schema(
        Structure,
        id="id",
        order="order",
        name="name",
        color="colour",
        settings="settings",
        parent_id="inside",
        auto_add_examples="learns",
        role="role",
    ),
    EnumSchema(
        StructureRole,
        {
            StructureRole.CAVITY: "cavity",
            StructureRole.WALL: "wall",
            StructureRole.LUNG: "lung",
            StructureRole.HEART: "heart",
            StructureRole.NONE: "none",
        },
    ),
    WORM_SETTINGS_SCHEMA,
    SHRAC_SETTINGS_SCHEMA,
    EnumSchema(
        SearchMode,
        {
            SearchMode.NORMAL: "normal",
            SearchMode.RADIAL: "radial",
            SearchMode.FIXED: "fixed",
            SearchMode.LEVEL_SETS: "level-sets",
        },
    ),
    EnumSchema(
        Polarity,
        {
            Polarity.LEARNED: "learned",
            Polarity.ABSOLUTE: "absolute",
            Polarity.BRIGHT_INSIDE: "bright-inside",
            Polarity.DARK_INSIDE: "dark-inside",
        },
    ),
    EnumSchema(
        StartShape,
        {
            StartShape.TYPICAL: "typical",
            StartShape.BOUNDING_POLYGON: "bounding-polygon",
            StartShape.LUNG_CENTERLINE: "lung-centerline",
        },
    ),
    EnumSchema(BoundaryCost, {BoundaryCost.LEARNED: "learned", BoundaryCost.EDGES: "edges"}),
    Schema(
        Outline,
        contours="contours",
        status="status",
        origin="origin",
        confidence="confidence",
        vertex_confidence="vertex_confidence",
        reason="reason",
        edited="edited",
        author="author",
        modified_at="time",
        is_voxel_based="voxel_based",
    ).omit_defaults("is_voxel_based"),
    Schema(VolumeKey, structure_id="structure", case_id="case", phase_index="phase"),
    Schema(
        VolumeRecord,
        block_ids="blocks",
        status="status",
        origin="origin",
        confidence="confidence",
        reason="reason",
        edited="edited",
        uncertain_regions="uncertain_regions",
        author="author",
        modified_at="time",
        inside_clicks="inside_clicks",
        outside_clicks="outside_clicks",
        drawn_slices="drawn_slices",
    ),
    Schema(UncertainRegion, center="center", radius_mm="radius_mm", error_mm3="error_mm3"),
    Schema(
        ExampleRecord, blob_id="blob", scale_factor="reduction", included="included", volume_blob_id="volume"
    ).omit_defaults("volume_blob_id"),
    Schema(
        VolumeCopy,
        shape="shape",
        affine_columns="affine_columns",
        is_integer="integer",
        compressed_values="values",
        modality="modality",
        unit="unit",
        label_blocks="label_blocks",
        labeled_slices="labeled_slices",
        tissue_centroid="tissue_centroid",
        source_digest="source_digest",
    ),
    Schema(
        ImageCopy,
        source_shape="source_shape",
        shape="shape",
        compressed_levels="levels",
        min_value="lowest",
        level_step="level_step",
        source_aspect_ratio="source_aspect",
        inverted="inverted",
        directions="directions",
        modality="modality",
    ),
    Schema(
        PriorRecord,
        blob_id="blob",
        id="id",
        example_count="examples",
        fingerprint="fingerprint",
        created_at="time",
        example_keys="built_from",
        volume_count="volumes",
    ).omit_defaults("volume_count"),
    Schema(Caliper, slice="slice", phase="phase", points="points"),
    Schema(Ruler, slice="slice", phase="phase", x0="x0", y0="y0", x1="x1", y1="y1"),
    Schema(
        MeasurementOptions,
        excluded_slices="excluded_slices",
        end_diastole="end_diastole",
        end_systole="end_systole",
        cardiac="cardiac",
        thoracic="thoracic",
        projection="projection",
        left_limits="left_limits",
        right_limits="right_limits",
        height_cm="height_cm",
        weight_kg="weight_kg",
        heart_rate_bpm="heart_rate_bpm",
    ).omit_defaults("left_limits", "right_limits", "height_cm", "weight_kg", "heart_rate_bpm"),
    Schema(VentricleLimits, diastole="diastole", systole="systole"),
    Schema(SliceLimits, first="first", last="last"),
)
