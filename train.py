"""Pretrain an encoder: `python train.py model=mantis data=cauker_1m`. See docs/training.md."""

from cauker.cli.train import main

if __name__ == "__main__":
    main()
