# Windows cut from tables with one row per time step and one column per series, such as ETTh1.csv.
_target_: cauker.data.windows.WindowCorpus
path: ${oc.select:real.forecasting,null}  # a file, a folder or a list of either
size: null      # draw this many windows; default: every one
time: null      # names or positions of the time columns; default: as the header says
id: null        # the columns that tell stacked series apart; default: as the header says
ignore: null    # columns to leave out
columns: null   # the series; default: every other column
group_by: null  # another name for id
header: null    # whether the first row holds names, where that is not plain
window: null    # time steps in a window; default: length
length: ${generator.length}
seed: ${seed}
