"""Bounds on one input. Each is above what a 150,000-pod cluster needs."""

MAX_BYTES = 2 << 30
# The deepest value that orjson writes, so that JSON and YAML share one limit.
MAX_DEPTH = 254
# Values that aliases may stand for in all: a fixed allowance, and more for each character of the file.
ALIAS_ALLOWANCE = 1_000_000
ALIAS_VALUES_PER_CHARACTER = 10

TOO_LARGE = f"the input is larger than the limit of {MAX_BYTES >> 30} GiB"
TOO_DEEP = f"values are nested deeper than the limit of {MAX_DEPTH} levels"
