# Windows cut from tables with one row per time step and one column per series, such as ETTh1.csv.
_target_: cauker.data.windows.WindowCorpus
path: ${oc.select:real.forecasting,null}  # a file, a folder or a list of either
size: null      # draw this many windows; default: every one
columns: null   # default: every column of numbers but time stamps and row numbers
group_by: null  # the column that tells stacked series apart; default: unique_id, item_id, id
window: null    # time steps in a window; default: length
length: ${generator.length}
seed: ${seed}
