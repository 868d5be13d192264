# For evaluation: the 30 multivariate UEA datasets, downloaded once.
_target_: cauker.data.labelled.open_archive
root: null       # a folder or zip of datasets to use instead
download: UEA
datasets: null   # a list of names; null is all
