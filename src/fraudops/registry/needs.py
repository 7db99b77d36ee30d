"""What the live detectors need of a new transaction."""

from fraudops.config.layout import Layout, read_json
from fraudops.config.settings import Roles
from fraudops.ledger.store import Ledger
from fraudops.registry.versions import Registry


def needed_columns(layout: Layout, ledger: Ledger, roles: Roles) -> list[str]:
    """What a new transaction must have: its roles, and what the live detectors read."""
    live = list(filter(None, Registry.load(layout).aliases.values()))
    read = [n for v in live for n in read_json(v.folder(layout) / "detector.json")["spec"]["kinds"]]
    if not live:
        read = [name for name in ledger.columns(roles) if name not in roles.ignore]
    return list(dict.fromkeys([*roles.of_payment, *read]))
