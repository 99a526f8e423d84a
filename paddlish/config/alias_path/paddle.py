"""Replaces itself with the alias `paddle`."""

from paddlish.config.aliases import replace_with_alias

replace_with_alias("paddle")
