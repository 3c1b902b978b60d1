"""Resolve the references between the entries of `architectures`, before they are validated."""

from typing import Any

from crisisflow.errors import format_suggestion

type RawEntry = dict[str, Any]
_FUSION_PARTS = ("text", "photo")


def resolve_architecture_references(entries: Any) -> Any:
    """Expand each entry's `like`, and the entry names in a fusion's `text` and `photo`.

    Malformed `entries` are returned unchanged, for pydantic to report.
    """
    if not isinstance(entries, dict):
        return entries
    if not all(isinstance(entry, dict) for entry in entries.values()):
        return entries
    resolved_entries = {}
    for name in entries:
        entry = _resolve_entry(name, entries)
        for part in _FUSION_PARTS:
            if isinstance(entry.get(part), str):
                entry[part] = _resolve_entry(entry[part], entries)
        resolved_entries[name] = entry
    return resolved_entries


def _resolve_entry(name: Any, entries: dict[str, RawEntry]) -> RawEntry:
    """Return a copy of `entries[name]`, merged over the entry that its `like` names."""
    if str(name) not in entries:
        raise ValueError(f"unknown architecture '{name}'. {format_suggestion(str(name), entries)}")
    entry = dict(entries[name])
    if "like" not in entry:
        return entry
    base_name = entry.pop("like")
    if "like" in entries.get(str(base_name), ()):
        raise ValueError(
            f"'{name}' has `like: {base_name}`, but '{base_name}' also has `like`. "
            "Name an entry without `like`"
        )
    return _resolve_entry(base_name, entries) | entry
