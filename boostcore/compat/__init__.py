"""LightGBM's and XGBoost's Python interfaces, translated onto boostcore's trainer.

Each subpackage has one library's names, and tables of its parameters, objectives and metrics. The modules
here are what they share: matrix.py reads the input, session.py trains, and booster.py holds the model.
"""
