_target_: lightning.pytorch.loggers.WandbLogger
project: cauker
entity: null
offline: false
name: null   # default: the name of the run's folder
group: null  # default: the name of the sweep's folder
tags: null
