"""Pure functions that edit binary [slice, row, column] masks, in millimeters on the true voxel grid."""
