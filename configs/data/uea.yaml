# For evaluation: the 30 multivariate UEA datasets, downloaded once.
_target_: cauker.data.labelled.open_archive
root: null       # a folder or zip of datasets to use instead
download: UEA
datasets: null   # a list of names; null is all
# For tables whose header does not say enough. A column is a name, or a position from 0.
label: null      # the column of classes
ignore: null     # columns to leave out
id: null         # in a table with one time step in each row: the columns that name the series,
time: null       # and those of time
header: null     # whether the first row holds names
