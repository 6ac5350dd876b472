"""Transforms: rules that make each mirror differ from its source."""
