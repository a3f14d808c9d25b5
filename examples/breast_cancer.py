"""Compare boosting with a logistic-regression baseline on scikit-learn's breast cancer data.

The classes are almost linearly separable, so the baseline is strong. The test set has 114 rows, so an AUC
difference of 0.005 is within the sampling error.
"""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from boostcore import AdaBoostClassifier, BoostClassifier, RandomForestClassifier

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=42)
X_fit, X_valid, y_fit, y_valid = train_test_split(X_train, y_train, test_size=0.2, random_state=42)

manually_tuned = BoostClassifier(
    n_estimators=1000,
    learning_rate=0.05,
    max_depth=4,
    subsample=0.8,
    colsample_bytree=0.8,
    early_stopping_rounds=50,
).fit(X_fit, y_fit, eval_set=[(X_valid, y_valid)])

models = {
    "logistic regression": make_pipeline(StandardScaler(), LogisticRegression()).fit(X_train, y_train),
    "AdaBoost, 50 stumps": AdaBoostClassifier(n_estimators=50).fit(X_train, y_train),
    "random forest, 100 trees": RandomForestClassifier(n_estimators=100).fit(X_train, y_train),
    f"boosting, best at round {manually_tuned.best_iteration_}": manually_tuned,
    "boosting, defaults": BoostClassifier().fit(X_train, y_train),
}

print("ROC AUC on the test set")
for name, model in models.items():
    print(f"{name:>30}: {roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]):.3f}")
