"""A grid search over a quantile regressor."""

import lightgbm as lgb
from reference.script_data import load_regression
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV

X, _, y, _ = load_regression()
model = lgb.LGBMRegressor(objective="quantile", alpha=0.7, n_estimators=40, verbose=-1)
scoring = make_scorer(mean_pinball_loss, alpha=0.7, greater_is_better=False)
search = GridSearchCV(model, {"num_leaves": [8, 24]}, scoring=scoring, cv=2).fit(X, y)
score = -search.best_score_
