"""Entry point of `python -m mdpl`, which runs the command-line interface."""

from mdpl.cli.main import main

if __name__ == "__main__":
    main()
