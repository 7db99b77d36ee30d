"""What the live detectors need of a new transaction."""

from fraudops.config.layout import Layout, read_json
from fraudops.config.settings import Roles
from fraudops.ledger.store import Ledger
from fraudops.registry.versions import Registry


def needed_columns(layout: Layout, ledger: Ledger, roles: Roles) -> list[str]:
    """The raw columns that a new transaction must have, for its roles and the live detectors."""
    made = ledger.derivation(roles)
    live = [version for version in Registry.load(layout).aliases.values() if version]
    specs = (read_json(version.folder(layout) / "detector.json")["spec"] for version in live)
    read = [name for spec in specs for name in spec.get("sources") or spec["kinds"]]
    if not live:
        read = made.sources(name for name in ledger.columns(roles) if name not in roles.ignore)
    return list(dict.fromkeys([*made.sources(roles.of_payment, ledger.stored_kinds), *read]))
