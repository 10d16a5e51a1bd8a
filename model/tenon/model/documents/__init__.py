"""Kubernetes objects out of YAML or JSON, as people have it, with errors that point into the file."""

from tenon.model.documents.document import Document
from tenon.model.documents.encoding import decode
from tenon.model.documents.parse import parse_documents
from tenon.model.documents.source import FieldPath

__all__ = ["Document", "FieldPath", "decode", "parse_documents"]
