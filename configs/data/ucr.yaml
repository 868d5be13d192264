# For evaluation: the 128 UCR datasets, downloaded once.
_target_: cauker.data.labelled.open_archive
root: null       # a folder or zip of datasets to use instead
download: UCR
datasets: null   # a list of names; null is all
