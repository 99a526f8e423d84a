"""A folder for `sys.path`, from which a child process that is not forked imports the aliases.

Such a child, the default from Python 3.14, is given its parent's `sys.path` but no import hook.
"""
