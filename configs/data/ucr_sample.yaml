# For evaluation: the six UCR datasets that aeon ships.
_target_: cauker.data.labelled.open_archive
root: null       # a folder or zip of datasets to use instead
download: null
datasets: null   # a list of names; null is all
