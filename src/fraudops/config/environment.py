"""How the libraries behave in this process and in its children: telemetry, threads and memory."""

import gc
import os
import sys
import warnings
from functools import cache
from typing import Any

_OFFLINE = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    # Prefect's default is every origin. Its own UI is same-origin and needs none.
    "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "",
}
_DEFAULTS = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # a line for each run, amid our results
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # a kept connection would outlive its file
    "PREFECT_LOGGING_EXTRA_LOGGERS": "fraudops",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    # Folds run side by side, but all hand their large products to this one pool. Its size is fixed,
    # because it changes how sums are rounded.
    "TF_NUM_INTRAOP_THREADS": "2",
}
_WORTH_COLLECTING = 300_000_000  # bytes of tables, which the libraries' cycles may be holding


def prepare() -> None:
    """Switch telemetry off and quieten the libraries. Call it before importing them."""
    os.environ.update({**_DEFAULTS, **os.environ, **_OFFLINE})
    # It is about Spark's conversions to and from pandas, which no row goes through.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")


def cores() -> int:
    """How many cores this process may use. Spark sets OMP_NUM_THREADS to a task's share."""
    usable = getattr(os, "sched_getaffinity", None)
    count = len(usable(0)) if usable else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(count, int(limit) or count) if limit.isdecimal() else count


@cache
def blas() -> Any:
    """The controller of BLAS's threads, to `limit` them while threads of ours use the cores."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def give_memory_back() -> None:
    """Return Arrow's freed memory to the system, which would stay held after a large table."""
    if arrow := sys.modules.get("pyarrow"):
        if arrow.total_allocated_bytes() > _WORTH_COLLECTING:
            gc.collect()
        arrow.default_memory_pool().release_unused()
        arrow.system_memory_pool().release_unused()
