"""Score a frozen encoder on labelled datasets. See `python evaluate.py --help`."""

from cauker.cli.evaluate import main

if __name__ == "__main__":
    main()
