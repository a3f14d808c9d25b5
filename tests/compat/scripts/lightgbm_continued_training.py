"""Continued training with a decaying learning rate and path smoothing."""

import lightgbm as lgb
from reference.script_data import load_binary
from sklearn.metrics import log_loss

X_train, X_test, y_train, y_test = load_binary()
train_set = lgb.Dataset(X_train, y_train, free_raw_data=False)
params = {"objective": "binary", "num_leaves": 20, "path_smooth": 20, "max_delta_step": 2, "verbose": -1}
booster = lgb.train(params, train_set, num_boost_round=40)
decay = lgb.reset_parameter(learning_rate=lambda iteration: 0.1 * 0.95**iteration)
booster = lgb.train(params, train_set, num_boost_round=40, init_model=booster, callbacks=[decay])
score = log_loss(y_test, booster.predict(X_test))
