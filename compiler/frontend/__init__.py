"""Importers that turn other frameworks' programs into the torch dialect."""
