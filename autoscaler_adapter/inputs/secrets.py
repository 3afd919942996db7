"""The Secrets that providers refer to. No message here shows a value."""

import base64
from collections.abc import Callable, Mapping, Sequence

from autoscaler_adapter.errors import Problem
from autoscaler_adapter.inputs.document import Document
from autoscaler_adapter.inputs.files import decode
from autoscaler_adapter.inputs.schema import shown
from autoscaler_adapter.model.frozen import EMPTY, FrozenMap


class Secrets:
    """Opens only those that are asked for, so that other programs' Secrets in the files do no harm."""

    def __init__(
        self,
        documents: Sequence[Document],
        report: Callable[[Problem], None],
        warn: Callable[[Problem], None],
    ) -> None:
        self._report, self._warn = report, warn
        self._documents: dict[tuple[str, str], Document] = {}
        self._opened: dict[tuple[str, str], Mapping[str, str]] = {}
        for document in documents:
            metadata = document.as_written().get("metadata")
            if not isinstance(metadata, dict) or not (metadata.get("name") or metadata.get("generateName")):
                report(document.problem(("metadata", "name"), "is missing; give the Secret a name"))
            else:
                self._documents[str(metadata.get("namespace") or ""), str(metadata.get("name"))] = document

    def credentials(self, namespace: str, name: str) -> Mapping[str, str]:
        """Empty where the files have no such Secret. One with no namespace is in any."""
        if (namespace, name) not in self._opened:
            self._opened[namespace, name] = self._open(namespace, name)
        return self._opened[namespace, name]

    def _open(self, namespace: str, name: str) -> Mapping[str, str]:
        document = self._documents.get((namespace or "default", name)) or self._documents.get(("", name))
        if document is None:
            for (_, its_name), namesake in self._documents.items():
                if its_name == name:
                    message = f"a provider wants this Secret in {shown(namespace)}, so it is not used"
                    self._warn(namesake.problem(("metadata", "namespace"), f"{message}; make the two agree"))
            return EMPTY
        return FrozenMap(self._section(document, "data") | self._section(document, "stringData"))

    def _section(self, document: Document, section: str) -> dict[str, str]:
        entries = document.as_written().get(section) or {}
        if not isinstance(entries, dict):
            self._report(document.problem((section,), "must be a mapping of keys to text"))
            return {}
        values = {}
        for key, text in entries.items():
            if isinstance(text, dict | list):
                self._report(document.problem((section, key), "must be text; quote it, or start it with |"))
                continue
            text = text or ""
            try:
                if section == "data":
                    text = decode(base64.b64decode("".join(text.split()), validate=True))
                values[key] = text.strip()
            except ValueError:
                message = "is not base64; encode it, or move it under stringData"
                self._report(document.problem((section, key), message))
        return values
