from wormtrail.core.errors import WormtrailError as WormtrailError
from wormtrail.core.geometry.raster import rasterise as rasterise
from wormtrail.core.geometry.raster import trace as trace
from wormtrail.core.io.annotations.export import export_outlines as export_outlines
from wormtrail.core.io.annotations.pairing import pair_outlines as pair_outlines
from wormtrail.core.io.scan import open_series as open_series
from wormtrail.core.io.scan import scan as scan
from wormtrail.core.model.example import Example as Example
from wormtrail.core.model.image import Image as Image
from wormtrail.core.model.image import Spacing as Spacing
from wormtrail.core.model.outline import Method as Method
from wormtrail.core.model.series import Outlined as Outlined
from wormtrail.core.model.series import Series as Series
from wormtrail.core.priors.file import load_prior as load_prior
from wormtrail.core.priors.file import save_prior as save_prior
from wormtrail.core.priors.prior import Prior as Prior
from wormtrail.core.segment.methods import segment_image as _segment
from wormtrail.core.segment.run import Result as Result
from wormtrail.core.segment.run import SegmentationFailed as SegmentationFailed
from wormtrail.core.segment.settings import Settings as Settings
from wormtrail.core.segment.shrac.settings import ShracSettings as ShracSettings
from wormtrail.core.segment.worm.settings import WormSettings as WormSettings
from wormtrail.core.training.build import build_prior as build_prior

find_outline = _segment
