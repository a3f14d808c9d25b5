"""The training procedure below the estimators. Start reading at train.py."""
