"""Entry point of `python -m boostcore`, which is equivalent to the `boostcore` command."""

from boostcore.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
