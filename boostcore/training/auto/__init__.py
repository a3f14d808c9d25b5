"""The automatic training procedure of n_estimators="auto". Start reading at fit.py."""
