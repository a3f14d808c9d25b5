# shellcheck shell=bash
# Sourced by the CI scripts. Each creates a new environment in build/NAME, with a wheel built from the sdist,
# so that no stale object file or uninstalled source affects the tests.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

EXTRAS=cli,dask,onnx,plot
# A pytest argument for the scripts that do not install the groups "peers" and "integrations", or PySpark.
# shellcheck disable=SC2034
ALLOW_MISSING_PEERS='--expected-skip=\b(catboost|lightgbm|xgboost|gevent|mlflow|mlforecast|onnxruntime|optuna|pyspark|shap|skops)\b'

# make_environment NAME: create and activate build/NAME/env, on $PYTHON or else python3.
make_environment() {
    WORK=$PWD/build/$1
    rm -rf "$WORK"
    "${PYTHON:-python3}" -m venv "$WORK/env"
    # shellcheck disable=SC1091
    source "$WORK/env/bin/activate"
    pip install --quiet uv
}

# build_wheel: set WHEEL to a new wheel, or to $BOOSTCORE_WHEEL if that names one from an earlier run.
build_wheel() {
    WHEEL=${BOOSTCORE_WHEEL:-}
    if [[ -z $WHEEL ]]; then
        echo "Compiling boostcore; the log is $WORK/build.log"
        uv build --python "$WORK/env/bin/python" --out-dir "$WORK/dist" >"$WORK/build.log" 2>&1 ||
            { tail -n 60 "$WORK/build.log"; return 1; }
        WHEEL=$(echo "$WORK"/dist/*.whl)
    fi
}

# install_boostcore NAME [UV ARGUMENTS]: create the environment, and install the wheel and the test group.
install_boostcore() {
    make_environment "$1"
    build_wheel
    uv pip install --quiet "${WHEEL}[$EXTRAS]" --group test "${@:2}"
}

# run_tests [PYTEST ARGUMENTS]: PYTHONSAFEPATH keeps the checkout off sys.path, in subprocesses too.
run_tests() {
    PYTHONSAFEPATH=1 pytest --quiet --fail-on-unexpected-skip --numprocesses auto --dist loadfile "$@"
}

# run_sanitized RUNTIME COMMAND...: Python itself is not instrumented, so gcc's runtime has to be loaded first.
run_sanitized() {
    LD_PRELOAD="$(gcc -print-file-name="$1") $(gcc -print-file-name=libstdc++.so)" "${@:2}"
}
