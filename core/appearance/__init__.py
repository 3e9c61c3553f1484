"""The appearance model of the auto method: image features and the predictors trained on them."""
