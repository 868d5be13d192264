# Series from .npy, Parquet or Arrow files.
_target_: cauker.data.file_corpus.FileCorpus
path: null        # a file, a folder of shards, or a list of either
length: ${generator.length}
size: null        # keep only the first rows
column: null      # default: target, data, or the only column of lists of numbers
group_size: null  # consecutive rows to keep out of one batch; default: as recorded, else 4
