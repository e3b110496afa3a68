"""Torch runs this whenever it is imported. Unless asked, it loads and changes nothing."""

import os


def run() -> None:
    value = os.environ.get("REGLOO_REPLACE_GLOO", "").strip()
    if value.lower() in ("1", "true", "on", "yes"):
        import regloo

        regloo.replace_gloo()
    elif value.lower() not in ("", "0", "false", "off", "no"):
        raise ValueError(f'REGLOO_REPLACE_GLOO is "{value}", but must be 0 or 1.')
