"""Reads Kubernetes objects from YAML or JSON, with errors that name the file and the line."""

from tenon.model.documents.document import Document
from tenon.model.documents.parse import parse_documents
from tenon.model.documents.source import FieldPath
from tenon.model.documents.text import decode

__all__ = ["Document", "FieldPath", "decode", "parse_documents"]
