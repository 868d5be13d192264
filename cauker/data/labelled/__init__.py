"""Labelled datasets: the UCR and UEA archives, and users' own files."""

from cauker.data.labelled.archive import Archive, Entry, open_archive
from cauker.data.labelled.dataset import Dataset, read_labelled
from cauker.data.labelled.layout import read_table
from cauker.data.labelled.table import Table

__all__ = ["Archive", "Dataset", "Entry", "Table", "open_archive", "read_labelled", "read_table"]
