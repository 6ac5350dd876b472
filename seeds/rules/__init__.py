"""Deciding, as functions of plain values: no Django, no network and no clock."""
