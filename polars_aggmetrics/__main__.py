"""`python -m polars_aggmetrics`, and the `polars-aggmetrics` command."""

import sys

from ._definitions.errors import MissingExtraError, require


def main() -> None:
    try:
        for module in ("typer", "rich"):
            require(module, "cli")
    except MissingExtraError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    from ._outputs.cli.commands import app

    app(prog_name="polars-aggmetrics")


if __name__ == "__main__":
    main()
