"""Replaces itself with the alias `py_paddle`."""

from paddlish.config.aliases import replace_with_alias

replace_with_alias("py_paddle")
