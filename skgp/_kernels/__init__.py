"""Compiled code. Nothing here checks its input: the layers above do."""
