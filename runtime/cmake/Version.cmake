# tools/python/pyproject.toml has this number too.
set(KILN_VERSION 0.1.0)
