"""The scikit-learn interface: thin classes around `training.train.train` and `ModelPredictor`."""
