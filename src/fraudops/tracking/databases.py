"""A quick answer to whether one of the team's databases can be used."""

from fraudops.errors import FraudopsError, InputError


def require(url: str, setting: str) -> None:
    """Raise at once unless the PostgreSQL database at `url`, from team.`setting`, can be reached.

    MLflow and Prefect would retry for minutes, and Optuna would fail only after the features.
    """
    try:
        import psycopg2
    except ImportError:
        raise InputError(
            f"team.{setting} needs the extra fraudops[postgres]. In a clone of fraudops, run "
            "`pip install -c constraints.txt '.[postgres]'`."
        ) from None
    try:
        psycopg2.connect(url, connect_timeout=5).close()
    except psycopg2.Error as error:
        why = str(error).strip().splitlines()[0]
        raise FraudopsError(f"team.{setting}: can't connect to {url}: {why}") from None
