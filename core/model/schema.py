"""The stored names that projects and JSON outlines share. Never change a string here."""

from wormtrail.core.model.outline import Method, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.serialization import EnumSchema, Schema

SHARED_SCHEMAS: tuple[Schema | EnumSchema, ...] = (
    EnumSchema(Method, {Method.AUTO: "auto", Method.WORM: "worm", Method.SHRAC: "shrac"}),
    EnumSchema(
        ReviewStatus,
        {
            ReviewStatus.PROPOSED: "proposed",
            ReviewStatus.NEEDS_REVIEW: "needs_review",
            ReviewStatus.ACCEPTED: "accepted",
            ReviewStatus.REJECTED: "rejected",
        },
    ),
    EnumSchema(
        OutlineSource,
        {
            OutlineSource.DRAWN: "drawn",
            OutlineSource.IMPORTED: "imported",
            OutlineSource.SEGMENTED: "segmented",
            OutlineSource.PROPAGATED: "propagated",
            OutlineSource.INTERPOLATED: "interpolated",
        },
    ),
    Schema(
        OutlineOrigin,
        source="source",
        method="method",
        prior_id="prior_id",
        click="click",
        correction_points="pins",
        notes="notes",
        confidence_spread="confidence_spread",
    ).omit_defaults("notes", "confidence_spread"),
)
